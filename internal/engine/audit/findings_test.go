package audit_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	fx "plimsoll.dev/plimsoll/internal/fixture"
)

// found returns a rule's findings as "SEVERITY NAME".
func found(r *v1alpha1.Report, rule string) (findings []string) {
	for _, f := range r.Findings {
		if f.Rule == rule {
			findings = append(findings, fmt.Sprint(f.Severity, " ", f.Object.Name))
		}
	}
	return findings
}

func spec(change func(*corev1.PodSpec)) corev1.PodSpec {
	s := fx.Spec("1/1Gi", "-/1Gi")
	change(&s)
	return s
}

func withPriority(priority int32) corev1.PodSpec {
	return spec(func(s *corev1.PodSpec) { s.Priority = &priority })
}

// ruleCases returns a case for each rule. A case has an object that the rule must report, and a similar one that it
// must not.
func ruleCases() []ruleCase {
	plain := withPriority(0)
	return []ruleCase{
		{v1alpha1.RuleMissingRequests, []string{"warning bad"}, func(b *fx.Builder) {
			b.Deploy("bad", fx.Spec("1/-", "-/-"), "n1")
			b.Deploy("limit-is-request", fx.Spec("1/-", "-/1Gi"), "n1")
			b.Deploy("kube-system/not-ours", fx.Spec("-/-", "-/-"), "n1")
		}},
		{v1alpha1.RuleMissingMemoryLimit, []string{"warning bad"}, func(b *fx.Builder) {
			b.Deploy("bad", fx.Spec("1/1Gi", "1/-"), "n1")
			shared := fx.Spec("1/1Gi", "-/-")
			shared.Resources = &corev1.ResourceRequirements{Limits: fx.List("-/2Gi")}
			b.Deploy("pod-level", shared, "n1")
		}},
		{v1alpha1.RuleInvalidSize, []string{"error milli", "error over"}, func(b *fx.Builder) {
			b.Deploy("over", fx.Spec("2/1Gi", "1/1Gi"), "n1")
			b.Deploy("milli", fx.Spec("1/-", "-/512m"), "n1")
			b.Deploy("equal", fx.Spec("1/1Gi", "1/1Gi"), "n1")
		}},
		{v1alpha1.RuleOverRequested, []string{"warning bad"}, func(b *fx.Builder) {
			b.Deploy("bad", plain, "n1").Use(fx.Flat(0.2, 900))
			b.Deploy("tiny", fx.Spec("100m/100Mi", "-/-"), "n1").Use(fx.Flat(0.001, 10))
			b.Deploy("one-peak", plain, "n1").Use(fx.Flat(0.9, 100).Between(fx.Day, fx.Day+10*time.Minute, fx.Sample{Cores: 1, MiB: 900}))
			b.Deploy("young", plain, "n1").Use(fx.Flat(0.1, 100).Between(0, 13*fx.Day, fx.Sample{}))
		}},
		{v1alpha1.RuleUnderRequested, []string{"warning bad"}, func(b *fx.Builder) {
			b.Deploy("bad", plain, "n1").Use(fx.Flat(1.6, 900))
			b.Deploy("near", plain, "n1").Use(fx.Flat(1.4, 900))
		}},
		{v1alpha1.RuleLimitOvercommit, []string{"warning mem-heavy"}, func(b *fx.Builder) {
			b.Nodes[0].Labels["agentpool"] = "mem-heavy"
			b.Deploy("limited", fx.Spec("1/1Gi", "-/30Gi"), "n1", "n2")
			b.Deploy("unlimited", fx.Spec("1/1Gi", "-/-"), "n1", "n2").Use(fx.Flat(1, 10*1024))
		}},
		{v1alpha1.RuleLimitOvercommit, []string{"warning default"}, func(b *fx.Builder) {
			b.Policy.Audit.Strict = true
			b.Deploy("web", fx.Spec("1/1Gi", "13/32Gi"), "n1", "n2", "n3")
		}},
		{v1alpha1.RuleHiddenLoad, []string{"error n1"}, func(b *fx.Builder) {
			b.Deploy("modest", plain, "n1").Use(fx.Flat(7, 100))
			b.Deploy("honest", fx.Spec("7/1Gi", "-/-"), "n2").Use(fx.Flat(7, 100))
		}},
		{v1alpha1.RuleCPUSaturated, []string{"warning n1"}, func(b *fx.Builder) {
			busy := fx.Sample{Cores: 7, MiB: 100}
			b.Deploy("long", plain, "n1").Use(fx.Flat(1, 100).Between(fx.Day, fx.Day+time.Hour, busy))
			twoSpikes := fx.Flat(1, 100).Between(fx.Day, fx.Day+50*time.Minute, busy).Between(2*fx.Day, 2*fx.Day+50*time.Minute, busy)
			b.Deploy("brief", plain, "n2").Use(twoSpikes)
		}},
		{v1alpha1.RuleWeakQoS, []string{"warning bad"}, func(b *fx.Builder) {
			for i := range 3 {
				b.Deploy(fmt.Sprint("usual", i), withPriority(10), "n1")
			}
			b.Deploy("bad", withPriority(1000), "n1")
			guaranteed := fx.Spec("1/1Gi", "1/1Gi")
			guaranteed.Priority = new(int32(1000))
			b.Deploy("guaranteed", guaranteed, "n1")
		}},
		{v1alpha1.RuleBatchOutranksOnline, []string{"error bad"}, func(b *fx.Builder) {
			b.Deploy("web", withPriority(10), "n1")
			b.Add("Job", "bad", withPriority(11), "n1")
			b.Add("Job", "equal", withPriority(10), "n1")
		}},
		{v1alpha1.RuleSinglePriority, []string{"warning cluster"}, func(b *fx.Builder) {
			for i := range 5 {
				b.Deploy(fmt.Sprint("web", i), plain, "n1")
			}
			b.Deploy("kube-system/dns", withPriority(2_000_000_000), "n1")
		}},
		{v1alpha1.RuleUnknownPriorityClass, []string{"error bad"}, func(b *fx.Builder) {
			b.PriorityClasses = []*schedulingv1.PriorityClass{{ObjectMeta: metav1.ObjectMeta{Name: "gold"}}}
			for name, class := range map[string]string{"bad": "glod", "good": "gold", "built-in": "system-node-critical"} {
				b.Deploy(name, spec(func(s *corev1.PodSpec) { s.PriorityClassName = class }), "n1")
			}
		}},
		{v1alpha1.RuleNoBudget, []string{"warning bad"}, func(b *fx.Builder) {
			b.Deploy("bad", plain, "n1", "n2")
			b.Deploy("single", plain, "n1")
			b.Add("DaemonSet", "daemon", plain, "n1", "n2")
			b.Deploy("good", plain, "n1", "n2").Budget("1")
		}},
		{v1alpha1.RuleBlockingBudget, []string{"error bad"}, func(b *fx.Builder) {
			b.Deploy("bad", plain, "n1", "n2").Budget("51%")
			b.Deploy("only-ill", plain, "n1", "").Budget("1")
		}},
		{v1alpha1.RuleOverlappingBudgets, []string{"error bad"}, func(b *fx.Builder) {
			b.Deploy("bad", plain, "n1", "n2").Budget("1")
			all := b.Deploy("once", plain, "n1", "n2").Budget("1")
			all.Spec.Selector = &metav1.LabelSelector{}
		}},
		{v1alpha1.RuleOneNode, []string{"warning bad"}, func(b *fx.Builder) {
			b.Deploy("bad", plain, "n1", "n1")
			b.Deploy("good", plain, "n1", "n1", "n2")
		}},
		{v1alpha1.RuleOneZone, []string{"warning bad"}, func(b *fx.Builder) {
			b.AddNodes(1, "8/32Gi")
			b.Deploy("bad", plain, "n1", "n4")
			b.Deploy("good", plain, "n1", "n2")
		}},
		{v1alpha1.RuleTooFewDomains, []string{"error bad", "warning tight"}, func(b *fx.Builder) {
			apart := func(name string) corev1.PodSpec {
				return spec(func(s *corev1.PodSpec) { s.Affinity = fx.AntiAffinity(name, corev1.LabelTopologyZone) })
			}
			b.Deploy("bad", apart("bad"), "n1", "n2", "n3", "")
			b.Deploy("tight", apart("tight"), "n1", "n2", "n3")
			b.Add("StatefulSet", "db", apart("db"), "n1", "n2", "n3")
			b.Deploy("shy", apart("db"), "n1", "n2", "n3", "")
		}},
		{v1alpha1.RuleNoLimitRange, []string{"warning shop"}, func(b *fx.Builder) {
			b.Deploy("web", plain, "n1")
			b.Deploy("kept/web", plain, "n1")
			defaults := corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{{Type: corev1.LimitTypeContainer}}}
			b.LimitRanges = []*corev1.LimitRange{{ObjectMeta: fx.Meta("kept/defaults"), Spec: defaults}}
		}},
		{v1alpha1.RuleNoQuota, []string{"warning shop"}, func(b *fx.Builder) {
			b.Deploy("web", plain, "n1")
			b.Deploy("kept/web", plain, "n1")
			b.Quotas = []*corev1.ResourceQuota{{ObjectMeta: fx.Meta("kept/quota")}}
		}},
		{v1alpha1.RuleNoQuota, nil, func(b *fx.Builder) {
			b.Deploy("web", plain, "n1")
			b.Forbidden = []string{"ResourceQuota"}
		}},
		{v1alpha1.RuleNoSystemReservation, []string{"warning bare"}, func(b *fx.Builder) {
			for i, capacity := range []string{"8/32868Mi", "8/33Gi"} { // The first node holds back only the eviction threshold.
				b.Nodes[i].Status.Capacity = fx.List(capacity)
				b.Nodes[i].Status.NodeInfo.KubeletVersion = "v1.34.3"
			}
			b.Nodes[0].Labels["agentpool"] = "bare"
		}},
		{v1alpha1.RuleDroppedEvictionDefaults, []string{"error bad"}, func(b *fx.Builder) {
			only := map[string]string{"memory.available": "1Gi"}
			b.Nodes[0].Labels["agentpool"] = "bad"
			b.Kubelets = map[string]*v1alpha1.Kubelet{"n1": {EvictionHard: only}, "n2": {EvictionHard: only, MergeDefaultEvictionSettings: true}}
		}},
	}
}

