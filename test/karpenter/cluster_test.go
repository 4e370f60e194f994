package karpenter

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/cli"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/fixture"
	"plimsoll.dev/plimsoll/test/lab"
)

func TestMain(m *testing.M) {
	ctrllog.SetLogger(logr.Discard())
	os.Exit(lab.InLoopbackNetwork(m))
}

// catalog returns three families in four sizes. The provider reserves 100m and 10Mi on each.
func catalog() (types []v1alpha1.InstanceType) {
	for family, gibPerCore := range []int64{2, 4, 8} {
		for _, cores := range []int64{2, 4, 8, 16} {
			capacity := cluster.Amounts{cores * cluster.Core, cores * gibPerCore * cluster.GiB}
			types = append(types, v1alpha1.InstanceType{
				Name: fmt.Sprintf("%s-%d", []string{"highcpu", "standard", "highmem"}[family], cores), Arch: "amd64", Pods: 30,
				CPU: *capacity.Total().CPU, Memory: *capacity.Total().Memory, Allocatable: capacity.Minus(cluster.Amounts{100, 10 * cluster.MiB}).Total(),
				PricePerHour: float64(cores) * (0.032 + 0.004*float64(gibPerCore)),
			})
		}
	}
	return types
}

// site is a control plane on which Karpenter runs, with one NodePool, "main".
type site struct {
	*lab.Site
	lab       *lab.Lab
	cp        *lab.ControlPlane
	karpenter *lab.RunningKarpenter
	// inputs are the flags for the policy and the usage history.
	inputs []string
}

// newSite starts a cluster with no nodes. Its NodePool may buy the types, and consolidates nothing until setBudget is called.
func newSite(tb testing.TB, types ...string) *site {
	tb.Helper()
	s := &site{lab: lab.ForTest(tb, lab.Etcd, lab.APIServer, lab.Scheduler, lab.ControllerManager, lab.Kubectl, lab.Karpenter)}
	var err error
	s.cp, err = s.lab.StartControlPlane(tb.Context())
	if err != nil {
		tb.Fatal(err)
	}
	s.Site = lab.NewSite(tb, s.cp)
	var machines sync.WaitGroup
	tb.Cleanup(machines.Wait)
	machines.Go(func() { _ = s.cp.PlayKubelets(tb.Context()) }) // Without it, the test fails by itself.
	machines.Go(func() { s.cp.PlayMachines(tb.Context(), catalog()) })
	s.Check(s.cp.StartRollouts(tb.Context(), &cluster.Objects{}))
	s.karpenter, err = s.cp.StartKarpenter(tb.Context(), catalog(), []string{"z1", "z2"})
	s.Check(err)
	s.kubectl("create", "-f", s.file("pool.yaml", fmt.Sprintf(`
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: main}
spec:
  disruption: {consolidateAfter: 0s, budgets: [{nodes: "0"}]}
  template:
    metadata: {labels: {team: shop}}
    spec:
      nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: %s}
      startupTaints: [{key: %s, effect: NoSchedule}]
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        - {key: node.kubernetes.io/instance-type, operator: In, values: [%s]}
`, lab.KarpenterClass, lab.StartupTaint, strings.Join(types, ", "))))
	return s
}

func (s *site) file(name, content string) string {
	s.Helper()
	path := filepath.Join(s.TempDir(), name)
	s.Check(os.WriteFile(path, []byte(content), 0o600))
	return path
}

func (s *site) json(value any) string {
	s.Helper()
	text, err := json.Marshal(value)
	s.Check(err)
	return string(text)
}

func (s *site) kubectl(args ...string) {
	s.Helper()
	_, err := s.lab.Output(s.Context(), s.lab.Dir, lab.Kubectl, args...)
	s.Check(err)
}

func (s *site) setBudget(nodes string) {
	s.Helper()
	s.kubectl("patch", "nodepool", "main", "--type=merge", `--patch={"spec": {"disruption": {"budgets": [{"nodes": "`+nodes+`"}]}}}`)
}

func (s *site) plimsoll(args ...string) []byte {
	s.Helper()
	var out, errs bytes.Buffer
	args = slices.Concat([]string{"plimsoll"}, args, []string{"--kubeconfig", s.cp.Kubeconfig})
	if code := cli.Main(s.Context(), args, nil, &out, &errs); code != 0 {
		s.Fatalf("%v exits with %d\n%s%s", args, code, &out, &errs)
	}
	return out.Bytes()
}

func (s *site) plan() *v1alpha1.Plan {
	s.Helper()
	var plan v1alpha1.Plan
	s.Check(json.Unmarshal(s.plimsoll(append([]string{"plan", "-o", "json"}, s.inputs...)...), &plan))
	return &plan
}

