package render

import (
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"plimsoll.dev/plimsoll/api/v1alpha1"
)

func (p *page) workload(e *v1alpha1.WorkloadExplanation) {
	w := e.Workload
	p.syntheticNote(e.Cluster)
	p.heading("%s: %s, %s", w.ObjectRef, count(w.Replicas, "pod"), change(string(w.PreviousQoS), string(w.QoS)))
	p.note("Class %s: %s.", w.Class, w.ClassReason)
	for _, hpa := range w.HPAs {
		p.note("HPA %q, %s target: %s.", hpa.Name, hpa.Resource,
			change(fmt.Sprintf("%d%%", hpa.PreviousTargetPercent), fmt.Sprintf("%d%%", hpa.TargetPercent)))
	}
	p.warnings(e.Warnings)
	measured := false
	for i, c := range e.Containers {
		p.container(w.Containers[i], c)
		measured = measured || c.Samples > 0
	}
	if !measured {
		return
	}
	p.heading("Terms")
	p.bullets("Busy-time use is the mean while the whole cluster is at its busiest. High is the larger of P99 and the highest hour. " +
		"CPU is over all replicas, and memory that of the fullest at each step.")
	if b := e.Backtest; b != nil {
		p.bullets(fmt.Sprintf("The margins are the leanest that held on %s. %s", count(b.Nodes, "simulated node"), describeBacktest(b)))
	}
}

func (p *page) syntheticNote(info v1alpha1.ClusterInfo) {
	if info.Synthetic {
		p.paragraph("From the synthetic demo cluster.")
	}
}

func (p *page) container(plan v1alpha1.ContainerPlan, e v1alpha1.ContainerExplanation) {
	p.heading("Container %q (%s)", plan.Name, plan.Type)
	evidence := fmt.Sprintf("%s from %s cover %s. OOM kills: %d.", count(e.Samples, "sample"), count(e.Pods, "pod"), span(e.History), e.OOMKills)
	if e.Throttled != nil {
		evidence += fmt.Sprintf(" Throttled in %s of periods.", percent(e.Throttled))
	}
	if e.PeakRSS != nil {
		evidence += fmt.Sprintf(" Without page cache, memory peaks at %s.", memory(e.PeakRSS))
	}
	if e.Samples > 0 {
		p.note("%s", evidence)
	}
	sizes := sizeCells(plan)
	p.gap()
	p.table("|REQUEST|LIMIT|>P50|>P95|>P99|>BUSY|>HIGH|>PEAK", [][]string{
		append([]string{"CPU", sizes[0], sizes[1]}, levelCells(e.CPU.Levels, cpu)...),
		append([]string{"Memory", sizes[2], sizes[3]}, levelCells(e.Memory.Levels, memory)...),
	})
	p.gap()
	for _, step := range e.CPU.Steps {
		p.bullets("CPU: " + step)
	}
	for _, step := range e.Memory.Steps {
		p.bullets("Memory: " + step)
	}
	if s := plan.Suggestion; s != nil {
		p.bullets(fmt.Sprintf("Suggested, in %s: request %s CPU and %s.", s.Object, cpu(s.Requests.CPU), memory(s.Requests.Memory)))
	}

	var rows [][]string
	for _, d := range e.Days {
		if d.Peak != (v1alpha1.Resources{}) {
			rows = append(rows, []string{d.From.Format("Mon " + time.DateOnly), cpu(d.Mean.CPU), cpu(d.Peak.CPU), memory(d.Mean.Memory), memory(d.Peak.Memory)})
		}
	}
	if len(rows) > 0 {
		p.gap()
		p.table("24 HOURS FROM|>CPU MEAN|>PEAK|>MEMORY MEAN|>PEAK", rows)
	}
}

func levelCells(l *v1alpha1.Levels, format func(*resource.Quantity) string) []string {
	if l == nil {
		return []string{unknown, unknown, unknown, unknown, unknown, unknown}
	}
	return []string{format(&l.P50), format(&l.P95), format(&l.P99), format(&l.Busy), format(&l.High), format(&l.Peak)}
}

func (p *page) node(e *v1alpha1.NodeExplanation) {
	v := e.Verdict
	p.syntheticNote(e.Cluster)
	p.heading("Node %s: %s (%s)", v.Name, v.Action, v.Cause)
	p.note("Because %s.", v.Reason)
	p.warnings(e.Warnings)
	p.blockers("Blockers", e.Blockers)

	p.heading("Today")
	p.ratioTable(e.Today.Load)
	p.note("Book ratio (allocatable / requests): CPU %s, memory %s.", times(e.Book.CPU), times(e.Book.Memory))
	p.note("Real ratio (allocatable / P99): CPU %s, memory %s.", times(e.Real.CPU), times(e.Real.Memory))
	if a := v.After; a != nil {
		p.heading("After the plan")
		p.note("%s request %s of its CPU and %s of its memory.", count(a.Pods, "pod"), percent(a.Commitment.CPU), percent(a.Commitment.Memory))
		if a.Peak != (v1alpha1.Ratios{}) {
			p.note("With the history replayed, use peaks at %s of its CPU and %s of its memory.", percent(a.Peak.CPU), percent(a.Peak.Memory))
		}
	}

	var rows [][]string
	for _, pod := range e.Pods {
		rows = append(rows, []string{
			pod.Namespace + "/" + pod.Name, string(pod.QoS),
			change(cpu(pod.Requests.CPU), cpu(pod.Planned.CPU)), change(memory(pod.Requests.Memory), memory(pod.Planned.Memory)), pod.Outcome,
		})
	}
	if len(rows) > 0 {
		p.heading("Pods")
		p.table("POD|QOS|CPU|MEMORY|OUTCOME", rows)
	}
	p.pressure(e)
}

// pressure lists the pods as the kubelet would evict them, and then those that it never would.
func (p *page) pressure(e *v1alpha1.NodeExplanation) {
	var pods []string
	adjustments := map[string][]string{}
	for _, a := range e.OOMAdjustments {
		pod := a.Namespace + "/" + a.Pod
		if adjustments[pod] == nil {
			pods = append(pods, pod)
		}
		adjustments[pod] = append(adjustments[pod], fmt.Sprintf("%s %d", a.Container, a.Value))
	}
	var rows [][]string
	for i, c := range e.EvictionOrder {
		pod := c.Namespace + "/" + c.Name
		rows = append(rows, []string{number(i + 1), pod, memory(c.Use), memory(&c.Request), fmt.Sprint(c.Priority), strings.Join(adjustments[pod], ", ")})
		delete(adjustments, pod)
	}
	for _, pod := range pods {
		if adjustments[pod] != nil {
			rows = append(rows, []string{"never", pod, "", "", "", strings.Join(adjustments[pod], ", ")})
		}
	}
	if len(rows) > 0 {
		p.heading("Under memory pressure today")
		p.table(">EVICTED|POD|>USE|>REQUEST|>PRIORITY|OOM ADJUSTMENT", rows)
		p.note("The kubelet takes pods that are over their request first, then the lowest priority, then the most over. " +
			"If a spike outruns it, the kernel kills by use plus the adjustment, in thousandths of the node.")
	}
}
