package plan_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	fx "plimsoll.dev/plimsoll/internal/fixture"
)

const (
	untidySeeds  = 120
	untidyDays   = 10
	capacityType = "karpenter.sh/capacity-type"
	nvidiaGPU    = "nvidia.com/gpu"
)

// untidyCluster is a random cluster whose pods come and go, and which mixes platforms and
// work that must not be disturbed. It notes the truth that the checker needs as it is made.
type untidyCluster struct {
	*randomCluster
	testing.TB
	// absent holds the pods that ran only at other times.
	absent []absentPod
	// held names the nodes that must stay, and fixed the pods that must not move.
	held, fixed []string
	// leastLimit and leastCPU give the lowest memory limit and CPU request that a workload may get.
	leastLimit, leastCPU map[string]int64
}

type absentPod struct {
	pod  *corev1.Pod
	runs fx.Curve
}

func newUntidyCluster(tb testing.TB, seed int) *untidyCluster {
	tb.Helper()
	w := &untidyCluster{TB: tb, leastLimit: map[string]int64{}, leastCPU: map[string]int64{}}
	w.randomCluster = &randomCluster{Builder: fx.New(), Rand: rand.New(rand.NewPCG(uint64(seed), 2))}
	w.Grid.Step = time.Hour
	w.Grid.Steps = untidyDays * 24
	w.Policy.Preset = pick(w.randomCluster, v1alpha1.PresetSafe, v1alpha1.PresetBalanced, v1alpha1.PresetDense)
	w.Policy.Nodes.Survive = pick(w.randomCluster, v1alpha1.SurviveNone, v1alpha1.SurviveNode)
	w.addNodes()
	for i := range 4 + w.IntN(5) {
		w.addService(fmt.Sprint("svc", i))
	}
	kinds := []func(string){
		w.addDaytimeDeployment, w.addCronJob, w.addCronJob, w.addBuilds, w.addTraining,
		w.addUnrepeatableWork, w.addOrphanedVolume, w.addPlaceholder,
	}
	for i := range 3 + w.IntN(5) {
		pick(w.randomCluster, kinds...)(fmt.Sprint("other", i))
	}
	return w
}

// addNodes adds a majority of on-demand amd64 Linux nodes, and up to two of each other kind.
func (w *untidyCluster) addNodes() {
	add := func(count int, key, value string) []*corev1.Node {
		nodes := w.AddNodes(count, pick(w.randomCluster, "8/32Gi", "16/32Gi"))
		for _, node := range nodes {
			node.Labels[corev1.LabelOSStable] = "linux"
			node.Labels[corev1.LabelArchStable] = "amd64"
			node.Labels[capacityType] = "on-demand"
			node.Labels[key] = value
		}
		return nodes
	}
	add(7+w.IntN(5), "pool", "main")
	add(w.IntN(3), corev1.LabelOSStable, "windows")
	add(w.IntN(3), corev1.LabelArchStable, "arm64")
	add(w.IntN(3), capacityType, "spot")
	for _, node := range add(2, "pool", "gpu") {
		node.Status.Allocatable[nvidiaGPU] = resource.MustParse("1")
		node.Spec.Taints = []corev1.Taint{{Key: nvidiaGPU, Effect: corev1.TaintEffectNoSchedule}}
	}
}

// place adds a workload whose pods run on random nodes that have room.
func (w *untidyCluster) place(kind, name string, spec corev1.PodSpec, replicas int) *fx.Workload {
	judge := &checker{TB: w.TB, Builder: w.Builder, pods: slices.Clone(w.Pods)}
	var nodes []string
	for len(nodes) < replicas {
		pod, node := &corev1.Pod{Spec: spec}, pick(w.randomCluster, w.Nodes...)
		if judge.refusal(pod, node) == "" {
			pod.Spec.NodeName = node.Name
			judge.pods = append(judge.pods, pod)
			nodes = append(nodes, node.Name)
		}
	}
	return w.Add(kind, name, spec, nodes...)
}

func (w *untidyCluster) addService(name string) {
	spec := fx.Spec("2/4Gi", pick(w.randomCluster, "2/4Gi", "-/4Gi", "-/8Gi"))
	if w.oneIn(3) {
		spec.Containers[0].Env = []corev1.EnvVar{{Name: "GOMEMLIMIT", Value: "3GiB"}}
		w.leastLimit[name] = 3 * cluster.GiB
	}
	service := w.place("Deployment", name, spec, 1+w.IntN(3))
	cores, mib := pick(w.randomCluster, 0.1, 0.3, 0.4), pick(w.randomCluster, 300.0, 800, 1200)
	w.leastLimit[name] = max(w.leastLimit[name], int64(mib)*cluster.MiB)
	switch w.IntN(3) {
	case 0: // A release triples its use.
		service.Use(fx.Flat(cores, mib).Between(time.Duration(6+w.IntN(4))*fx.Day, untidyDays*fx.Day, fx.Sample{Cores: 3 * cores, MiB: mib}))
		w.leastCPU[name] = int64(3 * cores * cluster.Core)
	case 1: // Its first pod is the leader.
		for i, pod := range service.Pods {
			w.Record(seriesOf(pod.Name), fx.Flat([]float64{3 * cores, 0.01, 0.01}[i], mib))
		}
		w.leastCPU[name] = int64(3 * cores * cluster.Core)
	default:
		service.Use(fx.Daily(float64(w.IntN(24)), 3*cores, mib))
	}
}

