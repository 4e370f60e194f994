package main

import (
	"bytes"
	"compress/gzip"
	"context"
	encoding "encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime/debug"

	"plimsoll.dev/plimsoll/internal/engine/usage"
	"plimsoll.dev/plimsoll/internal/fixture/large"
	"plimsoll.dev/plimsoll/internal/source/snapshot"
)

const (
	days, daySteps = 14, 288
	podsPerNode    = 30
	mostMiB        = 2048
)

// snapshotCosts is what each command costs on one snapshot.
type snapshotCosts struct{ unrehearsed, plan, rehearse cost }

func (b *bench) snapshot(ctx context.Context) error {
	if err := b.generate(b.nodes / 10); err != nil {
		return err
	}
	tenth, err := b.work(ctx)
	if err := errors.Join(err, b.generate(b.nodes)); err != nil {
		return err
	}
	unzip, err := b.medians(ctx, []string{"gzip", "-dc", "day.gz"})
	if err != nil {
		return err
	}
	whole, err := b.work(ctx)
	if err != nil {
		return err
	}
	for _, w := range []struct {
		name         string
		whole, tenth cost
		overGzip     float64
	}{
		{"plan --rehearse=false", whole.unrehearsed, tenth.unrehearsed, 1},
		{"rehearse", whole.rehearse, tenth.rehearse, 1},
		{"plan", whole.plan, tenth.plan, 2.5},
	} {
		atMost(w.name+", s / gzip -dc", w.whole.seconds, days*unzip[0].seconds, w.overGzip)
		atMost("  MiB / 2 GiB", w.whole.mib, mostMiB, 1)
		atMost("  s / a tenth of the cluster", w.whole.seconds, w.tenth.seconds, 12)
		atMost("  MiB / a tenth of the cluster", w.whole.mib, w.tenth.mib, 10)
	}
	return b.page(ctx)
}

// page measures the size of the HTML page, and the memory that it takes to make.
func (b *bench) page(ctx context.Context) error {
	var page bytes.Buffer
	plan := b.command(ctx, binary(), "plan", "-f", "snapshot", "-o", "html")
	plan.Stdout = &page
	c, err := measure(plan)
	if err != nil {
		return err
	}
	atMost("plan -o html, MB / 20", float64(page.Len())/1e6, 20, 1)
	atMost("  MiB / 2 GiB", c.mib, mostMiB, 1)
	return nil
}

func (b *bench) work(ctx context.Context) (w snapshotCosts, err error) {
	plan := b.command(ctx, binary(), "plan", "-f", "snapshot", "-o", "json", "--rehearse=false")
	err = b.write("plan.json", func(file io.Writer) (err error) {
		plan.Stdout = file
		w.unrehearsed, err = measure(plan)
		return err
	})
	if err == nil {
		w.rehearse, err = measure(b.command(ctx, binary(), "rehearse", "-f", "snapshot", "-o", "json", "--plan", "plan.json"))
	}
	if err == nil {
		w.plan, err = measure(b.command(ctx, binary(), "plan", "-f", "snapshot", "-o", "json"))
	}
	return w, err
}

// generate writes a snapshot, and the CPU and memory samples of its last day as gzipped float32.
func (b *bench) generate(nodes int) error {
	defer debug.FreeOSMemory()
	c := large.New(large.Size{Nodes: nodes, Pods: podsPerNode * nodes, Daemons: 3}).Place()
	history := c.History(days)
	if err := b.writeSnapshot(c, history); err != nil {
		return err
	}
	samples := 0
	err := b.writeGzip("day.gz", func(zipped io.Writer) (err error) {
		scanErr := history.Scan((days-1)*daySteps, days*daySteps, func(block usage.Block) {
			for _, row := range block.Rows {
				for _, column := range row.Use {
					samples, err = samples+len(column), errors.Join(err, encoding.Write(zipped, encoding.LittleEndian, column))
				}
			}
		})
		return errors.Join(err, scanErr)
	})
	stored, storedErr := os.Stat(filepath.Join(b.Dir, "snapshot"))
	zipped, zippedErr := os.Stat(filepath.Join(b.Dir, "day.gz"))
	if err := errors.Join(err, storedErr, zippedErr); err != nil {
		return err
	}
	fmt.Printf("(%d nodes: the snapshot has %d MB, which is %.2f bytes a sample; gzip needs %.2f)\n",
		nodes, stored.Size()/1e6, float64(stored.Size())/float64(days*samples), float64(zipped.Size())/float64(samples))
	return nil
}

// writeSnapshot replaces the file "snapshot".
func (b *bench) writeSnapshot(c *large.Cluster, history usage.History) error {
	path := filepath.Join(b.Dir, "snapshot")
	if err := os.RemoveAll(path); err != nil {
		return err
	}
	w, err := snapshot.Append(path)
	if err != nil {
		return err
	}
	return errors.Join(w.WriteHistory(history), w.WriteObjects(&c.Objects), w.Close())
}

func (b *bench) write(name string, fill func(io.Writer) error) error {
	file, err := os.Create(filepath.Join(b.Dir, name))
	if err != nil {
		return err
	}
	return errors.Join(fill(file), file.Close())
}

func (b *bench) writeGzip(name string, fill func(io.Writer) error) error {
	return b.write(name, func(file io.Writer) error {
		zipped := gzip.NewWriter(file)
		return errors.Join(fill(zipped), zipped.Close())
	})
}
