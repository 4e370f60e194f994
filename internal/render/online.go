package render

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/colocation"
)

func (p *page) onlinePool(pool *v1alpha1.OnlinePool, nodes []v1alpha1.ColocationNode, now time.Time) {
	status := &pool.Status
	p.heading("Online pool %s: %s mode, %s, %d hot", pool.Name, pool.Spec.Mode, count(int(status.Nodes), "node"), status.Hot)
	p.conditions(status.Conditions, pool.Generation)
	if has, offers := cluster.AmountsIn(status.Allocatable), cluster.AmountsIn(status.Advertised); has != offers {
		p.note("Its nodes have %s, and advertise %s.", colocation.Describe(has), colocation.Describe(offers))
	}
	if status.Lowering > 0 {
		p.note("Lowering waits on %s, whose pods request more than the ratio allows. They take no new pods, and no pod is evicted for that.", count(int(status.Lowering), "node"))
	}

	var notes []string
	for _, node := range nodes {
		if node.Spec.OnlinePool != pool.Name || node.Status.Heat == nil {
			continue
		}
		note := node.Name + " has been hot for " + duration.HumanDuration(now.Sub(node.Status.Heat.Since.Time)) + ": " + node.Status.Heat.Message + "."
		if i := slices.IndexFunc(status.Stuck, func(stuck v1alpha1.StuckNode) bool { return stuck.Name == node.Name }); i >= 0 {
			note += " Nothing moves: " + status.Stuck[i].Reason + "."
		}
		notes = append(notes, note)
	}
	if shown, more := few(p, notes, fewRows); len(notes) > 0 {
		p.gap()
		p.bullets(shown...)
		p.more(more)
	}
	p.hotMoves(status.Moves, now)
}

func (p *page) hotMoves(moves []v1alpha1.HotMove, now time.Time) {
	if len(moves) == 0 {
		return
	}
	var rows [][]string
	for _, move := range slices.Backward(moves) {
		rows = append(rows, []string{move.Workload.Namespace + "/" + move.Pod, duration.HumanDuration(now.Sub(move.Time.Time)), move.From, move.To})
	}
	shown, more := few(p, rows, fewRows)
	p.gap()
	p.table("MOVED|>AGO|FROM|EXPECTED ON", shown)
	p.more(more)
}

func (p *page) stillOvercommitted(s *v1alpha1.ColocationStatus) {
	pooled := map[string]bool{}
	for _, node := range s.Nodes {
		pooled[node.Name] = node.Spec.OnlinePool != ""
	}
	var rows [][]string
	for _, node := range s.Overcommitted {
		if !pooled[node.Name] {
			rows = append(rows, []string{node.Name, colocation.Describe(cluster.AmountsIn(node.Allocatable)), colocation.Describe(cluster.AmountsIn(node.Advertised))})
		}
	}
	if shown, more := few(p, rows, fewRows); len(rows) > 0 {
		p.heading("In no online pool, and overcommitted until their requests fit")
		p.table("NODE|HAS|ADVERTISES", shown)
		p.more(more)
	}
}

func (p *page) reservations(all []v1alpha1.Reservation) {
	if len(all) == 0 {
		return
	}
	p.heading("Reservations")
	var rows [][]string
	for _, r := range all {
		size := cluster.AmountsOf(r.Spec.Requests).Total()
		rows = append(rows, []string{r.Name, cmp.Or(string(r.Status.Phase), unknown), cpu(size.CPU), memory(size.Memory), r.Status.Node, r.Status.Message})
	}
	shown, more := few(p, rows, fewRows)
	p.table("NAME|PHASE|>CPU|>MEMORY|NODE|WHY", shown)
	p.more(more)
}
