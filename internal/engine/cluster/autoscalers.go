package cluster

import (
	"cmp"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
)

// Target is one utilization target of an HPA.
type Target struct {
	HPA      string
	Resource Resource
	// Container is empty when the target is for the whole pod.
	Container string
	Percent   int32
	// Metric is its position among the HPA's.
	Metric int
	// Owner is what writes the HPA, such as a KEDA ScaledObject. It is zero if users do.
	Owner Ref
}

// Scaling is how an HPA moves between its bounds.
type Scaling struct {
	MinReplicas int
	// Blind is whether it also has a metric that is not a Target.
	Blind    bool
	Up, Down ScalingRules
}

// ScalingRules are an HPA's for one direction, with their defaults.
type ScalingRules struct {
	// Window is how long it must have wanted to go that way.
	Window time.Duration
	// Policies each bound the pace. The laxest applies, or with Strictest the strictest. Without any it never goes that way.
	Policies  []autoscalingv2.HPAScalingPolicy
	Strictest bool
}

func scalingOf(hpa *autoscalingv2.HorizontalPodAutoscaler, targets int) Scaling {
	double := autoscalingv2.HPAScalingPolicy{Type: autoscalingv2.PercentScalingPolicy, Value: 100, PeriodSeconds: 15}
	four := autoscalingv2.HPAScalingPolicy{Type: autoscalingv2.PodsScalingPolicy, Value: 4, PeriodSeconds: 15}
	behavior := cmp.Or(hpa.Spec.Behavior, &autoscalingv2.HorizontalPodAutoscalerBehavior{})
	return Scaling{
		MinReplicas: int(*cmp.Or(hpa.Spec.MinReplicas, new(int32(1)))), Blind: len(hpa.Spec.Metrics) > targets,
		Up: rulesOf(behavior.ScaleUp, 0, double, four), Down: rulesOf(behavior.ScaleDown, 5*time.Minute, double),
	}
}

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

func (b *builder) attachAutoscalers(objects *Objects) {
	byPart := map[owner]*Workload{}
	for _, w := range b.Workloads {
		// An autoscaler may target an operator. Which of several workloads it then scales is not known.
		if _, shared := byPart[ownerOf(w.Operator)]; shared {
			byPart[ownerOf(w.Operator)] = nil
		} else if w.Operated() {
			byPart[ownerOf(w.Operator)] = w
		}
	}
	for _, w := range b.Workloads {
		for _, part := range w.parts {
			byPart[part] = w
		}
	}
	for _, hpa := range sorted(objects.HPAs) {
		target := hpa.Spec.ScaleTargetRef
		if w := byPart[owner{hpa.Namespace, target.Kind, target.Name}]; w != nil {
			targets := targetsOf(hpa)
			w.Targets, w.Scaling = append(w.Targets, targets...), scalingOf(hpa, len(targets))
			w.MaxReplicas = max(w.MaxReplicas, int(hpa.Spec.MaxReplicas))
		}
	}
	for _, vpa := range objects.VPAs {
		w := byPart[owner{vpa.Namespace, vpa.TargetKind, vpa.TargetName}]
		if w != nil && (w.VPA.Name == "" || vpa.Name < w.VPA.Name) {
			w.VPA = Ref{APIVersion: "autoscaling.k8s.io/v1", Kind: "VerticalPodAutoscaler", Namespace: vpa.Namespace, Name: vpa.Name}
		}
	}
}

// defaultHPAPercent is the CPU target of an HPA that lists no metrics.
const defaultHPAPercent = 80

// targetsOf lists the targets that are relative to a request. Others do not
// move when requests do.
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
				targets = append(targets, Target{HPA: hpa.Name, Resource: r, Container: container, Percent: *percent, Metric: metric, Owner: writer})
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
