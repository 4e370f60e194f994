package apply

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/retry"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/source/kube"
)

// editor makes every write but evictions, and can take each one back.
type editor struct {
	client  dynamic.Interface
	journal *journal
	dryRun  bool
	out     io.Writer
}

type object = map[string]any

func (e *editor) resource(ref v1alpha1.ObjectRef) dynamic.ResourceInterface {
	var resource schema.GroupVersionResource
	for _, kind := range kube.Kinds() {
		if kind.Name == ref.Kind {
			resource = schema.GroupVersionResource{Group: kind.Group, Version: kind.Version, Resource: kind.Resource}
		}
	}
	return e.client.Resource(resource).Namespace(ref.Namespace)
}

func (e *editor) get(ctx context.Context, ref v1alpha1.ObjectRef) (*unstructured.Unstructured, error) {
	live, err := e.resource(ref).Get(ctx, ref.Name, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", ref, err)
	}
	return live, nil
}

// ensure makes an edit, with the new values that propose finds for the live object.
// One that is in the journal already is made as it is written there.
func (e *editor) ensure(ctx context.Context, edit v1alpha1.Edit, propose func(live object) []v1alpha1.Field) error {
	if known := e.journal.edits(same(edit)); len(known) > 0 {
		return e.write(ctx, known[0], false)
	}
	if err := e.fill(ctx, &edit, propose); err != nil || len(edit.Fields) == 0 {
		return err
	}
	e.journal.Edits = append(e.journal.Edits, edit)
	if err := e.journal.save(); err != nil {
		return err
	}
	return e.write(ctx, edit, false)
}

// set makes a change that nothing takes back.
func (e *editor) set(ctx context.Context, ref v1alpha1.ObjectRef, propose func(live object) []v1alpha1.Field, subresource ...string) error {
	edit := v1alpha1.Edit{Purpose: v1alpha1.PurposeResize, Object: ref}
	if err := e.fill(ctx, &edit, propose); err != nil || len(edit.Fields) == 0 {
		return err
	}
	return e.write(ctx, edit, false, subresource...)
}

// fill gives an edit those of the proposed fields that would change.
func (e *editor) fill(ctx context.Context, edit *v1alpha1.Edit, propose func(live object) []v1alpha1.Field) error {
	live, err := e.get(ctx, edit.Object)
	if err != nil {
		return err
	}
	for _, field := range propose(live.Object) {
		if field.Old = valueAt(live.Object, field.Path); !equal(field.Old, field.New) {
			edit.Fields = append(edit.Fields, field)
		}
	}
	return nil
}

// release takes back the edits that match, newest first, and then strikes each from the journal.
func (e *editor) release(ctx context.Context, match func(v1alpha1.Edit) bool) error {
	for _, edit := range slices.Backward(e.journal.edits(match)) {
		if err := e.write(ctx, edit, true); err != nil && !apierrors.IsNotFound(err) {
			return err
		}
		e.journal.Edits = slices.DeleteFunc(e.journal.Edits, same(edit))
		if err := e.journal.save(); err != nil {
			return err
		}
	}
	return nil
}

// write sets each field to its new value, or back to its old one. It leaves alone a field that someone else has changed since.
func (e *editor) write(ctx context.Context, edit v1alpha1.Edit, back bool, subresource ...string) error {
	var lines []string
	err := retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		live, err := e.get(ctx, edit.Object)
		if lines = nil; err != nil {
			return err
		}
		changed := false
		for _, field := range edit.Fields {
			from, to := field.Old, field.New
			if back {
				from, to = to, from
			}
			switch now := valueAt(live.Object, field.Path); {
			case equal(now, to):
			case equal(now, from) && setAt(live.Object, field.Path, to):
				changed, lines = true, append(lines, "  "+strings.Join(field.Path, "."), "    - "+show(from), "    + "+show(to))
			default:
				lines = append(lines, "  "+strings.Join(field.Path, ".")+" has been changed by someone else, and is left as it is")
			}
		}
		if !changed {
			return nil
		}
		options := metav1.UpdateOptions{FieldManager: "plimsoll"}
		if e.dryRun {
			options.DryRun = []string{metav1.DryRunAll}
		}
		if _, err = e.resource(edit.Object).Update(ctx, live, options, subresource...); err != nil {
			return fmt.Errorf("writing %s: %w", edit.Object, err)
		}
		return nil
	})
	if err == nil && len(lines) > 0 {
		say(e.out, "%s (%s)\n%s", edit.Object, map[bool]string{false: "", true: "end of "}[back]+string(edit.Purpose), strings.Join(lines, "\n"))
	}
	return err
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
