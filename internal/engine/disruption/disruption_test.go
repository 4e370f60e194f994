package disruption_test

import (
	"maps"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/disruption"
	fx "plimsoll.dev/plimsoll/internal/fixture"
)

const safeToEvict = "cluster-autoscaler.kubernetes.io/safe-to-evict"

func small() corev1.PodSpec { return fx.Spec("1/1Gi", "-/-") }

func firstRule(pins []cluster.Pin) string {
	if len(pins) == 0 {
		return ""
	}
	return pins[0].Rule
}

func TestJobsHoldTheirNodeUnlessTheyWouldRetry(t *testing.T) {
	onDisruption := func(action batchv1.PodFailurePolicyAction) *batchv1.PodFailurePolicy {
		conditions := []batchv1.PodFailurePolicyOnPodConditionsPattern{{Type: corev1.DisruptionTarget}}
		return &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{{Action: action, OnPodConditions: conditions}}}
	}
	failOnAnyCode := &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{{
		Action:      batchv1.PodFailurePolicyActionFailJob,
		OnExitCodes: &batchv1.PodFailurePolicyOnExitCodesRequirement{Operator: batchv1.PodFailurePolicyOnExitCodesOpNotIn, Values: []int32{3}},
	}}}
	for name, tt := range map[string]struct {
		retries *cluster.JobRetries
		held    bool
	}{
		"the default limit":           {&cluster.JobRetries{}, false},
		"a limit of zero":             {&cluster.JobRetries{BackoffLimit: new(int32(0))}, true},
		"a retry for only one of two": {&cluster.JobRetries{BackoffLimit: new(int32(1))}, true},
		"a retry for each":            {&cluster.JobRetries{BackoffLimit: new(int32(2))}, false},
		"retries that are used up":    {&cluster.JobRetries{Failed: 6}, true},
		"no retry for an index":       {&cluster.JobRetries{BackoffLimitPerIndex: new(int32(0))}, true},
		"a policy that ignores evictions": {&cluster.JobRetries{BackoffLimit: new(int32(0)),
			PodFailurePolicy: onDisruption(batchv1.PodFailurePolicyActionIgnore)}, false},
		"a policy that fails on eviction": {&cluster.JobRetries{PodFailurePolicy: onDisruption(batchv1.PodFailurePolicyActionFailJob)}, true},
		"a policy that fails on a signal": {&cluster.JobRetries{PodFailurePolicy: failOnAnyCode}, true},
		"a Job that was not read":         {nil, true},
	} {
		b := fx.New()
		b.AddNodes(1, "8/32Gi")
		b.Add("Job", "migrate", small(), "n1", "n1").Retries = tt.retries
		c, _, p := b.Build(t)
		if rule := firstRule(disruption.EvictionBlockers(p, c.Pods[0])); (rule == cluster.RuleUnfinishedWork) != tt.held {
			t.Errorf("%s: the pod is blocked by %q", name, rule)
		}
	}
}

func TestWhatBlocksAnEviction(t *testing.T) {
	for name, tt := range map[string]struct {
		owner               string
		labels, annotations map[string]string
		// The rules that block under Cluster Autoscaler and under Karpenter.
		autoscaler, karpenter string
	}{
		"a service":          {owner: "Deployment"},
		"a workflow step":    {owner: "Workflow", autoscaler: "unfinished-work", karpenter: "unfinished-work"},
		"a step that may go": {owner: "Workflow", annotations: map[string]string{safeToEvict: "true"}},
		"a Spark driver": {
			owner: "SparkApplication", labels: map[string]string{"spark-role": "driver"}, autoscaler: "unfinished-work",
			karpenter: "unfinished-work",
		},
		"a Ray head": {
			owner: "RayCluster", labels: map[string]string{"ray.io/node-type": "head"}, autoscaler: "unfinished-work",
			karpenter: "unfinished-work",
		},
		"a Ray worker":       {owner: "RayCluster", labels: map[string]string{"ray.io/node-type": "worker"}},
		"not safe to evict":  {owner: "Deployment", annotations: map[string]string{safeToEvict: "false"}, autoscaler: "do-not-evict"},
		"safe on completion": {owner: "Job", annotations: map[string]string{safeToEvict: "on-completion"}, autoscaler: "do-not-evict"},
		"a daemon, not safe": {owner: "DaemonSet", annotations: map[string]string{safeToEvict: "false"}},
		"a daemon, do not touch": {
			owner: "DaemonSet", annotations: map[string]string{"karpenter.sh/do-not-disrupt": "true"}, autoscaler: "do-not-evict",
			karpenter: "do-not-evict",
		},
	} {
		b := fx.New()
		b.AddNodes(1, "8/32Gi")
		pod := b.Add(tt.owner, "work", small(), "n1").Pods[0]
		pod.Labels, pod.Annotations = tt.labels, tt.annotations
		c, _, p := b.Build(t)
		for autoscaler, want := range map[string]string{cluster.ClusterAutoscaler: tt.autoscaler, cluster.Karpenter: tt.karpenter} {
			if got := firstRule(disruption.EvictionBlockersUnder(autoscaler, p, c.Pods[0])); got != want {
				t.Errorf("%s under %s is blocked by %q, want %q", name, autoscaler, got, want)
			}
		}
		if blocked := disruption.RestartBlocker(p, c.Pods[0]) != ""; blocked != (tt.autoscaler != "") {
			t.Errorf("%s: a restart is blocked: %t", name, blocked)
		}
	}
}

