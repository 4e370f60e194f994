// Package plan joins sizing and retirement into a plan, and explains it.
package plan

import (
	"slices"
	"sync"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/audit"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/placement"
	"plimsoll.dev/plimsoll/internal/engine/policy"
	"plimsoll.dev/plimsoll/internal/engine/pools"
	"plimsoll.dev/plimsoll/internal/engine/retirement"
	"plimsoll.dev/plimsoll/internal/engine/sizing"
	"plimsoll.dev/plimsoll/internal/engine/usage"
)

// Plan is a plan's document, and the working that explains it.
type Plan struct {
	Document *v1alpha1.Plan
	// Rehearsal is the whole of the plan's own rehearsal, of which the document has the totals. It is nil if there was none.
	Rehearsal *v1alpha1.Rehearsal

	cluster *cluster.Cluster
	usage   *usage.Usage
	policy  *policy.Policy
	info    v1alpha1.ClusterInfo

	sizes *sizing.Sizes
	// pods holds those that were placed, at their planned sizes. Some of them run only at times.
	pods   []placement.Pod
	demand demand
	nodes  *retirement.Result
	// laid is the cluster with the proposals that the plan adopts, and tried each choice of them that has been worked out.
	laid    *cluster.Cluster
	adopted choice
	tried   map[choice]*arrangement
	// packed is the retirement that today's sizes allow.
	packed *retirement.Result
	// peaks is each node's highest replayed use, and absent without any.
	peaks []v1alpha1.Ratios

	leaks   *v1alpha1.Leaks
	repairs []v1alpha1.Repair
	// withdrawn is why the plan changes nothing at all, or "".
	withdrawn string
}

// Options says how far a plan is tested. Both tests need a usage history and nodes.
type Options struct {
	// Rehearse plays the whole history on the plan, repairs what that finds, and gives the verdict.
	Rehearse bool
	// Forecast makes a second plan without the last quarter of the history, and plays that quarter on it.
	Forecast bool
}

// Make plans a cluster. Usage may be nil, and then today's requests are packed.
func Make(c *cluster.Cluster, u *usage.Usage, p *policy.Policy, options Options) (*Plan, error) {
	if u == nil || len(c.Nodes) == 0 {
		options = Options{}
	}
	info := audit.Info(c, u)
	var trial forecast
	var aside sync.WaitGroup // A search for nodes leaves a core partly idle, so other searches run beside it.
	defer aside.Wait()
	if options.Forecast {
		if err := trial.size(c, u, p, info); err != nil {
			return nil, err
		}
		aside.Go(trial.chooseNodes)
	}
	plan, err := size(c, u, p, info)
	if err != nil {
		return nil, err
	}
	search := plan.settle()
	var packed *retirement.Result
	packToday := plan.packingOfToday()
	aside.Go(func() { packed = packToday() })
	plan.retire(search)
	aside.Wait()

	if options.Rehearse {
		if err := plan.rehearseAndRepair(); err != nil {
			return nil, err
		}
	}
	plan.packed = packed
	if packed == nil || plan.withdrawn != "" {
		plan.packed = plan.nodes
	}
	if err := plan.document(); err != nil {
		return nil, err
	}
	if options.Forecast {
		plan.Document.Forecast, err = trial.play(c, u, p)
	}
	return plan, err
}

// size chooses the sizes.
func size(c *cluster.Cluster, u *usage.Usage, p *policy.Policy, info v1alpha1.ClusterInfo) (*Plan, error) {
	sizes, err := sizing.Choose(c, u, p)
	if err != nil {
		return nil, err
	}
	return &Plan{cluster: c, usage: u, policy: p, info: info, sizes: sizes, peaks: make([]v1alpha1.Ratios, len(c.Nodes))}, nil
}

// retire chooses the nodes, and then the limits that depend on which pods share one.
func (p *Plan) retire(search *retirement.Search) {
	nodes := search.Run(p.info.Incomplete)
	p.tried = map[choice]*arrangement{{}: {layout: pools.Adopted(v1alpha1.Proposals{}), cluster: p.cluster, nodes: nodes}}
	p.adopt()
	p.confineLeaks()
}

// Placement returns the pods at their planned sizes, and where the plan leaves them.
func (p *Plan) Placement() ([]placement.Pod, *retirement.Result) { return p.pods, p.nodes }

// newSearch returns a search for nodes that knows all that the plan has to keep room for. The pods are p.pods, or copies of them.
func (p *Plan) newSearch(c *cluster.Cluster, pods []placement.Pod) *retirement.Search {
	search := retirement.New(c, p.policy, pods)
	search.Bounds, search.Pins, search.KeepAll = p.floors(), p.demand.pins, p.withdrawn
	search.SetDemand(p.demand.overTime, p.demand.unseen)
	return search
}

// settle rolls the sizes out in the model, and takes back the raises that no node has room for.
func (p *Plan) settle() *retirement.Search {
	for {
		p.listPods()
		search := p.newSearch(p.cluster, p.pods)
		crowded := search.Settle()
		if len(crowded) == 0 {
			return search
		}
		for _, w := range crowded {
			p.sizes.Withhold(w, "the cluster has no room for larger pods")
		}
	}
}

// packingOfToday returns a function that repeats the search with today's sizes, to tell what packing alone
// would save. That function returns nil if no size changes, and is safe to call while the plan is being made.
func (p *Plan) packingOfToday() func() *retirement.Result {
	if !slices.ContainsFunc(p.sizes.Workloads, (*sizing.Workload).Changed) {
		return func() *retirement.Result { return nil }
	}
	today := &Plan{cluster: p.cluster, usage: p.usage, policy: p.policy, info: p.info, pods: slices.Clone(p.pods), demand: p.demand}
	return func() *retirement.Result {
		for i := range today.pods {
			today.pods[i].Shape, today.pods[i].Load = today.pods[i].Pod.Shape, cluster.Amounts{}
		}
		search := today.newSearch(today.cluster, today.pods)
		search.Settle()
		return search.Run(today.info.Incomplete)
	}
}
