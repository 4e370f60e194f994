package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/pools"
	"plimsoll.dev/plimsoll/internal/engine/rollout"
	"plimsoll.dev/plimsoll/internal/eviction"
)

// retire empties the plan's nodes, and leaves them cordoned. It deletes none. If it cannot finish, it lifts every cordon again.
func (r *run) retire(ctx context.Context) (emptied []string, err error) {
	closed, skipped := rollout.Nodes(r.cluster, r.policy, r.plan)
	for _, skip := range skipped {
		say(r.Out, "Skipped %s.", skip)
		if skip.Blocked {
			r.unfinished = append(r.unfinished, "Node "+skip.Node)
		}
	}
	// An earlier run may have cordoned a node that is now passed over.
	err = r.release(ctx, func(e v1alpha1.Edit) bool {
		return e.Purpose == v1alpha1.PurposeRetire && !slices.Contains(closed.Retiring, e.Object.Name)
	})
	if err == nil && len(closed.Retiring) > 0 {
		err = r.empty(ctx, closed)
	}
	if err != nil {
		return nil, errors.Join(err, r.liftCordons(ctx))
	}
	if !r.Confirm {
		return nil, nil
	}
	return closed.Retiring, r.release(ctx, duringDrain)
}

// duringDrain matches the edits that last only while pods are moved.
func duringDrain(e v1alpha1.Edit) bool {
	return purpose(v1alpha1.PurposeSpare, v1alpha1.PurposeSurge, v1alpha1.PurposeRoom)(e)
}

// liftCordons takes back all that a drain has changed. It does so even if Ctrl-C has ended the context.
func (r *run) liftCordons(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	return r.release(ctx, func(e v1alpha1.Edit) bool { return e.Purpose == v1alpha1.PurposeRetire || duringDrain(e) })
}

// drainWasCutShort reports whether an earlier run was killed between its first cordon and the end of its drain.
func (r *run) drainWasCutShort() bool {
	return r.journal.has(func(e v1alpha1.Edit) bool {
		return duringDrain(e) || (e.Purpose == v1alpha1.PurposeRetire && r.occupied([]string{e.Object.Name}) > 0)
	})
}

// empty cordons all of the nodes, so that no pod moves twice, and then drains them.
func (r *run) empty(ctx context.Context, closed rollout.Closed) error {
	open := func(name string) bool { return !r.cluster.Node(name).Cordoned }
	if r.occupied(closed.Retiring) == 0 && !slices.ContainsFunc(closed.Retiring, open) {
		return nil
	}
	if err := r.checkRoom(closed); err != nil {
		return err
	}
	say(r.Out, "Retiring %d nodes, with %d pods to move. There were %d when the plan was made.", len(closed.Retiring), r.occupied(closed.Drained()), plannedMoves(r.plan, closed))
	if err := errors.Join(r.cordon(ctx, v1alpha1.PurposeRetire, closed.Retiring...), r.cordon(ctx, v1alpha1.PurposeSpare, closed.Spares...)); err != nil || !r.Confirm {
		return err
	}
	return r.drain(ctx, closed)
}

// checkRoom returns an error unless the pods that are there now would fit on the nodes that stay.
func (r *run) checkRoom(closed rollout.Closed) error {
	if lacking := pools.Lacking(r.cluster, r.plan.Proposals); lacking != "" {
		return &StoppedError{"the plan's nodes count on its pool split, and " + lacking + "; take the runbook's steps for it first"}
	}
	holders := rollout.Holders(r.cluster, r.plan)
	// A dry run has resized nothing, so only the workloads that it passed over would still hold their room.
	resizing := !r.Confirm && len(holders) > 0
	if !r.Confirm {
		holders = slices.DeleteFunc(holders, func(name string) bool { return !slices.Contains(r.unfinished, name) })
	}
	switch {
	case len(holders) > 0:
		return &StoppedError{fmt.Sprintf("retiring nodes needs the room that %s was to free, and those pods do not have the planned sizes; "+
			"replace them, or plan again", strings.Join(holders, ", "))}
	case resizing:
		say(r.Out, "Once the sizes are live, and before any node is cordoned, the pods are checked to fit on the nodes that stay.")
		return nil
	case r.journal.has(purpose(v1alpha1.PurposeSpare)): // A run was killed during the drain, which now checks each step.
		return nil
	}
	if stuck := rollout.CheckDrain(r.cluster, r.policy, closed); stuck != "" {
		return &StoppedError{fmt.Sprintf("the %d pods that are now on the nodes to drain do not all fit on the others: %s; %s, so plan again",
			r.occupied(closed.Drained()), stuck, r.foreignCordons(closed))}
	}
	return nil
}

