package controller

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"plimsoll.dev/plimsoll/internal/eviction"
)

// nonRootUser is the UID that idle pods run as. Distroless images call it "nonroot".
const nonRootUser = 65532

// makeIdle makes a pod run a program that only waits, with no rights. The controller creates two kinds of such pods:
// a placeholder holds room on a node for a Reservation, and a blocker keeps new pods off a node while its allocatable is lowered.
// The chart's policy admits no other kind of pod from the controller.
func makeIdle(pod *corev1.Pod, image string) {
	spec, container := &pod.Spec, &pod.Spec.Containers[0]
	spec.ServiceAccountName = "plimsoll-placeholder"
	spec.AutomountServiceAccountToken = new(false)
	spec.EnableServiceLinks = new(false)
	container.Image = image
	container.Args = []string{"controller", "hold"}
	container.SecurityContext = &corev1.SecurityContext{
		RunAsNonRoot:             new(true),
		RunAsUser:                new(int64(nonRootUser)),
		AllowPrivilegeEscalation: new(false),
		ReadOnlyRootFilesystem:   new(true),
		Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		SeccompProfile:           &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}
}

// deleteNow deletes a placeholder or a blocker with no grace period. Such a pod uses nothing, so there is no need to
// wait for its kubelet.
func deleteNow(ctx context.Context, c client.Writer, pod *corev1.Pod) error {
	if err := c.Delete(ctx, pod, client.GracePeriodSeconds(0), client.Preconditions{UID: &pod.UID}); err != nil && !eviction.Gone(err) {
		return fmt.Errorf("deleting pod %s: %w", pod.Name, err)
	}
	return nil
}