func TestARolloutMayStallOnAOneNodeVolume(t *testing.T) {
	for mounts, want := range map[bool]v1alpha1.Restart{false: v1alpha1.RestartRolling, true: v1alpha1.RestartMayStall} {
		b := fx.New()
		b.AddNodes(2, "8/32Gi")
		web := b.Deploy("web", small(), "n1")
		if mounts {
			b.Mount(web.Pods[0], "a")
		}
		c, _, _ := b.Build(t)
		if got := disruption.RestartOf(c.Workloads[0]); got != want {
			t.Errorf("with a volume: %t; got %q, want %q", mounts, got, want)
		}
	}
}

func TestBoundLocalVolumeHoldsItsNodeWithNoPod(t *testing.T) {
	for name, tt := range map[string]struct {
		key, value string
		held       bool
	}{
		"a volume on one node":  {corev1.LabelHostname, "n1", true},
		"a volume of a zone":    {corev1.LabelTopologyZone, "z1", false},
		"one of another node's": {corev1.LabelHostname, "n2", false},
	} {
		b := fx.New()
		b.AddNodes(3, "8/32Gi")
		gone := &corev1.Pod{ObjectMeta: fx.Meta("db-0")}
		b.Mount(gone, "").Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: fx.NodesWith(tt.key, tt.value)}
		c, _, p := b.Build(t)
		if rule := firstRule(disruption.NodeBlockers(p, c.Node("n1"))); (rule == cluster.RuleLocalVolume) != tt.held {
			t.Errorf("%s: n1 is blocked by %q", name, rule)
		}
	}
}

func TestPodsKeepTheirPlatform(t *testing.T) {
	const capacityType = "karpenter.sh/capacity-type"
	arm, spot := map[string]string{corev1.LabelArchStable: "arm64"}, map[string]string{capacityType: "spot"}
	eitherArch := fx.NodesWith(corev1.LabelArchStable, "amd64")
	eitherArch.NodeSelectorTerms[0].MatchExpressions[0].Values = []string{"amd64", "arm64"}
	for name, tt := range map[string]struct {
		// target has the labels in which the other node differs.
		target    map[string]string
		taint     string
		spec      corev1.PodSpec
		mayChange []v1alpha1.PlatformField
		want      bool
	}{
		"the same platform":       {want: true},
		"Windows":                 {target: map[string]string{corev1.LabelOSStable: "windows"}},
		"another architecture":    {target: arm},
		"Karpenter's spot":        {target: spot},
		"spot on EKS":             {target: map[string]string{"eks.amazonaws.com/capacityType": "SPOT"}},
		"spot on GKE":             {target: map[string]string{"cloud.google.com/gke-spot": "true"}},
		"spot on AKS":             {target: map[string]string{"kubernetes.azure.com/scalesetpriority": "spot"}},
		"a policy that allows it": {target: spot, mayChange: []v1alpha1.PlatformField{v1alpha1.PlatformCapacityType}, want: true},
		"a policy about another":  {target: spot, mayChange: []v1alpha1.PlatformField{v1alpha1.PlatformArch}},
		"a toleration of spot": {
			target: spot, taint: "spot",
			spec: corev1.PodSpec{Tolerations: []corev1.Toleration{{Key: "spot", Operator: corev1.TolerationOpExists}}}, want: true,
		},
		"a toleration of any taint": {
			target: spot, taint: "spot", spec: corev1.PodSpec{Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}}},
		},
		"an affinity to both": {target: arm, want: true, spec: corev1.PodSpec{
			Affinity: &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: eitherArch}},
		}},
	} {
		b := fx.New()
		for _, node := range b.AddNodes(2, "8/32Gi") {
			node.Labels[corev1.LabelArchStable] = "amd64"
		}
		maps.Copy(b.Nodes[1].Labels, tt.target)
		if tt.taint != "" {
			b.Nodes[1].Spec.Taints = []corev1.Taint{{Key: tt.taint, Effect: corev1.TaintEffectNoSchedule}}
		}
		if tt.mayChange != nil {
			b.Policy.Workloads = []v1alpha1.WorkloadRule{{Name: "web", MayChange: tt.mayChange}}
		}
		tt.spec.Containers = small().Containers
		b.Deploy("web", tt.spec, "n1")
		c, _, p := b.Build(t)
		pod := c.Pods[0]
		if got := disruption.MayRunOn(disruption.RequiredPlatform(p, pod), pod.Constraints, c.Node("n2")); got != tt.want {
			t.Errorf("%s: the pod may move: %t", name, got)
		}
	}
}
