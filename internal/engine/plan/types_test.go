package plan_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	fx "plimsoll.dev/plimsoll/internal/fixture"
)

const nodeGroupLabel = "eks.amazonaws.com/nodegroup"

// memoryBound returns twelve high-CPU nodes that are full by memory, with a fifth of their CPU requested, and a catalog.
func memoryBound() (*fx.Builder, *fx.Workload) {
	b := fx.New()
	b.Grid.Steps = int(8 * fx.Day / b.Grid.Step)
	b.Policy.Catalog = fx.Catalog("6i")
	var names []string
	for _, node := range b.AddNodesOf(12, b.Policy.Catalog[2]) {
		node.Labels[nodeGroupLabel] = "apps"
		names = append(names, node.Name)
	}
	b.Add("DaemonSet", "agent", fx.Spec("200m/1Gi", "-/-"), names...).Use(fx.Flat(0.18, 950))
	return b, b.Deploy("web", fx.Spec("500m/5Gi", "-/-"), slices.Repeat(names, 5)...).Use(fx.Flat(0.45, 4700))
}

func newTypes(plan *v1alpha1.Plan) (types []string) {
	for _, node := range plan.NewNodes {
		types = append(types, node.InstanceType)
	}
	return slices.Compact(slices.Sorted(slices.Values(types)))
}

// withNewNodes returns a cluster and a plan in which the new nodes exist, with their DaemonSet pods, and are kept.
// It shares no code with the planner, so that the naive checker can judge a change of types.
func withNewNodes(b *fx.Builder, plan *v1alpha1.Plan) (*fx.Builder, *v1alpha1.Plan) {
	b, plan = new(*b), new(*plan)
	for _, added := range plan.NewNodes {
		t := b.Policy.Catalog[slices.IndexFunc(b.Policy.Catalog, func(t v1alpha1.InstanceType) bool { return t.Name == added.InstanceType })]
		node := b.Nodes[slices.IndexFunc(b.Nodes, func(n *corev1.Node) bool { return n.Name == added.Like })].DeepCopy()
		node.Name = added.Name
		node.Spec.Unschedulable = false
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool { return strings.HasPrefix(t.Key, "node.kubernetes.io/") })
		node.Labels[corev1.LabelHostname] = added.Name
		if node.Labels[corev1.LabelInstanceTypeStable] != t.Name {
			node.Labels[corev1.LabelInstanceTypeStable] = t.Name
			delete(node.Labels, nodeGroupLabel)
			node.Status.Allocatable[corev1.ResourceCPU], node.Status.Allocatable[corev1.ResourceMemory] = t.CPU, t.Memory
			node.Status.Allocatable[corev1.ResourcePods] = *resource.NewQuantity(int64(t.Pods), resource.DecimalSI)
		}
		b.Nodes = append(slices.Clip(b.Nodes), node)
		plan.Nodes = append(slices.Clip(plan.Nodes), v1alpha1.NodePlan{Name: node.Name, Action: v1alpha1.ActionKeep, Reason: "it is new"})
		for _, pod := range b.Pods {
			if pod.Spec.NodeName == added.Like && ownerKind(pod) == "DaemonSet" {
				pod = pod.DeepCopy()
				pod.Name += added.Name
				pod.Spec.NodeName = added.Name
				b.Pods = append(slices.Clip(b.Pods), pod)
			}
		}
	}
	return b, plan
}

func checkWithNewNodes(t *testing.T, b *fx.Builder, plan *v1alpha1.Plan) *checker {
	t.Helper()
	b, plan = withNewNodes(b, plan)
	return checkPlan(t, b, plan)
}

