package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"plimsoll.dev/plimsoll/internal/fixture/large"
)

const catalogNodes, catalogTypes = 1000, 1000

// catalog plans a cluster with and without a catalog, all of whose types may be chosen.
func (b *bench) catalog(ctx context.Context) error {
	c := large.New(large.Size{Nodes: catalogNodes, Pods: podsPerNode * catalogNodes, Daemons: 3}).Place()
	for _, node := range c.Nodes {
		node.Labels[corev1.LabelInstanceTypeStable] = fmt.Sprint("today-", node.Status.Capacity.Cpu().Value())
		node.Labels["eks.amazonaws.com/nodegroup"] = "general"
	}
	if err := errors.Join(b.writeSnapshot(c, c.History(days)), b.write("catalog.csv", writeCatalog)); err != nil {
		return err
	}
	plan := []string{binary(), "plan", "-f", "snapshot", "-o", "json"}
	without, err := measure(b.command(ctx, plan...))
	if err != nil {
		return err
	}
	var output bytes.Buffer
	withCatalog := b.command(ctx, append(plan, "--catalog", "catalog.csv")...)
	withCatalog.Stdout = &output
	with, err := measure(withCatalog)
	if err != nil {
		return err
	}
	if !bytes.Contains(output.Bytes(), []byte(`"newNodes"`)) {
		return errors.New("the plan buys no other type, so it has not done the work that is to be measured")
	}
	atMost("plan with 1,000 instance types, s / without", with.seconds, without.seconds, 2)
	return nil
}

// writeCatalog writes today's three types, and made-up ones with 4 to 128 cores, 1 to 9 GiB a core, and prices within a tenth of each other's.
func writeCatalog(w io.Writer) error {
	rows := []string{"name,arch,cpu,memory,pods,price_per_hour"}
	add := func(name string, cores, gib int, priceShare float64) {
		rows = append(rows, fmt.Sprintf("%s,amd64,%d,%dGi,110,%.4f", name, cores, gib, priceShare*(0.032*float64(cores)+0.004*float64(gib))))
	}
	for _, cores := range []int{16, 32, 64} {
		add(fmt.Sprint("today-", cores), cores, 4*cores, 1)
	}
	random := rand.New(rand.NewPCG(1, 0))
	for len(rows) <= catalogTypes {
		cores := 4 * (1 + random.IntN(32))
		add(fmt.Sprint("type-", len(rows)), cores, cores+random.IntN(8*cores), 0.9+0.1*random.Float64())
	}
	_, err := io.WriteString(w, strings.Join(rows, "\n"))
	return err
}
