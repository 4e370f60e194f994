package apply

import (
	"encoding/json"
	"maps"
	"slices"
)

// object is a Kubernetes object, or a part of one, as JSON gives it.
type object = map[string]any

// merge returns a field's value with an edit's parts of it set as in want, and every other part as it is now.
// The edit's parts are those in which its old and its new value differ. It reports false if one of them is now neither.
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

// mergeList finds each item that the edit changes by its whole value, since items may have been added or reordered.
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
		at := slices.IndexFunc(now, func(item any) bool { return equal(item, old[i]) || equal(item, changed[i]) })
		if at < 0 {
			return nil, false
		}
		merged[at] = wanted[i]
	}
	return merged, true
}

// show returns a value as JSON, in which a number is the same whether it came from the API or from the journal.
func show(value any) string {
	text, _ := json.Marshal(value) // it came from JSON
	return string(text)
}

func equal(a, b any) bool { return show(a) == show(b) }

// valueAt returns nil for a field that is absent.
func valueAt(root any, path []string) any {
	for _, key := range path {
		switch parent := root.(type) {
		case object:
			root = parent[key]
		case []any:
			if root = nil; slices.ContainsFunc(parent, named(key)) {
				root = parent[slices.IndexFunc(parent, named(key))]
			}
		default:
			return nil
		}
	}
	return root
}

func named(name string) func(any) bool {
	return func(item any) bool { return valueAt(item, []string{"name"}) == name }
}

// setAt reports whether the field's parent is there.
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
