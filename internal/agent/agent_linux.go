package agent

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/agent/cgroup"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/colocation"
	"plimsoll.dev/plimsoll/internal/eviction"
	"plimsoll.dev/plimsoll/internal/metrics"
)

const (
	tickEvery = time.Second
	saveEvery = time.Minute
)

type agent struct {
	Options
	tree     *cgroup.Tree
	kernel   v1alpha1.Kernel
	sensor   *sensor
	enforcer *Enforcer
	link     *link
	metrics  *collector
	removed  *prometheus.CounterVec

	known knowledge
	guard *colocation.Guard
	saved time.Time
	// orders and reclaims go to goroutines of their own.
	orders   mailbox[*colocation.Orders]
	reclaims mailbox[[]colocation.Hold]
	// reported is the last report that was handed to the link.
	reported v1alpha1.AgentReport
}

// Run guards the node until the context ends. It then leaves batch's limits and the memory cap in place.
func Run(ctx context.Context, o Options) error {
	tree, unsupported := cgroup.Discover(o.CgroupRoot)
	if unsupported != nil && !o.IdleIfUnsupported {
		return unsupported
	}
	if err := os.MkdirAll(o.StateDir, 0o700); err != nil {
		return fmt.Errorf("making the state folder: %w", err)
	}
	link, err := newLink(ctx, o)
	if err != nil {
		return err
	}
	collector := &collector{tree: tree}
	removed := eviction.NewCounter(colocation.CPUPressure, colocation.MemoryPressure, colocation.Emergency)
	registry := prometheus.NewRegistry()
	prometheus.WrapRegistererWith(prometheus.Labels{"node": o.Node}, registry).MustRegister(collector, removed)
	serve, err := metrics.Listen(o.MetricsAddress, registry)
	if err != nil {
		return err
	}
	var workers sync.WaitGroup
	defer workers.Wait()
	link.start(ctx, &workers)
	workers.Go(func() {
		if err := serve(ctx); err != nil {
			o.Log.Error("Metrics are no longer served", "err", err)
		}
	})

	a := &agent{Options: o, tree: tree, link: link, metrics: collector, removed: removed, orders: newMailbox[*colocation.Orders](), reclaims: newMailbox[[]colocation.Hold]()}
	a.kernel = examine(ctx, o, tree)
	tick := func(now time.Time) {
		a.learn()
		a.report(now, &v1alpha1.AgentReport{Problem: unsupported.Error()})
	}
	if unsupported == nil {
		a.Log.Info("Guarding the node", "node", o.Node, "pods", tree.Pods, "driver", tree.Driver)
		a.sensor, a.enforcer, tick = newSensor(tree, o.Proc), NewEnforcer(tree, o), a.tick
		defer a.sensor.close()
		a.restore()
		defer a.saveGuard()
		workers.Go(func() {
			defer a.enforcer.Close()
			a.orders.each(ctx, func(orders *colocation.Orders) { a.enforcer.Apply(ctx, time.Now(), orders) })
		})
		workers.Go(func() { a.reclaims.each(ctx, a.reclaim) })
	}

	ticker := time.NewTicker(tickEvery)
	defer ticker.Stop()
	for {
		tick(time.Now())
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
	}
}

func examine(ctx context.Context, o Options, tree *cgroup.Tree) (kernel v1alpha1.Kernel) {
	if kernel.Release = cgroup.Release(); tree == nil {
		return kernel
	}
	tier, systemd := tree.Tier(corev1.PodQOSBestEffort), &cgroup.Manager{Socket: o.SystemdSocket}
	defer systemd.Close()
	meter := cgroup.NewMeter(tier)
	defer meter.Close()
	_, noPressure := meter.Stall("memory")
	kernel.CgroupDriver, kernel.Pressure, kernel.Systemd = tree.Driver, noPressure == nil, systemd.Reachable(ctx) == nil
	kernel.Idle, kernel.Reclaim, kernel.Kill = tier.Has("cpu.idle"), tier.Has("memory.reclaim"), tier.Has("cgroup.kill")
	return kernel
}