func TestMemoryBoundPodsGetMemoryRichNodes(t *testing.T) {
	b, _ := memoryBound()
	plan := makeRehearsed(t, b)
	c := checkWithNewNodes(t, b, plan)
	if types := newTypes(plan); len(types) == 0 || slices.ContainsFunc(types, func(name string) bool { return !strings.HasPrefix(name, "r6i.") }) {
		t.Fatalf("the new nodes are %v", types)
	}
	if plan.Unsafe() || plan.After.MonthlyCost > 0.5*plan.Before.MonthlyCost || plan.Saving.Nodes != 12 {
		t.Errorf("the verdict is %s, the cost %.0f of %.0f, and %d nodes go", plan.Rehearsal.Verdict, plan.After.MonthlyCost, plan.Before.MonthlyCost, plan.Saving.Nodes)
	}
	s := plan.Saving
	requireNear(t, "the saving", s.Monthly, plan.Before.MonthlyCost-plan.After.MonthlyCost, 0.011)
	requireNear(t, "the sum of its parts", s.FromSizes.Monthly+s.FromPacking.Monthly+s.FromInstanceTypes.Monthly, s.Monthly, 0.011)
	zones := map[string]bool{}
	for name, node := range c.kept {
		zones[node.Labels[corev1.LabelTopologyZone]] = true
		if !c.survives(name) {
			t.Errorf("the pods of %s have nowhere to go if it fails", name)
		}
	}
	if len(zones) != 3 || len(plan.TypeChanges) != 1 || len(plan.TypeChanges[0].NodeGroups) == 0 {
		t.Errorf("the nodes are in %v, and the changes are %+v", slices.Collect(maps.Keys(zones)), plan.TypeChanges)
	}
	if again := rehearse(t, b, plan); again.Planned.Totals.MonthlyCost != plan.Rehearsal.Planned.MonthlyCost || again.Verdict != v1alpha1.VerdictSafe {
		t.Errorf("the saved plan plays as %+v, and the plan itself as %+v", again.Planned.Totals, plan.Rehearsal.Planned)
	}
}

func TestWhichTypesMayBeChosen(t *testing.T) {
	cheaper := func(types []v1alpha1.InstanceType, arch string) []v1alpha1.InstanceType {
		for i := range types {
			types[i].PricePerHour /= 2
			types[i].Arch = arch
		}
		return types
	}
	for name, tt := range map[string]struct {
		change func(b *fx.Builder, web *fx.Workload)
		// prefix starts the name of each new type. It is "" if no type may change.
		prefix, warning string
	}{
		"the generation and vendor in use": {func(*fx.Builder, *fx.Workload) {}, "r6i.", ""},
		"more, if the policy allows it":    {func(b *fx.Builder, _ *fx.Workload) { b.Policy.Nodes.InstanceTypes.Allow = []string{"*6a.*", "*6g.*"} }, "r6a.", ""},
		"less, if it denies it":            {func(b *fx.Builder, _ *fx.Workload) { b.Policy.Nodes.InstanceTypes.Deny = []string{"r*"} }, "m6i.", ""},
		"none, if it denies all":           {func(b *fx.Builder, _ *fx.Workload) { b.Policy.Nodes.InstanceTypes.Deny = []string{"*"} }, "", ""},
		"none for pods that select their node group": {func(_ *fx.Builder, web *fx.Workload) {
			for _, pod := range web.Pods {
				pod.Spec.NodeSelector = map[string]string{nodeGroupLabel: "apps"}
			}
		}, "", ""},
		"none on which a DaemonSet would not run": {func(b *fx.Builder, _ *fx.Workload) {
			b.Controllers[0].Template.Spec.NodeSelector = map[string]string{nodeGroupLabel: "apps"}
		}, "", "DaemonSet shop/agent would not run on them"},
		"with a warning if the prices are in another unit": {func(b *fx.Builder, _ *fx.Workload) {
			b.Policy.Prices = v1alpha1.Prices{Currency: "JPY", CoreHour: new(5.0), GiBHour: new(0.6)}
		}, "r6i.", "Are both hourly, and in JPY?"},
		"none with too few pod slots": {func(b *fx.Builder, _ *fx.Workload) {
			for i := range b.Policy.Catalog {
				b.Policy.Catalog[i].Pods = 2
			}
		}, "", ""},
		"none for spot with no spot prices": {func(b *fx.Builder, _ *fx.Workload) {
			for _, node := range b.Nodes {
				node.Labels["eks.amazonaws.com/capacityType"] = "SPOT"
			}
		}, "", "no spot price is known"},
		"none if today's type has no price": {func(b *fx.Builder, _ *fx.Workload) { b.Policy.Catalog = b.Policy.Catalog[3:] }, "", "lacks its type c6i.4xlarge"},
		"none without a catalog":            {func(b *fx.Builder, _ *fx.Workload) { b.Policy.Catalog = nil }, "", "ratio of memory to CPU is 10.7 GiB a core, and the nodes' is 2.0"},
	} {
		t.Run(name, func(t *testing.T) {
			b, web := memoryBound()
			b.Policy.Catalog = slices.Concat(b.Policy.Catalog, cheaper(fx.Catalog("6a"), "amd64"), cheaper(fx.Catalog("5"), "amd64"), cheaper(fx.Catalog("6g"), "arm64"))
			tt.change(b, web)
			plan := makePlan(t, b)
			types := newTypes(plan)
			if (len(types) == 0) != (tt.prefix == "") || slices.ContainsFunc(types, func(name string) bool { return !strings.HasPrefix(name, tt.prefix) }) {
				t.Errorf("the new types are %v, want %q", types, tt.prefix)
			}
			if !warns(plan, tt.warning) {
				t.Errorf("%q is missing from %q", tt.warning, plan.Warnings)
			}
		})
	}
}

