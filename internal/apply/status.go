package apply

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// managingTool names the tool that would set a live object's spec back to what Git has, or returns "".
func managingTool(live *unstructured.Unstructured) string {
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

// whyManualRollout returns why a workload's controller does not replace all pods when the template changes, or "".
func whyManualRollout(live object) string {
	switch {
	case valueAt(live, splitPath("spec.paused")) == true:
		return "it is paused"
	case valueAt(live, splitPath("spec.updateStrategy.type")) == "OnDelete":
		return "its update strategy is OnDelete"
	case intAt(live, "spec.updateStrategy.rollingUpdate.partition") > 0:
		return "its update strategy has a partition"
	default:
		return ""
	}
}

// podsFollowTemplate reports whether a workload's controller counts all of its pods as made from its template.
func podsFollowTemplate(live object) bool {
	return intAt(live, "status.updatedReplicas") >= intAt(live, "status.replicas")
}

// rolledOut reports whether all of a workload's pods follow its template and are available, as kubectl rollout status does.
func rolledOut(live object) bool {
	if live["kind"] == "CronJob" || whyManualRollout(live) != "" {
		return true // No rollout will happen, so there is none to wait for.
	}
	if intAt(live, "status.observedGeneration") < intAt(live, "metadata.generation") {
		return false
	}
	wanted := intAt(live, "spec.replicas")
	counts := []string{"replicas", "updatedReplicas", "availableReplicas"}
	if live["kind"] == "DaemonSet" {
		wanted = intAt(live, "status.desiredNumberScheduled")
		counts = []string{"updatedNumberScheduled", "numberAvailable"}
	}
	return !slices.ContainsFunc(counts, func(count string) bool { return intAt(live, "status."+count) != wanted })
}
