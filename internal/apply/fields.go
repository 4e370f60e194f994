package apply

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/manifest"
)

func at(path string) []string { return strings.Split(path, ".") }

// setting proposes one value.
func setting(path string, value any) proposal {
	return func(live object) []v1alpha1.Field {
		return []v1alpha1.Field{{Path: at(path), Old: valueAt(live, at(path)), New: value}}
	}
}

// reversed returns the plan that leads from a plan's sizes and targets back to the previous ones.
func reversed(plan *v1alpha1.WorkloadPlan) *v1alpha1.WorkloadPlan {
	back := *plan
	back.Containers, back.HPAs = slices.Clone(plan.Containers), slices.Clone(plan.HPAs)
	for i, c := range plan.Containers {
		back.Containers[i].Size, back.Containers[i].Previous = c.Previous, c.Size
	}
	for i, t := range plan.HPAs {
		back.HPAs[i].TargetPercent, back.HPAs[i].PreviousTargetPercent = t.PreviousTargetPercent, t.TargetPercent
	}
	return &back
}

// templateSpec returns the path of the pod spec in a workload.
func templateSpec(kind string) string {
	return strings.Join(manifest.TemplatePath(kind), ".") + ".spec"
}

// sizes proposes a plan's, for the pod spec at a path. Each container's resources are one field.
// For a container that has the planned size already, the old value is the plan's previous size.
func sizes(plan *v1alpha1.WorkloadPlan, spec string) proposal {
	return func(live object) (fields []v1alpha1.Field) {
		for _, c := range plan.Containers {
			settings := slices.DeleteFunc(manifest.Settings(plan), func(s manifest.Setting) bool { return s.Container != c.Name })
			if len(settings) == 0 {
				continue
			}
			path := append(at(spec), settings[0].List, c.Name, "resources")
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

func setAmount(resources object, s manifest.Setting, amount int64) {
	list := object{}
	if old, ok := resources[s.Key].(object); ok {
		maps.Copy(list, old)
	}
	setAt(list, []string{string(s.Resource.Name())}, s.Value(amount))
	if resources[s.Key] = list; len(list) == 0 {
		delete(resources, s.Key)
	}
}

// targets proposes those of a plan's that are in one HPA. The old value has the plan's previous targets.
func targets(plan *v1alpha1.WorkloadPlan, hpa string) proposal {
	return func(live object) []v1alpha1.Field {
		return []v1alpha1.Field{{Path: at("spec.metrics"), Old: metricsWith(live, reversed(plan), hpa), New: metricsWith(live, plan, hpa)}}
	}
}

func metricsWith(live object, plan *v1alpha1.WorkloadPlan, hpa string) []any {
	metrics, _ := runtime.DeepCopyJSONValue(valueAt(live, at("spec.metrics"))).([]any)
	for _, t := range plan.HPAs {
		source := manifest.MetricSource(t)
		for _, metric := range metrics {
			container, _ := valueAt(metric, at(source+".container")).(string)
			percent := at(source + ".target.averageUtilization")
			if t.Name == hpa && valueAt(metric, at(source+".name")) == string(t.Resource) && container == t.Container && valueAt(metric, percent) != nil {
				setAt(metric, percent, int64(t.TargetPercent))
			}
		}
	}
	return metrics
}

// lowerTargets is the state of an HPA while old and new pods mix. Each metric has the lower of its two targets, which errs towards more replicas.
func lowerTargets(field v1alpha1.Field) any {
	percent := func(metric any) (value float64) {
		for _, source := range []string{"resource", "containerResource"} {
			// A number is an int64 from the API, and a float64 from the journal. One that is absent leaves the value.
			_ = json.Unmarshal([]byte(show(valueAt(metric, at(source+".target.averageUtilization")))), &value)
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

// owner names what would put a live object's spec back as Git has it, or returns "".
func owner(live *unstructured.Unstructured) string {
	for _, key := range slices.Concat(slices.Collect(maps.Keys(live.GetLabels())), slices.Collect(maps.Keys(live.GetAnnotations()))) {
		if strings.HasSuffix(key, ".toolkit.fluxcd.io/name") {
			return "Flux"
		}
	}
	tracked := live.GetAnnotations()["argocd.argoproj.io/tracking-id"] + live.GetLabels()["argocd.argoproj.io/instance"]
	for _, entry := range live.GetManagedFields() {
		if strings.HasPrefix(entry.Manager, "argocd") {
			tracked = entry.Manager
		}
	}
	if tracked != "" {
		return "Argo CD"
	}
	if live.GetAnnotations()["meta.helm.sh/release-name"] != "" {
		return "Helm"
	}
	return ""
}

// manual says why a workload's pods do not follow its template by themselves, or returns "".
func manual(live object) string {
	switch {
	case valueAt(live, at("spec.paused")) == true:
		return "it is paused"
	case valueAt(live, at("spec.updateStrategy.type")) == "OnDelete":
		return "its update strategy is OnDelete"
	case number(live, "spec.updateStrategy.rollingUpdate.partition") > 0:
		return "its update strategy has a partition"
	default:
		return ""
	}
}

func number(live object, path string) int64 {
	value, _ := valueAt(live, at(path)).(int64)
	return value
}

// podsFollowTemplate reports whether a workload's controller counts all of its pods as made from its template.
func podsFollowTemplate(live object) bool {
	return number(live, "status.updatedReplicas") >= number(live, "status.replicas")
}

// rolledOut reports whether all of a workload's pods follow its template and are available, as kubectl rollout status does.
func rolledOut(live object) bool {
	wanted, counts := number(live, "spec.replicas"), []string{"replicas", "updatedReplicas", "availableReplicas"}
	if live["kind"] == "DaemonSet" {
		wanted, counts = number(live, "status.desiredNumberScheduled"), []string{"updatedNumberScheduled", "numberAvailable"}
	}
	return live["kind"] == "CronJob" || manual(live) != "" || (number(live, "status.observedGeneration") >= number(live, "metadata.generation") &&
		!slices.ContainsFunc(counts, func(count string) bool { return number(live, "status."+count) != wanted }))
}
