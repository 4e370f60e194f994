package autosize

import (
	"cmp"
	"encoding/json"
	"math"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// This file keeps an HPA scaling at the same load while its pods' requests change. The target follows the requests that the
// pods really have, so it is right during a canary, after a lowering has been taken back, and after a restore.

// movedTarget is one utilization target that has been changed, in percent. An HPA's annotation holds these by the
// position of their metric, so the names of the fields must not change.
type movedTarget struct {
	Declared int32 `json:"declared"`
	Written  int32 `json:"written"`
}

// utilizationOf returns the field of a metric that holds its target utilization, or nil if it has none.
func utilizationOf(hpa *autoscalingv2.HorizontalPodAutoscaler, metric int) *int32 {
	switch {
	case metric < 0 || metric >= len(hpa.Spec.Metrics):
		return nil
	case hpa.Spec.Metrics[metric].Resource != nil:
		return hpa.Spec.Metrics[metric].Resource.Target.AverageUtilization
	case hpa.Spec.Metrics[metric].ContainerResource != nil:
		return hpa.Spec.Metrics[metric].ContainerResource.Target.AverageUtilization
	default:
		return nil
	}
}

// WithDeclaredTargets returns an HPA as it would be without an Autosizer. A target that somebody else has changed since
// it was moved counts as declared. The result is a copy if the HPA has the annotation.
func WithDeclaredTargets(hpa *autoscalingv2.HorizontalPodAutoscaler) *autoscalingv2.HorizontalPodAutoscaler {
	var moved map[int]movedTarget
	if json.Unmarshal([]byte(hpa.Annotations[v1alpha1.AutosizedAnnotation]), &moved) != nil {
		return hpa
	}
	declared := hpa.DeepCopy()
	delete(declared.Annotations, v1alpha1.AutosizedAnnotation)
	for metric, target := range moved {
		if percent := utilizationOf(declared, metric); percent != nil && *percent == target.Written {
			*percent = target.Declared
		}
	}
	return declared
}

// WithMovedTargets returns a copy of a workload's HPA with the targets that suit its pods' requests.
func WithMovedTargets(hpa *autoscalingv2.HorizontalPodAutoscaler, w *cluster.Workload, pods []*Pod) *autoscalingv2.HorizontalPodAutoscaler {
	var sizes []map[string]cluster.Size
	for _, p := range pods {
		if p.Live() && p.Ready {
			sizes = append(sizes, p.Spec)
		}
	}
	next := WithDeclaredTargets(hpa).DeepCopy()
	moved := map[int]movedTarget{}
	for _, target := range w.Targets {
		percent := utilizationOf(next, target.Metric)
		if written := TargetPercent(w, target, sizes...); target.HPA == hpa.Name && percent != nil && written != target.Percent {
			moved[target.Metric] = movedTarget{Declared: target.Percent, Written: written}
			*percent = written
		}
	}
	if len(moved) > 0 {
		text, _ := json.Marshal(moved) // The map has only numbers, so this cannot fail.
		metav1.SetMetaDataAnnotation(&next.ObjectMeta, v1alpha1.AutosizedAnnotation, string(text))
	}
	return next
}

// TargetPercent returns the utilization at which an HPA scales at its declared load, if its pods have the given sizes.
func TargetPercent(w *cluster.Workload, target cluster.Target, pods ...map[string]cluster.Size) int32 {
	var declared, requested int64
	for _, sizes := range pods {
		for i, c := range w.Shape.Containers {
			if target.Covers(&w.Shape.Containers[i]) {
				declared += c.Requests[target.Resource]
				requested += cmp.Or(sizes[c.Name], c.Size).Requests[target.Resource]
			}
		}
	}
	if declared == 0 || requested == 0 {
		return target.Percent
	}
	return max(1, int32(math.Round(float64(target.Percent)*float64(declared)/float64(requested))))
}