func TestArmAndSpotAreOnlyOptions(t *testing.T) {
	b, web := memoryBound()
	arm := fx.Catalog("6g")
	for i := range arm {
		arm[i].Arch = "arm64"
		arm[i].PricePerHour *= 0.8
		b.Policy.Catalog[i].SpotPricePerHour = 0.4 * b.Policy.Catalog[i].PricePerHour
	}
	b.Policy.Catalog = append(b.Policy.Catalog, arm...)
	plan := makePlan(t, b)
	if len(plan.Options) != 2 || plan.Options[0].Kind != "arm64" || plan.Options[1].Kind != "spot" || plan.NewNodes[0].CapacityType != cluster.OnDemand {
		t.Fatalf("got the options %+v, and the nodes %+v", plan.Options, plan.NewNodes)
	}
	requireNear(t, "the share that arm64 saves", plan.Options[0].Monthly/plan.After.MonthlyCost, 0.2, 0.04)
	requireNear(t, "the share that spot saves", plan.Options[1].Monthly/plan.After.MonthlyCost, 0.6, 0.1)

	for _, node := range b.Nodes {
		node.Labels[corev1.LabelArchStable] = "amd64"
	}
	for _, pod := range web.Pods {
		pod.Spec.NodeSelector = map[string]string{corev1.LabelArchStable: "amd64"}
	}
	if options := makePlan(t, b).Options; len(options) != 1 || options[0].Kind != "spot" {
		t.Errorf("pods that select amd64 get the options %+v", options)
	}
}

func TestKarpenterIsAllowedTheNewTypes(t *testing.T) {
	b, _ := memoryBound()
	const category = "karpenter.k8s.aws/instance-category"
	for _, node := range b.Nodes {
		node.Labels[category] = "c"
	}
	b.AddNodePool("main", b.Nodes...).Spec.Template.Spec.Requirements = []cluster.NodeRequirement{
		{Key: category, Operator: "In", Values: []string{"c"}},
		{Key: "karpenter.k8s.aws/instance-cpu", Operator: "Gt", Values: []string{"4"}},
	}
	plan := makeRehearsed(t, b)
	if len(plan.TypeChanges) != 1 || plan.TypeChanges[0].NodePool == nil || slices.Contains(newTypes(plan), "r6i.xlarge") {
		t.Fatalf("got the changes %+v", plan.TypeChanges)
	}
	patch := plan.TypeChanges[0].NodePool
	if got := text(t, patch.Manifest); !strings.Contains(got, `["c","r"]`) || !strings.Contains(got, `"Gt"`) || strings.Contains(text(t, patch.Rollback), `"r"`) {
		t.Errorf("the patch is %s", got)
	}
	if plan.Unsafe() || plan.Saving.FromInstanceTypes.Monthly < 0.3*plan.Before.MonthlyCost {
		t.Errorf("the verdict is %s, and the saving %+v of %.0f", plan.Rehearsal.Verdict, plan.Saving, plan.Before.MonthlyCost)
	}
	requireNear(t, "the saved plan's cost", rehearse(t, b, plan).Bill.Planned.MonthlyCost, plan.After.MonthlyCost, 0)
}

func TestUnderClusterAutoscalerTheUserReplacesTheNodes(t *testing.T) {
	b, _ := memoryBound()
	underClusterAutoscaler(b, 3)
	plan := makeRehearsed(t, b)
	if len(plan.NewNodes) == 0 || slices.ContainsFunc(plan.Nodes, func(n v1alpha1.NodePlan) bool { return n.LeftToAutoscaler() }) {
		t.Fatalf("got %s", verdicts(plan))
	}
	for _, kind := range plan.Bill.Planned.Kinds {
		if strings.HasPrefix(kind.InstanceType, "c6i") && kind.MeanNodes > 0 {
			t.Errorf("the old type still runs: %+v", kind)
		}
	}
}

