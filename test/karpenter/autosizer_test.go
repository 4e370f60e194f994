package karpenter

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"plimsoll.dev/plimsoll/internal/controller"
	"plimsoll.dev/plimsoll/internal/controller/autosizer"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/test/lab"
)

// startAutosizer installs the chart, and runs its controller until the test ends.
func (s *site) startAutosizer() {
	s.Helper()
	ports, err := lab.FreePorts(1)
	s.Check(err)
	options := controller.Options{
		Namespace: lab.Namespace, WebhookAddress: fmt.Sprint("127.0.0.1:", ports[0]), HealthAddress: "0",
		Log: slog.New(slog.NewTextHandler(s.Output(), nil)), Autosizer: autosizer.Options{Enabled: true, Step: 2 * time.Second},
	}
	s.Check(s.cp.InstallChart(s.Context(), "--set=controller.replicas=0,autosizer.enabled=true,agent.nodeSelector.nowhere=yes"))
	s.Check(s.cp.RouteWebhook(s.Context(), options.WebhookAddress))
	ctx, stop := context.WithCancel(s.Context())
	var running sync.WaitGroup
	running.Go(func() {
		if err := controller.Run(ctx, s.cp.Config, options); err != nil {
			s.Error(err)
		}
	})
	s.Cleanup(running.Wait)
	s.Cleanup(stop)
	s.CreateAutosizer("all", lab.QuickAutosizer)
}

// Karpenter evicts the pods that have shrunk, to remove nodes. If their replacements had the template's size, it would add nodes again, for ever.
func TestNodesSettleUnderAnAutosizer(t *testing.T) {
	t.Parallel()
	s := newSite(t, "standard-4")
	use := s.PlayUsage(s.cp)
	const replicas = 4
	for name, size := range map[string][2]string{"idle": {"3/8Gi", "300m/1Gi"}, "busy": {"200m/256Mi", "800m/1Gi"}} {
		s.Check(s.API.Create(s.Context(), lab.Deployment(lab.Pod(name, size[0], "-/-"), replicas)))
		s.AwaitSizes(name, replicas, func(cluster.Size) bool { return true })
		use(name, size[1])
	}
	_, before, _ := s.state()

	s.startAutosizer()
	awaitSizes := func() []corev1.Pod {
		return slices.Concat(
			s.AwaitSizes("idle", replicas, func(size cluster.Size) bool { return size.Requests[cluster.CPU] < 600 }),
			s.AwaitSizes("busy", replicas, func(size cluster.Size) bool { return size.Requests[cluster.CPU] >= 800 }))
	}
	awaitSizes()
	s.setBudget("100%")
	after := s.settledCost()
	if after > before/2 {
		t.Errorf("the nodes went from %.3f to %.3f an hour, where half of them are enough", before, after)
	}

	nodes, _, _ := s.state()
	pods := awaitSizes()
	s.settledCost()
	laterNodes, _, _ := s.state()
	samePod := func(a, b corev1.Pod) bool { return a.UID == b.UID }
	if !slices.Equal(nodes, laterNodes) || !slices.EqualFunc(pods, awaitSizes(), samePod) {
		t.Errorf("the cluster has not stayed settled: the nodes went from %v to %v", nodes, laterNodes)
	}
}
