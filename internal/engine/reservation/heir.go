package reservation

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/placement"
)

// Selects reports whether a pod is one of a reservation's owners.
func Selects(r *v1alpha1.Reservation, namespace string, pod labels.Set) bool {
	selector, err := metav1.LabelSelectorAsSelector(&r.Spec.Owners.Selector)
	return err == nil && namespace == r.Spec.Owners.Namespace && selector.Matches(pod)
}

// Heir returns the owner that a placeholder should make way for: of those that the scheduler has
// turned away, the first in its order that would fit the node without it. Any other would only open the room to strangers.
func Heir(model *placement.Model, placeholder placement.PodID, owners []placement.PodID) (heir placement.PodID, found bool) {
	node := model.NodeOf(placeholder)
	owners = slices.DeleteFunc(slices.Clone(owners), func(id placement.PodID) bool {
		pod := model.Pod(id)
		return node == placement.Nowhere || model.NodeOf(id) != placement.Nowhere || pod.Obstacle != nil || cluster.Pinned(pod.Pins, cluster.RuleUnknownConstraint)
	})
	slices.SortStableFunc(owners, func(a, b placement.PodID) int {
		return cmp.Or(cmp.Compare(model.Pod(b).Priority, model.Pod(a).Priority), model.Pod(a).Created.Compare(model.Pod(b).Created))
	})
	for _, id := range owners {
		mark := model.Mark()
		model.Bind(placeholder, placement.Nowhere)
		fits := model.Status(node) == placement.Open && model.Check(id, node) == 0
		if model.Undo(mark); fits {
			return id, true
		}
	}
	return 0, false
}
