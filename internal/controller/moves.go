package controller

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/colocation"
	"plimsoll.dev/plimsoll/internal/engine/online"
	"plimsoll.dev/plimsoll/internal/engine/placement"
)

// cool makes a round of moves if one is due. It records them first, so that no leader can repeat one or overdraw the budget.
func (r *onlineReconciler) cool(ctx context.Context, pool *v1alpha1.OnlinePool, members []*v1alpha1.ColocationNode, twins map[string]*v1alpha1.ColocationNode, known *answers) error {
	due := online.Due(time.Now(), pool, members)
	if len(due) == 0 {
		return nil
	}
	if why := online.Hopeless(time.Now(), pool, slices.Collect(maps.Values(twins))); why != "" {
		return r.write(ctx, pool, online.Stuck(due, why).Into(time.Now(), pool.Status))
	}
	// A node that was stuck is tried ever more rarely, and one that is new to it after a window.
	now, window := time.Now(), pool.Spec.HotNodes.Window.Duration
	if slices.ContainsFunc(due, func(node *v1alpha1.ColocationNode) bool {
		return !known.tried[node.Name].Equal(node.Status.Heat.Since.Time)
	}) {
		known.modelled.wait = min(known.modelled.wait, window)
	}
	if !known.modelled.over(now) {
		return nil
	}
	known.modelled.extend(now, window, time.Hour)
	known.tried = map[string]time.Time{}
	for _, node := range due {
		known.tried[node.Name] = node.Status.Heat.Since.Time
	}
	var pools v1alpha1.OnlinePoolList
	snapshot, err := r.snapshots.read(ctx)
	if err := errors.Join(err, r.List(ctx, &pools, client.UnsafeDisableDeepCopy)); err != nil {
		return fmt.Errorf("reading the cluster for a move: %w", err)
	}
	stage := snapshot.forMoves(twins)
	for _, other := range pools.Items {
		if other.UID != pool.UID {
			stage.Others = append(stage.Others, other.Status.Moves...)
		}
	}
	// The reports are judged as of when they were listed, however long the read took.
	round, before := online.Cool(now, pool, due, stage), *pool.Status.DeepCopy()
	if err := r.write(ctx, pool, round.Into(time.Now(), before)); err != nil {
		known.modelled = backoff{}
		return err
	}
	r.evict(ctx, snapshot, round, twins)
	return r.write(ctx, pool, round.Into(time.Now(), before))
}

// evict drops from the round a move that is refused, and the rest of that node's, which would not cool it.
func (r *onlineReconciler) evict(ctx context.Context, snapshot *snapshot, round *online.Round, twins map[string]*v1alpha1.ColocationNode) {
	round.Moves = slices.DeleteFunc(round.Moves, func(move online.Move) bool {
		if slices.ContainsFunc(round.Stuck, func(stuck v1alpha1.StuckNode) bool { return stuck.Name == move.From }) {
			return true
		}
		pod := snapshot.model.Pod(move.ID)
		err := r.evictor.Evict(ctx, colocation.Verdict{
			Pod:  &colocation.Pod{NamespacedName: types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}, UID: pod.UID},
			Kind: colocation.Move, Cause: fmt.Sprintf("%s has room to stay cool, and on %s %s", move.To, move.From, twins[move.From].Status.Heat.Message),
		})
		if err != nil {
			ctrl.LoggerFrom(ctx).Info("A pod stays on its hot node", "reason", err.Error())
			round.Stuck = append(round.Stuck, v1alpha1.StuckNode{Name: move.From, Reason: err.Error()})
		}
		return err != nil
	})
}

func (s *snapshot) forMoves(twins map[string]*v1alpha1.ColocationNode) *online.Scene {
	ready := map[*cluster.Workload]int{}
	for pod := range s.ids {
		if pod.Live() && pod.Ready {
			ready[pod.Workload]++
		}
	}
	snapshot := &online.Scene{Cluster: s.Cluster, Model: s.model, Life: func(id placement.PodID) online.Life {
		pod := s.model.Pod(id)
		return online.Life{Created: pod.Created, Ready: pod.Live() && pod.Ready, ReadyReplicas: ready[pod.Workload]}
	}}
	for _, node := range s.Nodes {
		snapshot.Nodes = append(snapshot.Nodes, twins[node.Name])
	}
	return snapshot
}
