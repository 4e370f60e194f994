package karpenter

import (
	"flag"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/plan"
	"plimsoll.dev/plimsoll/internal/engine/policy"
	"plimsoll.dev/plimsoll/internal/fixture"
	"plimsoll.dev/plimsoll/internal/source/kube"
)

var seeds = flag.Int("seeds", 0, "compare this many seeded clusters with Karpenter, and print a table")

// comparison has hourly costs: those that the rehearsal predicts, and those on which Karpenter settles.
type comparison struct {
	predictedToday, realToday, predictedPlanned, realPlanned float64
	// ownChoice is that of the nodes that the planner would choose for the pods that Karpenter has at the end.
	ownChoice float64
}

func off(predicted, actual float64) float64 { return predicted/actual - 1 }

// seededCluster says what a seeded cluster runs, and which types it may have.
type seededCluster struct {
	seed        uint64
	deployments int
	// types are those of the catalog that the NodePool may buy at first.
	types   []string
	catalog []v1alpha1.InstanceType
}

// clusterOf returns one of three kinds of cluster. Karpenter settles in a slightly different place on every run, as names
// and ties fall. The first kind, a larger cluster of one family, varies least. In the second, the plan adds two families.
func clusterOf(seed uint64) seededCluster {
	highCPU := []string{"highcpu-2", "highcpu-4", "highcpu-8"}
	switch seed % 3 {
	case 0:
		return seededCluster{seed, 16, highCPU, catalog()[:len(highCPU)]}
	case 1:
		return seededCluster{seed, 8, highCPU, catalog()}
	default:
		return seededCluster{seed, 8, append(highCPU, "standard-2", "standard-4", "standard-8", "highmem-2", "highmem-4", "highmem-8"), catalog()}
	}
}

// compare lets Karpenter settle on a seeded cluster, carries out a plan, and lets it settle again.
func compare(t *testing.T, seeded seededCluster) (c comparison) {
	t.Helper()
	s := newSite(t, seeded.types...)
	workloads, usage := seededWorkloads(seeded.seed, seeded.deployments)
	rules := v1alpha1.Policy{Catalog: seeded.catalog}
	s.inputs = []string{"--policy", s.file("policy.json", s.json(rules)), "--usage", s.file("usage.csv", usage)}
	s.deploy(workloads)
	settled := func(hours v1alpha1.NodeHours) float64 { return hours.CostByHour[len(hours.CostByHour)-1] }

	s.setBudget([]string{"100%", "50%", "3"}[(seeded.seed+seeded.seed/3)%3])
	c.predictedToday = settled(s.plan().Bill.Today)
	c.realToday = s.settledCost()

	made := s.plan()
	c.predictedPlanned = settled(made.Bill.Planned)
	s.plimsoll("apply", "--plan", s.file("plan.json", s.json(made)), "--soak=0", "--confirm")
	for _, change := range made.TypeChanges {
		if patch := change.NodePool; patch != nil {
			s.kubectl("patch", "nodepool", patch.Object.Name, "--type=merge", "--patch="+s.json(patch.Manifest))
		}
	}
	c.realPlanned = s.settledCost()
	c.ownChoice = s.costOfOwnChoice(seeded.catalog)
	return c
}

// costOfOwnChoice plans the cluster as if its nodes were fixed, with no room for a failure, and returns the cost for an hour.
func (s *site) costOfOwnChoice(types []v1alpha1.InstanceType) float64 {
	s.Helper()
	client, err := kube.Connect(s.Context(), s.cp.Config)
	s.Check(err)
	objects, err := client.Objects(s.Context(), "")
	s.Check(err)
	for _, node := range objects.Nodes {
		node.Labels["group"] = node.Labels[cluster.NodePoolLabel]
		delete(node.Labels, cluster.NodePoolLabel)
	}
	rules, err := policy.New(v1alpha1.Policy{
		Catalog: types, Nodes: v1alpha1.NodePolicy{Survive: v1alpha1.SurviveNone, EmptyZones: true, PoolLabel: "group"},
	})
	s.Check(err)
	made, err := plan.Make(cluster.Build(objects), nil, rules, plan.Options{})
	s.Check(err)
	return made.Document.After.MonthlyCost / policy.HoursPerMonth
}

// agrees reports whether both predictions are within 10% of Karpenter's costs.
func (c comparison) agrees() bool {
	return math.Abs(off(c.predictedToday, c.realToday)) <= 0.1 && math.Abs(off(c.predictedPlanned, c.realPlanned)) <= 0.1
}

