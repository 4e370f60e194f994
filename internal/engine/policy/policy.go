// Package policy checks a Policy once, fills in its defaults, and answers the
// engine's questions about it.
package policy

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

const day = v1alpha1.Duration(24 * time.Hour)

// Policy is a valid policy with its defaults filled in, and the scope that it
// is applied to. Prices keep their gaps, so that output can say which are defaults.
type Policy struct {
	v1alpha1.Policy
	Scope v1alpha1.Scope

	scope         labels.Selector
	ruleSelectors []labels.Selector
	keptNodes     []labels.Selector
}

// Presets lists the valid presets.
func Presets() []v1alpha1.Preset {
	return []v1alpha1.Preset{v1alpha1.PresetSafe, v1alpha1.PresetBalanced, v1alpha1.PresetDense}
}

// New checks a policy and fills in its defaults. The error names every field that is wrong.
func New(spec v1alpha1.Policy) (*Policy, error) {
	p := &Policy{Policy: withDefaults(spec), scope: labels.Everything()}
	var v validator
	oneOf(&v, "preset", p.Preset, Presets()...)
	v.sizing(spec.Sizing, p.Sizing)
	for i, rule := range p.Workloads {
		p.ruleSelectors = append(p.ruleSelectors, v.rule(fmt.Sprintf("workloads[%d]", i), rule))
	}
	v.nodes(p.Nodes)
	for i, selector := range p.Nodes.Keep {
		p.keptNodes = append(p.keptNodes, v.selector(fmt.Sprintf("nodes.keep[%d]", i), selector))
	}
	v.pools(p.Pools)
	v.audit(p.Audit)
	v.prices(p.Prices)
	if err := errors.Join(v.problems...); err != nil {
		return nil, err
	}
	return p, nil
}

// Default returns the policy that sets nothing.
func Default() *Policy {
	return &Policy{Policy: withDefaults(v1alpha1.Policy{}), scope: labels.Everything()}
}

// Within returns the policy narrowed to a namespace and a label selector, either of which may be empty.
func (p *Policy) Within(scope v1alpha1.Scope) (*Policy, error) {
	selector, err := labels.Parse(scope.Selector)
	if err != nil {
		return nil, fmt.Errorf("selector %q: %w", scope.Selector, err)
	}
	narrowed := *p
	narrowed.Scope, narrowed.scope = scope, selector
	return &narrowed, nil
}

func withDefaults(p v1alpha1.Policy) v1alpha1.Policy {
	p.TypeMeta = v1alpha1.NewTypeMeta(v1alpha1.KindPolicy)
	p.Preset = cmp.Or(p.Preset, v1alpha1.PresetBalanced)
	p.Nodes.Survive = cmp.Or(p.Nodes.Survive, v1alpha1.SurviveNode)
	p.Prices.Currency = cmp.Or(p.Prices.Currency, "USD")

	s := &p.Sizing
	s.Method = cmp.Or(s.Method, v1alpha1.MethodBacktest)
	s.LimitMargin = cmp.Or(s.LimitMargin, 1.3)
	s.MinHistory = cmp.Or(s.MinHistory, 3*day)
	s.MinChange = cmp.Or(s.MinChange, new(0.1))
	s.MemoryLimits = cmp.Or(s.MemoryLimits, v1alpha1.LimitsKeep)
	if s.Method == v1alpha1.MethodPercentile {
		s.History = cmp.Or(s.History, 14*day)
		s.Percentile = cmp.Or(s.Percentile, 95)
		if s.Percentile >= 99 {
			s.RequestMargin = cmp.Or(s.RequestMargin, 1.2)
		}
		s.RequestMargin = cmp.Or(s.RequestMargin, 1.15)
	}
	if s.SystemNamespaces == nil {
		s.SystemNamespaces = []string{"kube-*", "*-system", "openshift-*", "gke-*", "karpenter", "tigera-operator"}
	}
	return p
}

// Shows reports whether a workload is in scope.
func (p *Policy) Shows(w *cluster.Workload) bool {
	return (p.Scope.Namespace == "" || p.Scope.Namespace == w.Namespace) && p.scope.Matches(labels.Set(w.Labels))
}

// IsSystem reports whether a namespace's workloads must be left as they are.
func (p *Policy) IsSystem(namespace string) bool {
	return slices.ContainsFunc(p.Sizing.SystemNamespaces, func(glob string) bool { return matches(glob, namespace) })
}

// Override returns what the rules say about a workload. The class is empty if they name none.
func (p *Policy) Override(w *cluster.Workload) (class v1alpha1.Class, excluded bool) {
	for i, rule := range p.Workloads {
		if !p.applies(i, w) {
			continue
		}
		class = cmp.Or(rule.Class, class)
		if rule.Exclude != nil {
			excluded = *rule.Exclude
		}
	}
	return class, excluded
}

// Bounds returns the least and the largest requests that the rules allow each of a workload's containers. Zero is no bound.
// Where two rules contradict each other, the later one wins.
func (p *Policy) Bounds(w *cluster.Workload) (least, most cluster.Amounts) {
	for i, rule := range p.Workloads {
		if !p.applies(i, w) {
			continue
		}
		ruleLeast, ruleMost := cluster.AmountsIn(rule.MinAllowed), cluster.AmountsIn(rule.MaxAllowed)
		for r := range cluster.Resources {
			if ruleMost[r] > 0 {
				least[r], most[r] = min(least[r], ruleMost[r]), ruleMost[r]
			}
			least[r] = cmp.Or(ruleLeast[r], least[r])
			if most[r] > 0 {
				most[r] = max(most[r], least[r])
			}
		}
	}
	return least, most
}

