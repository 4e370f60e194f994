// Package demo generates a synthetic cluster and its usage history from a fixed seed.
//
// The cluster is full by requests and mostly idle by usage, and has one of
// each thing that a plan has to be careful about.
package demo

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"time"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/usage"
)

const (
	seed      = 1876
	nodeCount = 40
	zoneCount = 3

	step     = 5 * time.Minute
	daySteps = int(24 * time.Hour / step)
	steps    = 14 * daySteps

	// nodeCPUUse and nodeMemoryUse are about the P99 of each node's summed usage, in millicores and bytes.
	nodeCPUUse    = 9.4 * cluster.Core
	nodeMemoryUse = 52 * cluster.GiB
)

// grid returns the times of the history's samples: two weeks in steps of five minutes, which end at midnight before a
// Monday.
func grid() usage.Grid {
	return usage.Grid{Start: time.Date(2026, time.January, 5, 0, 5, 0, 0, time.UTC), Step: step, Steps: steps}
}

// replica is one of today's pods. The embedded service describes its workload, and is not a Kubernetes Service.
type replica struct {
	*service
	// ordinal is the pod's position among its service's pods.
	ordinal int
	name    string
	// node is -1 for a Pending pod.
	node int
	// use is the usage of the pod's app container at each step.
	use [cluster.Resources][]float32
	// lastKill is the step of its latest OOM kill, or 0.
	lastKill int
}

// generator holds the cluster while it is being generated. All its randomness comes from one seeded source.
type generator struct {
	random   *rand.Rand
	services []service
	replicas []*replica
}

// Generate returns the same cluster and history on every call.
func Generate() (*cluster.Objects, usage.History) {
	g := &generator{random: rand.New(rand.NewPCG(seed, 0)), services: catalogue()}
	for i := range g.services {
		g.addReplicas(&g.services[i])
	}
	g.place()
	history := g.history()
	return g.objects(), history
}

// addReplicas creates a service's pods. Only a DaemonSet's have a node so far.
func (g *generator) addReplicas(s *service) {
	s.kind = cmp.Or(s.kind, "Deployment")
	if s.kind == "DaemonSet" {
		s.replicas = nodeCount
	}
	for i := range s.replicas + s.pending {
		r := &replica{service: s, ordinal: i, node: -1}
		switch s.kind {
		case "StatefulSet":
			r.name = fmt.Sprintf("%s-%d", s.name, i)
		case "DaemonSet":
			r.name = s.name + "-" + g.suffix()
			r.node = i
		default:
			r.name = s.replicaSet(0) + "-" + g.suffix()
		}
		g.replicas = append(g.replicas, r)
	}
}

// nameAlphabet is what Kubernetes makes random names from.
const nameAlphabet = "bcdfghjklmnpqrstvwxz2456789"

func randomName(random *rand.Rand, length int) string {
	name := make([]byte, length)
	for i := range name {
		name[i] = nameAlphabet[random.IntN(len(nameAlphabet))]
	}
	return string(name)
}

func (g *generator) suffix() string { return randomName(g.random, 5) }

// hash returns the pod template hash of a revision. The present revision is 0.
func (s *service) hash(revisionsAgo int) string {
	var sum uint64
	for _, c := range s.name {
		sum = sum*31 + uint64(c)
	}
	return randomName(rand.New(rand.NewPCG(sum, uint64(revisionsAgo))), 9)
}

func (s *service) replicaSet(revisionsAgo int) string { return s.name + "-" + s.hash(revisionsAgo) }

func nodeName(node int) string { return fmt.Sprintf("node-%02d", node+1) }

func zoneName(zone int) string { return "zone-" + string(rune('a'+zone%zoneCount)) }
