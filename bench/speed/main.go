// Speed measures bin/plimsoll at Kubernetes' own limits. Each row is a ratio to other work in the same run.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"plimsoll.dev/plimsoll/test/lab"
)

type bench struct {
	*lab.Lab
	nodes  int
	trials string
}

func main() {
	b := &bench{}
	flag.IntVar(&b.nodes, "nodes", 5000, "how many nodes the snapshot has, with 30 pods each")
	flag.StringVar(&b.trials, "trials", "", "folder with alibaba/cluster.json, bitbrains/cluster.json and bitbrains/usage.csv.gz, in place of generated files")
	only := flag.String("only", "placement,spread,files,jobs,scenario,catalog,collect,snapshot", "the parts to run")
	flag.Parse()
	if err := b.run(strings.Split(*only, ",")); err != nil {
		log.Fatal(err)
	}
}

func (b *bench) run(names []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	parts := map[string]func(context.Context) error{
		"placement": b.placement, "spread": b.spread, "files": b.files, "jobs": b.jobs,
		"scenario": b.scenario, "catalog": b.catalog, "collect": b.collect, "snapshot": b.snapshot,
	}
	fmt.Printf(rowFormat, "work", "plimsoll", "against", "ratio", "target", "")
	for _, name := range names {
		if parts[name] == nil {
			return fmt.Errorf("there is no part %q", name)
		}
		var err error
		b.Lab, err = lab.New()
		if err != nil {
			return err
		}
		if err := errors.Join(parts[name](ctx), b.Close()); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

const rowFormat = "%-50s %10s %10s %8s %7s  %s\n"

// atMost prints a row whose ratio should not pass a target.
func atMost(work string, ours, theirs, target float64) {
	row(work, ours, theirs, fmt.Sprint("<= ", target), ours <= target*theirs)
}

func row(work string, ours, theirs float64, target string, holds bool) {
	verdict := "MISSED"
	if holds {
		verdict = "holds"
	}
	fmt.Printf(rowFormat, work, fmt.Sprintf("%.2f", ours), fmt.Sprintf("%.2f", theirs), fmt.Sprintf("%.2f", ours/theirs), target, verdict)
}
