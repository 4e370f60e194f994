// Package scenario validates a user's scenario against a cluster and its history, and fills in the defaults. A scenario
// lists events, such as the loss of a node, that a simulation plays on top of the usage history.
package scenario

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/audit"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/policy"
	"plimsoll.dev/plimsoll/internal/engine/usage"
)

const (
	// MaxOvertime is the longest that a scenario is played after the history has ended. The last sample holds meanwhile.
	MaxOvertime = 24 * time.Hour
	// stepWithoutHistory is the time between two samples when there is no history to take it from.
	stepWithoutHistory = 5 * time.Minute
)

// Scenario is a valid scenario, with the cluster and the history that it is played on.
// It does not change after Resolve, so simulations can share it.
type Scenario struct {
	// Spec is the user's scenario with every default filled in.
	Spec v1alpha1.Scenario

	Cluster *cluster.Cluster
	// Usage is nil if there is no history.
	Usage  *usage.Usage
	Policy *policy.Policy
	Info   v1alpha1.ClusterInfo
	// Allocatable is the sum over today's nodes.
	Allocatable cluster.Amounts

	// FirstStep is the first step of the history that is played, and Start is when that step begins.
	FirstStep int
	Start     time.Time
	// Step is the time between two samples. HistoryLength is the time from Start to the last sample, or 0 without a history.
	Step, HistoryLength time.Duration

	// PodStart is the time from a container's start until it is ready, and PodStop from a pod's deletion until it is gone.
	PodStart, PodStop time.Duration
	// NodeBoot is the time from ordering or restarting a node until it is ready.
	NodeBoot time.Duration
	// Patience is how long a pod may be Pending, unreachable or short of CPU before that is an incident, which is an event
	// that counts as harm.
	Patience time.Duration

	// Added lists the workloads that the scenario's events add, in the order of their Index.
	Added []AddedWorkload
	// Batch is the workload of the batch event, or nil if there is none.
	Batch *cluster.Workload
	// Placeholders has the workload of the placeholder pod of each reserve event. Such a pod only holds room on a node.
	Placeholders map[*v1alpha1.ReservationSpec]*cluster.Workload

	// kubeletSelectors has the parsed node selector of each of Spec.Assume.Kubelets.
	kubeletSelectors []labels.Selector
}

// AddedWorkload is a workload that is not in the cluster: a queue of batch jobs, or the placeholder of a reservation.
type AddedWorkload struct {
	// Pod is the template of the workload's pods. It has one container.
	Pod *cluster.Pod
	// Use is the constant use of each pod.
	Use cluster.Amounts
}

// Resolve validates a scenario and fills in its defaults, without changing its arguments. The error names every problem,
// on a line each. The cluster must have a node. The usage may be nil, and skip is how many of its first steps are not played.
func Resolve(spec v1alpha1.Scenario, c *cluster.Cluster, u *usage.Usage, p *policy.Policy, skip int) (*Scenario, error) {
	spec.TypeMeta = v1alpha1.NewTypeMeta(v1alpha1.KindScenario)
	spec.Events = slices.Clone(spec.Events)
	s := &Scenario{
		Spec: spec, Cluster: c, Usage: u, Policy: p, Info: audit.Info(c, u),
		Start: time.Unix(0, 0).UTC(), Step: stepWithoutHistory,
		Placeholders: map[*v1alpha1.ReservationSpec]*cluster.Workload{},
	}
	for _, node := range c.Nodes {
		s.Allocatable = s.Allocatable.Plus(node.Allocatable)
	}
	if u != nil {
		s.FirstStep = u.From + skip
		s.Start = u.Grid.Time(s.FirstStep - 1).UTC()
		s.Step = u.Grid.Step
		s.HistoryLength = u.Grid.Span(u.Grid.Steps - s.FirstStep)
	}

	wrong := s.resolveAssumptions()
	for i := range s.Spec.Events {
		for _, err := range s.resolveEvent(&s.Spec.Events[i]) {
			if len(s.Spec.Events) > 1 {
				err = fmt.Errorf("event %d: %w", i+1, err)
			}
			wrong = append(wrong, err)
		}
	}
	if len(wrong) > 0 {
		return nil, errors.Join(wrong...)
	}
	return s, nil
}

// End returns how long it takes until the history is over, and every event has had time to cause an incident.
func (s *Scenario) End() time.Duration {
	end := s.HistoryLength
	if s.Usage == nil {
		end = s.Patience + s.Step
	}
	for _, e := range s.Spec.Events {
		end = max(end, time.Duration(*e.At+e.For)+s.Patience+s.Step)
	}
	return end
}

// addWorkload adds the workload of a pod. Its Index follows those of the cluster's workloads and the history's past ones.
func (s *Scenario) addWorkload(pod *cluster.Pod, use cluster.Amounts) *cluster.Workload {
	pod.Workload.Index = len(s.Cluster.Workloads) + len(s.Usage.PastDemands()) + len(s.Added)
	s.Added = append(s.Added, AddedWorkload{Pod: pod, Use: use})
	return pod.Workload
}