type ruleCase struct {
	rule  string
	want  []string
	build func(*fx.Builder)
}

func TestRules(t *testing.T) {
	for _, tc := range ruleCases() {
		t.Run(tc.rule, func(t *testing.T) {
			b := fx.New()
			b.AddNodes(3, "8/32Gi")
			b.Whole = true
			tc.build(b)
			if r := report(t, b); !slices.Equal(found(r, tc.rule), tc.want) {
				t.Errorf("got %q, want %q; all: %+v", found(r, tc.rule), tc.want, r.Findings)
			}
			b.Policy.Audit.Ignore = []v1alpha1.IgnoreRule{{Rule: tc.rule}}
			if r := report(t, b); len(found(r, tc.rule)) > 0 || r.IgnoredFindings != len(tc.want) {
				t.Errorf("once ignored, got %q, and %d counted", found(r, tc.rule), r.IgnoredFindings)
			}
		})
	}
}

func TestAnnotationsIgnoreOnlyWhatTheyName(t *testing.T) {
	ignore := func(rules string) map[string]string { return map[string]string{v1alpha1.IgnoreKey: rules} }
	b := fx.New()
	bare := fx.Spec("-/-", "-/-")
	b.AddNodes(1, "8/32Gi")
	b.Deploy("own", bare, "n1").Annotations = ignore("no-such-rule, missing-requests")
	b.Deploy("pods", bare, "n1").Pods[0].Annotations = ignore("*")
	b.Deploy("quiet/namespace", bare, "n1")
	b.Namespaces = []*corev1.Namespace{{ObjectMeta: metav1.ObjectMeta{Name: "quiet", Annotations: ignore("missing-memory-limit")}}}
	r := report(t, b)
	requests, limits := found(r, v1alpha1.RuleMissingRequests), found(r, v1alpha1.RuleMissingMemoryLimit)
	if fmt.Sprint(requests, limits) != "[warning namespace] [warning own]" {
		t.Errorf("got %q and %q", requests, limits)
	}
	if len(found(r, v1alpha1.RuleNoQuota)) > 0 {
		t.Error("a dump with no quota at all says nothing of them")
	}
}
