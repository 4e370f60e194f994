package guardrail

import (
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/manifest"
	"plimsoll.dev/plimsoll/internal/engine/sizing"
)

// The bounds of a soft limit, in percent of a pod's request. It lies a tenth above every peak.
const (
	leastSoftLimit, mostSoftLimit = 150, 300
	softMargin                    = 1.1
)

// softLimits slows a pod that grows far past anything in its history. One whose own peak is past the highest setting is exempted.
func (p *proposer) softLimits() {
	const topic = v1alpha1.TopicColocation
	if p.Usage == nil || p.Policy.Scope != (v1alpha1.Scope{}) {
		return
	}
	ref := cluster.Ref{APIVersion: v1alpha1.APIVersion, Kind: "ColocationPool", Name: name + "-online"}
	burstable := slices.DeleteFunc(slices.Clone(p.Sizes.Workloads), func(w *sizing.Workload) bool {
		return !w.Current() || w.After.QoS != corev1.PodQOSBurstable || w.After.Requests[cluster.Memory] == 0
	})
	percent := leastSoftLimit
	var exemptions []v1alpha1.Change
	for _, w := range burstable {
		switch needs := p.peakPercent(w); {
		case needs <= mostSoftLimit:
			percent = max(percent, needs)
		case slices.Contains(p.own, w):
			exempt, before := manifest.Object{}, manifest.Object{}
			manifest.Set(exempt, "off", "metadata", "annotations", v1alpha1.SoftLimitAnnotation)
			manifest.Set(before, nil, "metadata", "annotations", v1alpha1.SoftLimitAnnotation)
			exemptions = append(exemptions, patch(topic, w, exempt, before, "its memory has peaked at several times its request, so it needs exempting from soft limits"))
		default:
			exemptions = append(exemptions, manifest.Leave(topic, v1alpha1.ChangeSkip, w.Ref,
				"its memory has peaked at several times its request; annotate its pods %s: off before soft limits are enforced", v1alpha1.SoftLimitAnnotation))
		}
	}
	reached := len(slices.DeleteFunc(burstable, func(w *sizing.Workload) bool {
		return p.peakPercent(w) > percent || (!w.After.Unbounded[cluster.Memory] && 100*w.After.Limits[cluster.Memory] <= int64(percent)*w.After.Requests[cluster.Memory])
	}))
	if reached == 0 {
		p.skip(topic, ref, "a soft limit at %d%% of the request would be over every workload's hard limit", percent)
		return
	}
	elsewhere := metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
		{Key: v1alpha1.PoolKey, Operator: metav1.LabelSelectorOpNotIn, Values: []string{v1alpha1.PoolMixed, v1alpha1.PoolIsolated}},
	}}
	spec := manifest.Object{"mode": v1alpha1.ModeObserve, "nodeSelector": manifest.Of(&elsewhere), "softLimit": manifest.Object{"percentOfRequest": percent}}
	p.add(exemptions...)
	p.add(manifest.Create(topic, ref, spec,
		"a soft memory limit at %d%% of the request is above every peak, and under some hard limits (workloads: %d); the mode Evacuate enforces it and admits no batch", percent, reached))
}

// peakPercent returns the soft limit that a workload's history needs.
func (p *proposer) peakPercent(w *sizing.Workload) int {
	peak := 0.0
	for _, c := range w.Containers {
		if c.Profile != nil && c.Type != v1alpha1.ContainerInit {
			peak += c.Profile.All[cluster.Memory].Peak
		}
	}
	return 10 * int(math.Ceil(10*softMargin*peak/float64(w.After.Requests[cluster.Memory])))
}
