package rehearsal

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/kubelet"
)

// The bounds on a scenario.
const (
	longest     = v1alpha1.Duration(365 * 24 * time.Hour)
	mostTraffic = 1000
	mostBytes   = 1 << 50
	mostCores   = 1 << 20
	mostJobs    = 100_000
)

// problems collects what is wrong.
type problems []error

func (p *problems) unless(holds bool, format string, args ...any) {
	if !holds {
		*p = append(*p, fmt.Errorf(format, args...))
	}
}

// duration fills in a default, and checks the result.
func (p *problems) duration(name string, value *v1alpha1.Duration, otherwise time.Duration) time.Duration {
	*value = cmp.Or(*value, v1alpha1.Duration(otherwise))
	p.unless(*value == 0 || (*value >= v1alpha1.Duration(time.Second) && *value <= longest), "%s must be between 1s and %s", name, longest)
	return time.Duration(*value)
}

// amounts checks what a conversion to integers would wrap around.
func (p *problems) amounts(name string, lists ...v1alpha1.Resources) {
	within := func(q *resource.Quantity, most float64) bool {
		return q == nil || (q.Sign() >= 0 && q.AsApproximateFloat64() <= most)
	}
	p.unless(!slices.ContainsFunc(lists, func(r v1alpha1.Resources) bool { return !within(r.CPU, mostCores) || !within(r.Memory, mostBytes) }),
		"%s: an amount is negative, or more than any machine has", name)
}

// assume fills in the assumptions and checks them.
func (s *script) assume() problems {
	var p problems
	a := &s.Assume
	s.podStart, s.podStop = p.duration("assume.podStart", &a.PodStart, 30*time.Second), p.duration("assume.podStop", &a.PodStop, 10*time.Second)
	s.nodeBoot, s.patience = p.duration("assume.nodeBoot", &a.NodeBoot, 3*time.Minute), p.duration("assume.patience", &a.Patience, 10*time.Minute)

	found := map[string]v1alpha1.Autoscaler{cluster.Karpenter: v1alpha1.AutoscalerKarpenter, cluster.ClusterAutoscaler: v1alpha1.AutoscalerCluster}
	a.Autoscaler = cmp.Or(a.Autoscaler, found[s.info.Autoscaler], v1alpha1.AutoscalerNone)
	p.unless(slices.Contains(v1alpha1.Autoscalers(), a.Autoscaler), "assume.autoscaler must be one of %v", v1alpha1.Autoscalers())
	if k := &a.Karpenter; a.Autoscaler == v1alpha1.AutoscalerKarpenter {
		k.Budget = cmp.Or(k.Budget, new(intstr.FromString("10%")))
		nodes, err := intstr.GetScaledValueFromIntOrPercent(k.Budget, 100, true)
		p.unless(err == nil && nodes >= 0, "assume.karpenter.budget must be a number of nodes or a percentage")
		p.duration("assume.karpenter.consolidateAfter", &k.ConsolidateAfter, 0)
		for _, name := range slices.Sorted(maps.Keys(k.Shapes)) {
			p.amounts("assume.karpenter.shapes."+name, k.Shapes[name])
			p.unless(cluster.Amounts{1, 1}.Within(cluster.AmountsIn(k.Shapes[name])), "assume.karpenter.shapes.%s needs cpu and memory", name)
		}
	}

	for i, rule := range a.Kubelets {
		selector, err := labels.Parse(rule.Nodes)
		if err == nil {
			_, err = kubelet.ThresholdsOf(s.cluster.Nodes[0], &rule.Kubelet)
			matches := slices.ContainsFunc(s.cluster.Nodes, func(n *cluster.Node) bool { return selector.Matches(labels.Set(n.Labels)) })
			p.unless(matches, "assume.kubelets[%d] matches no node", i)
		}
		p.unless(err == nil, "assume.kubelets[%d]: %w", i, err)
		p.amounts(fmt.Sprintf("assume.kubelets[%d]", i), v1alpha1.Resources{Memory: rule.SystemMemory}, v1alpha1.Resources{Memory: rule.DiskUsed})
		s.kubelets = append(s.kubelets, selector)
	}
	if a.Colocation != nil {
		s.resolvePool(&p)
	}
	if a.Online != nil {
		s.resolveOnline(&p)
	}
	return p
}

