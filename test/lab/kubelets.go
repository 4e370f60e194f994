package lab

import (
	"context"
	"errors"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	coordinationv1 "k8s.io/client-go/applyconfigurations/coordination/v1"
)

// PlayKubelets does the part of a kubelet's work that controllers wait for,
// until the context ends: it marks bound pods Ready, and finishes deletions.
func (cp *ControlPlane) PlayKubelets(ctx context.Context) error {
	return cp.tendPods(ctx, func(string) bool { return true })
}

// PlayNodes is PlayKubelets for those of the nodes that are alive, whose leases it also renews.
func (cp *ControlPlane) PlayNodes(ctx context.Context, nodes []string, alive func(node string) bool) error {
	var heartbeats sync.WaitGroup
	defer heartbeats.Wait()
	leases := cp.Client.CoordinationV1().Leases(corev1.NamespaceNodeLease)
	for _, node := range nodes {
		heartbeats.Go(func() {
			wait.UntilWithContext(ctx, func(ctx context.Context) {
				if alive(node) { // If a write fails, the next one makes up for it.
					lease := coordinationv1.Lease(node, corev1.NamespaceNodeLease).WithSpec(coordinationv1.LeaseSpec().WithRenewTime(metav1.NowMicro()))
					_, _ = leases.Apply(ctx, lease, metav1.ApplyOptions{FieldManager: "lab"})
				}
			}, time.Second)
		})
	}
	return cp.tendPods(ctx, alive)
}

func (cp *ControlPlane) tendPods(ctx context.Context, alive func(node string) bool) error {
	for { // The API server ends a watch now and then.
		pods, err := cp.Client.CoreV1().Pods("").Watch(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName!="})
		if errors.Is(err, context.Canceled) || (ctx.Err() != nil && errors.Is(err, context.Cause(ctx))) {
			return nil
		}
		if err != nil {
			return err
		}
		for event := range pods.ResultChan() {
			if pod, ok := event.Object.(*corev1.Pod); ok && event.Type != watch.Deleted && alive(pod.Spec.NodeName) {
				cp.tend(ctx, pod)
			}
		}
	}
}

// tend ignores errors: a write fails because the pod has changed, and that brings another event.
func (cp *ControlPlane) tend(ctx context.Context, pod *corev1.Pod) {
	pods := cp.Client.CoreV1().Pods(pod.Namespace)
	switch {
	case pod.DeletionTimestamp != nil:
		_ = pods.Delete(ctx, pod.Name, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), Preconditions: &metav1.Preconditions{UID: &pod.UID}})
	case pod.Status.Phase == corev1.PodPending:
		pod.Status.Phase, pod.Status.StartTime = corev1.PodRunning, new(metav1.Now())
		pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue})
		_, _ = pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	}
}
