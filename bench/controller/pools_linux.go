package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/fixture"
	"plimsoll.dev/plimsoll/test/lab"
)

const (
	reportEvery = 30 * time.Second
	rounds      = 4
	hotNodes    = 10
)

// pools is a cluster whose nodes are all in a ColocationPool and an OnlinePool.
type pools struct{ *bench }

func measurePools(ctx context.Context, b *bench) error {
	if err := errors.Join(b.cp.InstallChart(ctx, "--set=overcommit.enabled=true"), b.Create(ctx)); err != nil {
		return err
	}
	p := &pools{b}
	return b.measure(ctx, nil, "reports", []phase{
		{"taking nodes on", func() (int, error) { return p.reportUntilSettled(ctx, 0) }},
		{"nothing changes", func() (int, error) { return p.reportFor(ctx, rounds) }},
		{"ten nodes heat up", func() (int, error) { return p.reportUntilSettled(ctx, hotNodes) }},
		{"one hand-over", func() (int, error) { return 0, p.handOver(ctx) }},
	})
}

func (b *pools) reportUntilSettled(ctx context.Context, hot int) (reports int, err error) {
	reports, err = b.ReportUntil(ctx, 0, hot, func(ctx context.Context) error { return b.Settled(ctx, hot) })
	if err != nil {
		return 0, err
	}
	return reports, b.awaitEvents(ctx)
}

func (b *pools) reportFor(ctx context.Context, rounds int) (reports int, err error) {
	tick := time.Tick(reportEvery)
	for round := range rounds {
		if err := b.Report(ctx, round+1, 0); err != nil {
			return 0, err
		}
		select {
		case <-ctx.Done():
			return 0, ctx.Err()
		case <-tick:
		}
	}
	return rounds * b.Nodes, b.Settled(ctx, 0)
}

// handOver makes the controller read the whole cluster, as a round of moves does too.
func (b *pools) handOver(ctx context.Context) error {
	held := &v1alpha1.Reservation{ObjectMeta: metav1.ObjectMeta{Name: "bench"}, Spec: v1alpha1.ReservationSpec{
		Requests: fixture.List("40/-"), Node: b.Name(b.Nodes - 1), Owners: v1alpha1.ReservationOwners{Namespace: metav1.NamespaceDefault},
	}}
	owner := lab.Pod("owner", "40/-", "-/-")
	owner.Spec.NodeSelector = map[string]string{corev1.LabelHostname: held.Spec.Node}
	await := func(phase v1alpha1.ReservationPhase) error {
		return lab.Eventually(ctx, func(ctx context.Context) error {
			return errors.Join(b.API.Get(ctx, client.ObjectKeyFromObject(held), held), lab.Lacks(string(held.Status.Phase), string(phase)))
		})
	}
	if _, err := b.cp.StartScheduler(ctx); err != nil {
		return err
	}
	if err := errors.Join(b.API.Create(ctx, held), await(v1alpha1.ReservationHeld), b.API.Create(ctx, owner)); err != nil {
		return err
	}
	began := time.Now()
	err := await(v1alpha1.ReservationUsed)
	fmt.Printf("(the owner waited %.1f s)\n", time.Since(began).Seconds())
	return err
}
