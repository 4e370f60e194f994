package snapshot

import (
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// storedObjects is an objects frame. The objects are an ordinary List, which is read as any file is.
type storedObjects[List any] struct {
	Provenance cluster.Provenance `json:"provenance"`
	Objects    List               `json:"objects"`
	// Settings is whether containers' settings and Jobs' retries were recorded. Before version 3 they were not.
	Settings bool `json:"settings"`
}

type fields = map[string]any

// List returns, for encoding as JSON, a Kubernetes List of the objects with only the fields that Plimsoll uses.
func List(objects *cluster.Objects) any {
	o, items := cluster.Trim(objects), []any{}
	items = appendKind(items, "v1", "Namespace", o.Namespaces)
	items = appendKind(items, "v1", "Node", o.Nodes)
	items = appendKind(items, "v1", "Pod", o.Pods)
	items = appendKind(items, "v1", "Service", o.Services)
	items = appendKind(items, "v1", "LimitRange", o.LimitRanges)
	items = appendKind(items, "v1", "ResourceQuota", o.Quotas)
	items = appendKind(items, "v1", "PersistentVolumeClaim", o.Claims)
	items = appendKind(items, "v1", "PersistentVolume", o.Volumes)
	items = appendKind(items, "policy/v1", "PodDisruptionBudget", o.Budgets)
	items = appendKind(items, "autoscaling/v2", "HorizontalPodAutoscaler", o.HPAs)
	items = appendKind(items, "storage.k8s.io/v1", "StorageClass", o.StorageClasses)
	items = appendKind(items, "storage.k8s.io/v1", "CSINode", o.CSINodes)
	items = appendKind(items, "scheduling.k8s.io/v1", "PriorityClass", o.PriorityClasses)
	for _, c := range o.Controllers {
		items = append(items, controller(c))
	}
	for _, vpa := range o.VPAs {
		items = append(items, fields{
			"apiVersion": "autoscaling.k8s.io/v1", "kind": "VerticalPodAutoscaler",
			"metadata": fields{"namespace": vpa.Namespace, "name": vpa.Name},
			"spec":     fields{"targetRef": fields{"kind": vpa.TargetKind, "name": vpa.TargetName}},
		})
	}
	return fields{"apiVersion": "v1", "kind": "List", "items": items}
}

func appendKind[T runtime.Object](items []any, apiVersion, kind string, objects []T) []any {
	for _, object := range objects {
		object.GetObjectKind().SetGroupVersionKind(schema.FromAPIVersionAndKind(apiVersion, kind))
		items = append(items, object)
	}
	return items
}

// controller writes every kind of controller with the fields that a Deployment would have them in.
func controller(c *cluster.Controller) fields {
	spec := fields{"replicas": c.Replicas, "selector": c.Selector, "template": c.Template, "schedule": c.Schedule, "suspend": c.Suspended}
	if c.Strategy != nil {
		spec["strategy"] = c.Strategy
	}
	if c.UpdateStrategy != nil {
		spec["updateStrategy"] = c.UpdateStrategy
	}
	if c.Paused {
		spec["paused"] = true
	}
	if c.Kind == "ReplicationController" && c.Selector != nil {
		spec["selector"] = c.Selector.MatchLabels
	}
	object := fields{"apiVersion": c.APIVersion, "kind": c.Kind, "metadata": c.ObjectMeta, "spec": spec}
	status := fields{}
	if c.Observed {
		status["observedGeneration"], status["readyReplicas"] = max(1, c.Generation), c.Ready
	}
	if r := c.Retries; r != nil {
		spec["backoffLimit"], spec["backoffLimitPerIndex"], spec["podFailurePolicy"] = r.BackoffLimit, r.BackoffLimitPerIndex, r.PodFailurePolicy
		status["failed"] = r.Failed
	}
	if len(status) > 0 {
		object["status"] = status
	}
	return object
}
