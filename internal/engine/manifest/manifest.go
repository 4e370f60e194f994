// Package manifest builds the objects and patches that a plan proposes.
package manifest

import (
	"fmt"

	"k8s.io/apimachinery/pkg/runtime"

	"plimsoll.dev/plimsoll/api/v1alpha1"
)

// FolderMark names the file that marks a folder as the output of plan --out.
const FolderMark = ".plimsoll-plan"

// Object is a JSON object.
type Object = map[string]any

// ToObject converts a Kubernetes API value, given as a pointer, to its JSON object.
func ToObject(typed any) Object {
	object, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	if err != nil {
		panic(err) // Only a type that is not a Kubernetes API type can fail to convert.
	}
	return object
}

// List converts Kubernetes API values to a JSON list. It returns nil for no items, which in a patch deletes the list.
func List[T any](items []T) any {
	if len(items) == 0 {
		return nil
	}
	var list []any
	for i := range items {
		list = append(list, ToObject(&items[i]))
	}
	return list
}

// New returns an object with the reference's apiVersion, kind, namespace and name, and with a value at a path. In a
// patch, a nil value deletes that field.
func New(ref v1alpha1.ObjectRef, value any, path ...string) Object {
	meta := Object{"name": ref.Name}
	if ref.Namespace != "" {
		meta["namespace"] = ref.Namespace
	}
	object := Object{"apiVersion": ref.APIVersion, "kind": ref.Kind, "metadata": meta}
	Set(object, value, path...)
	return object
}

// Set puts a value at a path, and creates the missing objects along the path.
func Set(object Object, value any, path ...string) {
	last := len(path) - 1
	for _, key := range path[:last] {
		if _, exists := object[key].(Object); !exists {
			object[key] = Object{}
		}
		object = object[key].(Object)
	}
	object[path[last]] = value
}

// TemplatePath returns the path to the pod template in a workload of some kind. It returns nil for a kind whose
// template cannot be patched to change its pods.
func TemplatePath(kind string) []string {
	switch kind {
	case "Deployment", "StatefulSet", "DaemonSet":
		return []string{"spec", "template"}
	case "CronJob":
		return []string{"spec", "jobTemplate", "spec", "template"}
	default:
		return nil
	}
}

// Template returns a patch to a workload's pod template.
func Template(workload v1alpha1.ObjectRef, template Object) Object {
	// The pods of an old dump may name their owner by an API version that servers no longer have.
	workload.APIVersion = "apps/v1"
	if workload.Kind == "CronJob" {
		workload.APIVersion = "batch/v1"
	}
	return New(workload, template, TemplatePath(workload.Kind)...)
}

// Create proposes a new object. topic says what the change is for, and format and args give the reason that users see.
func Create(topic v1alpha1.Topic, ref v1alpha1.ObjectRef, spec any, format string, args ...any) v1alpha1.Change {
	change := NoChange(topic, v1alpha1.ChangeCreate, ref, format, args...)
	change.Manifest = New(ref, spec, "spec")
	return change
}

// Patch proposes a change to a workload's pod template. rollback is the template patch that undoes the change.
func Patch(topic v1alpha1.Topic, workload v1alpha1.ObjectRef, template, rollback Object, format string, args ...any) v1alpha1.Change {
	change := NoChange(topic, v1alpha1.ChangePatch, workload, format, args...)
	change.Manifest, change.Rollback = Template(workload, template), Template(workload, rollback)
	return change
}

// NoChange returns a change that has a reason and no manifest. It records why an object is kept or skipped.
func NoChange(topic v1alpha1.Topic, action v1alpha1.ChangeAction, ref v1alpha1.ObjectRef, format string, args ...any) v1alpha1.Change {
	return v1alpha1.Change{Topic: topic, Action: action, Object: ref, Reason: fmt.Sprintf(format, args...)}
}
