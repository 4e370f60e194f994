package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"time"

	"plimsoll.dev/plimsoll/internal/fixture/large"
)

const (
	// jobPods is the number of pods in the history, and samplesPerJobPod is the number of steps for which each runs.
	jobPods          = 300_000
	samplesPerJobPod = 2
	// jobsTargetMB is the most resident memory that a plan on that history may take.
	jobsTargetMB = 500
)

// jobs measures the peak memory of a plan on a CSV of very many short-lived pods, as a CI system leaves behind.
// All of them run within one day, and so fall into one block of the history, which is the worst case.
func (b *bench) jobs(ctx context.Context) error {
	const objects, history = "cluster.json", "jobs.csv"
	if err := b.writeObjects(objects, large.New(large.Size{Nodes: 12, Pods: 120}).Place()); err != nil {
		return err
	}
	if err := b.write(history, writeJobPods); err != nil {
		return err
	}
	plan, err := measure(b.command(ctx, binary(), "plan", "-o", "json", "-f", objects, "--usage", history))
	if err != nil {
		return err
	}
	const mbPerMiB = (1 << 20) / 1e6
	atMost("plan on 300,000 Job pods, MB / 500 MB", plan.mib*mbPerMiB, jobsTargetMB, 1)
	return nil
}

// writeJobPods writes a CSV of about 34 MB, in which the pods start at an even rate.
func writeJobPods(w io.Writer) error {
	const (
		step       = 5 * time.Minute
		startSteps = int(24*time.Hour/step) - samplesPerJobPod + 1
	)
	start := time.Date(2026, time.March, 2, 0, 5, 0, 0, time.UTC)
	buffered := bufio.NewWriter(w) // It keeps its first error for Flush.
	_, _ = fmt.Fprintln(buffered, "timestamp,namespace,pod,container,cpu_cores,memory_bytes")
	for pod := range jobPods {
		firstStep := pod * startSteps / jobPods
		cores := 0.1 + float64(pod%80)/100
		bytes := 100_000_000 + pod%1000*100_000
		for sample := range samplesPerJobPod {
			at := start.Add(time.Duration(firstStep+sample) * step)
			_, _ = fmt.Fprintf(buffered, "%d,jobs,build-%08d-x2x4p,app,%.2f,%d\n", at.Unix(), pod, cores, bytes)
		}
	}
	return buffered.Flush()
}