func (a *agent) tick(now time.Time) {
	changed := a.learn()
	spec := a.known.Spec
	if spec == nil || !a.known.HasPods {
		return
	}
	if a.guard == nil {
		a.begin()
	}
	reading, err := a.sensor.read(now, a.known.Pods, &spec.ColocationSettings)
	if err != nil {
		a.report(now, &v1alpha1.AgentReport{Problem: "the agent cannot measure the node: " + err.Error(), Enforcing: a.known.Enforcing})
	}
	if reading == nil {
		return
	}
	orders := a.guard.Decide(spec, reading)
	for _, victim := range orders.Kill {
		a.kill(victim)
	}

	// What is to be undone is on record before it is done.
	state := a.enforcer.State()
	if enforcing := orders.Enforce || state.Enforcing; changed || enforcing != a.known.Enforcing {
		a.known.Enforcing = enforcing
		a.saveKnowledge()
	}
	if now.Sub(a.saved) >= saveEvery {
		a.saveGuard()
	}
	a.metrics.observe(reading, orders)
	report := a.describe(reading, orders, state)
	report.PinsCPUs = a.sensor.pinsCPUs(reading)
	a.report(now, report)
	a.act(orders)
}

// learn takes in what the API server has said since the last tick, if anything.
func (a *agent) learn() (changed bool) {
	if pods, ok := a.link.changedPods(); ok {
		a.countEvicted(pods)
		a.known.Pods, a.known.HasPods, changed = pods, true, true
	}
	switch node, ok := a.link.changedNode(); {
	case node != nil:
		a.known.Spec, a.known.Report, changed = &node.Spec, node.Status.Agent, true
	case ok && a.known.Spec != nil: // it was deleted
		a.known.Spec, changed = &v1alpha1.ColocationNodeSpec{Allocatable: a.known.Spec.Allocatable, ColocationSettings: colocation.Defaults()}, true
	}
	return changed
}

// countEvicted counts the pods that the agent has asked to evict, and that a new inventory shows leaving or gone.
// A pod that it has killed was counted then.
func (a *agent) countEvicted(pods []*colocation.Pod) {
	for _, before := range a.known.Pods {
		if before.Leaving {
			continue
		}
		stays := func(pod *colocation.Pod) bool { return pod.UID == before.UID && !pod.Leaving }
		asked := slices.IndexFunc(a.reported.Evict, func(request v1alpha1.EvictionRequest) bool { return request.UID == before.UID })
		if asked >= 0 && a.reported.Evict[asked].Cause != string(colocation.Emergency) && !slices.ContainsFunc(pods, stays) {
			a.removed.WithLabelValues(a.reported.Evict[asked].Cause).Inc()
		}
	}
}

// begin takes over from an earlier agent, whose files may have gone with its pod.
func (a *agent) begin() {
	if a.guard = a.loadGuard(); a.guard == nil {
		a.guard = &colocation.Guard{}
		a.guard.History.Inherit(a.known.Report, &a.known.Spec.ColocationSettings)
	}
	if a.guard.Cap = 0; a.known.Enforcing || (a.known.Report != nil && a.known.Report.Enforcing) {
		a.guard.Cap = a.enforcer.Adopt()
	}
}

func (a *agent) kill(victim colocation.Verdict) {
	if err := a.tree.Pod(victim.Pod.QoS, victim.Pod.CgroupUID).Kill(); err != nil && !cgroup.Gone(err) {
		a.Log.Error("Could not kill batch", "pod", victim.Pod.NamespacedName, "err", err)
		return
	}
	a.removed.WithLabelValues(string(victim.Kind)).Inc()
	a.Log.Warn("Killed batch", "pod", victim.Pod.NamespacedName, "cause", victim.Cause)
	a.link.events.Eventf(eviction.Pod(victim.Pod), corev1.EventTypeWarning, "BatchKilled", "Killed because %s", victim.Cause)
}

