package lab

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// PlayResizes answers resizes as kubelets would, until the context ends. It puts a pod's size in force if its node has
// the room, and otherwise reports the resize as Deferred. The pods must have one container.
func (cp *ControlPlane) PlayResizes(ctx context.Context) {
	wait.UntilWithContext(ctx, cp.answerResizes, 200*time.Millisecond)
}

// answerResizes ignores errors, because the next round makes up for them.
func (cp *ControlPlane) answerResizes(ctx context.Context) {
	nodes, nodesErr := cp.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	pods, podsErr := cp.Client.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: "status.phase=Running"})
	if nodesErr != nil || podsErr != nil {
		return
	}
	room := map[string]cluster.Amounts{}
	for _, node := range nodes.Items {
		room[node.Name] = cluster.AmountsOf(node.Status.Allocatable)
	}
	for i, pod := range pods.Items {
		room[pod.Spec.NodeName] = room[pod.Spec.NodeName].Minus(SizeInForce(&pods.Items[i]).Requests)
	}
	isPending := func(c corev1.PodCondition) bool { return c.Type == corev1.PodResizePending }
	for i := range pods.Items {
		pod := &pods.Items[i]
		app, node := pod.Spec.Containers[0], pod.Spec.NodeName
		wanted, inForce := cluster.SizeOf(&app.Resources), SizeInForce(pod)
		deferred := slices.ContainsFunc(pod.Status.Conditions, isPending)
		more := wanted.Requests.Minus(inForce.Requests)
		switch {
		case wanted == inForce && len(pod.Status.ContainerStatuses) > 0 && !deferred:
			continue
		case wanted == inForce || more.Within(room[node]):
			room[node] = room[node].Minus(more)
			pod.Status.Conditions = slices.DeleteFunc(pod.Status.Conditions, isPending)
			pod.Status.ContainerStatuses = []corev1.ContainerStatus{{
				Name: app.Name, Ready: true, Resources: &app.Resources, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}},
			}}
		case deferred:
			continue
		default:
			pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{
				Type: corev1.PodResizePending, Status: corev1.ConditionTrue, Reason: corev1.PodReasonDeferred, LastTransitionTime: metav1.Now(),
			})
		}
		_, _ = cp.Client.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	}
}

// SizeInForce returns the size that the kubelet reports for a pod's first container, or else the size in its spec.
func SizeInForce(pod *corev1.Pod) cluster.Size {
	if statuses := pod.Status.ContainerStatuses; len(statuses) > 0 && statuses[0].Resources != nil {
		return cluster.SizeOf(statuses[0].Resources)
	}
	return cluster.SizeOf(&pod.Spec.Containers[0].Resources)
}
