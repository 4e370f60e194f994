package plan_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	fx "plimsoll.dev/plimsoll/internal/fixture"
)

const (
	seeds = 300
	gpu   = "example.com/gpu"
)

// randomCluster is a random cluster whose pods are placed legally.
type randomCluster struct {
	*fx.Builder
	*rand.Rand
	// peaks holds each workload's highest memory use, in bytes.
	peaks map[string]float64
}

func (w *randomCluster) oneIn(n int) bool { return w.IntN(n) == 0 }

func pick[T any](w *randomCluster, options ...T) T { return options[w.IntN(len(options))] }

func newRandomCluster(tb testing.TB, seed int) *randomCluster {
	tb.Helper()
	w := &randomCluster{Builder: fx.New(), Rand: rand.New(rand.NewPCG(uint64(seed), 1)), peaks: map[string]float64{}}
	w.Grid.Step = time.Hour
	w.Grid.Steps = 5 * 24
	w.Policy.Preset = pick(w, v1alpha1.PresetSafe, v1alpha1.PresetBalanced, v1alpha1.PresetDense)
	w.Policy.Nodes.Survive = pick(w, v1alpha1.SurviveNone, v1alpha1.SurviveNode, v1alpha1.SurviveNode, v1alpha1.SurviveZone)
	if w.oneIn(3) {
		bounds := corev1.LimitRangeItem{Type: corev1.LimitTypeContainer, Min: fx.List("100m/200Mi"), Max: fx.List("-/10Gi")}
		w.LimitRanges = []*corev1.LimitRange{{ObjectMeta: fx.Meta("bounds"), Spec: corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{bounds}}}}
	}
	var names []string
	for range 3 + w.IntN(8) {
		names = append(names, w.addNode().Name)
	}
	w.Add("DaemonSet", "agent", fx.Spec("200m/256Mi", "-/256Mi"), names...)
	measured := !w.oneIn(3)
	for i := range 2 + w.IntN(10) {
		w.addWorkload(tb, i, measured)
	}
	if w.oneIn(3) {
		pick(w, w.Nodes...).Spec.Unschedulable = true
	}
	if w.oneIn(3) {
		w.Quotas = []*corev1.ResourceQuota{{ObjectMeta: fx.Meta("team"), Spec: corev1.ResourceQuotaSpec{Hard: fx.List("1/1Gi")}}}
	}
	return w
}

func (w *randomCluster) addNode() *corev1.Node {
	node := w.AddNodes(1, pick(w, "4/16Gi", "8/16Gi", "8/32Gi", "16/64Gi"))[0]
	node.Labels["disk"] = pick(w, "ssd", "ssd", "hdd")
	node.Status.Allocatable[corev1.ResourcePods] = resource.MustParse(pick(w, "5", "110", "110"))
	if w.oneIn(4) {
		node.Status.Allocatable[gpu] = resource.MustParse("2")
	}
	if w.oneIn(6) {
		node.Spec.Taints = []corev1.Taint{{Key: "dedicated", Effect: corev1.TaintEffectNoSchedule}}
	}
	w.LimitAttachments(node.Name, pick(w, int32(1), 2, 25))
	return node
}

func (w *randomCluster) randomSpec(i int) corev1.PodSpec {
	size := pick(w, "250m", "500m", "1", "2", "3") + "/" + pick(w, "512Mi", "1Gi", "2Gi", "6Gi")
	spec := fx.Spec(size, pick(w, "-/8Gi", "-/8Gi", "4/8Gi", size))
	switch other := fmt.Sprint("w", w.IntN(i+1)); w.IntN(12) {
	case 0:
		spec.NodeSelector = map[string]string{"disk": "ssd"}
	case 1:
		spec.Tolerations = []corev1.Toleration{{Key: "dedicated", Operator: corev1.TolerationOpExists}}
	case 2, 3:
		spec.Affinity = fx.AntiAffinity(other, pick(w, corev1.LabelHostname, corev1.LabelTopologyZone))
	case 4:
		if i > 0 {
			spec.Affinity = fx.Affinity(fmt.Sprint("w", i-1), pick(w, corev1.LabelHostname, corev1.LabelTopologyZone))
		}
	case 5:
		spec.Containers[0].Ports = []corev1.ContainerPort{{HostPort: 80}}
	case 6:
		spec.Containers[0].Resources.Requests[gpu] = resource.MustParse("1")
	}
	return spec
}

