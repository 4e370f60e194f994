package lab

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// Fleet is many nodes of 32 cores, all in a ColocationPool and in an OnlinePool at 1.5. It reports for their agents.
type Fleet struct {
	API            client.Client
	Nodes, PodsPer int
}

// FleetPool is the name of both pools.
const FleetPool = "fleet"

// Name returns that of a node.
func (*Fleet) Name(i int) string { return fmt.Sprintf("node-%04d", i) }

func (f *Fleet) each(ctx context.Context, do func(ctx context.Context, i int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(16)
	for i := range f.Nodes {
		group.Go(func() error { return do(ctx, i) })
	}
	return group.Wait()
}

// Create makes the nodes, their pods and the pools.
func (f *Fleet) Create(ctx context.Context) error {
	err := f.each(ctx, func(ctx context.Context, i int) error {
		err := f.API.Create(ctx, Node(f.Name(i), "32/128Gi"))
		for j := range f.PodsPer {
			pod := Pod(fmt.Sprintf("pod-%d-%d", i, j), "100m/128Mi", "-/256Mi")
			pod.Spec.NodeName = f.Name(i)
			err = errors.Join(err, f.API.Create(ctx, pod))
		}
		return err
	})
	meta, atOnce := metav1.ObjectMeta{Name: FleetPool}, v1alpha1.Band{GrowthPercent: 100}
	for _, pool := range []client.Object{
		&v1alpha1.ColocationPool{ObjectMeta: meta, Spec: v1alpha1.ColocationPoolSpec{ColocationSettings: v1alpha1.ColocationSettings{
			Mode: v1alpha1.ModeEnforce, CPU: v1alpha1.CPUSettings{Band: atOnce}, Memory: v1alpha1.MemorySettings{Band: atOnce},
		}}},
		&v1alpha1.OnlinePool{ObjectMeta: meta, Spec: v1alpha1.OnlinePoolSpec{
			Mode: v1alpha1.ModeEnforce, Overcommit: &v1alpha1.Overcommit{CPU: 1.5}, HotNodes: v1alpha1.HotNodes{Moves: &v1alpha1.Moves{}},
		}},
	} {
		err = errors.Join(err, Eventually(ctx, func(ctx context.Context) error { return f.API.Create(ctx, pool) }))
	}
	return err
}

// Report sends one for each node. Recent use differs from round to round, and on the first nodes, as many as are hot, is 95%.
func (f *Fleet) Report(ctx context.Context, round, hot int) error {
	return f.each(ctx, func(ctx context.Context, i int) error {
		usual := cluster.Amounts{8 * cluster.Core, 32 * cluster.GiB}
		recent := usual.Plus(cluster.Amounts{10, cluster.MiB}.Times((i + 7*round) % 100))
		if i < hot {
			recent[cluster.CPU] += 22 * cluster.Core
		}
		report := &v1alpha1.AgentReport{Time: metav1.Now(), Enforcing: true, PinsCPUs: new(false), Online: &v1alpha1.OnlineUse{
			Since: metav1.NewTime(time.Now().Add(-time.Hour)), Mean: usual.Total(), Peak: usual.Times(2).Total(), P99: usual.Total(), PodsP99: usual.Total(),
			Recent: new(recent.Total()),
		}}
		patch, err := json.Marshal(map[string]any{"status": v1alpha1.ColocationNodeStatus{Agent: report}})
		colocationNode := &v1alpha1.ColocationNode{ObjectMeta: metav1.ObjectMeta{Name: f.Name(i)}}
		return errors.Join(err, Eventually(ctx, func(ctx context.Context) error {
			return f.API.Status().Patch(ctx, colocationNode, client.RawPatch(types.MergePatchType, patch))
		}))
	})
}

// ReportUntil sends the same reports again and again, as agents would, until a wait has ended well. One round would
// not do: on a busy machine, the controller can take longer over the fleet than a report lasts.
// It returns how many it has sent, and only while the last have time to spare, so that none lapses in the step after.
func (f *Fleet) ReportUntil(ctx context.Context, round, hot int, wait func(context.Context) error) (reports int, err error) {
	const tries, every = 6, time.Minute
	for range tries {
		fresh, cancel := context.WithTimeout(ctx, every)
		if err = f.Report(ctx, round, hot); err != nil {
			cancel()
			break
		}
		reports, err = reports+f.Nodes, wait(fresh)
		cancel()
		if err == nil {
			break
		}
	}
	return reports, err
}

// Settled waits until both pools and every node show the last reports.
func (f *Fleet) Settled(ctx context.Context, hot int) error {
	return Eventually(ctx, func(ctx context.Context) error {
		var batch v1alpha1.ColocationPool
		var online v1alpha1.OnlinePool
		var nodes corev1.NodeList
		key := client.ObjectKey{Name: FleetPool}
		if err := errors.Join(f.API.Get(ctx, key, &batch), f.API.Get(ctx, key, &online)); err != nil {
			return err
		}
		if s := online.Status; int(batch.Status.Open) != f.Nodes || int(s.Hot) != hot || s.Overcommit == nil || !s.Overcommit.BlindSince.IsZero() ||
			cluster.AmountsIn(s.Advertised)[cluster.CPU] != int64(f.Nodes)*48*cluster.Core {
			return fmt.Errorf("the pools have %+v and %+v", batch.Status, s)
		}
		err := f.API.List(ctx, &nodes)
		for i, node := range nodes.Items {
			if _, open := node.Status.Allocatable[v1alpha1.ResourceBatchPods]; !open || (len(node.Spec.Taints) > 0) != (i < hot) {
				return fmt.Errorf("%s has %v and %v", node.Name, node.Status.Allocatable, node.Spec.Taints)
			}
		}
		return err
	})
}
