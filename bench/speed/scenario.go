package main

import (
	"context"
	"io"
)

// These are the parts of the example scenario in the manual. The batch event and the OnlinePool run an agent on every node.
const (
	exampleEvents = `apiVersion: plimsoll.dev/v1alpha1
kind: Scenario
events:
  - {traffic: {factor: 1.5, workload: shop/*}, at: 4d18h, for: 2h}
  - {loseZone: zone-a, at: 4d19h, deleteAfter: 10m}
  - {leak: {workload: shop/cart, perHour: 20Gi, disk: true, pods: 1}}
  - {loseNode: node-02, at: 6h, for: 20m}
  - {drain: [node-04, node-05], at: 12h}
  - {taint: {node: node-03, key: repair, effect: NoExecute}, at: 1d}
  - {upgrade: {atOnce: 2, surge: true}, at: 2d}
  - {reserve: {requests: {cpu: 4}, owners: {namespace: shop}}}
`
	exampleBatchEvent = `  - {batch: {pods: 200, requests: {cpu: 2, memory: 4Gi}, use: {memory: 3Gi}, work: 45m}, at: 3d}
`
	exampleAssumptions = `assume:
  podStart: 30s
  podStop: 10s
  nodeBoot: 3m
  patience: 10m
  autoscaler: karpenter
  karpenter:
    budget: 10%
    consolidateAfter: 1m
    shapes: {small-8: {cpu: 7.5, memory: 28Gi}}
  kubelets:
    - nodes: topology.kubernetes.io/zone=zone-b
      evictionHard: {memory.available: 1Gi, nodefs.available: 10%}
      systemMemory: 2Gi
      diskUsed: 30Gi
  colocation:
    memory: {targetPercent: 70}
`
	exampleOnlinePool = `  online:
    overcommit: {cpu: 1.5}
    hotNodes: {moves: {}}
`
)

// scenario rehearses the manual's example on the demo, with and without the parts that run agents.
func (b *bench) scenario(ctx context.Context) error {
	without, err := b.rehearseDemo(ctx, exampleEvents+exampleAssumptions)
	if err != nil {
		return err
	}
	with, err := b.rehearseDemo(ctx, exampleEvents+exampleBatchEvent+exampleAssumptions+exampleOnlinePool)
	if err != nil {
		return err
	}
	// The aim is 20 s on a machine that takes 2 s without the agents.
	const target = 10
	atMost("the example scenario, s / without its agents", with.seconds, without.seconds, target)
	return nil
}

// rehearseDemo plans the demo cluster and plays a scenario on it, once.
func (b *bench) rehearseDemo(ctx context.Context, scenario string) (cost, error) {
	const file = "scenario.yaml"
	err := b.write(file, func(w io.Writer) error {
		_, err := io.WriteString(w, scenario)
		return err
	})
	if err != nil {
		return cost{}, err
	}
	return measure(b.command(ctx, binary(), "rehearse", "--demo", "--scenario", file, "-o", "json"))
}
