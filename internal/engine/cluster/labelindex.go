package cluster

import (
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// LabelIndex finds the items that a label selector matches, without testing every item of the namespace.
type LabelIndex[T any] struct {
	byNamespace map[string][]labelled[T]
	byLabel     map[label][]labelled[T]
}

type labelled[T any] struct {
	item   T
	labels labels.Set
}

type label struct{ namespace, key, value string }

// NewLabelIndex returns an empty index.
func NewLabelIndex[T any]() *LabelIndex[T] {
	return &LabelIndex[T]{byNamespace: map[string][]labelled[T]{}, byLabel: map[label][]labelled[T]{}}
}

// Add indexes an item.
func (x *LabelIndex[T]) Add(item T, namespace string, set labels.Set) {
	entry := labelled[T]{item, set}
	x.byNamespace[namespace] = append(x.byNamespace[namespace], entry)
	for key, value := range set {
		l := label{namespace, key, value}
		x.byLabel[l] = append(x.byLabel[l], entry)
	}
}

// Select returns the namespace's items that match, in an order that depends
// only on the selector and on the order in which they were added.
func (x *LabelIndex[T]) Select(namespace string, selector labels.Selector) []T {
	requirements, selectable := selector.Requirements()
	if !selectable {
		return nil
	}
	// Each equality requirement gives a list of candidates. Only the shortest list is tested against the selector.
	candidates := x.byNamespace[namespace]
	for _, r := range requirements {
		if op := r.Operator(); op != selection.In && op != selection.Equals && op != selection.DoubleEquals {
			continue
		}
		values := r.ValuesUnsorted()
		slices.Sort(values)
		values = slices.Compact(values)
		count := 0
		for _, value := range values {
			count += len(x.byLabel[label{namespace, r.Key(), value}])
		}
		if count < len(candidates) {
			candidates = make([]labelled[T], 0, count)
			for _, value := range values {
				candidates = append(candidates, x.byLabel[label{namespace, r.Key(), value}]...)
			}
		}
	}
	var matches []T
	for _, c := range candidates {
		if selector.Matches(c.labels) {
			matches = append(matches, c.item)
		}
	}
	return matches
}
