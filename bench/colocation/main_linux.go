// Colocation measures what batch costs an online service's latency, under Plimsoll and other arrangements.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"syscall"
	"text/tabwriter"
	"time"
)

func main() {
	rounds := flag.Int("rounds", 24, "how often each arrangement is run")
	length := flag.Duration("length", 3*time.Second, "how long each run is")
	isChild := flag.Bool("child", false, "be the service or the batch of one run")
	flag.Parse()
	run := func() error { return measure(*rounds, *length) }
	if *isChild {
		run = child
	}
	if *rounds < 1 || *length <= 0 {
		log.Fatal("-rounds and -length must be over zero")
	}
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

// figures has every latency of one arrangement, and a value of each other figure for each round.
type figures struct {
	latencies                       []time.Duration
	p99, ratio, busy, stolen, batch []float64
}

// percentile returns milliseconds.
func percentile(latencies []time.Duration, perMille int) float64 {
	return slices.Sorted(slices.Values(latencies))[len(latencies)*perMille/1000].Seconds() * 1000
}

func measure(rounds int, length time.Duration) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	all, steps := arms(), calibrate()
	results := make([]figures, len(all))
	for round := range rounds {
		log.Printf("Round %d of %d", round+1, rounds)
		// Within a round every arm sees the same arrivals. The order turns, so that drift favours none.
		for turn := range all {
			i := (round + turn) % len(all)
			service, batch, err := all[i].run(ctx, job{Steps: steps, Length: length, Seed: uint64(round)})
			if err != nil {
				return fmt.Errorf("%s: %w", all[i].name, err)
			}
			r := &results[i]
			r.latencies = append(r.latencies, service.Latencies...)
			r.p99 = append(r.p99, percentile(service.Latencies, 990))
			r.batch = append(r.batch, batch.Rate)
			r.busy = append(r.busy, service.Busy)
			r.stolen = append(r.stolen, 100*service.Stolen)
		}
		for i := range results {
			results[i].ratio = append(results[i].ratio, results[i].p99[round]/results[0].p99[round])
		}
	}

	fmt.Printf("%d rounds of %s on %d cores. Percentiles are of all rounds together. Other cells are the median round (lowest to highest).\n\n", rounds, length, runtime.NumCPU())
	return report(all, results)
}

func report(all []arm, results []figures) error {
	table, alone := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0), percentile(results[0].latencies, 990)
	rows := []byte("\tp99, ms\tp99 / alone\tp99.9, ms\tA round's p99 / alone\tNode CPU\tStolen, %\tBatch, units/s\n")
	for i, r := range results {
		p99 := percentile(r.latencies, 990)
		rows = fmt.Appendf(rows, "%s\t%.2f\t%.2f\t%.2f\t%s\t%s\t%s\t%s\n",
			all[i].name, p99, p99/alone, percentile(r.latencies, 999), spread(r.ratio, 2), spread(r.busy, 2), spread(r.stolen, 1), spread(r.batch, 0))
	}
	if _, err := table.Write(rows); err != nil {
		return err
	}
	err := table.Flush()
	ours := results[len(results)-1]
	fmt.Printf("\np99_ratio=%.3f node_cpu=%.3f\n", percentile(ours.latencies, 990)/alone, median(ours.busy))
	return err
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func spread(values []float64, digits int) string {
	return fmt.Sprintf("%.*f (%.*f to %.*f)", digits, median(values), digits, slices.Min(values), digits, slices.Max(values))
}
