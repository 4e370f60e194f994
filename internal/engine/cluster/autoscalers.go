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
	// Owner is what writes the HPA, such as a KEDA ScaledObject. It is zero if users do.
	Owner Ref
}

// Scaling is how an HPA moves between its bounds.
type Scaling struct {
	MinReplicas int
	// Blind is whether it also has a metric that is not a Target.
	Blind bool
	// It scales up to the least that it wanted during UpWindow, and down to the most during DownWindow.
	UpWindow, DownWindow time.Duration
}

func scalingOf(hpa *autoscalingv2.HorizontalPodAutoscaler, targets int) Scaling {
	s := Scaling{MinReplicas: int(*cmp.Or(hpa.Spec.MinReplicas, new(int32(1)))), Blind: len(hpa.Spec.Metrics) > targets, DownWindow: 5 * time.Minute}
	read := func(rules *autoscalingv2.HPAScalingRules, window *time.Duration) {
		if rules != nil && rules.StabilizationWindowSeconds != nil {
			*window = time.Duration(max(0, *rules.StabilizationWindowSeconds)) * time.Second
		}
	}
	if behavior := hpa.Spec.Behavior; behavior != nil {
		read(behavior.ScaleUp, &s.UpWindow)
		read(behavior.ScaleDown, &s.DownWindow)
	}
	return s
}

func (b *builder) attachAutoscalers(objects *Objects) {
	byPart := map[owner]*Workload{}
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
	add := func(resource corev1.ResourceName, container string, percent *int32) {
		for r := range Resources {
			if r.Name() == resource && percent != nil && *percent > 0 {
				targets = append(targets, Target{HPA: hpa.Name, Resource: r, Container: container, Percent: *percent, Owner: writer})
			}
		}
	}
	for _, metric := range hpa.Spec.Metrics {
		if m := metric.Resource; m != nil {
			add(m.Name, "", m.Target.AverageUtilization)
		}
		if m := metric.ContainerResource; m != nil {
			add(m.Name, m.Container, m.Target.AverageUtilization)
		}
	}
	return targets
}
