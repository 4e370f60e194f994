package rehearsal

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/audit"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/kubelet"
	"plimsoll.dev/plimsoll/internal/engine/policy"
	"plimsoll.dev/plimsoll/internal/engine/usage"
)

// script is what every sim of a rehearsal shares: a valid scenario with its defaults filled in, and its stage.
type script struct {
	v1alpha1.Scenario
	podStart, podStop, nodeBoot, patience time.Duration
	// kubelets runs parallel to Assume.Kubelets.
	kubelets []labels.Selector
	// pool and queue are set if there is a flood.
	pool  *v1alpha1.ColocationPoolSpec
	queue *demand
	// placeholders has the demand of each reservation, and added those and the queue, in the order of their Index.
	placeholders map[*v1alpha1.ReservationSpec]*demand
	added        []*demand

	cluster     *cluster.Cluster
	usage       *usage.Usage
	policy      *policy.Policy
	info        v1alpha1.ClusterInfo
	allocatable cluster.Amounts
	feed        *feed
	// The history is played from a step, which begins at origin, for length, in steps of stride.
	from           int
	origin         time.Time
	length, stride time.Duration

	notes   []string
	inspect func(*sim)
	plain   bool
}

func newScript(in Input) (*script, error) {
	s := &script{
		Scenario: in.Scenario, cluster: in.Cluster, usage: in.Usage, policy: in.Policy, inspect: in.inspect, plain: in.plain,
		info: audit.Info(in.Cluster, in.Usage), notes: audit.Warnings(in.Cluster, in.Usage, in.Policy),
		origin: time.Unix(0, 0).UTC(), stride: 5 * time.Minute, placeholders: map[*v1alpha1.ReservationSpec]*demand{},
	}
	if len(s.cluster.Nodes) == 0 {
		return nil, errors.New("the input has no nodes, so there is nothing to rehearse on")
	}
	if scope := s.policy.Scope; scope != (v1alpha1.Scope{}) && !slices.ContainsFunc(s.cluster.Workloads, s.policy.Shows) {
		return nil, errors.New("no workload is in the namespace and selector given, so a plan would change none")
	}
	for _, node := range s.cluster.Nodes {
		s.allocatable = s.allocatable.Plus(node.Allocatable)
	}
	if u := s.usage; u != nil {
		s.from, s.stride = u.From+in.Skip, u.Grid.Step
		s.origin, s.length = u.Grid.Time(s.from-1).UTC(), u.Grid.Span(u.Grid.Steps-s.from)
	}

	s.TypeMeta, s.Events = v1alpha1.NewTypeMeta(v1alpha1.KindScenario), slices.Clone(s.Events)
	wrong := s.assume()
	for i := range s.Events {
		for _, err := range s.resolve(&s.Events[i]) {
			if len(s.Events) > 1 {
				err = fmt.Errorf("event %d: %w", i+1, err)
			}
			wrong = append(wrong, err)
		}
	}
	if len(wrong) > 0 {
		return nil, &ScenarioError{errors.Join(wrong...)}
	}
	s.noteGuesses()
	return s, nil
}

// ScenarioError names everything that is wrong with a scenario, on a line each.
type ScenarioError struct{ error }

// demands returns the feed's, and then the scenario's.
func (s *script) demands() []*demand { return slices.Concat(s.feed.demands, s.added) }

// nextWorkloadIndex returns the Index of the next workload that the scenario adds.
func (s *script) nextWorkloadIndex() int {
	return len(s.cluster.Workloads) + len(s.usage.PastDemands()) + len(s.added)
}

// settings lays the scenario's rules over what was read of a node's kubelet. It returns nil if there is neither.
func (s *script) settings(node *cluster.Node) *v1alpha1.Kubelet {
	settings := node.Kubelet
	for i, selector := range s.kubelets {
		if selector.Matches(labels.Set(node.Labels)) {
			settings = overlay(*cmp.Or(settings, &v1alpha1.Kubelet{}), &s.Assume.Kubelets[i].Kubelet)
		}
	}
	return settings
}

