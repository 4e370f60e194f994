package render

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/colocation"
)

// Status writes what pools and reservations are doing.
func Status(w io.Writer, s *v1alpha1.ColocationStatus, now time.Time, o Options) error {
	return write(w, s, o, func(p *page) {
		if len(s.Pools)+len(s.OnlinePools)+len(s.Reservations) == 0 {
			p.paragraph("Colocation is installed, and there is no ColocationPool. Create one to see what its nodes could offer to batch.")
		}
		members := map[string][]v1alpha1.ColocationNode{}
		for _, node := range s.Nodes {
			if node.Spec.Pool != "" || (node.Status.Agent != nil && node.Status.Agent.Enforcing) {
				members[node.Spec.Pool] = append(members[node.Spec.Pool], node)
			}
		}
		var waiting v1alpha1.ColocationPoolStatus
		for _, pool := range s.Pools {
			p.pool(&pool)
			p.colocationNodes(members[pool.Name], now)
			if pool.Status.Waiting > waiting.Waiting {
				waiting = pool.Status
			}
		}
		if strays := members[""]; len(strays) > 0 {
			p.heading("In no pool, and guarded until their batch ends")
			p.colocationNodes(strays, now)
		}
		if len(s.Stranded) > 0 {
			p.stranded(s.Stranded, now)
		} else {
			p.waiting(&waiting, now)
		}
		for _, pool := range s.OnlinePools {
			p.onlinePool(&pool, s.Nodes, now)
		}
		p.stillOvercommitted(s)
		p.reservations(s.Reservations)
		if len(s.Forbidden) > 0 {
			p.paragraph("Listing %s is forbidden. The ClusterRole in deploy/rbac.yaml grants it.", strings.Join(s.Forbidden, " and "))
		}
	})
}

func (p *page) pool(pool *v1alpha1.ColocationPool) {
	p.heading("Pool %s: %s mode, %s, %s", pool.Name, pool.Spec.Mode, count(int(pool.Status.Nodes), "node"), count(int(pool.Status.BatchPods), "batch pod"))
	p.conditions(pool.Status.Conditions, pool.Generation)
}

func (p *page) conditions(conditions []metav1.Condition, generation int64) {
	if len(conditions) == 0 || conditions[0].ObservedGeneration != generation {
		p.note("The controller has not seen these settings yet. If that lasts, look at the plimsoll-controller pods.")
	}
	for _, c := range conditions {
		if c.Type != v1alpha1.ConditionBatchWaiting {
			p.note("%s", c.Message)
		}
	}
}

// colocationNodes lists closed nodes first.
func (p *page) colocationNodes(nodes []v1alpha1.ColocationNode, now time.Time) {
	if len(nodes) == 0 {
		return
	}
	admission := func(n v1alpha1.ColocationNode) *v1alpha1.Admission {
		return cmp.Or(n.Status.Admission, &v1alpha1.Admission{State: unknown})
	}
	open := func(n v1alpha1.ColocationNode) bool { return admission(n).State == v1alpha1.StateOpen }
	nodes = slices.Concat(slices.DeleteFunc(slices.Clone(nodes), open), slices.DeleteFunc(slices.Clone(nodes), func(n v1alpha1.ColocationNode) bool { return !open(n) }))
	shown, more := few(p, nodes, fewRows)
	both := func(r v1alpha1.Resources) string { return cpu(r.CPU) + " / " + memory(r.Memory) }
	var rows [][]string
	var notes []string
	for _, node := range shown {
		a, report := admission(node), cmp.Or(node.Status.Agent, &v1alpha1.AgentReport{})
		online, whole := cmp.Or(report.Online, &v1alpha1.OnlineUse{}), cluster.AmountsIn(node.Spec.Allocatable)
		shares := func(r v1alpha1.Resources) string {
			if r.CPU == nil {
				return unknown
			}
			ratios := cluster.AmountsIn(r).Over(whole)
			return percent(ratios.CPU) + " / " + percent(ratios.Memory)
		}
		rows = append(rows, []string{
			node.Name, string(a.State), shares(online.Mean), shares(online.Peak), both(a.Capacity), both(a.Allocated), both(report.Batch), memory(report.MemoryCap),
		})
		for _, note := range p.nodeNotes(&node, a, report, now) {
			notes = append(notes, node.Name+": "+note+".")
		}
	}
	p.table("NODE|STATE|>ONLINE|>PEAK|>OFFERED|>REQUESTED|>BATCH USES|>CAP", rows)
	p.more(more)
	p.note("Each pair is CPU / memory. ONLINE and PEAK are shares of allocatable. CAP is on BestEffort memory.")
	if len(notes) > 0 {
		p.gap()
		p.bullets(notes...)
	}
}

func (p *page) nodeNotes(node *v1alpha1.ColocationNode, a *v1alpha1.Admission, report *v1alpha1.AgentReport, now time.Time) (notes []string) {
	if a.State != v1alpha1.StateOpen && a.Message != "" {
		notes = append(notes, a.Message)
	}
	if age := now.Sub(report.Time.Time); !report.Time.IsZero() && age > colocation.StaleAfter(&node.Spec.ColocationSettings) {
		return append(notes, "its figures are "+duration.HumanDuration(age)+" old")
	}
	if report.Step != "" && report.Step != v1alpha1.StepStopAdmission {
		notes = append(notes, fmt.Sprintf("the agent is at step %s, because %s", report.Step, report.Cause))
	}
	if len(report.Bystanders) > 0 {
		notes = append(notes, "the memory cap also covers "+p.list(report.Bystanders, 3)+"; a request would take such a pod out of it")
	}
	if report.SoftLimitProblem != "" {
		notes = append(notes, report.SoftLimitProblem)
	} else if report.SoftLimited > 0 {
		notes = append(notes, "soft limits apply to "+count(int(report.SoftLimited), "pod"))
	}
	return notes
}

func (p *page) waiting(status *v1alpha1.ColocationPoolStatus, now time.Time) {
	if status.Waiting == 0 {
		return
	}
	p.heading("Waiting too long: %s", count(int(status.Waiting), "batch pod"))
	p.waitingPods(status.LongestWaiting, now)
	p.note("Autoscalers add no nodes for batch. Add nodes to a pool, or drop the label to run these as ordinary pods.")
}

func (p *page) stranded(pods []v1alpha1.WaitingPod, now time.Time) {
	p.heading("Stranded: %s", count(len(pods), "batch pod"))
	p.waitingPods(pods, now)
	p.note("No pool is in Enforce mode, so these converted pods cannot run. The controller replaces those of Jobs, Deployments and StatefulSets. Create the others again.")
}

func (p *page) waitingPods(pods []v1alpha1.WaitingPod, now time.Time) {
	var rows [][]string
	for _, pod := range pods {
		rows = append(rows, []string{pod.Namespace + "/" + pod.Name, duration.HumanDuration(now.Sub(pod.Since.Time)), cpu(pod.Requests.CPU), memory(pod.Requests.Memory)})
	}
	p.table("POD|>WAITED|>CPU|>MEMORY", rows)
}
