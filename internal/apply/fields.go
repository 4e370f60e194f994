package apply

import (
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
func setting(path string, value any) func(object) []v1alpha1.Field {
	return func(object) []v1alpha1.Field { return []v1alpha1.Field{{Path: at(path), New: value}} }
}

// sizes proposes a plan's, for the pod spec at a path. Each container's resources are one field.
func sizes(plan *v1alpha1.WorkloadPlan, spec string) func(object) []v1alpha1.Field {
	return func(live object) (fields []v1alpha1.Field) {
		for _, s := range manifest.Settings(plan) {
			path := append(at(spec), s.List, s.Container, "resources")
			if len(fields) == 0 || !slices.Equal(fields[len(fields)-1].Path, path) {
				fields = append(fields, v1alpha1.Field{Path: path, New: runtime.DeepCopyJSONValue(valueAt(live, path))})
			}
			if resources, there := fields[len(fields)-1].New.(object); there {
				setAmount(resources, s)
			}
		}
		return fields
	}
}

func setAmount(resources object, s manifest.Setting) {
	list := object{}
	if old, ok := resources[s.Key].(object); ok {
		maps.Copy(list, old)
	}
	setAt(list, []string{string(s.Resource.Name())}, s.Value(s.New))
	if resources[s.Key] = list; len(list) == 0 {
		delete(resources, s.Key)
	}
}

// targets proposes those of one HPA.
func targets(plan []v1alpha1.HPATarget) func(object) []v1alpha1.Field {
	return func(live object) []v1alpha1.Field {
		metrics, _ := runtime.DeepCopyJSONValue(valueAt(live, at("spec.metrics"))).([]any)
		for _, t := range plan {
			source := manifest.MetricSource(t)
			for _, metric := range metrics {
				container, _ := valueAt(metric, at(source+".container")).(string)
				percent := at(source + ".target.averageUtilization")
				if valueAt(metric, at(source+".name")) == string(t.Resource) && container == t.Container && valueAt(metric, percent) != nil {
					setAt(metric, percent, int64(t.TargetPercent))
				}
			}
		}
		return []v1alpha1.Field{{Path: at("spec.metrics"), New: metrics}}
	}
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

// rolledOut reports whether all of a workload's pods follow its template and are available, as kubectl rollout status does.
func rolledOut(live object) bool {
	wanted, counts := number(live, "spec.replicas"), []string{"replicas", "updatedReplicas", "availableReplicas"}
	if live["kind"] == "DaemonSet" {
		wanted, counts = number(live, "status.desiredNumberScheduled"), []string{"updatedNumberScheduled", "numberAvailable"}
	}
	return live["kind"] == "CronJob" || manual(live) != "" || (number(live, "status.observedGeneration") >= number(live, "metadata.generation") &&
		!slices.ContainsFunc(counts, func(count string) bool { return number(live, "status."+count) != wanted }))
}
