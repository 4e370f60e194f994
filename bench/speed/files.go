package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"time"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/usage"
	"plimsoll.dev/plimsoll/internal/fixture/large"
	"plimsoll.dev/plimsoll/internal/source/snapshot"
)

// files plans from a large dump, and from a long CSV. The traces are not ours to publish, so by default files of their size stand in.
func (b *bench) files(ctx context.Context) error {
	dump, objects, history := "dump.json", "cluster.json", "usage.csv.gz"
	var err error
	if b.trials == "" {
		small := large.New(large.Size{Nodes: 58, Pods: 372}).Place()
		err = errors.Join(b.writeObjects(dump, large.New(large.Size{Nodes: 6000, Pods: 68_224}).Place()), b.writeObjects(objects, small),
			b.writeGzip(history, func(w io.Writer) error { return writeCSV(w, small.History(days)) }))
	} else if b.trials, err = filepath.Abs(b.trials); err == nil {
		dump = filepath.Join(b.trials, "alibaba", objects)
		objects = filepath.Join(b.trials, "bitbrains", objects)
		history = filepath.Join(b.trials, "bitbrains", history)
	}
	if err != nil {
		return err
	}
	costs, err := b.medians(ctx,
		[]string{binary(), "plan", "-o", "json", "-f", dump},
		[]string{"python3", "-c", "import json, sys; json.load(open(sys.argv[1]))", dump},
		[]string{binary(), "plan", "-o", "json", "-f", objects, "--usage", history},
		[]string{"gzip", "-dc", history})
	if err != nil {
		return err
	}
	atMost("plan on a dump, s / Python's json.load", costs[0].seconds, costs[1].seconds, 1)
	atMost("plan on a CSV, s / gzip -dc", costs[2].seconds, costs[3].seconds, 5)
	return nil
}

func (b *bench) writeObjects(name string, c *large.Cluster) error {
	return b.write(name, func(w io.Writer) error { return json.NewEncoder(w).Encode(snapshot.List(&c.Objects)) })
}

func writeCSV(w io.Writer, h usage.History) error {
	_, err := fmt.Fprintln(w, "timestamp,namespace,pod,container,cpu_cores,memory_bytes")
	scanErr := h.Scan(0, h.Grid().Steps, func(b usage.Block) {
		for _, row := range b.Rows {
			s := h.Series()[row.Series]
			for i, cpu := range row.Use[cluster.CPU] {
				if err == nil && !usage.IsGap(cpu) {
					_, err = fmt.Fprintf(w, "%s,%s,%s,%s,%.4f,%.0f\n",
						h.Grid().Time(b.First+i).Format(time.RFC3339), s.Namespace, s.Pod, s.Container, cpu/cluster.Core, row.Use[cluster.Memory][i])
				}
			}
		}
	})
	return errors.Join(err, scanErr)
}
