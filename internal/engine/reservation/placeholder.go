package reservation

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"plimsoll.dev/plimsoll/api/v1alpha1"
)

// Check returns an error for the mistakes in a reservation that its CRD's schema cannot catch.
func Check(r *v1alpha1.Reservation) error {
	for _, name := range slices.Sorted(maps.Keys(r.Spec.Requests)) {
		if amount := r.Spec.Requests[name]; amount.Sign() <= 0 {
			return fmt.Errorf("its request for %s must be over zero", name)
		}
	}
	if _, err := metav1.LabelSelectorAsSelector(r.Spec.NodeSelector); err != nil {
		return fmt.Errorf("the nodeSelector is not valid: %w", err)
	}
	if _, err := metav1.LabelSelectorAsSelector(&r.Spec.Owners.Selector); err != nil {
		return fmt.Errorf("the owners' selector is not valid: %w", err)
	}
	return nil
}

// PlaceholderName returns the name of a reservation's placeholder, which is the idle pod whose requests hold the room. It
// includes part of the UID, so it differs for a reservation that is created again under the same name.
func PlaceholderName(r *v1alpha1.Reservation) string {
	name := strings.ReplaceAll(r.Name, ".", "-")
	uid := string(r.UID)
	return strings.TrimRight("reservation-"+name[:min(len(name), 40)]+"-"+uid[:min(len(uid), 8)], "-")
}

// Placeholder returns the pod that holds a reservation's room. It has no image yet, and nothing to run.
func Placeholder(r *v1alpha1.Reservation, namespace string) *corev1.Pod {
	// Only CPU, memory and disk may be requested without a limit.
	limits := r.Spec.Requests.DeepCopy()
	maps.DeleteFunc(limits, func(name corev1.ResourceName, _ resource.Quantity) bool {
		return name == corev1.ResourceCPU || name == corev1.ResourceMemory || name == corev1.ResourceEphemeralStorage
	})
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: namespace, Name: PlaceholderName(r),
			Labels: map[string]string{v1alpha1.ReservationLabel: string(r.UID)}, Annotations: map[string]string{v1alpha1.IgnoreKey: "*"},
			OwnerReferences: []metav1.OwnerReference{
				{APIVersion: v1alpha1.APIVersion, Kind: v1alpha1.KindReservation, Name: r.Name, UID: r.UID, Controller: new(true)},
			},
		},
		Spec: corev1.PodSpec{
			Containers: []corev1.Container{
				{Name: "placeholder", Resources: corev1.ResourceRequirements{Requests: r.Spec.Requests, Limits: limits}},
			},
			PriorityClassName: v1alpha1.ReservationPriorityClass,
			Priority:          new(v1alpha1.ReservationPriority),
			PreemptionPolicy:  new(corev1.PreemptNever),
			Affinity:          affinity(&r.Spec),
			Tolerations:       r.Spec.Tolerations,
		},
	}
}

// affinity returns the node affinity of a placeholder, or nil. Even a named node becomes an affinity and not a
// nodeName, because the scheduler waits for room where a kubelet would fail the pod.
func affinity(spec *v1alpha1.ReservationSpec) *corev1.Affinity {
	var term corev1.NodeSelectorTerm
	if spec.Node != "" {
		term.MatchFields = []corev1.NodeSelectorRequirement{
			{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{spec.Node}},
		}
	}
	if selector := spec.NodeSelector; selector != nil {
		for _, key := range slices.Sorted(maps.Keys(selector.MatchLabels)) {
			term.MatchExpressions = append(term.MatchExpressions, corev1.NodeSelectorRequirement{
				Key:      key,
				Operator: corev1.NodeSelectorOpIn,
				Values:   []string{selector.MatchLabels[key]},
			})
		}
		for _, e := range selector.MatchExpressions {
			term.MatchExpressions = append(term.MatchExpressions, corev1.NodeSelectorRequirement{
				Key:      e.Key,
				Operator: corev1.NodeSelectorOperator(e.Operator),
				Values:   e.Values,
			})
		}
	}
	if len(term.MatchFields)+len(term.MatchExpressions) == 0 {
		return nil
	}
	return &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{term}},
	}}
}
