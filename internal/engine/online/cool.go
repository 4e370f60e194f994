package online

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/placement"
)

// Moves are remembered for a week. A pool that has made mostRemembered in that time makes no more, since it would forget one.
const (
	rememberFor    = 7 * 24 * time.Hour
	mostRemembered = 500
)

// Scene is the cluster that moves are tried on. Its hot nodes have their taints.
type Scene struct {
	Cluster *cluster.Cluster
	Model   *placement.Model
	// Nodes is indexed by the model's IDs. It has nil for a node that nothing is known of.
	Nodes []*v1alpha1.ColocationNode
	// Others are the moves of the other pools, since a replacement can land in any.
	Others []v1alpha1.HotMove
	// Life tells what changes while a pod runs.
	Life func(placement.PodID) Life
}

// Life is a pod's age and health, and its workload's.
type Life struct {
	Created time.Time
	// Ready is false for a pod that is leaving.
	Ready         bool
	ReadyReplicas int
}

// Move is a pod to evict.
type Move struct {
	v1alpha1.HotMove
	ID placement.PodID
}

// Round is what to do about a pool's hot nodes now.
type Round struct {
	Moves []Move
	Stuck []v1alpha1.StuckNode
}

// Stuck returns a round in which nothing moves, for one reason.
func Stuck(due []*v1alpha1.ColocationNode, why string) *Round {
	round := &Round{}
	for _, node := range due {
		round.Stuck = append(round.Stuck, v1alpha1.StuckNode{Name: node.Name, Reason: why})
	}
	return round
}

// Into returns a pool's status with the round on record.
func (r *Round) Into(now time.Time, status v1alpha1.OnlinePoolStatus) v1alpha1.OnlinePoolStatus {
	const mostListed = 10
	status.Stuck, status.Moves = r.Stuck[:min(len(r.Stuck), mostListed)], remembered(now, status.Moves)
	for _, move := range r.Moves {
		status.Moves = append(status.Moves, move.HotMove)
	}
	return status
}

// Due returns the nodes that moves should be tried for, longest hot first. It
// needs no Scene, which is dear to make. After a round, the means must catch up before the next.
func Due(now time.Time, pool *v1alpha1.OnlinePool, members []*v1alpha1.ColocationNode) (due []*v1alpha1.ColocationNode) {
	settings, made := &pool.Spec.HotNodes, pool.Status.Moves
	if pool.Spec.Mode != v1alpha1.ModeEnforce || settings.Moves == nil || (len(made) > 0 && now.Sub(made[len(made)-1].Time.Time) < 2*settings.Window.Duration) {
		return nil
	}
	for _, node := range members {
		use, known := Recent(now, node)
		hot, _ := marks(settings, node)
		if heat := node.Status.Heat; known && heat != nil && !use.Within(hot) && now.Sub(heat.Since.Time) >= settings.Moves.After.Duration {
			due = append(due, node)
		}
	}
	slices.SortFunc(due, func(a, b *v1alpha1.ColocationNode) int {
		return cmp.Or(a.Status.Heat.Since.Compare(b.Status.Heat.Since.Time), cmp.Compare(a.Name, b.Name))
	})
	return due
}

// Hopeless returns why no move that is due can be made whatever the pods, or "". It takes all the cluster's nodes, and needs no Scene.
func Hopeless(now time.Time, pool *v1alpha1.OnlinePool, nodes []*v1alpha1.ColocationNode) string {
	cool := func(node *v1alpha1.ColocationNode) bool {
		use, known := Recent(now, node)
		if !known {
			return false
		}
		_, cool := marks(&pool.Spec.HotNodes, node)
		return use.Within(cool)
	}
	switch {
	case !slices.ContainsFunc(nodes, cool):
		return "no node is cool"
	case allowance(now, pool) == 0:
		return "the pool's budget of moves is spent"
	default:
		return ""
	}
}

func remembered(now time.Time, moves []v1alpha1.HotMove) []v1alpha1.HotMove {
	return slices.DeleteFunc(slices.Clone(moves), func(m v1alpha1.HotMove) bool { return now.Sub(m.Time.Time) > rememberFor })
}

