package simulator

import (
	"time"

	"plimsoll.dev/plimsoll/internal/engine/change"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/placement"
	"plimsoll.dev/plimsoll/internal/engine/pools"
	"plimsoll.dev/plimsoll/internal/engine/rehearsal/scenario"
	"plimsoll.dev/plimsoll/internal/engine/whatif"
)

const (
	cpu    = cluster.CPU
	memory = cluster.Memory

	// roundoff is the relative error that a sample may have, because it is stored as a float32.
	roundoff = 1e-6
)

// simulation is one cluster in virtual time: its objects, and the programs that act on them.
//
// A change to an object only queues work for the programs that it concerns.
// Then settle runs those programs, until none has anything left to do at the current moment.
type simulation struct {
	clock
	scenario *scenario.Scenario
	variant  Variant
	options  options
	// playsScenario is false for the baseline if that runs under the history alone. The baseline is today's cluster, with
	// which the other simulations are compared.
	playsScenario bool
	// shapes gives the requests and limits that pods are created with, and layout their pool's selector and toleration.
	shapes *change.Shapes
	layout *pools.Layout

	// model is the scheduler's view of the nodes and the pods.
	model *whatif.Model
	// nodes and pods are indexed by the model's IDs, and workloads by Workload.Index.
	nodes     []*node
	pods      []*pod
	workloads []*workload
	budgets   budgets
	// podsNamed and podsBound count the generated pod names and the bindings so far.
	podsNamed, podsBound int

	controller   workloadController
	hpas         hpaController
	scheduler    scheduler
	drainer      drainer
	lifecycle    nodeLifecycle
	autoscaler   nodeAutoscaler
	reservations reservationController
	events       eventRunner
	// batch is nil unless the scenario has a batch event, and onlinePool unless it has an OnlinePool.
	batch      *batchQueue
	onlinePool *onlinePoolController

	dirtyNodes dirtyNodes
	fastPath   fastPath
	stranded   strandedDetector
	log        eventLog
	meter      meter
}

// startScenario sets the timers of the scenario's OnlinePool, Autosizer and events.
func (s *simulation) startScenario() {
	s.playsScenario = true
	if spec := s.scenario.Spec.Assume.Online; spec != nil {
		s.onlinePool = newOnlinePoolController(s, spec)
		s.at(0, s.onlinePool.sync)
	}
	if decided := s.variant.Autosizer; decided != nil {
		(&autosizerController{sim: s, Autosizer: decided}).schedule()
	}
	s.events.schedule()
}

// step simulates one sampling interval of the usage history.
func (s *simulation) step() {
	s.stepEnd = s.now + s.stepLength
	s.fastPath.beginStep()
	s.controller.beginStep()
	for id := range s.nodes {
		s.dirtyNodes.markUsageChanged(placement.NodeID(id))
	}
	s.settle()
	for s.fireNext() {
		s.settle()
	}
	s.fastPath.endStep()
}

// settle runs the programs that have work queued, until none has any.
func (s *simulation) settle() {
	for {
		for s.controlPlaneHasWork() {
			s.controller.run()
			s.drainer.run()
			s.scheduler.run()
			s.reservations.run()
		}
		s.fastPath.applyLoadChanges()
		s.dirtyNodes.sync()
		s.hpas.run()
		if !s.controlPlaneHasWork() {
			break
		}
	}
	s.model.Commit()
	if s.options.afterSettle != nil {
		s.options.afterSettle(s)
	}
}

func (s *simulation) controlPlaneHasWork() bool {
	return len(s.controller.queue) > 0 || s.scheduler.retry || s.drainer.retry
}

// busy reports whether a rollout, an upgrade, a drain or a batch queue has yet to end.
func (s *simulation) busy() bool {
	return s.controller.rollouts > 0 || s.events.upgrades > 0 || len(s.drainer.drains) > 0 || (s.batch != nil && !s.batch.closed)
}

// historyStep returns the step of the history that the current moment is in.
func (s *simulation) historyStep() int { return s.scenario.FirstStep + int(s.now/s.stepLength) }

// afterUnlessChanged sets a timer that does nothing if the node's state changes before it fires.
func (s *simulation) afterUnlessChanged(n *node, wait time.Duration, fire func()) {
	generation := n.generation
	s.after(wait, func() {
		if n.generation == generation {
			fire()
		}
	})
}