// resolve fills in an event's defaults, on copies of what it points to, and checks it against the cluster.
func (s *script) resolve(e *v1alpha1.ScenarioEvent) problems {
	var p problems
	given := []bool{
		e.Traffic != nil, e.Leak != nil, e.LoseNode != "", e.LoseZone != "", len(e.Drain) > 0, e.Taint != nil, e.Upgrade != nil, e.Rollout != "", e.Batch != nil, e.Reserve != nil,
	}
	if len(slices.DeleteFunc(given, func(set bool) bool { return !set })) != 1 {
		return problems{errors.New("an event needs exactly one of traffic, leak, loseNode, loseZone, drain, taint, upgrade, rollout, batch and reserve")}
	}
	lasts := time.Hour
	switch {
	case e.Traffic != nil:
		lasts = 0
		p.unless(e.Traffic.Factor > 0 && e.Traffic.Factor <= mostTraffic, "traffic: the factor must be over 0 and at most %d", mostTraffic)
		s.checkWorkloads(&p, "traffic", cmp.Or(e.Traffic.Workload, "*"), takesTraffic)
	case e.Leak != nil:
		lasts, e.Leak = 24*time.Hour, new(*e.Leak)
		e.Leak.PerHour = cmp.Or(e.Leak.PerHour, memory.Quantity(cluster.GiB))
		rate := e.Leak.PerHour.AsApproximateFloat64()
		p.unless(rate >= cluster.MiB && rate <= mostBytes, "leak: it must be between 1Mi and 1Pi an hour; is its unit right?")
		p.unless(e.Leak.Pods >= 0, "leak: pods must not be negative")
		s.checkWorkloads(&p, "leak", e.Leak.Workload, takesTraffic)
	case e.LoseZone != "":
		s.checkZone(&p, e.LoseZone)
	case e.Taint != nil:
		e.Taint = new(*e.Taint)
		e.Taint.Effect = cmp.Or(e.Taint.Effect, corev1.TaintEffectNoExecute)
		effects := []corev1.TaintEffect{corev1.TaintEffectNoExecute, corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule}
		p.unless(e.Taint.Key != "" && slices.Contains(effects, e.Taint.Effect), "taint: it needs a key, and one of the effects %v", effects)
	case e.Upgrade != nil:
		lasts, e.Upgrade = 0, &v1alpha1.Upgrade{AtOnce: cmp.Or(e.Upgrade.AtOnce, 1), Surge: e.Upgrade.Surge}
		p.unless(e.Upgrade.AtOnce > 0, "upgrade: atOnce must be at least 1")
		p.unless(slices.ContainsFunc(s.cluster.Nodes, (*cluster.Node).Worker), "upgrade: it takes only worker nodes, and there is none; drain a node instead")
	case e.Rollout != "":
		lasts = 0
		s.checkWorkloads(&p, "rollout", e.Rollout, rollsOut)
	case e.Batch != nil:
		lasts, e.Batch = 6*time.Hour, new(*e.Batch)
		s.resolveFlood(&p, e.Batch)
	case e.Reserve != nil:
		lasts, e.Reserve, e.At = 0, e.Reserve.DeepCopy(), cmp.Or(e.At, new(v1alpha1.Duration))
		p.unless(e.For == 0, "reserve: its ttl says how long it lasts")
		s.resolveReservation(&p, e.Reserve)
	}
	for _, name := range nodesNamed(e) {
		p.unless(name == v1alpha1.FullestNode || s.cluster.Node(name) != nil,
			"node %q not found; the input has, for example, %s, or say %q", name, s.cluster.Nodes[0].Name, v1alpha1.FullestNode)
	}
	s.resolveTimes(&p, e, lasts)
	return p
}