func (a *agent) act(orders *colocation.Orders) {
	orders.Narrow(a.known.Spec.Mode, a.kernel)
	a.orders.put(orders)
	if len(orders.Reclaim) > 0 && a.kernel.Reclaim {
		a.reclaims.put(orders.Reclaim)
	}
	for _, victim := range orders.Evict {
		a.Log.Info("Asking the controller to evict batch", "pod", victim.Pod.NamespacedName, "cause", victim.Cause)
	}
	for _, lifted := range orders.Lifted {
		a.link.events.Eventf(eviction.Pod(lifted.Pod), corev1.EventTypeWarning, "SoftLimitLifted", "Lifted for good, because %s", lifted.Cause)
	}
}

func (a *agent) reclaim(holds []colocation.Hold) {
	for _, hold := range holds {
		// It fails if the kernel finds less than was asked for. The next reading shows what it found.
		_ = a.tree.Pod(hold.Pod.QoS, hold.Pod.CgroupUID).Reclaim(hold.Amounts[cluster.Memory])
	}
}

func (a *agent) describe(reading *colocation.Reading, orders *colocation.Orders, state State) *v1alpha1.AgentReport {
	report := a.guard.Report(a.known.Spec, reading, orders)
	report.Enforcing, report.Problem, report.SoftLimitProblem = state.Enforcing, state.Problem, state.SoftLimitProblem
	if !a.kernel.Pressure {
		report.Problem = cmp.Or(report.Problem, "the kernel reports no pressure (PSI): boot it with psi=1")
		if len(orders.SoftLimits) > 0 {
			report.SoftLimitProblem = "soft limits are off, as a hang under one shows only with PSI"
		}
	}
	if report.SoftLimitProblem != "" {
		report.SoftLimited = 0
	}
	return report
}

// report sends one report in each interval, and at once any that the controller should act on.
func (a *agent) report(now time.Time, report *v1alpha1.AgentReport) {
	if a.known.Spec == nil {
		return
	}
	last := &a.reported
	report.Time, report.Kernel = metav1.NewTime(now.Truncate(time.Second)), a.kernel
	if report.Problem != "" && report.Problem != last.Problem {
		a.Log.Error("No batch is admitted", "problem", report.Problem)
	}
	if report.Step != last.Step {
		a.announce(report)
	}
	urgent := report.Step != last.Step || report.Problem != last.Problem || report.Enforcing != last.Enforcing || report.SoftLimitProblem != last.SoftLimitProblem
	urgent = urgent || !slices.Equal(report.Evict, last.Evict)
	if report.Online != nil && last.Online != nil {
		rise := cluster.AmountsIn(report.Online.Peak).Minus(cluster.AmountsIn(last.Online.Peak))
		urgent = urgent || rise.Share(cluster.AmountsIn(a.known.Spec.Allocatable)) > 0.02
	}
	if urgent || now.Sub(last.Time.Time) >= colocation.ReportInterval(&a.known.Spec.ColocationSettings) {
		a.reported = *report
		a.link.reports.put(report)
	}
}

func (a *agent) announce(report *v1alpha1.AgentReport) {
	a.Log.Info("Pressure has changed", "step", report.Step, "cause", report.Cause)
	if report.Step != "" && report.Step != v1alpha1.StepStopAdmission { // the controller announces that one
		a.link.events.Eventf(eviction.Node(a.Node), corev1.EventTypeWarning, "Batch"+string(report.Step), "Step %s, because %s", report.Step, report.Cause)
	}
}

// mailbox holds only the latest value, so that a slow reader never holds up its one writer.
type mailbox[T any] chan T

func newMailbox[T any]() mailbox[T] { return make(mailbox[T], 1) }

func (m mailbox[T]) put(value T) {
	select {
	case <-m:
	default:
	}
	m <- value
}

func (m mailbox[T]) each(ctx context.Context, do func(T)) {
	for {
		select {
		case <-ctx.Done():
			return
		case value := <-m:
			do(value)
		}
	}
}
