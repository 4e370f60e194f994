package policy

import (
	"slices"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// Ignores reports whether the policy hides a rule's findings about an object. A Namespace object counts as being in
// that namespace.
func (p *Policy) Ignores(rule string, object cluster.Ref) bool {
	if object.Kind == "Namespace" {
		object.Namespace = object.Name
	}
	return slices.ContainsFunc(p.Audit.Ignore, func(i v1alpha1.IgnoreRule) bool {
		return matches(i.Rule, rule) && matches(i.Kind, object.Kind) && matches(i.Name, object.Name) &&
			matches(i.Namespace, object.Namespace) && (i.Namespace == "" || object.Namespace != "")
	})
}