func TestTheSettledCostIsKarpenters(t *testing.T) {
	t.Parallel()
	c := compare(t, clusterOf(0))
	t.Logf("%+v", c)
	if !c.agrees() {
		t.Error("a prediction is more than 10% away from Karpenter's cost")
	}
	if c.realPlanned > 0.8*c.realToday {
		t.Errorf("the plan saves too little under Karpenter: %+v", c)
	}
}

// TestSeededClusters is the benchmark. It is a test so that its clusters, which mostly wait, can run side by side.
func TestSeededClusters(t *testing.T) {
	if *seeds == 0 {
		t.Skip("it runs with -seeds")
	}
	rows := make([]string, *seeds)
	var agreeing atomic.Int32
	t.Cleanup(func() {
		fmt.Println("seed  today: predicted    real    off  planned: predicted    real    off  our types  over Karpenter's")
		fmt.Print(strings.Join(rows, ""))
		fmt.Printf("%d of %d clusters are within 10%% on both sides\n", agreeing.Load(), *seeds)
		if int(agreeing.Load()) < min(5, *seeds) {
			t.Error("the target is five")
		}
	})
	for seed := range rows {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			c := compare(t, clusterOf(uint64(seed)))
			if c.agrees() {
				agreeing.Add(1)
			}
			rows[seed] = fmt.Sprintf("%4d %17.3f %7.3f %+5.1f%% %19.3f %7.3f %+5.1f%% %10.3f %+16.1f%%\n", seed,
				c.predictedToday, c.realToday, 100*off(c.predictedToday, c.realToday),
				c.predictedPlanned, c.realPlanned, 100*off(c.predictedPlanned, c.realPlanned), c.ownChoice, 100*off(c.ownChoice, c.realPlanned))
		})
	}
}

// The members select a label of today's NodePool, and the nodes start with a taint.
func TestKarpenterStartsNodesUnderGeneratedNodePools(t *testing.T) {
	t.Parallel()
	s := newSite(t, "standard-4")
	b := fixture.New()
	rules := v1alpha1.Policy{Pools: v1alpha1.PoolPolicy{AdoptSplit: true}, Nodes: v1alpha1.NodePolicy{Survive: v1alpha1.SurviveNone}}
	for name, class := range map[string]v1alpha1.Class{"ledger": v1alpha1.ClassCritical, "cache": v1alpha1.ClassMemoryHeavy, "web": v1alpha1.ClassService} {
		w := b.Deploy(name, fixture.Spec("1/2Gi", "1/2Gi"))
		w.Replicas = new(int32(2))
		w.Template.Spec.NodeSelector = map[string]string{"team": "shop"}
		rules.Workloads = append(rules.Workloads, v1alpha1.WorkloadRule{Name: name, Class: class})
	}
	b.Deploy("filler", fixture.Spec("3/1Gi", "-/-")).Replicas = new(int32(8))
	s.deploy(b)
	s.kubectl("delete", "deployment", "-n", fixture.Namespace, "filler", "--cascade=foreground")
	s.inputs = []string{"--policy", s.file("policy.json", s.json(rules)), "--prometheus=none"}

	split := s.plan().Proposals.Split
	if split == nil || !split.Adopted {
		t.Fatalf("the split is not adopted: %+v", split)
	}
	for _, change := range split.Changes {
		switch ref := change.Object; {
		case change.Topic != v1alpha1.TopicPool:
		case change.Action == v1alpha1.ChangeCreate:
			s.kubectl("create", "-f", s.file("new.json", s.json(change.Manifest)))
		case change.Action == v1alpha1.ChangePatch:
			s.kubectl("patch", ref.Kind, ref.Name, "-n", ref.Namespace, "--patch="+s.json(change.Manifest))
		}
	}
	for app, want := range map[string]string{"ledger": "plimsoll-isolated", "cache": "plimsoll-mem-heavy"} {
		s.Await(func() error {
			pods, err := s.cp.Client.CoreV1().Pods(fixture.Namespace).List(s.Context(), metav1.ListOptions{LabelSelector: "app=" + app})
			s.Check(err)
			if len(pods.Items) != 2 || slices.ContainsFunc(pods.Items, func(pod corev1.Pod) bool {
				return pod.Status.Phase != corev1.PodRunning || pod.Spec.NodeSelector[v1alpha1.PoolKey] == "" ||
					s.Node(pod.Spec.NodeName).Labels[cluster.NodePoolLabel] != want
			}) {
				return fmt.Errorf("the pods of %s do not all run in NodePool %s", app, want)
			}
			return nil
		})
	}
}
