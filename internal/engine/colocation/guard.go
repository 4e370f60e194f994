package colocation

import (
	"maps"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// Reading is one look at a node. Use is millicores and working set, so cache that can be dropped is not use.
type Reading struct {
	Time time.Time
	// Span is the time since the last reading. It is over zero.
	Span time.Duration
	// Node is the use of the whole machine.
	Node cluster.Amounts
	// Tier is the working set of all BestEffort pods.
	Tier int64
	Pods []PodReading

	// Census is over zero if online pods' use has just been measured, and is the
	// time that it covers. Batch pods' use is measured in every reading.
	Census time.Duration
	// System is the use of what is in no pod, as of the last census.
	System cluster.Amounts
}

// PodReading is one look at a pod.
type PodReading struct {
	*Pod
	Use cluster.Amounts
	// Cache is its page cache, and Work the CPU time that it has had.
	Cache int64
	Work  time.Duration
	// Stall is the share of the span that an online pod waited for each resource.
	Stall [cluster.Resources]float64
	// OwnStall is the part of Stall that the pod's own limits explain.
	OwnStall [cluster.Resources]float64
}

// ForeignStall returns the part of a pod's stall that others may have caused.
func (p *PodReading) ForeignStall(r cluster.Resource) float64 {
	return max(0, p.Stall[r]-p.OwnStall[r])
}

// Orders say what should hold on a node now. Whatever they do not name is to be left as Kubernetes set it.
type Orders struct {
	// Enforce is false in Observe mode once no batch is left. The rest is then only what would be done.
	Enforce bool
	Step    v1alpha1.Step
	Cause   string

	// MemoryCap is for the BestEffort tier. Zero is none.
	MemoryCap int64
	// Batch has the limits of each batch pod: those it declared, or less CPU while it is throttled.
	Batch []Hold
	// SoftLimits are for online pods. They are to be set only after Narrow.
	SoftLimits []Hold

	// What follows is done once.
	Reclaim     []Hold
	Kill, Evict []Verdict
	Lifted      []Verdict
}

// Hold is an amount for a pod. Zero is no limit.
type Hold struct {
	Pod     *Pod
	Amounts cluster.Amounts
}

// Guard is what one node's decisions need to remember. Its fields are exported so that it can be saved.
type Guard struct {
	History History
	// Online is the node's online use, and Raw the last reading of it. Peak is the last prediction.
	Online, Raw, Peak cluster.Amounts
	// P99 is of the node's online use, and PodsP99 sums its online pods'.
	P99, PodsP99 cluster.Amounts
	Strains      [cluster.Resources]Strain
	// Evictions has when the last few batch pods were first told to go.
	Evictions []metav1.Time
	// Cause is that of the latest pressure, which ended at Pressed.
	Cause   string
	Pressed time.Time
	Cap     int64
	Pods    map[types.UID]PodRecord
}

// PodRecord is what has been done to a pod.
type PodRecord struct {
	// Asked is when it was last to be evicted, and Killed when it was last killed.
	Asked, Killed time.Time
	// Kind and Cause say why it was last to be evicted.
	Kind  Kind
	Cause string
	// Baselines has how much an online pod stalls on each resource without batch.
	Baselines [cluster.Resources]Baseline
	// Held is how long it has stalled under its soft limit, and Lifted true once that is gone for good.
	Held   time.Duration
	Lifted bool
	// SoftLimit is the one that was last ordered.
	SoftLimit int64
}

// turn is one decision in the making.
type turn struct {
	*Guard
	*Reading
	settings    *v1alpha1.ColocationSettings
	allocatable cluster.Amounts
	window      time.Duration
	records     map[types.UID]PodRecord
	batch       []PodReading
	batchUse    cluster.Amounts
	orders      Orders
}

// Decide takes in a reading, and returns what to do about it.
func (g *Guard) Decide(spec *v1alpha1.ColocationNodeSpec, reading *Reading) *Orders {
	t := &turn{
		Guard: g, Reading: reading, settings: &spec.ColocationSettings, allocatable: cluster.AmountsIn(spec.Allocatable),
		window: hotWindow(spec), records: map[types.UID]PodRecord{},
	}
	for _, p := range reading.Pods {
		t.records[p.UID] = g.Pods[p.UID]
		if p.Batch {
			t.batch, t.batchUse = append(t.batch, p), t.batchUse.Plus(p.Use)
		}
	}
	t.orders.Enforce = spec.Mode != v1alpha1.ModeObserve || len(t.batch) > 0

	t.learn()
	excess := t.placeCap()
	t.answer(excess)
	t.softLimits()

	maps.DeleteFunc(t.records, func(_ types.UID, record PodRecord) bool { return record == PodRecord{} })
	g.Pods = t.records
	return &t.orders
}

// learn counts a rise only when two readings in a row show it. The node and its
// batch are not read in one instant, so a batch pod's death looks like a burst of online use.
func (t *turn) learn() {
	first := t.History.Since.IsZero()
	for r := range cluster.Resources {
		raw := max(0, t.Node[r]-t.batchUse[r])
		if t.Online[r] = raw; !first {
			t.Online[r] = min(raw, t.Raw[r])
		}
		t.Raw[r] = raw
	}
	t.History.addNode(t.Reading, t.Online, t.settings)
	t.History.addRecent(t.Reading, t.Online, t.window)
	if t.Census > 0 {
		t.History.addTasks(t.Reading, t.settings)
	}
	if t.Census > 0 || first {
		t.Peak, t.P99, t.PodsP99 = t.History.predict(t.Time, t.settings)
	}
	// Memory in use is a peak already. A second of CPU is not.
	t.Peak[cluster.Memory] = max(t.Peak[cluster.Memory], t.Online[cluster.Memory])
}

// measuredPeak is the predicted peak of memory, but no more than has been seen. After
// a step in use the prediction overshoots, which may cost admissions but not running pods.
func (t *turn) measuredPeak() int64 {
	return max(t.Online[cluster.Memory], min(t.Peak[cluster.Memory], t.History.highest(t.Time)))
}

// placeCap moves the cap to what the online peak leaves. It never lowers it to
// near the tier's use, and returns instead how much must go before it can.
func (t *turn) placeCap() (excess int64) {
	const m = cluster.Memory
	bystanders := max(0, t.Tier-t.batchUse[m])
	slack, step := max(32*cluster.MiB, bystanders/4), grain(t.allocatable, m)
	room := (PercentOf(t.allocatable[m], t.settings.Memory.CapPercent) - t.measuredPeak()) / step * step
	wanted := (bystanders + max(room, slack) + cluster.MiB - 1) / cluster.MiB * cluster.MiB
	closed := t.settings.Mode == v1alpha1.ModeEvacuate || t.Peak[m] >= PercentOf(t.allocatable[m], t.settings.Memory.TargetPercent)

	switch lower := t.Cap == 0 || wanted < t.Cap-step; {
	case closed && len(t.batch) == 0:
		t.Cap = 0 // it could hurt only bystanders
	case lower && t.Tier+slack > wanted:
		if excess = t.Tier + slack - wanted; t.Cap == 0 {
			t.Cap = (t.Tier+slack)/cluster.MiB*cluster.MiB + cluster.MiB
		}
	case lower || wanted > t.Cap+2*step || t.Cap < bystanders+slack:
		t.Cap = wanted
	}
	t.orders.MemoryCap = t.Cap
	return excess
}
