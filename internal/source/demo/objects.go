package demo

import (
	"cmp"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// This file turns the demo cluster into Kubernetes objects. A service describes one workload, and is not a Kubernetes
// Service. A replica is one of its pods, and the generator holds them all.

const (
	appContainer     = "app"
	sidecarContainer = "log-tailer"
	initContainer    = "migrate"
	diskDriver       = "disk.csi.example.com"
)

// objects returns the cluster's Kubernetes objects. The pods must have been placed and simulated.
func (g *generator) objects() *cluster.Objects {
	o := &cluster.Objects{Provenance: cluster.Provenance{Synthetic: true}}
	for i := range nodeCount {
		o.Nodes = append(o.Nodes, node(i))
	}
	namespaces := map[string]bool{}
	for i := range g.services {
		s := &g.services[i]
		namespaces[s.namespace] = true
		o.Controllers = append(o.Controllers, s.controllers()...)
		if s.kind != "DaemonSet" && (s.replicas > 1 || s.noDisruption) {
			o.Budgets = append(o.Budgets, s.budget())
		}
		if s.hpaPercent > 0 {
			o.HPAs = append(o.HPAs, s.hpa())
		}
	}
	for _, name := range slices.Sorted(maps.Keys(namespaces)) {
		o.Namespaces = append(o.Namespaces, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})
	}
	for _, r := range g.replicas {
		pod := r.pod()
		if r.kind == "StatefulSet" && r.zoneSpread {
			claim, volume := r.disk(pod)
			o.Claims = append(o.Claims, claim)
			o.Volumes = append(o.Volumes, volume)
		}
		o.Pods = append(o.Pods, pod)
	}
	return o
}

// amounts returns a list of CPU and memory. It leaves out CPU if cores is zero.
func amounts(cores, gib float64) corev1.ResourceList {
	list := corev1.ResourceList{corev1.ResourceMemory: *cluster.Memory.Quantity(int64(gib * cluster.GiB))}
	if cores > 0 {
		list[corev1.ResourceCPU] = *cluster.CPU.Quantity(int64(cores * cluster.Core))
	}
	return list
}

func node(i int) *corev1.Node {
	capacity := amounts(32, 128)
	allocatable := amounts(31.5, 120)
	capacity[corev1.ResourcePods] = resource.MustParse("110")
	allocatable[corev1.ResourcePods] = resource.MustParse("110")
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: nodeName(i), Labels: map[string]string{
			corev1.LabelHostname: nodeName(i), corev1.LabelTopologyZone: zoneName(i), corev1.LabelInstanceTypeStable: "standard-32",
		}},
		Status: corev1.NodeStatus{
			Capacity: capacity, Allocatable: allocatable,
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
			NodeInfo:   corev1.NodeSystemInfo{KubeletVersion: "v1.34.3"},
		},
	}
}

func (s *service) meta() metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: s.namespace, Name: s.name, Labels: map[string]string{"app": s.name}}
}

func (s *service) selector() *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: s.meta().Labels}
}

func ownedBy(kind, name string) []metav1.OwnerReference {
	return []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: kind, Name: name, Controller: new(true)}}
}

func (s *service) template() *corev1.PodTemplateSpec {
	app := corev1.Container{
		Name: appContainer, Image: "example.com/" + cmp.Or(s.image, s.name) + ":1",
		Resources: corev1.ResourceRequirements{Requests: amounts(s.cpu, s.memory), Limits: amounts(0, s.memory)},
	}
	if s.guaranteed || s.fault == throttled {
		app.Resources.Limits = amounts(s.cpu, s.memory)
	}
	if s.fault == throttled {
		app.Resources.Limits = amounts(s.cpu, 1.5*s.memory)
	}
	if s.javaOpts != "" {
		app.Env = []corev1.EnvVar{{Name: "JAVA_TOOL_OPTIONS", Value: s.javaOpts}}
	}
	if s.goMemLimit != "" {
		app.Env = []corev1.EnvVar{{Name: "GOMEMLIMIT", Value: s.goMemLimit}}
	}
	t := &corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: s.meta().Labels}, Spec: corev1.PodSpec{Containers: []corev1.Container{app}}}
	if s.withSidecar {
		helper := func(name string, cores, gib float64) corev1.Container {
			size := corev1.ResourceRequirements{Requests: amounts(cores, gib), Limits: amounts(0, gib)}
			return corev1.Container{Name: name, Image: "example.com/" + name + ":1", Resources: size}
		}
		t.Spec.InitContainers = []corev1.Container{helper(initContainer, 1, 1), helper(sidecarContainer, 0.1, 0.25)}
		t.Spec.InitContainers[1].RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	}
	if s.antiAffinity {
		t.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{TopologyKey: corev1.LabelHostname, LabelSelector: s.selector()}},
		}}
	}
	if s.zoneSpread {
		t.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{
			{TopologyKey: corev1.LabelTopologyZone, MaxSkew: 1, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: s.selector()},
		}
	}
	return t
}