// foreignCordons names the nodes to drain whose cordons the journal does not have, and that therefore stay.
func (r *run) foreignCordons(closed rollout.Closed) string {
	nodes := slices.DeleteFunc(closed.Drained(), func(name string) bool {
		node := r.cluster.Node(name)
		return !node.Cordoned || r.journal.has(func(e v1alpha1.Edit) bool { return e.Object == node.Ref() })
	})
	if len(nodes) == 0 {
		return "no node stays cordoned"
	}
	return "the journal does not have the cordons of " + strings.Join(nodes, ", ") + ", which stay"
}

func plannedMoves(plan *v1alpha1.Plan, closed rollout.Closed) int {
	drained := closed.Drained()
	return len(slices.DeleteFunc(slices.Clone(plan.Moves), func(move v1alpha1.Move) bool { return !slices.Contains(drained, move.From) }))
}

// occupied counts the pods that a drain of the nodes has to wait for.
func (r *run) occupied(nodes []string) (pods int) {
	for _, name := range nodes {
		if node := r.cluster.Node(name); node != nil {
			pods += len(slices.DeleteFunc(slices.Clone(node.Pods), func(p *cluster.Pod) bool { return p.PerNode }))
		}
	}
	return pods
}

func (r *run) cordon(ctx context.Context, why v1alpha1.Purpose, nodes ...string) error {
	for _, name := range nodes {
		if err := r.ensure(ctx, v1alpha1.Edit{Purpose: why, Object: r.cluster.Node(name).Ref()}, setting("spec.unschedulable", true)); err != nil {
			return err
		}
	}
	return nil
}

