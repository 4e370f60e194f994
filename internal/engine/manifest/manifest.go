// Package manifest builds the objects and patches that a plan proposes.
package manifest

import (
	"fmt"

	"k8s.io/apimachinery/pkg/runtime"

	"plimsoll.dev/plimsoll/api/v1alpha1"
)

// FolderMark is the file by which a folder is known to be what plan --out has written.
const FolderMark = ".plimsoll-plan"

// Object is a JSON object.
type Object = map[string]any

// Of returns a pointer to an API type as JSON.
func Of(typed any) Object {
	object, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	if err != nil {
		panic(err) // only a type that is no API's could cause it
	}
	return object
}

// List is Of for each item. Of none it is nil, which in a patch deletes the list.
func List[T any](items []T) any {
	if len(items) == 0 {
		return nil
	}
	var list []any
	for i := range items {
		list = append(list, Of(&items[i]))
	}
	return list
}

// New returns an object with its identity, and a value at a path. A nil value deletes that field in a patch.
func New(ref v1alpha1.ObjectRef, value any, path ...string) Object {
	meta := Object{"name": ref.Name}
	if ref.Namespace != "" {
		meta["namespace"] = ref.Namespace
	}
	object := Object{"apiVersion": ref.APIVersion, "kind": ref.Kind, "metadata": meta}
	Set(object, value, path...)
	return object
}

// Set puts a value at a path, and makes the objects that lead there.
func Set(object Object, value any, path ...string) {
	last := len(path) - 1
	for _, key := range path[:last] {
		if _, there := object[key].(Object); !there {
			object[key] = Object{}
		}
		object = object[key].(Object)
	}
	object[path[last]] = value
}

// TemplatePath leads from a workload to its pod template. It is nil for a kind whose pods do not follow one.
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
	// A dump's pods may name an owner by a version that no server has any more.
	if workload.APIVersion = "apps/v1"; workload.Kind == "CronJob" {
		workload.APIVersion = "batch/v1"
	}
	return New(workload, template, TemplatePath(workload.Kind)...)
}

// Create proposes a new object.
func Create(topic v1alpha1.Topic, ref v1alpha1.ObjectRef, spec any, format string, args ...any) v1alpha1.Change {
	change := Leave(topic, v1alpha1.ChangeCreate, ref, format, args...)
	change.Manifest = New(ref, spec, "spec")
	return change
}

// Patch proposes a change to a workload's pod template, with the one that undoes it.
func Patch(topic v1alpha1.Topic, workload v1alpha1.ObjectRef, template, before Object, format string, args ...any) v1alpha1.Change {
	change := Leave(topic, v1alpha1.ChangePatch, workload, format, args...)
	change.Manifest, change.Rollback = Template(workload, template), Template(workload, before)
	return change
}

// Leave says why nothing is proposed for an object.
func Leave(topic v1alpha1.Topic, action v1alpha1.ChangeAction, ref v1alpha1.ObjectRef, format string, args ...any) v1alpha1.Change {
	return v1alpha1.Change{Topic: topic, Action: action, Object: ref, Reason: fmt.Sprintf(format, args...)}
}