// PlatformChanges returns what the rules let differ between the node of a workload's pod and the one that it moves to.
func (p *Policy) PlatformChanges(w *cluster.Workload) (allowed []v1alpha1.PlatformField) {
	for i, rule := range p.Workloads {
		if rule.MayChange != nil && p.applies(i, w) {
			allowed = rule.MayChange
		}
	}
	return allowed
}

// MayChange reports whether a workload is in scope, is the user's own, and has a template that the user writes.
func (p *Policy) MayChange(w *cluster.Workload) bool {
	_, excluded := p.Override(w)
	return p.Shows(w) && !excluded && !p.IsSystem(w.Namespace) && w.Current() && !w.Operated() && w.Template != nil
}

func (p *Policy) applies(i int, w *cluster.Workload) bool {
	rule := p.Workloads[i]
	names := func(ref cluster.Ref) bool { return matches(rule.Kind, ref.Kind) && matches(rule.Name, ref.Name) }
	return matches(rule.Namespace, w.Namespace) && (names(w.Ref) || (w.Operated() && names(w.Operator))) &&
		p.ruleSelectors[i].Matches(labels.Set(w.Labels))
}

// Unused describes the parts of the policy and scope that match nothing in the
// cluster. A typo there would otherwise leave a workload unprotected in silence.
func (p *Policy) Unused(c *cluster.Cluster) []string {
	var unused []string
	if p.Scope != (v1alpha1.Scope{}) && !slices.ContainsFunc(c.Workloads, p.Shows) {
		unused = append(unused, "No workload matches the namespace and selector that were given.")
	}
	for i := range p.Workloads {
		if !slices.ContainsFunc(c.Workloads, func(w *cluster.Workload) bool { return p.applies(i, w) }) {
			unused = append(unused, fmt.Sprintf("The policy's workloads[%d] matches no workload.", i))
		}
	}
	for i, selector := range p.keptNodes {
		if !slices.ContainsFunc(c.Nodes, func(n *cluster.Node) bool { return selector.Matches(labels.Set(n.Labels)) }) {
			unused = append(unused, fmt.Sprintf("The policy's nodes.keep[%d] matches no node.", i))
		}
	}
	for _, pool := range slices.Sorted(maps.Keys(p.Nodes.Groups)) {
		if !slices.ContainsFunc(c.Nodes, func(n *cluster.Node) bool { return p.Pool(n) == pool || p.Group(n) == pool }) {
			unused = append(unused, fmt.Sprintf("The policy's nodes.groups.%s is no node's pool.", pool))
		}
	}
	for _, pool := range slices.Sorted(maps.Keys(p.Pools.Ceilings)) {
		if _, usual := defaultCeilings()[pool]; !usual && pool != v1alpha1.PoolMixed && !slices.ContainsFunc(c.Nodes, func(n *cluster.Node) bool { return p.Pool(n) == pool }) {
			unused = append(unused, fmt.Sprintf("The policy's pools.ceilings.%s is no node's pool.", pool))
		}
	}
	if key := p.Nodes.PoolLabel; key != "" && !slices.ContainsFunc(c.Nodes, func(n *cluster.Node) bool { return n.Labels[key] != "" }) {
		unused = append(unused, "No node has the policy's nodes.poolLabel.")
	}
	if len(p.Prices.InstanceTypes) > 0 && !slices.ContainsFunc(c.Nodes, p.hasListedPrice) {
		unused = append(unused, "No node has any of the policy's prices.instanceTypes.")
	}
	if p.Prices.Currency != "USD" && p.PriceBasis(c).Default {
		unused = append(unused, fmt.Sprintf("The policy's currency is %s, but the default prices that it leaves in use are in USD.", p.Prices.Currency))
	}
	return unused
}

// Keeps returns the selector under which the policy keeps a node, if there is one.
func (p *Policy) Keeps(node *cluster.Node) (selector string, kept bool) {
	for i, s := range p.keptNodes {
		if s.Matches(labels.Set(node.Labels)) {
			return p.Nodes.Keep[i], true
		}
	}
	return "", false
}

// Pool returns the name of a node's pool: the one that a split gave it, or else its group.
func (p *Policy) Pool(node *cluster.Node) string {
	return cmp.Or(node.Labels[v1alpha1.PoolKey], p.Group(node))
}

// Group returns the name of what supplied a node: the value of a pool label, else its instance type, else "default".
func (p *Policy) Group(node *cluster.Node) string {
	for _, key := range []string{
		p.Nodes.PoolLabel,
		"karpenter.sh/nodepool", "karpenter.sh/provisioner-name",
		"eks.amazonaws.com/nodegroup", "alpha.eksctl.io/nodegroup-name",
		"cloud.google.com/gke-nodepool",
		"kubernetes.azure.com/agentpool", "agentpool",
		"kops.k8s.io/instancegroup", "doks.digitalocean.com/node-pool", "alibabacloud.com/nodepool-id",
	} {
		if pool := node.Labels[key]; pool != "" {
			return pool
		}
	}
	return cmp.Or(node.InstanceType, "default")
}

// matches takes an empty glob to match everything. Globs were checked by New.
func matches(glob, name string) bool {
	matched, _ := path.Match(glob, name)
	return glob == "" || matched
}
