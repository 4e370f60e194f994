package lab

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

// PlayKubelets does the part of a kubelet's work that controllers wait for,
// until the context ends: it marks bound pods Ready, and finishes deletions.
func (cp *ControlPlane) PlayKubelets(ctx context.Context) error {
	for { // the API server ends a watch now and then
		pods, err := cp.Client.CoreV1().Pods("").Watch(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName!="})
		if errors.Is(err, context.Canceled) || (ctx.Err() != nil && errors.Is(err, context.Cause(ctx))) {
			return nil
		}
		if err != nil {
			return err
		}
		for event := range pods.ResultChan() {
			if pod, ok := event.Object.(*corev1.Pod); ok && event.Type != watch.Deleted {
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