func (w *randomCluster) addWorkload(tb testing.TB, i int, measured bool) {
	tb.Helper()
	name := fmt.Sprint("w", i)
	workload := w.Deploy(name, w.randomSpec(i), make([]string, 1+w.IntN(4))...)
	judge := &checker{TB: tb, Builder: w.Builder, kept: map[string]*corev1.Node{}, pods: w.Pods}
	for _, node := range w.Nodes {
		judge.kept[node.Name] = node
	}
	mounts, stays := w.oneIn(5), w.oneIn(12)
	for _, pod := range workload.Pods {
		if mounts {
			w.Mount(pod, pick(w, "", "z1", "z2"))
		}
		if node := pick(w, w.Nodes...); judge.refusal(pod, node) == "" {
			pod.Spec.NodeName = node.Name
			pod.Status.Phase = corev1.PodRunning
		}
		if stays {
			pod.Annotations = map[string]string{"karpenter.sh/do-not-disrupt": "true"}
		}
	}
	if w.oneIn(5) {
		workload.Budget(fmt.Sprint(w.IntN(3)))
	}
	if w.oneIn(5) {
		workload.Autoscale(pick(w, corev1.ResourceCPU, corev1.ResourceMemory), pick(w, int32(30), 60, 90))
	}
	if w.oneIn(4) {
		w.Policy.Workloads = append(w.Policy.Workloads, v1alpha1.WorkloadRule{Name: name, Class: pick(w, v1alpha1.Classes()...)})
	}
	if measured {
		today := cluster.AmountsOf(workload.Template.Spec.Containers[0].Resources.Requests)
		share := pick(w, 0.1, 0.3, 0.6, 1.5)
		w.peaks[name] = float64(int(share*float64(today[cluster.Memory])/cluster.MiB)) * cluster.MiB
		workload.Use(fx.Daily(float64(w.IntN(24)), share*float64(today[cluster.CPU])/cluster.Core, w.peaks[name]/cluster.MiB))
	}
}

func TestPlansPassANaiveChecker(t *testing.T) {
	var retired, resized, failures int
	for seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w := newRandomCluster(t, seed)
			plan := makePlan(t, w.Builder)
			c := checkPlan(t, w.Builder, plan)
			retired += plan.Saving.Nodes
			resized += checkSizes(t, w, plan)

			for _, node := range plan.Nodes {
				admitted := slices.ContainsFunc(c.pods, func(pod *corev1.Pod) bool {
					return pod.Spec.NodeName == node.Name && strings.Contains(strings.Join(plan.Shortfalls, " "), "/"+pod.Labels["app"]+"-")
				})
				if node.Action == v1alpha1.ActionKeep && w.Policy.Nodes.Survive != v1alpha1.SurviveNone && !admitted {
					failures++
					if !c.survives(node.Name) {
						t.Errorf("the pods of %s do not fit on the other kept nodes, and the plan does not say so", node.Name)
					}
				}
			}
		})
	}
	if retired < seeds || resized < seeds || failures < seeds/2 {
		t.Errorf("the clusters exercise too little: %d nodes retired, %d workloads resized, %d failures tried", retired, resized, failures)
	}
}