func allowance(now time.Time, pool *v1alpha1.OnlinePool) int {
	made, left := remembered(now, pool.Status.Moves), int(pool.Spec.HotNodes.Moves.PerHour)
	for _, move := range made {
		if now.Sub(move.Time.Time) < time.Hour {
			left--
		}
	}
	return max(0, min(left, mostRemembered-len(made)))
}

// cooling is one round in the making.
type cooling struct {
	*Scene
	Round
	now      time.Time
	settings *v1alpha1.HotNodes
	made     []v1alpha1.HotMove
	// added is the use that the round has sent to each node.
	added map[placement.NodeID]cluster.Amounts
}

// Cool finds, for each node that is due, the fewest pods whose going leaves it cool, and
// that the scheduler would put on nodes that stay cool. It takes all of them or none, and leaves the model as it was.
func Cool(now time.Time, pool *v1alpha1.OnlinePool, due []*v1alpha1.ColocationNode, scene *Scene) *Round {
	c := &cooling{Scene: scene, now: now, settings: &pool.Spec.HotNodes, added: map[placement.NodeID]cluster.Amounts{}}
	c.made = remembered(now, slices.Concat(pool.Status.Moves, scene.Others))
	defer c.Model.Undo(c.Model.Mark())
	budget := allowance(now, pool)
	for _, node := range due {
		id := slices.IndexFunc(c.Nodes, func(n *v1alpha1.ColocationNode) bool { return n != nil && n.Name == node.Name })
		if id < 0 {
			continue
		}
		if why := c.relieve(placement.NodeID(id), budget-len(c.Moves)); why != "" {
			c.Stuck = append(c.Stuck, v1alpha1.StuckNode{Name: node.Name, Reason: why})
		}
	}
	return &c.Round
}

// relieve adds one node's moves to the round, or says why it has none.
func (c *cooling) relieve(n placement.NodeID, budget int) (why string) {
	use, _ := Recent(c.now, c.Nodes[n])
	_, cool := marks(c.settings, c.Nodes[n])
	s := &search{}
	for r, hot := range []bool{c.Nodes[n].Status.Heat.CPU, c.Nodes[n].Status.Heat.Memory} {
		if hot {
			s.need[r] = use[r] - cool[r]
		}
	}
	var obstacle string
	s.candidates, obstacle = c.candidates(n, s.need)
	s.accept = func(set []candidate) bool { return c.try(n, set) }
	switch least := s.least(); {
	case least == 0:
		return "the pods that could move do not use enough" + obstacle
	case least > budget:
		return fmt.Sprintf("it takes %d moves, and the pool's budget has %d left", least, budget)
	case !s.run(least, budget):
		return "no set of its pods can move at once, within their budgets and to nodes that stay cool"
	default:
		return ""
	}
}

// candidates returns the pods that could each move alone, and for a message, what holds the heaviest of the rest.
func (c *cooling) candidates(n placement.NodeID, need cluster.Amounts) (candidates []candidate, obstacle string) {
	pods := c.Model.PodsOn(n)
	for _, reported := range c.Nodes[n].Status.Agent.Online.Pods {
		at := slices.IndexFunc(pods, func(id placement.PodID) bool {
			return c.Model.Pod(id).Name == reported.Name && c.Model.Pod(id).Namespace == reported.Namespace
		})
		if at < 0 {
			continue
		}
		p := candidate{id: pods[at], pod: c.Model.Pod(pods[at]).Pod, use: cluster.AmountsIn(reported.Use)}
		if why := c.holds(p); why == "" {
			candidates = append(candidates, p)
		} else if obstacle == "" {
			obstacle = fmt.Sprintf("; %s stays, as %s", p.pod, why)
		}
	}
	// Among as many pods, the least important go, and then those that overshoot least.
	slices.SortFunc(candidates, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(a.pod.Priority, b.pod.Priority), cmp.Compare(relief(a.use, need), relief(b.use, need)), cmp.Compare(a.pod.String(), b.pod.String()))
	})
	return candidates, obstacle
}

func relief(use, need cluster.Amounts) (share float64) {
	for r := range cluster.Resources {
		if need[r] > 0 {
			share += float64(use[r]) / float64(need[r])
		}
	}
	return share
}