// addAbsent records pods of a workload that has none now.
func (w *untidyCluster) addAbsent(kind, name string, pods, day, hour int) *fx.Workload {
	cores := pick(w.randomCluster, 1, 2, 3)
	spec := fx.Spec(fmt.Sprintf("%d/4Gi", cores), "-/-")
	runs := during(day, hour, hour+1+w.IntN(6), fx.Sample{Cores: 0.9 * float64(cores), MiB: 3000})
	for i := range pods {
		w.Record(ownedSeries(kind, name, i), runs)
		pod := &corev1.Pod{Spec: *spec.DeepCopy()}
		pod.OwnerReferences = fx.OwnedBy(kind, name)
		w.absent = append(w.absent, absentPod{pod, runs})
	}
	return w.Add(kind, name, spec)
}

func (w *untidyCluster) addDaytimeDeployment(name string) {
	w.addAbsent("Deployment", name, 2+w.IntN(4), -1, 9)
}

func (w *untidyCluster) addCronJob(name string) {
	hour := pick(w.randomCluster, 2, 2, 10)
	w.addAbsent("CronJob", name, 1+w.IntN(2), -1, hour).Schedule = fmt.Sprintf("0 %d * * *", hour)
}

// addBuilds records pods with no owner. The history has the requests of only some.
func (w *untidyCluster) addBuilds(name string) {
	runs, known := during(w.IntN(untidyDays), 10, 12, fx.Sample{Cores: 2, MiB: 4096}), w.oneIn(2)
	for i := range 1 + w.IntN(4) {
		series, pod := seriesOf(fmt.Sprintf("%s-build%d", name, i)), &corev1.Pod{Spec: fx.Spec("2/4Gi", "-/-")}
		if known {
			pod.Spec = fx.Spec("3/6Gi", "-/-")
			series.Requests = cluster.Amounts{3000, 6 * cluster.GiB}
		}
		w.Record(series, runs)
		w.absent = append(w.absent, absentPod{pod, runs})
	}
}

func (w *untidyCluster) addTraining(name string) {
	series, pod := seriesOf(name), &corev1.Pod{Spec: fx.Spec("1/1Gi", "-/-")}
	series.Requests = cluster.Amounts{1000, cluster.GiB}
	series.GPUs = 1
	pod.Spec.Containers[0].Resources.Requests[nvidiaGPU] = resource.MustParse("1")
	pod.Spec.Tolerations = []corev1.Toleration{{Key: nvidiaGPU}}
	runs := during(w.IntN(2), 3, 9, fx.Sample{Cores: 1, MiB: 900})
	w.Record(series, runs)
	w.absent = append(w.absent, absentPod{pod, runs})
}

func (w *untidyCluster) addUnrepeatableWork(name string) {
	work := w.place(pick(w.randomCluster, "Job", "Workflow", "SparkApplication"), name, small(), 1).Use(fx.Flat(0.9, 900))
	if work.Retries != nil {
		work.Retries.BackoffLimit = new(int32(0))
	}
	w.held = append(w.held, work.Pods[0].Spec.NodeName)
	w.fixed = append(w.fixed, work.Pods[0].Name)
}

func (w *untidyCluster) addOrphanedVolume(name string) {
	node := pick(w.randomCluster, w.Nodes...).Name
	volume := w.Mount(&corev1.Pod{ObjectMeta: fx.Meta(name)}, "")
	volume.Spec.CSI = nil
	volume.Spec.Local = &corev1.LocalVolumeSource{}
	volume.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: fx.NodesWith(corev1.LabelHostname, node)}
	w.held = append(w.held, node)
}

func (w *untidyCluster) addPlaceholder(name string) {
	spec := fx.Spec("3/4Gi", "-/-")
	spec.Containers[0].Image = "example.com/pause"
	w.place("Deployment", name, spec, 1).Use(fx.Flat(0.001, 1))
	w.leastCPU[name] = 3 * cluster.Core
}

