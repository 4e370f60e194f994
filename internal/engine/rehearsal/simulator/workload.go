package simulator

import (
	"cmp"
	"slices"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/rehearsal/replay"
)

// workload is a simulated Deployment, StatefulSet, DaemonSet, Job or bare pod, with its pods.
type workload struct {
	// Demand has the workload's recorded use, by slot. A slot stands for one of today's pods, and for any pod that replaces
	// it.
	*replay.Demand
	// index repeats Workload.Index, so that the many reads of it follow no pointer.
	index int
	// A stateful workload replaces a pod only once that is removed, and a bare one never replaces it.
	stateful, bare bool
	// perNode marks a DaemonSet or a static pod, whose pods the kubelets create.
	perNode bool
	// colocated marks batch pods that run on spare capacity. Harm to them does not count in the verdict.
	colocated bool
	// scenarioPlaceholder marks the pod that only holds room for a Reservation that the scenario makes.
	scenarioPlaceholder bool
	// sharesLoad is whether the replicas serve one load together, so that the loss of one adds to the load of the others.
	sharesLoad bool
	// queued is whether the workload is in the controller's queue.
	queued bool

	// pods is in the order of creation.
	pods []*pod
	// podsInSlot counts the pods that occupy each slot. A terminating pod counts only if the workload is stateful.
	podsInSlot map[*replay.Slot]int
	// desired is the number of replicas to keep. Active counts the pods that are not terminating.
	desired, active, pending, ready int
	// unreplaced has a phrase for each lost pod that has no replacement yet, such as "replaces web-1, which was preempted".
	unreplaced []string

	// traffic is the scenario's multiplier of the workload's load.
	traffic float64
	// loadFactor multiplies the CPU samples of each ready pod. It follows from traffic, and from how many pods share the load.
	loadFactor float64
	// leak, rollout and hpa are nil if the workload has none.
	leak    *leak
	rollout *cluster.Pace
	hpa     *hpa
	// scaled is fastPath's compact copy of the containers' use, and is used only if the workload has an HPA.
	scaled       scaledWorkload
	availability availability
	// autosized is zero until an Autosizer has given the workload new sizes.
	autosized autosized
}

func newWorkload(d *replay.Demand, scenarioPlaceholder bool) *workload {
	w := &workload{
		Demand: d, index: d.Index, scenarioPlaceholder: scenarioPlaceholder,
		podsInSlot: map[*replay.Slot]int{}, traffic: 1, loadFactor: 1,
	}
	if len(d.Slots) > 0 {
		first := d.Slots[0].Pod
		w.stateful = first.Controller.Kind == "StatefulSet"
		// An intermittent workload's pods are created as the history says, whether or not they have a controller.
		w.bare = (first.Controller.Kind == "" || scenarioPlaceholder) && !d.Intermittent
		w.perNode = first.PerNode
		w.colocated = first.Shape.Colocated()
	}
	w.sharesLoad = !w.perNode && !w.RunsToCompletion && !w.Intermittent && !w.colocated && !w.Placeholder()
	return w
}

// replicas returns how many pods count towards the desired number.
func (w *workload) replicas() int {
	if w.stateful {
		return len(w.pods)
	}
	return w.active
}

// deletionOrder returns the active pods in the order in which a ReplicaSet deletes them: pending, then not ready, then newest.
func (w *workload) deletionOrder() []*pod {
	progress := func(p *pod) podPhase {
		if p.ready {
			return started + 1
		}
		return p.phase
	}
	pods := slices.DeleteFunc(slices.Clone(w.pods), func(p *pod) bool { return p.phase == terminating })
	slices.Reverse(pods)
	slices.SortStableFunc(pods, func(a, b *pod) int { return cmp.Compare(progress(a), progress(b)) })
	return pods
}

// serving reports whether the pod's samples count as load that it serves.
func (p *pod) serving() bool { return p.ready || (p.inRecordedRestart && p.phase == started) }