func (s *script) resolveTimes(p *problems, e *v1alpha1.ScenarioEvent, lasts time.Duration) {
	p.unless(e.For == 0 || (e.Upgrade == nil && e.Rollout == ""), "an upgrade or a rollout takes as long as it takes, so it has no duration")
	p.unless(e.DeleteAfter == 0 || e.LoseNode+e.LoseZone != "", "deleteAfter is only for loseNode and loseZone")
	p.duration("deleteAfter", &e.DeleteAfter, 0)
	if p.duration("for", &e.For, lasts); e.At == nil {
		if e.At = new(v1alpha1.Duration); s.usage != nil && (e.Traffic == nil || e.For > 0) {
			*e.At = v1alpha1.Duration(s.usage.Grid.Span(max(0, s.usage.Busiest-s.from)))
		}
	}
	latest := cmp.Or(s.length, overtime/2)
	p.unless(*e.At >= 0 && time.Duration(*e.At) <= latest, "at is counted from the start of the history, and must be between 0 and %s", v1alpha1.Duration(latest))
}

func nodesNamed(e *v1alpha1.ScenarioEvent) []string {
	switch {
	case e.LoseNode != "":
		return []string{e.LoseNode}
	case e.Taint != nil:
		return []string{e.Taint.Node}
	default:
		return e.Drain
	}
}

func (s *script) checkZone(p *problems, zone string) {
	zones := map[string]bool{}
	for _, node := range s.cluster.Nodes {
		zones[node.Zone] = true
	}
	delete(zones, "")
	p.unless(zones[zone], "zone %q not found; the nodes are in %v", zone, slices.Sorted(maps.Keys(zones)))
}

func takesTraffic(w *cluster.Workload) bool { return !w.RunsToCompletion && len(w.LivePods()) > 0 }

func rollsOut(w *cluster.Workload) bool {
	return takesTraffic(w) && !w.Replica.PerNode && w.Replica.Controller.Kind != ""
}

// names reports whether a glob on NAMESPACE/NAME, or on NAME alone, matches a workload.
func names(glob string, w *cluster.Workload) bool {
	if !strings.Contains(glob, "/") {
		glob = "*/" + glob
	}
	matched, _ := path.Match(glob, w.Namespace+"/"+w.Name) // one that is not valid matches nothing
	return matched
}

func (s *script) checkWorkloads(p *problems, event, glob string, eligible func(*cluster.Workload) bool) {
	example := ""
	for _, w := range s.cluster.Workloads {
		switch {
		case !eligible(w):
		case names(glob, w):
			return
		case example == "" || strings.Contains(w.Name, path.Base(glob)):
			example = fmt.Sprintf(", such as %s/%s", w.Namespace, w.Name)
		}
	}
	p.unless(false, "%s: %q names no running workload that it can apply to%s", event, glob, example)
}

func (s *script) resolveFlood(p *problems, f *v1alpha1.BatchFlood) {
	p.amounts("batch", f.Requests, f.Limits, f.Use)
	size := cluster.SizeIn(v1alpha1.Size{Requests: f.Requests, Limits: f.Limits})
	use := cluster.AmountsIn(f.Use)
	for r, otherwise := range (cluster.Amounts{cluster.Core, 2 * cluster.GiB}) {
		size.Requests[r] = cmp.Or(size.Requests[r], size.Limits[r], otherwise)
		use[r] = cmp.Or(use[r], size.Requests[r])
	}
	f.Requests, f.Use = size.Requests.Total(), use.Total()
	p.duration("batch: work", &f.Work, 30*time.Minute)
	p.unless(f.Pods > 0 && f.Pods <= mostJobs, "batch: pods must be between 1 and %d", mostJobs)
	p.unless(s.queue == nil, "a scenario can have only one batch event")
	err := size.Check()
	if err == nil {
		s.queue, err = queueDemand(f, s.nextWorkloadIndex())
		s.added = append(s.added, s.queue)
	}
	p.unless(err == nil, "batch: %w", err)
	if s.pool == nil {
		s.resolvePool(p)
	}
}
