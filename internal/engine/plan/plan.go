// Package plan makes a plan: new requests and limits for workloads, and the nodes to retire and to add. It rehearses the plan, which
// means that it simulates the usage history on the planned cluster. It repairs the plan if that shows incidents, such as
// OOM kills or evictions, that today's cluster does not have. It also explains the plan.
package plan

import (
	"cmp"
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

// Plan is a plan's document, and the intermediate results that explain it.
// Only the goroutine that creates a Plan writes to it. Work on other goroutines returns its result instead.
type Plan struct {
	Document *v1alpha1.Plan
	// Rehearsal is the plan's own rehearsal in full. The document has only its totals. It is nil if there was none.
	Rehearsal *v1alpha1.Rehearsal

	inputs
	sizes *sizing.Sizes
	// pods has the pods to place, at their planned sizes. Those marked Extra do not exist now, and run only at times.
	pods   []placement.Pod
	demand demand
	// nodes has the verdict on each node, and the node of each of pods.
	nodes *retirement.Result

	// There are two proposals: a split of the nodes into pools, and new kubelet settings. adopted says which of them the
	// plan counts on, and plannedCluster is the cluster with those applied.
	adopted        proposalChoice
	plannedCluster *cluster.Cluster
	// arrangements caches the result of each choice of proposals that has been tried with the current sizes.
	arrangements map[proposalChoice]*arrangement

	// types is nil unless the plan changes instance types. Then plannedCluster has the nodes that were offered to the
	// search after today's, pods ends with their DaemonSet pods, and a new node that is "retired" is not bought.
	types *typeChoice
	// withTodaysTypes is the plan that this one would be without a change of types. It is nil if there is no such change.
	withTodaysTypes *Plan

	// leaks lists the workloads in which a memory leak would harm a neighbour, and those whose limits were lowered to
	// prevent that. repairs lists the corrections that were made after rehearsals.
	leaks   *v1alpha1.Leaks
	repairs []v1alpha1.Repair
	// withdrawn is why the plan changes nothing at all, or "".
	withdrawn string
}

// inputs are what a plan is made from. Planning only reads them.
type inputs struct {
	cluster *cluster.Cluster
	// usage is nil if there is no history.
	usage  *usage.Usage
	policy *policy.Policy
	info   v1alpha1.ClusterInfo
}

// Options says how far a plan is tested. Both tests need a usage history and nodes.
type Options struct {
	// Rehearse plays the whole history on the plan, repairs the plan if that finds incidents, and gives the verdict.
	Rehearse bool
	// Forecast makes a second plan without the last quarter of the history, and plays that quarter on it.
	Forecast bool
}

// Make plans a cluster. Usage may be nil, and then today's requests are packed.
func Make(c *cluster.Cluster, u *usage.Usage, p *policy.Policy, options Options) (*Plan, error) {
	if u == nil || len(c.Nodes) == 0 {
		options = Options{}
	}
	in := inputs{cluster: c, usage: u, policy: p, info: audit.Info(c, u)}

	// A search for nodes leaves a core partly idle, so the two other searches run beside the plan's own.
	var background sync.WaitGroup
	defer background.Wait()
	var heldOut *forecast
	// With a catalog, the forecast has to wait for the choice of instance types.
	if options.Forecast && len(p.Catalog) == 0 {
		var err error
		heldOut, err = newForecast(in, nil)
		if err != nil {
			return nil, err
		}
		background.Go(heldOut.chooseNodes)
	}
	sizes, err := sizing.Choose(c, u, p)
	if err != nil {
		return nil, err
	}
	plan := &Plan{inputs: in, sizes: sizes}
	search := plan.settleSizes()
	// packedOnly is the result of a search with today's sizes, which shows what packing alone would save.
	var packedOnly *retirement.Result
	if plan.resizesAnything() {
		today := plan.searchInput().withTodaysSizes()
		background.Go(func() { packedOnly = today.run() })
	}
	plan.chooseNodes(search)
	retyped, err := plan.withOtherTypes()
	if err != nil {
		return nil, err
	}
	background.Wait()

	plan, err = cheaperOf(plan, retyped, options.Rehearse)
	if err != nil {
		return nil, err
	}
	if options.Forecast && heldOut == nil {
		heldOut, err = newForecast(in, plan.types)
		if err != nil {
			return nil, err
		}
		background.Go(heldOut.chooseNodes)
	}
	if packedOnly == nil || plan.withdrawn != "" {
		packedOnly = cmp.Or(plan.withTodaysTypes, plan).nodes
	}
	if err := plan.writeDocument(packedOnly); err != nil {
		return nil, err
	}
	background.Wait()
	if options.Forecast {
		plan.Document.Forecast, err = heldOut.play()
	}
	return plan, err
}

// NewNodes returns the nodes that follow the cluster's own in the Placement. Those that it retires are not bought.
func (p *Plan) NewNodes() []*cluster.Node { return p.plannedCluster.Nodes[len(p.cluster.Nodes):] }

// Placement returns the pods at their planned sizes, and where the plan leaves them.
func (p *Plan) Placement() ([]placement.Pod, *retirement.Result) { return p.pods, p.nodes }

func (p *Plan) resizesAnything() bool {
	return slices.ContainsFunc(p.sizes.Workloads, (*sizing.Workload).Changed)
}

// settleSizes rolls the new sizes out in a placement model, and takes back the raised requests that no node has room for.
// It returns a search for nodes that starts from the result.
func (p *Plan) settleSizes() *retirement.Search {
	for {
		p.listPods()
		search := p.searchInput().newSearch(p.cluster, p.pods)
		withoutRoom := search.Settle()
		if len(withoutRoom) == 0 {
			p.demand.atPeaks = search.RunningAtPeaks()
			return search
		}
		for _, w := range withoutRoom {
			p.sizes.TakeBackRaises(w, "the cluster has no room for larger pods")
		}
	}
}

// chooseNodes runs a search for the nodes to retire, and adopts the proposals that fit.
// Then it sets the memory limits that depend on which pods share a node.
func (p *Plan) chooseNodes(search *retirement.Search) {
	noProposals := &arrangement{layout: pools.NewLayout(false), cluster: p.cluster}
	if p.types != nil && p.withdrawn == "" {
		noProposals.cluster, p.pods, noProposals.nodes = p.searchWithNewNodes()
	} else {
		noProposals.nodes = search.Run(p.info.Incomplete)
	}
	p.arrangements = map[proposalChoice]*arrangement{{}: noProposals}
	p.adoptProposals()
	p.confineLeaks()
}

// podsByNode returns the pods that the plan leaves on each node.
func (p *Plan) podsByNode() [][]placement.PodID {
	podsOn := make([][]placement.PodID, len(p.plannedCluster.Nodes))
	for id, n := range p.nodes.Placement {
		if n != placement.Nowhere {
			podsOn[n] = append(podsOn[n], placement.PodID(id))
		}
	}
	return podsOn
}
