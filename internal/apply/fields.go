package apply

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

func at(path string) []string { return strings.Split(path, ".") }

// setting proposes one value.
func setting(path string, value any) func(object) []v1alpha1.Field {
	return func(object) []v1alpha1.Field { return []v1alpha1.Field{{Path: at(path), New: value}} }
}

// sizes proposes a plan's. Where either a request or a limit changes it writes both,
// since a request that was left to follow its limit would otherwise change with it.
func sizes(plan *v1alpha1.WorkloadPlan) func(object) []v1alpha1.Field {
	spec := at("spec.template.spec")
	if plan.Kind == "CronJob" {
		spec = at("spec.jobTemplate.spec.template.spec")
	}
	return func(live object) (fields []v1alpha1.Field) {
		for _, c := range plan.Containers {
			list := "initContainers"
			if c.Type == v1alpha1.ContainerApp {
				list = "containers"
			}
			path := slices.Concat(spec, []string{list, c.Name, "resources"})
			resources, inTemplate := runtime.DeepCopyJSONValue(valueAt(live, path)).(object)
			before, after := cluster.SizeIn(c.Previous), cluster.SizeIn(c.Size)
			for r := range cluster.Resources {
				if inTemplate && (before.Requests[r] != after.Requests[r] || before.Limits[r] != after.Limits[r]) {
					setAmount(resources, "requests", r, after.Requests[r])
					setAmount(resources, "limits", r, after.Limits[r])
				}
			}
			if inTemplate {
				fields = append(fields, v1alpha1.Field{Path: path, New: resources})
			}
		}
		return fields
	}
}

func setAmount(resources object, key string, r cluster.Resource, amount int64) {
	list := object{}
	if old, ok := resources[key].(object); ok {
		maps.Copy(list, old)
	}
	if delete(list, string(r.Name())); amount > 0 {
		list[string(r.Name())] = r.Quantity(amount).String()
	}
	if resources[key] = list; len(list) == 0 {
		delete(resources, key)
	}
}

// targets proposes those of one HPA.
func targets(plan []v1alpha1.HPATarget) func(object) []v1alpha1.Field {
	return func(live object) []v1alpha1.Field {
		metrics, _ := runtime.DeepCopyJSONValue(valueAt(live, at("spec.metrics"))).([]any)
		for _, t := range plan {
			source := "resource"
			if t.Container != "" {
				source = "containerResource"
			}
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
