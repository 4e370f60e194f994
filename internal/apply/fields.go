package apply

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/manifest"
)

// This file builds proposals. A proposal is a function that takes a live object, and returns the fields to change in it
// with their old and new values. Sizes are a container's requests and limits, and targets are an HPA's utilization targets.

// proposeValue proposes one value for one field.
func proposeValue(path string, value any) proposal {
	return func(live object) []v1alpha1.Field {
		return []v1alpha1.Field{{Path: splitPath(path), Old: valueAt(live, splitPath(path)), New: value}}
	}
}

// reversed returns the plan that leads from a plan's sizes and targets back to the previous ones.
func reversed(plan *v1alpha1.WorkloadPlan) *v1alpha1.WorkloadPlan {
	back := *plan
	back.Containers = slices.Clone(plan.Containers)
	back.HPAs = slices.Clone(plan.HPAs)
	for i, c := range plan.Containers {
		back.Containers[i].Size = c.Previous
		back.Containers[i].Previous = c.Size
	}
	for i, t := range plan.HPAs {
		back.HPAs[i].TargetPercent = t.PreviousTargetPercent
		back.HPAs[i].PreviousTargetPercent = t.TargetPercent
	}
	return &back
}

// templateSpec returns the path of the pod spec in a workload of a kind.
func templateSpec(kind string) string {
	return strings.Join(manifest.TemplatePath(kind), ".") + ".spec"
}

// proposeSizes proposes a plan's sizes for the pod spec at a path. Each container's resources are one field. If a
// container has the planned size already, the field's old value is the plan's previous size.
func proposeSizes(plan *v1alpha1.WorkloadPlan, spec string) proposal {
	return func(live object) (fields []v1alpha1.Field) {
		for _, c := range plan.Containers {
			settings := slices.DeleteFunc(manifest.Settings(plan), func(s manifest.Setting) bool { return s.Container != c.Name })
			if len(settings) == 0 {
				continue
			}
			path := append(splitPath(spec), settings[0].List, c.Name, "resources")
			now, there := valueAt(live, path).(object)
			if !there {
				continue
			}
			before, after := maps.Clone(now), maps.Clone(now)
			for _, s := range settings {
				setAmount(before, s, s.Old)
				setAmount(after, s, s.New)
			}
			if !equal(now, after) {
				before = now
			}
			fields = append(fields, v1alpha1.Field{Path: path, Old: before, New: after})
		}
		return fields
	}
}

// setAmount sets one request or limit in a container's resources. It copies the map that it changes.
func setAmount(resources object, s manifest.Setting, amount int64) {
	list := object{}
	if old, ok := resources[s.Key].(object); ok {
		maps.Copy(list, old)
	}
	setAt(list, []string{string(s.Resource.Name())}, s.Value(amount))
	resources[s.Key] = list
	if len(list) == 0 {
		delete(resources, s.Key)
	}
}

// proposeTargets proposes the plan's targets for one HPA. The field's old value has the plan's previous targets.
func proposeTargets(plan *v1alpha1.WorkloadPlan, hpa string) proposal {
	return func(live object) []v1alpha1.Field {
		return []v1alpha1.Field{
			{Path: splitPath("spec.metrics"), Old: metricsWith(live, reversed(plan), hpa), New: metricsWith(live, plan, hpa)},
		}
	}
}

// metricsWith returns a copy of an HPA's metrics with the plan's targets in it.
func metricsWith(live object, plan *v1alpha1.WorkloadPlan, hpa string) []any {
	metrics, _ := runtime.DeepCopyJSONValue(valueAt(live, splitPath("spec.metrics"))).([]any)
	for _, t := range plan.HPAs {
		source := manifest.MetricSource(t)
		for _, metric := range metrics {
			container, _ := valueAt(metric, splitPath(source+".container")).(string)
			percent := splitPath(source + ".target.averageUtilization")
			if t.Name == hpa && valueAt(metric, splitPath(source+".name")) == string(t.Resource) && container == t.Container &&
				valueAt(metric, percent) != nil {
				setAt(metric, percent, int64(t.TargetPercent))
			}
		}
	}
	return metrics
}

// lowerTargets returns the value to write to an HPA's metrics while old and new pods run together. Each metric gets the
// lower of its old and new targets, which errs towards more replicas.
func lowerTargets(field v1alpha1.Field) any {
	percent := func(metric any) (value float64) {
		for _, source := range []string{"resource", "containerResource"} {
			// A number is an int64 from the API, and a float64 from the journal. One that is absent leaves the value.
			_ = json.Unmarshal([]byte(toJSON(valueAt(metric, splitPath(source+".target.averageUtilization")))), &value)
		}
		return value
	}
	before, _ := field.Old.([]any)
	after, _ := field.New.([]any)
	lower := slices.Clone(before)
	for i := range min(len(before), len(after)) {
		if percent(after[i]) < percent(before[i]) {
			lower[i] = after[i]
		}
	}
	return lower
}