// checkSizes returns the number of workloads that changed.
func checkSizes(t *testing.T, w *randomCluster, plan *v1alpha1.Plan) (resized int) {
	t.Helper()
	var growth cluster.Amounts
	for _, workload := range plan.Workloads {
		if !workload.Changed {
			continue
		}
		resized++
		c := workload.Containers[0]
		before, after := amountsOf(c.Previous.Requests), amountsOf(c.Requests)
		limits := amountsOf(c.Limits)
		growth = growth.Plus(after.Minus(before).Times(workload.Replicas))
		guaranteed := after == limits
		for rule, holds := range map[string]bool{
			"no request is above its limit": after[cluster.Memory] <= limits[cluster.Memory] &&
				(c.Limits.CPU == nil || after[cluster.CPU] <= limits[cluster.CPU]),
			"no new limit is under a peak": c.Limits.Memory.Equal(*c.Previous.Limits.Memory) ||
				float64(limits[cluster.Memory]) >= w.peaks[workload.Name],
			"only critical becomes Guaranteed": guaranteed == (before == amountsOf(c.Previous.Limits) || workload.Class == v1alpha1.ClassCritical),
			"no CPU limit is added":            c.Limits.CPU == nil || c.Previous.Limits.CPU != nil || workload.Class == v1alpha1.ClassCritical,
			"the LimitRange holds": len(w.LimitRanges) == 0 ||
				(cluster.Amounts{100, 200 * cluster.MiB}.Within(after) && limits[cluster.Memory] <= 10*cluster.GiB),
		} {
			if !holds {
				t.Errorf("%s breaks the rule that %s: %+v", workload.Name, rule, c)
			}
		}
		for _, hpa := range workload.HPAs {
			r := cluster.Resource(slices.Index([]corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory}, hpa.Resource))
			if moved := float64(after[r]*int64(hpa.TargetPercent)) / float64(before[r]*int64(hpa.PreviousTargetPercent)); moved < 0.98 || moved > 1.02 {
				t.Errorf("the HPA of %s scales at %.2f times the load", workload.Name, moved)
			}
		}
	}
	if len(w.Quotas) > 0 && !growth.Within(cluster.Amounts{}) {
		t.Errorf("requests grow by %v in a namespace that is over its quota", growth)
	}
	return resized
}

func amountsOf(r v1alpha1.Resources) (amounts cluster.Amounts) {
	for i, q := range []*resource.Quantity{r.CPU, r.Memory} {
		if q != nil {
			amounts[i] = cluster.Resource(i).Amount(*q)
		}
	}
	return amounts
}

func shuffle[T any](w *randomCluster, items []T) {
	w.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
}

func TestOrderOfObjectsDoesNotMatter(t *testing.T) {
	for seed := range seeds / 3 {
		w := newRandomCluster(t, seed)
		want := makePlan(t, w.Builder)
		shuffle(w, w.Nodes)
		shuffle(w, w.Pods)
		shuffle(w, w.Controllers)
		shuffle(w, w.Budgets)
		shuffle(w, w.HPAs)
		shuffle(w, w.Claims)
		shuffle(w, w.Volumes)
		shuffle(w, w.CSINodes)
		if diff := cmp.Diff(want, makePlan(t, w.Builder)); diff != "" {
			t.Fatalf("seed %d gives another plan when shuffled:\n%s", seed, diff)
		}
	}
}

func TestTrimmedObjectsGiveTheSamePlan(t *testing.T) {
	for seed := range seeds / 3 {
		w := newRandomCluster(t, seed)
		want := makePlan(t, w.Builder)
		w.Objects = *cluster.Trim(&w.Objects)
		if diff := cmp.Diff(want, makePlan(t, w.Builder)); diff != "" {
			t.Fatalf("seed %d gives another plan when trimmed:\n%s", seed, diff)
		}
	}
}

// A large cluster takes the search's other path, which screens nodes instead of trying each.
func TestLargeClusterIsPackedTightly(t *testing.T) {
	b, random := fx.New(), rand.New(rand.NewPCG(1, 1))
	var millicores int
	for i, node := range b.AddNodes(200, "16/64Gi") {
		for j := range 4 {
			size := 250 * (1 + random.IntN(12))
			b.Deploy(fmt.Sprintf("w%d-%d", i, j), fx.Spec(fmt.Sprintf("%dm/2Gi", size), "-/-"), node.Name)
			millicores += size
		}
	}
	plan := makePlan(t, b)
	checkPlan(t, b, plan)
	if floor := float64(millicores) / 16000; float64(plan.After.Nodes) > 1.05*floor+1 {
		t.Errorf("kept %d nodes, and the requests fill %.1f", plan.After.Nodes, floor)
	}
}
