package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"plimsoll.dev/plimsoll/internal/fixture"
	"plimsoll.dev/plimsoll/internal/source/snapshot"
)

// spread plans one Deployment that has a hard spread over hostnames and one replica on each node, at two sizes.
func (b *bench) spread(ctx context.Context) error {
	var commands [][]string
	for _, replicas := range []int{15_000, 1500} {
		name := fmt.Sprintf("spread-%d.json", replicas)
		if err := b.write(name, func(w io.Writer) error { return writeSpread(w, replicas) }); err != nil {
			return err
		}
		commands = append(commands, []string{binary(), "plan", "-o", "json", "-f", name})
	}
	costs, err := b.medians(ctx, commands...)
	if err != nil {
		return err
	}
	atMost("plan with a hard spread, s / a tenth of it", costs[0].seconds, costs[1].seconds, 15)
	return nil
}

func writeSpread(w io.Writer, replicas int) error {
	c := fixture.New()
	// Without a list of Namespaces, pods in only one of them would pass for an incomplete dump.
	for _, name := range []string{fixture.Namespace, metav1.NamespaceSystem} {
		c.Namespaces = append(c.Namespaces, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})
	}
	var nodes []string
	for _, node := range c.AddNodes(replicas, "16/64Gi") {
		nodes = append(nodes, node.Name)
	}
	spec := fixture.Spec("500m/1Gi", "-/-")
	spec.TopologySpreadConstraints = fixture.Spread("web", corev1.LabelHostname)
	c.Deploy("web", spec, nodes...)
	return json.NewEncoder(w).Encode(snapshot.List(&c.Objects))
}