func TestGPUNodesKeepTheirGPUs(t *testing.T) {
	b := fx.New()
	gpuType := func(name string, cores, gpus int64) v1alpha1.InstanceType {
		t := fx.InstanceType(name, cores, 4*cores)
		t.GPUs = gpus
		t.PricePerHour += 0.5 * float64(gpus)
		return t
	}
	otherModel := gpuType("g4dn.xlarge", 4, 1)
	otherModel.PricePerHour /= 2
	b.Policy.Catalog = append(fx.Catalog("6i"), gpuType("g5.xlarge", 4, 1), gpuType("g5.8xlarge", 32, 1), otherModel)
	b.Policy.Nodes.Survive = v1alpha1.SurviveNone
	for _, node := range b.AddNodesOf(3, gpuType("g5.8xlarge", 32, 1)) {
		node.Status.Allocatable[nvidiaGPU] = resource.MustParse("1")
	}
	spec := fx.Spec("1/4Gi", "-/-")
	spec.Containers[0].Resources.Requests[nvidiaGPU] = resource.MustParse("1")
	b.Deploy("model", spec, "n1", "n2", "n3")
	plan := makePlan(t, b)
	checkWithNewNodes(t, b, plan)
	if !slices.Equal(newTypes(plan), []string{"g5.xlarge"}) || len(plan.NewNodes) != 3 {
		t.Errorf("got %+v", plan.NewNodes)
	}
}

// A pod's request would fit on a node of 4 cores, but its daily peak would not.
func TestNoNodeIsTooSmallForAPodsPeak(t *testing.T) {
	b, _ := memoryBound()
	b.Policy.Workloads = []v1alpha1.WorkloadRule{{Name: "report", Exclude: new(true)}}
	b.Deploy("report", fx.Spec("100m/1Gi", "-/-"), "n1").Use(fx.Flat(0.05, 500).Between(fx.Day, fx.Day+time.Hour, fx.Sample{Cores: 9, MiB: 500}))
	if types := newTypes(makePlan(t, b)); !slices.Equal(types, []string{"r6i.4xlarge"}) {
		t.Errorf("the new types are %v", types)
	}
}

func TestPlansWithACatalogPassANaiveChecker(t *testing.T) {
	const clusters = 60
	var changed int
	for seed := range clusters {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w := newRandomCluster(t, seed)
			w.Policy.Catalog = []v1alpha1.InstanceType{fx.InstanceType("small", 4, 16), fx.InstanceType("lean", 8, 16), fx.InstanceType("rich", 8, 64)}
			for _, node := range w.Nodes {
				size := node.Status.Allocatable
				today := fx.InstanceType(fmt.Sprintf("old-%s-%s", size.Cpu(), size.Memory()), size.Cpu().Value(), size.Memory().Value()/cluster.GiB)
				today.PricePerHour *= 1.5
				node.Labels[corev1.LabelInstanceTypeStable] = today.Name
				if !slices.ContainsFunc(w.Policy.Catalog, func(t v1alpha1.InstanceType) bool { return t.Name == today.Name }) {
					w.Policy.Catalog = append(w.Policy.Catalog, today)
				}
			}
			plan := makeRehearsed(t, w.Builder)
			checkWithNewNodes(t, w.Builder, plan)
			w.Policy.Nodes.InstanceTypes.Deny = []string{"*"}
			without := makeRehearsed(t, w.Builder)
			if plan.Unsafe() || plan.After.MonthlyCost > without.After.MonthlyCost {
				t.Errorf("it costs %.0f, against %.0f with today's types, and the rehearsal is %+v", plan.After.MonthlyCost, without.After.MonthlyCost, plan.Rehearsal)
			}
			changed += min(1, len(plan.NewNodes))
		})
	}
	if changed < clusters/3 {
		t.Errorf("only %d clusters change their types", changed)
	}
}

// Karpenter replaces a node only by one cheaper node, and from the NodePool of the highest weight that can hold the pods.
func TestKarpenterCanReachTheNewTypes(t *testing.T) {
	for _, heavierPool := range []bool{false, true} {
		b, _ := memoryBound()
		only := func(instanceType string) []cluster.NodeRequirement {
			return []cluster.NodeRequirement{{Key: corev1.LabelInstanceTypeStable, Operator: "In", Values: []string{instanceType}}}
		}
		b.AddNodePool("main", b.Nodes...).Spec.Template.Spec.Requirements = only("c6i.4xlarge")
		if heavierPool {
			first := b.AddNodePool("first")
			first.Spec.Weight = 100
			b.Policy.Catalog = append(b.Policy.Catalog, fx.InstanceType("c6i.8xlarge", 32, 64))
			first.Spec.Template.Spec.Requirements = only("c6i.8xlarge")
		}
		saving := makeRehearsed(t, b).Saving
		if (saving.FromInstanceTypes.Monthly > 0) == heavierPool {
			t.Errorf("with a heavier pool of costly nodes (%t), the saving is %+v", heavierPool, saving)
		}
	}
}
