// Package autosize makes the decisions of an Autosizer, which keeps workloads' sizes right while they run. The controller
// and the rehearsal both call it.
//
// A container has three sizes. The declared size is its template's. The recommended size is what package sizing gives
// for its recent usage, with a dead band. The applied size is what its pods get: it follows the recommended size upwards
// at once, and downwards through a canary.
//
// Sizer.Review decides those sizes for one workload. Sizer.Actions then says what to do to its running pods, and Admit
// sizes a new pod.
package autosize

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/policy"
	"plimsoll.dev/plimsoll/internal/engine/sizing"
	"plimsoll.dev/plimsoll/internal/engine/usage"
)

// LeastMinor is the first minor version of Kubernetes in which pods can be resized in place by default.
const LeastMinor = 33

// Defaults returns the values that the API server gives to the fields that a spec leaves out.
func Defaults() v1alpha1.AutosizerSpec {
	return v1alpha1.AutosizerSpec{
		Mode:           v1alpha1.AutosizerObserve,
		MaxLimitRaises: new(int32(3)),
		MinHistory:     metav1.Duration{Duration: 72 * time.Hour},
		LowerAfter:     metav1.Duration{Duration: 6 * time.Hour},
		CanaryPercent:  10,
		CanaryFor:      metav1.Duration{Duration: 15 * time.Minute},
		WatchFor:       metav1.Duration{Duration: time.Hour},
		EvictAfter:     metav1.Duration{Duration: 5 * time.Minute},
	}
}

// Input is what all the Autosizers of a cluster decide from.
type Input struct {
	// Cluster must have the declared sizes and HPA targets, as Undo gives them.
	Cluster   *cluster.Cluster
	NodeRoom  sizing.NodeRoom
	Summaries *usage.Summaries
}

// Sizer decides for the workloads of one Autosizer.
type Sizer struct {
	Input
	Spec *v1alpha1.AutosizerSpec

	policy               *policy.Policy
	namespaces, selector labels.Selector
}

// New returns the Sizer of a spec that has its defaults. The policy supplies classes, exclusions, bounds and prices.
func New(spec *v1alpha1.AutosizerSpec, base *policy.Policy, in Input) (*Sizer, error) {
	namespaces, namespacesErr := metav1.LabelSelectorAsSelector(&spec.NamespaceSelector)
	selector, selectorErr := metav1.LabelSelectorAsSelector(&spec.Selector)
	if err := errors.Join(namespacesErr, selectorErr); err != nil {
		return nil, fmt.Errorf("a selector is invalid: %w", err)
	}
	// Review applies the least history and the dead band itself, and never adds or tightens a limit.
	rules := base.Policy
	rules.Sizing.Method = v1alpha1.MethodBacktest
	rules.Sizing.Percentile = 0
	rules.Sizing.RequestMargin = 0
	rules.Sizing.History = 0
	rules.Sizing.MinHistory = v1alpha1.Duration(time.Second)
	rules.Sizing.MinChange = new(0.0)
	rules.Sizing.MemoryLimits = v1alpha1.LimitsKeep
	if unset := (v1alpha1.Resources{}); spec.MinAllowed != unset || spec.MaxAllowed != unset {
		rule := v1alpha1.WorkloadRule{Name: "*", MinAllowed: spec.MinAllowed, MaxAllowed: spec.MaxAllowed}
		rules.Workloads = append(slices.Clone(rules.Workloads), rule)
	}
	p, err := policy.New(rules)
	if err != nil {
		// Only the added rule can be wrong, and its fields have the names that the spec gives them.
		return nil, errors.New(strings.ReplaceAll(err.Error(), fmt.Sprintf("workloads[%d].", len(base.Workloads)), ""))
	}
	p, err = p.WithScope(base.Scope)
	return &Sizer{Input: in, Spec: spec, policy: p, namespaces: namespaces, selector: selector}, err
}

// Selects reports whether a workload is of a kind that can be sized, and matches the Autosizer's selectors.
func (s *Sizer) Selects(w *cluster.Workload) bool {
	return slices.Contains([]string{"Deployment", "StatefulSet", "DaemonSet", "CronJob"}, w.Kind) && w.Template != nil &&
		!s.policy.IsSystem(w.Namespace) && s.policy.InScope(w) &&
		s.namespaces.Matches(labels.Set(s.Cluster.Namespaces[w.Namespace].Labels)) && s.selector.Matches(labels.Set(w.Labels))
}

// OldestFirst orders Autosizers by their claim to a workload that several of them select.
func OldestFirst(a, b v1alpha1.Autosizer) int {
	return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
}

// ObjectName returns the name of a workload's WorkloadSize.
func ObjectName(kind, workload string) string {
	name := strings.ToLower(kind) + "-" + workload
	if len(name) > validation.DNS1123SubdomainMaxLength {
		return fmt.Sprintf("%s-%x", strings.ToLower(kind), sha256.Sum256([]byte(workload)))
	}
	return name
}

// CheckQuery returns the Autosizer's PromQL check for one workload, or "" if it has none.
func (s *Sizer) CheckQuery(w *cluster.Workload) string {
	return strings.NewReplacer("$namespace", w.Namespace, "$workload", w.Name).Replace(s.Spec.Check)
}
