package placement

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// scheduleNaively filters one node at a time, and gives every feasible node every score. It changes nothing.
func (m *Model) scheduleNaively(p PodID) (best NodeID, next int) {
	kept := m.antiAffinity
	m.antiAffinity = antiAffinityIndex{reasons: make([]Reasons, len(kept.reasons))} // This one is never counted by node.
	defer func() { m.antiAffinity = kept }()
	c := m.begin(p, fewNodes)
	defer c.end()
	all := len(m.nodes)
	enough := max(100, all*max(5, 50-all/125)/100)
	c.feasible, next = c.feasible[:0], m.nextStart
	for i := 0; i < all && len(c.feasible) < enough; i++ {
		if n := NodeID((m.nextStart + i) % all); m.Status(n) == Open && c.filter(n) == 0 {
			c.feasible = append(c.feasible, n)
			if len(c.feasible) == enough {
				next = (int(n) + 1) % all
			}
		}
	}
	if len(c.feasible) == 0 {
		return Nowhere, next
	}
	every := plugins()
	c.score(every[:])
	var tied []NodeID
	highest := slices.Max(c.totals)
	for i, total := range c.totals {
		if total == highest {
			tied = append(tied, c.feasible[i])
		}
	}
	return slices.Min(tied), next
}

// checkSpreadCounters compares each hard spread constraint of a pod with a fresh count of its peers.
func (m *Model) checkSpreadCounters(t *testing.T, p PodID) {
	t.Helper()
	c := m.begin(p, fewNodes)
	defer c.end()
	hard := c.hardSpreads
	for i := range c.pod.class.spreads {
		s := &c.pod.class.spreads[i]
		if !s.Hard {
			continue
		}
		peers := c.countPeers(s)
		if want := c.maxPeers(s, c.fewestPeers(s, peers)); hard[0].maxPeers != want || !slices.Equal(hard[0].peers.sums, peers.sums) {
			t.Fatalf("%s allows %d peers in %v, want %d in %v", c.pod.Name, hard[0].maxPeers, hard[0].peers.sums, want, peers.sums)
		}
		peers.release()
		hard = hard[1:]
	}
}

// disturb may change the model in any way, between one look at an unbound pod and the next.
func (m *Model) disturb(p PodID, random *rand.Rand) {
	start := m.Mark()
	m.Schedule(p)
	m.Undo(start)
	n, other := NodeID(random.IntN(len(m.nodes))), PodID(random.IntN(len(m.pods)))
	switch roll := random.IntN(200); {
	case roll < 4:
		m.SetStatus(n, []Status{Open, Closed, Gone}[random.IntN(3)])
	case roll < 20: // This makes room for pods of a size that was refused.
		m.Bind(other, Nowhere)
	case roll < 30:
		m.Bind(p, m.Schedule(p))
		for _, on := range m.PodsOn(n) {
			m.Bind(on, m.NodeOf(other))
		}
		m.Undo(start)
	case roll < 35:
		m.Remove(other)
		m.Add(m.pods[other].Pod)
	case roll < 38:
		m.Terminate(other)
	case roll < 39 && random.IntN(5) == 0:
		added := *m.Node(n)
		added.Labels = maps.Clone(added.Labels)
		added.Labels[corev1.LabelHostname] = fmt.Sprint("added-", len(m.nodes))
		m.SetStatus(m.AddNode(&added), Open)
	}
	m.Commit()
}

// CompareWithNaive places a cluster's pods while nodes come and go, and checks each short cut against the plain way.
func CompareWithNaive(t *testing.T, c *cluster.Cluster, random *rand.Rand) (placed, refused, spreadCounters int) {
	t.Helper()
	var pods []Pod
	for _, pod := range c.Pods {
		pods = append(pods, Pod{Pod: pod, Shape: pod.Shape, Load: pod.Shape.Requests.Plus(cluster.Amounts{random.Int64N(200)})})
	}
	m := New(c, pods)
	m.Caps.Load = random.IntN(2) == 0
	for _, i := range random.Perm(len(pods)) {
		p := PodID(i)
		m.disturb(p, random)
		first, explained := Nowhere, Rejection{}
		for _, j := range m.Judge(p) {
			if got := m.Check(p, j.Node); got != j.Failed {
				t.Fatalf("%s on node %d: alone it fails %b, and among all %b", pods[i].Name, j.Node, got, j.Failed)
			}
			if j.Failed == 0 && first == Nowhere {
				first = j.Node
			} else if j.Failed != 0 {
				explained.add(1, m.Messages(p, j.Node, j.Failed.First())...)
			}
		}
		if got := m.FirstFit(p, slices.Clone(m.open), nil); got != first {
			t.Fatalf("%s first fits node %d, and not %d", pods[i].Name, first, got)
		}
		m.checkSpreadCounters(t, p)
		want, next := m.scheduleNaively(p)
		if got := m.Schedule(p); got != want || m.nextStart != next {
			t.Fatalf("%s goes to node %d with %d next, and not to %d with %d", pods[i].Name, want, next, got, m.nextStart)
		}
		m.Bind(p, want)
		if want != Nowhere {
			placed++
			continue
		}
		refused++
		if got := m.Explain(p); got.String() != explained.String() {
			t.Fatalf("%s is refused with %v, and not %v", pods[i].Name, explained, got)
		}
	}
	return placed, refused, len(m.spreadCounters)
}