func overlay(k v1alpha1.Kubelet, rule *v1alpha1.Kubelet) *v1alpha1.Kubelet {
	replace := func(old *map[string]string, given map[string]string) {
		if given != nil {
			*old = given
		}
	}
	replace(&k.EvictionHard, rule.EvictionHard)
	replace(&k.EvictionSoft, rule.EvictionSoft)
	replace(&k.EvictionSoftGracePeriod, rule.EvictionSoftGracePeriod)
	replace(&k.EvictionMinimumReclaim, rule.EvictionMinimumReclaim)
	k.EvictionMaxPodGracePeriod = cmp.Or(rule.EvictionMaxPodGracePeriod, k.EvictionMaxPodGracePeriod)
	k.EvictionPressureTransitionPeriod = cmp.Or(rule.EvictionPressureTransitionPeriod, k.EvictionPressureTransitionPeriod)
	k.MergeDefaultEvictionSettings = rule.MergeDefaultEvictionSettings || k.MergeDefaultEvictionSettings
	k.CPUManagerPolicy = cmp.Or(rule.CPUManagerPolicy, k.CPUManagerPolicy)
	k.SystemMemory, k.DiskUsed = cmp.Or(rule.SystemMemory, k.SystemMemory), cmp.Or(rule.DiskUsed, k.DiskUsed)
	return &k
}

// thresholds takes the defaults for settings that were read and cannot be understood.
func (s *script) thresholds(node *cluster.Node) kubelet.Thresholds {
	t, err := kubelet.ThresholdsOf(node, s.settings(node))
	if err != nil {
		t, _ = kubelet.ThresholdsOf(node, nil) // the defaults are valid
	}
	return t
}

// noteGuesses warns of what the model had to assume about this cluster.
func (s *script) noteGuesses() {
	note := func(count int, format string) {
		if count > 0 {
			s.notes = append(s.notes, fmt.Sprintf(format, count))
		}
	}
	unread, diskless, unmodelled, spared, placeholders := 0, 0, 0, 0, 0
	upgrades := slices.ContainsFunc(s.Events, func(e v1alpha1.ScenarioEvent) bool { return e.Upgrade != nil })
	fillsDisk := slices.ContainsFunc(s.Events, func(e v1alpha1.ScenarioEvent) bool { return e.Leak != nil && e.Leak.Disk })
	for _, node := range s.cluster.Nodes {
		settings := s.settings(node)
		if _, err := kubelet.ThresholdsOf(node, settings); settings == nil || err != nil {
			unread++
		}
		if fillsDisk && (node.Disk == 0 || cmp.Or(settings, &v1alpha1.Kubelet{}).DiskUsed == nil) {
			diskless++
		}
		if upgrades && !node.Worker() {
			spared++
		}
	}
	for _, pod := range s.cluster.Pods {
		if pod.Bound() && cluster.Pinned(pod.Pins, cluster.RuleUnknownConstraint) {
			unmodelled++
		}
		if pod.Bound() && pod.Workload.Placeholder() {
			placeholders++
		}
	}
	note(unread, "Nodes whose kubelet settings are not known evict at the default thresholds: %d.")
	note(diskless, "Disks whose size or use is not known are taken to have 100Gi, or to be half full: %d.")
	note(placeholders, "Reservations in the cluster keep their room throughout, and only those of a scenario are handed over: %d.")
	note(spared, "The upgrade leaves out the nodes that run the control plane, or are not machines: %d.")
	note(unmodelled, "Pods with a constraint that is not modelled are placed as if they did not have it: %d.")
	if s.cluster.Forbidden("PodDisruptionBudget") == "" && s.cluster.MayLackBudgets && len(s.Events) > 0 {
		s.notes = append(s.notes, "The input has no PodDisruptionBudget. If the cluster has any, include them: they pace drains.")
	}
}
