package cluster

import (
	"cmp"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"

	"plimsoll.dev/plimsoll/api/v1alpha1"
)

// Target is one utilization target of an HPA.
type Target struct {
	HPA      string
	Resource Resource
	// Container is empty when the target is for the whole pod.
	Container string
	// Percent is the target's averageUtilization, in percent of the request.
	Percent int32
	// Metric is the target's position in the HPA's spec.metrics.
	Metric int
	// Owner is the object that generates the HPA, such as a KEDA ScaledObject. It is zero if users write the HPA
	// themselves.
	Owner Ref
}

// Covers reports whether a container's request counts in the utilization that the target measures.
func (t Target) Covers(c *Container) bool {
	return c.Type != v1alpha1.ContainerInit && (t.Container == "" || t.Container == c.Name)
}

// Scaling holds an HPA's minimum number of replicas, and its rules for how fast it adds and removes them.
type Scaling struct {
	MinReplicas int
	// HasOtherMetrics is whether the HPA also has a metric that is not a utilization Target, so that its decisions cannot be
	// predicted.
	HasOtherMetrics bool
	Up, Down        ScalingRules
}

// ScalingRules is an HPA's behavior for scaling up or for scaling down, with the defaults filled in.
type ScalingRules struct {
	// Window is the stabilization window.
	Window time.Duration
	// Policies each limit how fast the HPA scales. The one that allows the most applies, or the one that allows the
	// least if Strictest is set. With no policies, scaling in this direction is disabled.
	Policies  []autoscalingv2.HPAScalingPolicy
	Strictest bool
}

// scalingOf reads an HPA's behavior. targets is how many of its metrics are utilization targets.
func scalingOf(hpa *autoscalingv2.HorizontalPodAutoscaler, targets int) Scaling {
	allPods := autoscalingv2.HPAScalingPolicy{Type: autoscalingv2.PercentScalingPolicy, Value: 100, PeriodSeconds: 15}
	fourPods := autoscalingv2.HPAScalingPolicy{Type: autoscalingv2.PodsScalingPolicy, Value: 4, PeriodSeconds: 15}
	behavior := cmp.Or(hpa.Spec.Behavior, &autoscalingv2.HorizontalPodAutoscalerBehavior{})
	return Scaling{
		MinReplicas:     int(*cmp.Or(hpa.Spec.MinReplicas, new(int32(1)))),
		HasOtherMetrics: len(hpa.Spec.Metrics) > targets,
		Up:              rulesOf(behavior.ScaleUp, 0, allPods, fourPods),
		Down:            rulesOf(behavior.ScaleDown, 5*time.Minute, allPods),
	}
}

// rulesOf returns the given rules, which may be nil, with a default window and default policies where they set none.
func rulesOf(given *autoscalingv2.HPAScalingRules, window time.Duration, policies ...autoscalingv2.HPAScalingPolicy) ScalingRules {
	given = cmp.Or(given, &autoscalingv2.HPAScalingRules{})
	if given.StabilizationWindowSeconds != nil {
		window = time.Duration(max(0, *given.StabilizationWindowSeconds)) * time.Second
	}
	choice := *cmp.Or(given.SelectPolicy, new(autoscalingv2.MaxChangePolicySelect))
	if choice == autoscalingv2.DisabledPolicySelect {
		policies = nil
	} else if len(given.Policies) > 0 {
		policies = given.Policies
	}
	return ScalingRules{Window: window, Policies: policies, Strictest: choice == autoscalingv2.MinChangePolicySelect}
}

// attachAutoscalers records each HPA and VPA on the workload that it targets.
func (b *builder) attachAutoscalers(objects *Objects) {
	byController := map[owner]*Workload{}
	for _, w := range b.Workloads {
		// An autoscaler may target an operator's object. If that operator has several workloads, the target is
		// unknown.
		if _, shared := byController[ownerKeyOf(w.Operator)]; shared {
			byController[ownerKeyOf(w.Operator)] = nil
		} else if w.Operated() {
			byController[ownerKeyOf(w.Operator)] = w
		}
	}
	for _, w := range b.Workloads {
		for _, controller := range w.controllers {
			byController[controller] = w
		}
	}
	for _, hpa := range sortedByName(objects.HPAs) {
		target := hpa.Spec.ScaleTargetRef
		if w := byController[owner{hpa.Namespace, target.Kind, target.Name}]; w != nil {
			targets := targetsOf(hpa)
			w.Targets = append(w.Targets, targets...)
			w.Scaling = scalingOf(hpa, len(targets))
			w.MaxReplicas = max(w.MaxReplicas, int(hpa.Spec.MaxReplicas))
		}
	}
	for _, vpa := range objects.VPAs {
		w := byController[owner{vpa.Namespace, vpa.TargetKind, vpa.TargetName}]
		if w != nil && (w.VPA.Name == "" || vpa.Name < w.VPA.Name) {
			w.VPA = Ref{APIVersion: "autoscaling.k8s.io/v1", Kind: "VerticalPodAutoscaler", Namespace: vpa.Namespace, Name: vpa.Name}
		}
	}
}

// defaultHPAPercent is the CPU target of an HPA that lists no metrics.
const defaultHPAPercent = 80

// targetsOf lists an HPA's utilization targets. Its other metrics do not depend on requests, so new sizes do not
// affect them.
func targetsOf(hpa *autoscalingv2.HorizontalPodAutoscaler) []Target {
	writer, _ := controllerOf(&hpa.ObjectMeta)
	if scaledObject := hpa.Labels["scaledobject.keda.sh/name"]; writer.Kind == "" && scaledObject != "" {
		writer = Ref{APIVersion: "keda.sh/v1alpha1", Kind: "ScaledObject", Namespace: hpa.Namespace, Name: scaledObject}
	}
	if len(hpa.Spec.Metrics) == 0 {
		return []Target{{HPA: hpa.Name, Resource: CPU, Percent: defaultHPAPercent, Owner: writer}}
	}
	var targets []Target
	add := func(metric int, resource corev1.ResourceName, container string, percent *int32) {
		for r := range Resources {
			if r.Name() == resource && percent != nil && *percent > 0 {
				targets = append(targets, Target{
					HPA: hpa.Name, Resource: r, Container: container, Percent: *percent, Metric: metric, Owner: writer,
				})
			}
		}
	}
	for i, metric := range hpa.Spec.Metrics {
		if m := metric.Resource; m != nil {
			add(i, m.Name, "", m.Target.AverageUtilization)
		}
		if m := metric.ContainerResource; m != nil {
			add(i, m.Name, m.Container, m.Target.AverageUtilization)
		}
	}
	return targets
}
