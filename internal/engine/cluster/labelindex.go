package cluster

import (
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// LabelIndex finds what a label selector matches without testing everything.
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
	candidates, met := x.byNamespace[namespace], -1
	for i, r := range requirements {
		if op := r.Operator(); op != selection.In && op != selection.Equals && op != selection.DoubleEquals {
			continue
		}
		values, count := r.ValuesUnsorted(), 0
		slices.Sort(values)
		values = slices.Compact(values)
		for _, value := range values {
			count += len(x.byLabel[label{namespace, r.Key(), value}])
		}
		if count < len(candidates) {
			candidates, met = make([]labelled[T], 0, count), i
			for _, value := range values {
				candidates = append(candidates, x.byLabel[label{namespace, r.Key(), value}]...)
			}
		}
	}
	var matches []T
	for _, c := range candidates {
		if (met == 0 && len(requirements) == 1) || selector.Matches(c.labels) {
			matches = append(matches, c.item)
		}
	}
	return matches
}
