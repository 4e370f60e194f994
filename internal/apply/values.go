package apply

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// object is a Kubernetes object, or a part of one, as decoded from JSON.
type object = map[string]any

// merge is a three-way merge of one field. The edit changed the field from before to after, and the field has the
// value now. merge returns that value with the parts that the edit changed set as in want, and every other part kept.
// ok is false if someone else has changed one of the edit's parts.
func merge(now, before, after, want any) (merged any, ok bool) {
	if equal(before, after) {
		return now, true
	}
	if equal(now, before) || equal(now, after) {
		return want, true
	}
	switch now := now.(type) {
	case object:
		return mergeObject(now, before, after, want)
	case []any:
		return mergeList(now, before, after, want)
	default:
		return nil, false
	}
}

func mergeObject(now object, before, after, want any) (any, bool) {
	merged := maps.Clone(now)
	old, _ := before.(object)
	changed, _ := after.(object)
	for _, key := range slices.Concat(slices.Collect(maps.Keys(old)), slices.Collect(maps.Keys(changed))) {
		value, ok := merge(now[key], old[key], changed[key], valueAt(want, []string{key}))
		if !ok {
			return nil, false
		}
		setAt(merged, []string{key}, value)
	}
	return merged, true
}

// mergeList merges a list. It finds each item that the edit changed by the item's whole value, since items may have
// been added or reordered.
func mergeList(now []any, before, after, want any) (any, bool) {
	merged := slices.Clone(now)
	old, _ := before.([]any)
	changed, _ := after.([]any)
	wanted, _ := want.([]any)
	if len(old) != len(changed) || len(old) != len(wanted) {
		return nil, false
	}
	for i := range old {
		if equal(old[i], changed[i]) {
			continue
		}
		index := slices.IndexFunc(now, func(item any) bool { return equal(item, old[i]) || equal(item, changed[i]) })
		if index < 0 {
			return nil, false
		}
		merged[index] = wanted[i]
	}
	return merged, true
}

// toJSON returns a value as JSON. A number then reads the same whether it came from the API, as an int64, or from the
// journal, as a float64.
func toJSON(value any) string {
	text, _ := json.Marshal(value) // The value was decoded from JSON, so this cannot fail.
	return string(text)
}

func equal(a, b any) bool { return toJSON(a) == toJSON(b) }

// valueAt returns the value at a path, or nil if there is none. Within a list, a key selects the item that has that
// name.
func valueAt(root any, path []string) any {
	for _, key := range path {
		switch parent := root.(type) {
		case object:
			root = parent[key]
		case []any:
			i := slices.IndexFunc(parent, named(key))
			if i < 0 {
				return nil
			}
			root = parent[i]
		default:
			return nil
		}
	}
	return root
}

func named(name string) func(any) bool {
	return func(item any) bool { return valueAt(item, []string{"name"}) == name }
}

// setAt sets the value at a path, or deletes the field if the value is nil. It returns false if the field's parent
// does not exist.
func setAt(root any, path []string, value any) bool {
	last := len(path) - 1
	parent, ok := valueAt(root, path[:max(0, last)]).(object)
	switch {
	case !ok || last < 0:
		return false
	case value == nil:
		delete(parent, path[last])
	default:
		parent[path[last]] = value
	}
	return true
}

// splitPath turns a path such as "spec.replicas" into its keys.
func splitPath(path string) []string { return strings.Split(path, ".") }

// intAt returns the integer at a path, or 0 if there is none.
func intAt(live object, path string) int64 {
	value, _ := valueAt(live, splitPath(path)).(int64)
	return value
}