// drain decides each step on a fresh reading, once the last step's pods have been replaced.
func (r *run) drain(ctx context.Context, closed rollout.Closed) error {
	retiring := closed.Retiring
	for len(retiring) > 0 {
		if err := r.release(ctx, purpose(v1alpha1.PurposeRoom)); err != nil {
			return err
		}
		closed.Spares = nil // only those that are still cordoned
		for _, edit := range r.journal.edits(purpose(v1alpha1.PurposeSpare)) {
			closed.Spares = append(closed.Spares, edit.Object.Name)
		}
		var step rollout.Step
		err := r.await(ctx, r.Timeout, func() (string, error) {
			if i := slices.IndexFunc(retiring, func(name string) bool { n := r.cluster.Node(name); return n != nil && !n.Cordoned }); i >= 0 {
				return "", &StoppedError{fmt.Sprintf("someone has uncordoned node %s", retiring[i])}
			}
			if moving := rollout.Moving(r.cluster, r.watch); moving != "" {
				return moving, nil
			}
			step = rollout.NextStep(r.cluster, r.policy, closed, r.EvictAtOnce)
			if len(step.Evict) == 0 && step.Release == nil && step.Stuck+step.Wait == "" && r.occupied(retiring) > 0 {
				return "pods on the retiring nodes have yet to end", nil
			}
			return step.Wait, nil
		})
		switch {
		case err != nil:
		case step.Stuck != "":
			err = &StoppedError{step.Stuck}
		case step.Release != nil:
			err = r.release(ctx, same(v1alpha1.Edit{Purpose: v1alpha1.PurposeSpare, Object: step.Release.Ref()}))
		case len(step.Evict) == 0:
			return nil
		default:
			err = r.move(ctx, step)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// move evicts a step's pods, and waits for their replacements.
func (r *run) move(ctx context.Context, step rollout.Step) error {
	if step.Hold != nil {
		if err := r.cordon(ctx, v1alpha1.PurposeRoom, step.Hold.Name); err != nil {
			return err
		}
	}
	for _, node := range step.Forbidden {
		if err := r.cordon(ctx, v1alpha1.PurposeRoom, node.Name); err != nil {
			return err
		}
	}
	var surged []*cluster.Pod
	for _, pod := range step.Evict {
		edit := v1alpha1.Edit{Purpose: v1alpha1.PurposeSurge, Object: pod.Workload.Ref, Workload: pod.Workload.Ref}
		if r.watch.Touch(edit.Workload); !slices.Contains(r.journal.Moved, edit.Workload) {
			r.journal.Moved = append(r.journal.Moved, edit.Workload)
		}
		if rollout.Surges(pod) || len(r.journal.edits(same(edit))) > 0 {
			if err := r.ensure(ctx, edit, setting("spec.replicas", int64(2))); err != nil {
				return err
			}
			surged = append(surged, pod)
		}
	}
	if err := errors.Join(r.journal.save(), r.awaitSeconds(ctx, surged)); err != nil {
		return err
	}

	var evicted []*cluster.Pod
	for _, pod := range step.Evict {
		switch err := eviction.Request(ctx, r.core, types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}, pod.UID); {
		case err == nil:
			evicted = append(evicted, pod)
			say(r.Out, "Evicted %s from %s", pod, pod.NodeName)
		case !eviction.Gone(err) && !apierrors.IsTooManyRequests(err): // the budget has been spent since the reading
			return fmt.Errorf("evicting %s: %w", pod, err)
		}
	}
	if err := r.refusedFor(len(evicted) == 0, step.Evict[0]); err != nil {
		return err
	}
	// A second replica stays until its workload has no other pod on a cordoned node.
	err := r.release(ctx, func(e v1alpha1.Edit) bool {
		w := r.cluster.Workload(e.Workload)
		stays := func(pod *cluster.Pod) bool {
			return pod.Node != nil && pod.Node.Cordoned && !slices.ContainsFunc(evicted, func(gone *cluster.Pod) bool { return gone.UID == pod.UID })
		}
		return e.Purpose == v1alpha1.PurposeSurge && (w == nil || !slices.ContainsFunc(w.LivePods(), stays))
	})
	if err != nil {
		return err
	}
	return r.await(ctx, r.Timeout, func() (string, error) {
		if !rollout.Settled(r.cluster, evicted) {
			return "the pods that were evicted have not all been replaced", nil
		}
		return "", nil
	})
}

// awaitSeconds goes by pods and not by a controller's status, since something may have scaled the workload back.
func (r *run) awaitSeconds(ctx context.Context, surged []*cluster.Pod) error {
	if len(surged) == 0 {
		return nil
	}
	return r.await(ctx, r.Timeout, func() (string, error) {
		if i := slices.IndexFunc(surged, func(pod *cluster.Pod) bool { return !rollout.Backed(r.cluster, pod) }); i >= 0 {
			return fmt.Sprintf("%s has no second replica that is ready; a GitOps tool may be scaling it back", surged[i].Workload.Ref), nil
		}
		return "", nil
	})
}

// refusedFor bounds the time for which the API may refuse every eviction that seemed allowed.
func (r *run) refusedFor(refused bool, pod *cluster.Pod) error {
	switch {
	case !refused:
		r.refusedSince = time.Time{}
	case r.refusedSince.IsZero():
		r.refusedSince = time.Now()
	case time.Since(r.refusedSince) > r.Timeout:
		return &StoppedError{fmt.Sprintf("the API has refused to evict pod %s for %s", pod, r.Timeout)}
	default:
		time.Sleep(r.pollInterval)
	}
	return nil
}