// deploy creates a builder's workloads, a few at a time so that Karpenter buys nodes of several types, and waits until they run.
func (s *site) deploy(b *fixture.Builder) {
	s.Helper()
	s.Check(s.cp.Create(s.Context(), &cluster.Objects{Namespaces: b.Namespaces}))
	for _, budget := range b.Budgets {
		s.Check(s.API.Create(s.Context(), budget))
	}
	for controllers := range slices.Chunk(b.Controllers, 3) {
		s.Check(s.cp.Create(s.Context(), &cluster.Objects{Controllers: controllers}))
		for _, c := range controllers {
			if c.Kind == "Deployment" {
				s.kubectl("rollout", "status", "-n", c.Namespace, "deployment/"+c.Name, "--timeout=3m")
			}
		}
	}
}

// state returns the sorted names of the nodes, what they cost for an hour, and whether Karpenter or the scheduler is changing anything.
func (s *site) state() (names []string, hourly float64, changing bool) {
	s.Helper()
	nodes, err := s.cp.Client.CoreV1().Nodes().List(s.Context(), metav1.ListOptions{})
	s.Check(err)
	pending, err := s.cp.Client.CoreV1().Pods("").List(s.Context(), metav1.ListOptions{FieldSelector: "status.phase=Pending"})
	s.Check(err)
	types := catalog()
	for _, node := range nodes.Items {
		instanceType := node.Labels[corev1.LabelInstanceTypeStable]
		names = append(names, instanceType+"/"+node.Name)
		hourly += types[slices.IndexFunc(types, func(t v1alpha1.InstanceType) bool { return t.Name == instanceType })].PricePerHour
		changing = changing || node.DeletionTimestamp != nil || slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool {
			return strings.HasPrefix(t.Key, "karpenter.sh/")
		})
	}
	slices.Sort(names)
	return names, hourly, changing || slices.ContainsFunc(pending.Items, func(pod corev1.Pod) bool { return pod.OwnerReferences[0].Kind != "DaemonSet" })
}

// settledCost waits until Karpenter has looked at the same nodes several times and done nothing, and returns their cost for an hour.
func (s *site) settledCost() float64 {
	s.Helper()
	// A node that has just been given pods is left alone for as long as one scan takes, and the scan under way may have begun earlier.
	const quietScans, patience = 3, 12 * time.Minute
	var last []string
	var since int
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); <-ticker.C {
		scans, err := s.karpenter.Scans(s.Context())
		s.Check(err)
		names, hourly, changing := s.state()
		if changing || !slices.Equal(names, last) {
			last, since = names, scans
		} else if scans-since >= quietScans {
			s.Logf("Karpenter has settled on %v", names)
			return hourly
		}
	}
	s.Fatalf("after %s Karpenter has not settled: %v", patience, last)
	return 0
}

// seededWorkloads returns a DaemonSet and at least eight Deployments. One keeps its replicas apart, one has a tight disruption budget, and
// one may not be disrupted. It also returns a history in which all but that one use far less than they request.
func seededWorkloads(seed uint64, deployments int) (b *fixture.Builder, usage string) {
	random := rand.New(rand.NewPCG(seed, 0))
	b = fixture.New()
	b.Add("DaemonSet", "agent", fixture.Spec("100m/128Mi", "-/-"))
	rows := []string{"timestamp,namespace,pod,container,cpu_cores,memory_bytes,owner_kind,owner_name"}
	for i := range deployments {
		millicores, mib := 250*(2+random.IntN(7)), 512*(2+random.IntN(7))
		w := b.Deploy(fmt.Sprint("app", i), fixture.Spec(fmt.Sprintf("%dm/%dMi", millicores, mib), "-/-"))
		w.Replicas = new(3 + random.Int32N(6))
		switch i {
		case 0:
			w.Replicas = new(int32(3))
			w.Template.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
				RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{LabelSelector: w.Selector, TopologyKey: corev1.LabelHostname}},
			}}
		case 3:
			w.Budget(fmt.Sprint(*w.Replicas - 1))
		case 7:
			w.Replicas = new(int32(1))
			w.Template.Annotations = map[string]string{"karpenter.sh/do-not-disrupt": "true"}
			continue
		}
		if i != 3 { // Without a budget, Karpenter may evict all replicas at once, and a plan that leads to that is withdrawn.
			w.Budget("1")
		}
		cores, bytes := float64(millicores)/1000*(0.15+0.25*random.Float64()), float64(mib)*cluster.MiB*(0.4+0.3*random.Float64())
		for hour := range 8 * 24 {
			at := time.Now().Truncate(time.Hour).Add(time.Duration(-hour) * time.Hour).Format(time.RFC3339)
			for replica := range *w.Replicas {
				rows = append(rows, fmt.Sprintf("%s,shop,%s-old%d,app,%.3f,%.0f,Deployment,%[2]s", at, w.Name, replica, cores, bytes))
			}
		}
	}
	return b, strings.Join(rows, "\n")
}