func TestUntidyPlansPassANaiveChecker(t *testing.T) {
	var retired, moves, steps int
	for seed := range untidySeeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w := newUntidyCluster(t, seed)
			// The search must find the room by itself, and the rehearsal's repairs must not lose it.
			for _, plan := range []*v1alpha1.Plan{makePlan(t, w.Builder), makeRehearsed(t, w.Builder)} {
				if plan.Unsafe() {
					t.Errorf("the plan is unsafe: %s", plan.Rehearsal.Reason)
				}
				c := checkPlan(t, w.Builder, plan)
				w.checkMoves(c)
				w.checkFloors(plan)
				steps += w.checkEveryStep(c)
				retired += plan.Saving.Nodes
				moves += len(plan.Moves)
			}
		})
	}
	if retired < 4*untidySeeds || moves < 4*untidySeeds || steps < 40*untidySeeds {
		t.Errorf("the clusters exercise too little: %d nodes retired, %d pods moved, %d steps with absent pods", retired, moves, steps)
	}
}

func platform(node *corev1.Node) string {
	return node.Labels[corev1.LabelOSStable] + " " + node.Labels[corev1.LabelArchStable] + " " + node.Labels[capacityType]
}

func (w *untidyCluster) node(name string) *corev1.Node {
	return w.Nodes[slices.IndexFunc(w.Nodes, func(node *corev1.Node) bool { return node.Name == name })]
}

func (w *untidyCluster) checkMoves(c *checker) {
	for _, move := range c.plan.Moves {
		if from, to := platform(w.node(move.From)), platform(w.node(move.To)); from != to || slices.Contains(w.fixed, move.Pod) {
			w.Errorf("the move %+v, from %s to %s, is forbidden", move, from, to)
		}
	}
	for _, node := range w.held {
		if c.kept[node] == nil {
			w.Errorf("node %s is retired with its work or its data", node)
		}
	}
	for _, pod := range w.Pods {
		zone := w.node(pod.Spec.NodeName).Labels[corev1.LabelTopologyZone]
		if !slices.ContainsFunc(c.pods, func(p *corev1.Pod) bool { return w.node(p.Spec.NodeName).Labels[corev1.LabelTopologyZone] == zone }) {
			w.Errorf("zone %s is emptied", zone)
		}
	}
}

func (w *untidyCluster) checkFloors(plan *v1alpha1.Plan) {
	for _, workload := range plan.Workloads {
		c := workload.Containers[0]
		if least := w.leastLimit[workload.Name]; least > 0 && c.Limits.Memory.Value() < least {
			w.Errorf("the memory limit of %s is %s, and it may use %d bytes", workload.Name, c.Limits.Memory, least)
		}
		if least := w.leastCPU[workload.Name]; c.Requests.CPU.MilliValue() < least {
			w.Errorf("%s requests %s of CPU, and needs %dm", workload.Name, c.Requests.CPU, least)
		}
	}
}

// checkEveryStep looks for room for the absent pods of each step, beside the
// others on their planned nodes. It returns how many steps had any such pod.
func (w *untidyCluster) checkEveryStep(planned *checker) (steps int) {
	today := &checker{TB: w.TB, Builder: w.Builder, plan: &v1alpha1.Plan{}, kept: map[string]*corev1.Node{}, pods: w.Pods}
	for _, node := range w.Nodes {
		today.kept[node.Name] = node
	}
	for step := range w.Grid.Steps {
		var pods []*corev1.Pod
		for _, absent := range w.absent {
			if absent.runs(w.Grid.Span(step)) != (fx.Sample{}) {
				pods = append(pods, absent.pod)
			}
		}
		if len(pods) == 0 {
			continue
		}
		steps++
		if !planned.hasRoomFor(pods) && today.hasRoomFor(pods) {
			w.Errorf("the kept nodes have no room for the %d pods of step %d\n%s", len(pods), step, verdicts(planned.plan))
			break
		}
	}
	return steps
}

// hasRoomFor reports whether more pods, at their planned sizes, fit on the kept nodes of the usual platform. It tries every way.
func (c *checker) hasRoomFor(more []*corev1.Pod) bool {
	var pods []*corev1.Pod
	for _, pod := range more {
		pods = append(pods, pod.DeepCopy())
		c.resize(pods[len(pods)-1])
	}
	slices.SortFunc(pods, func(a, b *corev1.Pod) int {
		return cmp.Or(
			cmp.Compare(request(b, nvidiaGPU), request(a, nvidiaGPU)),
			cmp.Compare(request(b, corev1.ResourceCPU), request(a, corev1.ResourceCPU)),
		)
	})
	trial := *c
	trial.pods = slices.Concat(c.pods, pods)
	var place func(rest []*corev1.Pod) bool
	place = func(rest []*corev1.Pod) bool {
		if len(rest) == 0 {
			return true
		}
		for _, node := range c.Nodes {
			if c.kept[node.Name] == nil || platform(node) != "linux amd64 on-demand" || trial.refusal(rest[0], node) != "" {
				continue
			}
			rest[0].Spec.NodeName = node.Name
			if place(rest[1:]) {
				return true
			}
			rest[0].Spec.NodeName = ""
		}
		return false
	}
	return place(pods)
}
