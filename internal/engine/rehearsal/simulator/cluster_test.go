package simulator

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/usage"
	"plimsoll.dev/plimsoll/internal/fixture"
)

// This file builds a cluster and its history from the text form that TestScenarios describes.

// arguments are the KEY=VALUE words of a line in a test file. Their methods panic on a mistake in the file.
type arguments map[string]string

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (o arguments) duration(key, otherwise string) time.Duration {
	return must(time.ParseDuration(cmp.Or(o[key], otherwise)))
}

func (o arguments) list(key string) []string {
	return strings.FieldsFunc(o[key], func(r rune) bool { return r == ',' })
}

func number(text string) int32 { return int32(must(strconv.Atoi(text))) }

func buildCluster(args arguments, input string) *fixture.Builder {
	b := fixture.New()
	b.Whole = true
	b.Grid.Step = args.duration("step", "1m")
	b.Grid.Steps = int(args.duration("length", "1h") / b.Grid.Step)
	for line := range strings.Lines(input) {
		fields := strings.Fields(line)
		o := arguments{}
		for _, field := range fields[2:] {
			key, value, _ := strings.Cut(field, "=")
			o[key] = value
		}
		if fields[0] == "nodes" {
			addNodes(b, int(number(fields[1])), o)
		} else {
			addWorkload(b, fields[0], fields[1], o)
		}
	}
	return b
}

func addNodes(b *fixture.Builder, count int, o arguments) {
	for _, node := range b.AddNodes(count, o["size"]) {
		node.Status.Allocatable[corev1.ResourceEphemeralStorage] = resource.MustParse("100Gi")
		// A real node's capacity holds its reservations and its hard threshold.
		node.Status.Capacity = node.Status.Allocatable.DeepCopy()
		node.Status.Capacity[corev1.ResourceMemory] = *memory.Quantity(node.Status.Allocatable.Memory().Value() + cluster.GiB)
		labels := map[string]string{"pool": "agentpool", "type": corev1.LabelInstanceTypeStable, "zone": corev1.LabelTopologyZone}
		for option, label := range labels {
			if o[option] != "" {
				node.Labels[label] = o[option]
			}
		}
	}
	if o["max"] != "" {
		b.Policy.Nodes.Groups = map[string]v1alpha1.GroupBounds{o["pool"]: {Min: int(number(o["min"])), Max: new(int(number(o["max"])))}}
	}
}

func addWorkload(b *fixture.Builder, kind, name string, o arguments) {
	w := b.Add(kind, name, fixture.Spec(o["requests"], cmp.Or(o["limits"], "-/-")), strings.Split(o["on"], ",")...)
	if kind == "Pod" {
		w.Pods[0].OwnerReferences = nil
		b.Controllers = b.Controllers[:len(b.Controllers)-1]
	}
	for _, key := range slices.Sorted(maps.Keys(o)) {
		applyOption(b, w, key, o[key])
	}
}

func applyOption(b *fixture.Builder, w *fixture.Workload, key, value string) {
	each := func(change func(*corev1.Pod)) {
		for _, pod := range w.Pods {
			change(pod)
		}
	}
	first, second, _ := strings.Cut(value, ",")
	switch key {
	case "requests", "limits", "on":
	case "use":
		w.Use(curve(value))
	case "sidecar": // its use
		each(func(p *corev1.Pod) {
			p.Spec.Containers = append(p.Spec.Containers, fixture.Container("sidecar", "50m/64Mi", "-/-"))
		})
		w.UseIn("sidecar", curve(value))
	case "priority":
		each(func(p *corev1.Pod) { p.Spec.Priority = new(number(value)) })
	case "budget": // minAvailable
		w.Budget(value)
	case "hpa": // PERCENT,MAX of CPU; a percent of 0 is an external metric
		hpa := w.Autoscale(corev1.ResourceCPU, number(first))
		hpa.Spec.MaxReplicas = number(second)
		if first == "0" {
			hpa.Spec.Metrics = []autoscalingv2.MetricSpec{{Type: autoscalingv2.ExternalMetricSourceType}}
		}
	case "pace": // the HPA adds one pod in this many seconds, or with 0 never
		onePod := autoscalingv2.HPAScalingPolicy{Type: autoscalingv2.PodsScalingPolicy, Value: 1, PeriodSeconds: number(value)}
		rules := &autoscalingv2.HPAScalingRules{Policies: []autoscalingv2.HPAScalingPolicy{onePod}}
		if value == "0" {
			rules.SelectPolicy = new(autoscalingv2.DisabledPolicySelect)
		}
		b.HPAs[len(b.HPAs)-1].Spec.Behavior = &autoscalingv2.HorizontalPodAutoscalerBehavior{ScaleUp: rules}
	case "gone": // the use of a replica that no longer exists
		b.Record(usage.Series{Namespace: w.Namespace, Pod: w.Name + "-gone", Container: "app", OwnerKind: w.Kind, OwnerName: w.Name}, curve(value))
	case "apart":
		each(func(p *corev1.Pod) { p.Spec.Affinity = fixture.AntiAffinity(w.Name, corev1.LabelHostname) })
	case "spread":
		each(func(p *corev1.Pod) {
			p.Spec.TopologySpreadConstraints = fixture.Spread(w.Name, corev1.LabelTopologyZone)
		})
	case "tolerate": // KEY[,SECONDS]
		toleration := corev1.Toleration{Key: first, Operator: corev1.TolerationOpExists}
		if second != "" {
			toleration.Effect = corev1.TaintEffectNoExecute
			toleration.TolerationSeconds = new(int64(number(second)))
		}
		each(func(p *corev1.Pod) { p.Spec.Tolerations = append(p.Spec.Tolerations, toleration) })
	case "disk-limit":
		each(func(p *corev1.Pod) {
			p.Spec.Containers[0].Resources.Limits[corev1.ResourceEphemeralStorage] = resource.MustParse(value)
		})
	case "strategy": // Recreate, or SURGE,UNAVAILABLE
		w.Strategy = &appsv1.DeploymentStrategy{Type: appsv1.DeploymentStrategyType(value)}
		if second != "" {
			pace := &appsv1.RollingUpdateDeployment{MaxSurge: new(intstr.Parse(first)), MaxUnavailable: new(intstr.Parse(second))}
			w.Strategy = &appsv1.DeploymentStrategy{RollingUpdate: pace}
		}
	case "zonal-volume":
		each(func(p *corev1.Pod) { b.Mount(p, fmt.Sprint("z", (number(p.Spec.NodeName[1:])-1)%3+1)) })
	default:
		panic("unknown option " + key)
	}
}

// curve takes "-/-" as no sample, and a memory that ends in "!" as a recorded kill in that step.
func curve(spec string) fixture.Curve {
	return func(t time.Duration) (sample fixture.Sample) {
		for part := range strings.SplitSeq(spec, ",") {
			from, use, timed := strings.Cut(part, ":")
			if !timed {
				from, use = "0s", part
			}
			if start := must(time.ParseDuration(from)); t >= start {
				amounts := cluster.AmountsOf(fixture.List(strings.TrimSuffix(use, "!")))
				sample = fixture.Sample{Cores: float64(amounts[cpu]) / cluster.Core, MiB: float64(amounts[memory]) / cluster.MiB}
				if t == start && strings.HasSuffix(use, "!") {
					sample.Kills = 1
				}
			}
		}
		return sample
	}
}