// controllers returns the service's controller, and for a Deployment also its ReplicaSet.
func (s *service) controllers() []*cluster.Controller {
	top := &cluster.Controller{
		TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: s.kind}, ObjectMeta: s.meta(),
		Template: s.template(), Selector: s.selector(), Observed: true, Ready: int32(s.replicas),
	}
	if s.class != "" {
		top.Labels[v1alpha1.ClassKey] = string(s.class)
	}
	switch s.kind {
	case "CronJob":
		top.APIVersion = "batch/v1"
		top.Schedule = s.schedule
		top.Selector = nil
		top.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
	case "StatefulSet", "Deployment":
		top.Replicas = new(int32(s.replicas + s.pending))
	}
	if s.kind != "Deployment" {
		return []*cluster.Controller{top}
	}
	set := *top
	set.Kind = "ReplicaSet"
	set.ObjectMeta = s.meta()
	set.Template = s.template()
	set.Name = s.replicaSet(0)
	set.OwnerReferences = ownedBy(s.kind, s.name)
	set.Template.Labels[appsv1.DefaultDeploymentUniqueLabelKey] = s.hash(0)
	set.Selector = &metav1.LabelSelector{MatchLabels: set.Template.Labels}
	return []*cluster.Controller{top, &set}
}

func (s *service) budget() *policyv1.PodDisruptionBudget {
	budget := &policyv1.PodDisruptionBudget{ObjectMeta: s.meta(), Spec: policyv1.PodDisruptionBudgetSpec{Selector: s.selector()}}
	if s.noDisruption {
		budget.Spec.MinAvailable = new(intstr.FromInt(s.replicas))
	} else {
		budget.Spec.MaxUnavailable = new(intstr.FromString("20%"))
	}
	return budget
}

func (s *service) hpa() *autoscalingv2.HorizontalPodAutoscaler {
	return &autoscalingv2.HorizontalPodAutoscaler{ObjectMeta: s.meta(), Spec: autoscalingv2.HorizontalPodAutoscalerSpec{
		ScaleTargetRef: autoscalingv2.CrossVersionObjectReference{APIVersion: "apps/v1", Kind: s.kind, Name: s.name},
		MinReplicas:    new(int32(s.replicas)), MaxReplicas: int32(2 * s.replicas),
		Metrics: []autoscalingv2.MetricSpec{{Type: autoscalingv2.ResourceMetricSourceType, Resource: &autoscalingv2.ResourceMetricSource{
			Name:   corev1.ResourceCPU,
			Target: autoscalingv2.MetricTarget{Type: autoscalingv2.UtilizationMetricType, AverageUtilization: &s.hpaPercent},
		}}},
	}}
}

func (r *replica) pod() *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: r.meta(), Spec: r.template().Spec, Status: corev1.PodStatus{Phase: corev1.PodPending}}
	pod.Name = r.name
	pod.OwnerReferences = ownedBy(r.kind, r.service.name)
	if r.kind == "Deployment" {
		pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey] = r.hash(0)
		pod.OwnerReferences = ownedBy("ReplicaSet", r.replicaSet(0))
	}
	if r.node < 0 {
		return pod
	}
	pod.Spec.NodeName = nodeName(r.node)
	pod.Status.Phase = corev1.PodRunning
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	if r.lastKill > 0 {
		kill := &corev1.ContainerStateTerminated{Reason: "OOMKilled", ExitCode: 137, FinishedAt: metav1.NewTime(grid().Time(r.lastKill))}
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: appContainer, LastTerminationState: corev1.ContainerState{Terminated: kill}}}
	}
	return pod
}

// disk gives a pod a volume that only its zone can reach.
func (r *replica) disk(pod *corev1.Pod) (*corev1.PersistentVolumeClaim, *corev1.PersistentVolume) {
	name := "data-" + r.name
	once := []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{
		PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name},
	}}}
	inZone := corev1.NodeSelectorRequirement{Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpIn, Values: []string{zoneName(r.node)}}
	claim := &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: r.namespace, Name: name},
		Spec:       corev1.PersistentVolumeClaimSpec{AccessModes: once, VolumeName: name},
	}
	return claim, &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PersistentVolumeSpec{
		AccessModes:            once,
		PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: diskDriver, VolumeHandle: name}},
		NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{
			NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{inZone}}},
		}},
	}}
}
