package e2e

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/yaml"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/placement"
	fx "plimsoll.dev/plimsoll/internal/fixture"
	"plimsoll.dev/plimsoll/test/lab"
)

const (
	worlds       = 10
	podsPerWorld = 210
)

// must stops the test on an error, and otherwise passes a result on: must(f())(t).
func must[T any](value T, err error) func(testing.TB) T {
	return func(tb testing.TB) T {
		tb.Helper()
		check(tb, err)
		return value
	}
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// tally counts what the placements exercised, by name.
type tally map[string]int

// TestModelAgreesWithTheScheduler gives the real scheduler and the model the
// same pods, one at a time, and compares all that the scheduler reveals: which
// nodes were feasible, each plugin's score, the message of a pod that stays
// Pending, and the victims of a preemption.
func TestModelAgreesWithTheScheduler(t *testing.T) {
	t.Parallel()
	lab.ForTest(t, lab.Etcd, lab.APIServer, lab.Scheduler)
	seen := tally{}
	for seed := range worlds {
		if !t.Run(fmt.Sprint(seed), func(t *testing.T) { newDuel(t, seed, seen).run() }) {
			return
		}
	}
	t.Log(seen)

	// A filter that alone turns a node away changes the feasible nodes if it is
	// broken, and a plugin that ranks nodes changes a score. NotNamed never acts alone.
	wanted := []string{"preempted", "preempted against a budget", "never preempts", "Pending", "said " + placement.NotNamed.String()}
	for reason := placement.Unschedulable; reason <= placement.ExistingAntiAffinity; reason++ {
		wanted = append(wanted, "alone "+reason.String())
	}
	for _, plugin := range scoringPlugins() {
		wanted = append(wanted, "ranked by "+plugin)
	}
	for _, name := range wanted {
		if seen[name] < 5 {
			t.Errorf("%q was exercised only %d times", name, seen[name])
		}
	}
}

// TestModelAgreesWithMostAllocated runs the real scheduler under the name and with the scoring of GKE's packing profile.
func TestModelAgreesWithMostAllocated(t *testing.T) {
	t.Parallel()
	lab.ForTest(t, lab.Etcd, lab.APIServer, lab.Scheduler)
	seen := tally{}
	d := newDuel(t, worlds, seen)
	for _, pod := range d.queue {
		pod.Spec.SchedulerName = packingScheduler
	}
	d.run()
	if seen["ranked by NodeResourcesFit"] < 20 {
		t.Errorf("too little was exercised: %v", seen)
	}
}

const packingScheduler = "gke.io/optimize-utilization-scheduler"

// schedulerConfig has the default profile and the packing one. It takes the path of a kubeconfig.
const schedulerConfig = `
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection: {kubeconfig: %s, qps: 2000, burst: 2000}
leaderElection: {leaderElect: false}
profiles:
  - schedulerName: default-scheduler
  - schedulerName: ` + packingScheduler + `
    pluginConfig: [{name: NodeResourcesFit, args: {scoringStrategy: {type: MostAllocated}}}]
`

func scoringPlugins() []string {
	return []string{
		"TaintToleration", "NodeAffinity", "NodeResourcesFit", "PodTopologySpread", "InterPodAffinity", "NodeResourcesBalancedAllocation", "ImageLocality",
	}
}

// duel is one cluster, held both by a real control plane and as objects for the model.
type duel struct {
	*testing.T
	generator
	cp      *lab.ControlPlane
	objects *fx.Builder
	queue   []*corev1.Pod
	log     *bufio.Reader
	partial string
	seen    tally
}

func newDuel(t *testing.T, seed int, seen tally) *duel {
	t.Helper()
	d := &duel{T: t, generator: generator{rand.New(rand.NewPCG(uint64(seed), 3))}, objects: fx.New(), seen: seen}
	// Without the Priority plugin, a pod can carry any priority.
	d.cp = must(lab.ForTest(t).StartControlPlane(t.Context(), "--disable-admission-plugins=Priority"))(t)
	for i := range 10 + d.IntN(20) {
		node := d.node(i)
		d.objects.Nodes = append(d.objects.Nodes, node)
		d.objects.LimitAttachments(node.Name, pick(d.generator, int32(1), 2, 20))
	}
	// The scheduler ranks victims by priority and then by start, so these pods' priorities all differ.
	for i, priority := range d.Perm(podsPerWorld) {
		pod := d.pod(fmt.Sprint("pod", i), len(d.objects.Nodes))
		pod.Spec.Priority = new(int32(priority*2 - 40))
		if d.oneIn(5) {
			d.mount(pod)
		}
		d.queue = append(d.queue, pod)
	}
	d.addServicesAndBudgets()
	check(t, d.cp.Create(t.Context(), &d.objects.Objects))
	d.addResidents()

	// Synchronous preemption has marked every victim by the time that it nominates a node.
	scheduler := must(d.cp.StartScheduler(t.Context(), "--config="+writeFile(t, "scheduler.yaml", fmt.Sprintf(schedulerConfig, d.cp.Kubeconfig)),
		"--vmodule=schedule_one=10,eventhandlers=3", "--feature-gates=SchedulerAsyncPreemption=false"))(t)
	log := must(os.Open(scheduler.Log))(t)
	t.Cleanup(func() { check(t, log.Close()) })
	d.log = bufio.NewReader(log)
	return d
}

func (d *duel) mount(pod *corev1.Pod) {
	for range 1 + d.IntN(2) {
		if volume := d.objects.Mount(pod, pick(d.generator, "", "", d.zone())); d.oneIn(3) {
			volume.Labels = map[string]string{corev1.LabelTopologyZone: pick(d.generator, d.zone(), "z1__z2")}
		}
	}
}

func (d *duel) addServicesAndBudgets() {
	for _, namespace := range []string{"blue", "green"} {
		d.objects.Namespaces = append(d.objects.Namespaces, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}})
		for _, app := range []string{"a", "b", "c"} {
			meta := metav1.ObjectMeta{Namespace: namespace, Name: app}
			d.objects.Services = append(d.objects.Services, &corev1.Service{ObjectMeta: meta, Spec: corev1.ServiceSpec{
				Selector: fx.Selector(app).MatchLabels, ClusterIP: corev1.ClusterIPNone,
			}})
			d.objects.Budgets = append(d.objects.Budgets, &policyv1.PodDisruptionBudget{
				ObjectMeta: meta, Spec: policyv1.PodDisruptionBudgetSpec{Selector: d.selector(), MaxUnavailable: new(intstr.FromInt(1))},
				Status: policyv1.PodDisruptionBudgetStatus{ObservedGeneration: 1, DisruptionsAllowed: d.Int32N(2)},
			})
		}
	}
}

// addResidents binds pods by hand, which may overfill a node. They share a few
// odd priorities and differ in their start. Some are terminating, and outrank all.
func (d *duel) addResidents() {
	for i := range 2 * len(d.objects.Nodes) {
		pod := d.plainPod(fmt.Sprint("resident", i))
		pod.Spec.NodeName, pod.Spec.Priority = pick(d.generator, d.objects.Nodes...).Name, new(pick(d.generator, int32(-51), 1, 1, 101))
		terminating := d.oneIn(8)
		if terminating {
			pod.Spec.Priority, pod.Finalizers = new(int32(1e6)), []string{"example.com/linger"}
		}
		pods := d.cp.Client.CoreV1().Pods(pod.Namespace)
		pod = must(pods.Create(d.Context(), pod, metav1.CreateOptions{}))(d)
		pod.Status.StartTime = new(metav1.NewTime(time.Unix(1.7e9+int64(i), 0)))
		pod = must(pods.UpdateStatus(d.Context(), pod, metav1.UpdateOptions{}))(d)
		if terminating {
			check(d, pods.Delete(d.Context(), pod.Name, metav1.DeleteOptions{}))
			pod = must(pods.Get(d.Context(), pod.Name, metav1.GetOptions{}))(d)
		}
		d.objects.Pods = append(d.objects.Pods, pod)
	}
}

func (d *duel) run() {
	for _, pod := range d.queue {
		pods := d.cp.Client.CoreV1().Pods(pod.Namespace)
		pod = must(pods.Create(d.Context(), pod, metav1.CreateOptions{}))(d)
		d.objects.Pods = append(d.objects.Pods, pod)
		p := d.predict(pod)

		var now *corev1.Pod
		check(d, lab.Eventually(d.Context(), func(ctx context.Context) (err error) {
			now, err = pods.Get(ctx, pod.Name, metav1.GetOptions{})
			if err == nil && len(now.Status.Conditions) == 0 {
				return fmt.Errorf("the scheduler has not tried %s", pod.Name)
			}
			return err
		}))
		pod.Spec.NodeName = now.Spec.NodeName
		switch scores := d.loggedScores(pod); {
		case len(p.scores) > 0 || pod.Spec.NodeName != "":
			d.comparePlacement(p, pod, scores)
		case now.Status.NominatedNodeName != "":
			d.comparePreemption(p, pod, now.Status.NominatedNodeName)
		default:
			d.comparePending(p, pod, now.Status.Conditions[0].Message)
		}
		if d.Failed() {
			d.Fatalf("the pod was:\n%s", must(yaml.Marshal(pod.Spec))(d))
		}
	}
}

// prediction is the model just before a pod is placed.
type prediction struct {
	*placement.Model
	cluster *cluster.Cluster
	pod     placement.PodID
	// scores holds the feasible nodes' scores by plugin.
	scores map[string]map[string]int64
	totals map[string]int64
}

func (d *duel) predict(pod *corev1.Pod) prediction {
	c := cluster.Build(&d.objects.Objects)
	pods := make([]placement.Pod, len(c.Pods))
	for i, p := range c.Pods {
		pods[i] = placement.Pod{Pod: p, Shape: p.Shape}
	}
	p := prediction{
		Model: placement.New(c, pods), cluster: c, pod: placement.PodID(c.Pod(pod.Namespace, pod.Name).Index),
		scores: map[string]map[string]int64{}, totals: map[string]int64{},
	}
	for _, j := range p.Judge(p.pod) {
		if reasons := slices.Collect(j.Failed.All()); len(reasons) == 0 {
			p.scores[c.Nodes[j.Node].Name], p.totals[c.Nodes[j.Node].Name] = j.Scores, j.Total
		} else if len(reasons) == 1 {
			d.seen["alone "+reasons[0].String()]++
		}
	}
	return p
}

// readLine holds back a line that the scheduler is still writing.
func (d *duel) readLine() (line string, err error) {
	line, err = d.log.ReadString('\n')
	line, d.partial = d.partial+line, ""
	if err != nil {
		d.partial = line
	}
	return line, err
}

var scoreLine = regexp.MustCompile(`"Plugin scored node for pod" .*pod="\w+/(\w+)" plugin="(\w+)" node="(\w+)" score=(\d+)`)

// loggedScores reads the log up to its end. A plugin that had nothing to score scores zero.
func (d *duel) loggedScores(pod *corev1.Pod) map[string]map[string]int64 {
	scores := map[string]map[string]int64{}
	for {
		line, err := d.readLine()
		if errors.Is(err, io.EOF) {
			return scores
		}
		check(d, err)
		match := scoreLine.FindStringSubmatch(line)
		if match == nil || match[1] != pod.Name {
			continue
		}
		plugin, node, score := match[2], match[3], must(strconv.ParseInt(match[4], 10, 64))(d)
		if scores[node] == nil {
			scores[node] = map[string]int64{}
			for _, name := range scoringPlugins() {
				scores[node][name] = 0
			}
		}
		if score != 0 {
			scores[node][plugin] = score
		}
	}
}

func (d *duel) comparePlacement(p prediction, pod *corev1.Pod, logged map[string]map[string]int64) {
	d.seen["placed"]++
	if len(p.scores) == 0 {
		d.Errorf("the scheduler chose %s, and the model says: %s", pod.Spec.NodeName, p.Explain(p.pod))
		return
	}
	if len(logged) == 0 && len(p.scores) == 1 {
		logged = p.scores // One feasible node is not scored.
	}
	if diff := cmp.Diff(logged, p.scores); diff != "" {
		d.Errorf("feasible nodes and scores differ (-scheduler +model):\n%s", diff)
	}
	chosen := p.cluster.Nodes[p.Schedule(p.pod)].Name
	if best := slices.Max(slices.Collect(maps.Values(p.totals))); p.scores[pod.Spec.NodeName] == nil || p.totals[pod.Spec.NodeName] != best || p.totals[chosen] != best {
		d.Errorf("the scheduler chose %q and the model %q, out of %v", pod.Spec.NodeName, chosen, p.totals)
	}
	for _, plugin := range scoringPlugins() {
		for _, scores := range p.scores {
			if scores[plugin] != p.scores[chosen][plugin] {
				d.seen["ranked by "+plugin]++
				break
			}
		}
	}
}

// finishPreemption plays the kubelet and removes the victims, which it returns.
// It binds the pod by hand, because a retry would race with their removal.
func (d *duel) finishPreemption(pod *corev1.Pod, node string) (victims []string) {
	pods, atOnce := d.cp.Client.CoreV1().Pods, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}
	check(d, pods(pod.Namespace).Delete(d.Context(), pod.Name, atOnce))
	for _, other := range must(pods("").List(d.Context(), metav1.ListOptions{FieldSelector: "spec.nodeName=" + node}))(d).Items {
		if other.DeletionTimestamp != nil && len(other.Finalizers) == 0 {
			victims = append(victims, other.Name)
			check(d, pods(other.Namespace).Delete(d.Context(), other.Name, atOnce))
		}
	}
	d.objects.Pods = slices.DeleteFunc(d.objects.Pods, func(other *corev1.Pod) bool { return slices.Contains(victims, other.Name) })

	pod.Spec.NodeName = node
	pod.ResourceVersion = ""
	pod.UID = ""
	// The API server has merged these into the selectors, and refuses to do so twice.
	text := regexp.MustCompile(`,"(mis)?matchLabelKeys":\["tier"\]`).ReplaceAll(must(json.Marshal(pod))(d), nil)
	again := &corev1.Pod{}
	check(d, json.Unmarshal(text, again))
	must(pods(pod.Namespace).Create(d.Context(), again, metav1.CreateOptions{}))(d)
	check(d, lab.Eventually(d.Context(), func(context.Context) error {
		for {
			line, err := d.readLine()
			if err != nil || (strings.Contains(line, "Add event for scheduled pod") && strings.Contains(line, "/"+pod.Name+`"`)) {
				return err
			}
		}
	}))
	return victims
}

func (d *duel) comparePreemption(p prediction, pod *corev1.Pod, node string) {
	victims := d.finishPreemption(pod, node)
	options, _ := p.Preemptions(p.pod)
	i := slices.IndexFunc(options, func(o placement.Preemption) bool { return p.cluster.Nodes[o.Node].Name == pod.Spec.NodeName })
	if i < 0 || p.ComparePreemptions(options[i], options[0]) != 0 || p.Pod(p.pod).NeverPreempts {
		d.Errorf("the scheduler put the pod on %s in place of %v; the model has %+v: %s", pod.Spec.NodeName, victims, options, p.Explain(p.pod))
		return
	}
	var predicted []string
	for _, victim := range options[i].Victims {
		predicted = append(predicted, p.Pod(victim).Name)
	}
	if !slices.Equal(slices.Sorted(slices.Values(victims)), slices.Sorted(slices.Values(predicted))) {
		d.Errorf("the scheduler's victims are %v and the model's %v", victims, predicted)
	}
	d.seen["preempted"]++
	if options[i].Violations > 0 {
		d.seen["preempted against a budget"]++
	}
}

func (d *duel) comparePending(p prediction, pod *corev1.Pod, message string) {
	if predicted := p.FailureMessage(p.pod); predicted != message {
		d.Errorf("the messages differ:\nscheduler: %s\nmodel:     %s", message, predicted)
	}
	d.seen["Pending"]++
	if p.Pod(p.pod).NeverPreempts {
		d.seen["never preempts"]++
	}
	if p.Explain(p.pod).Reasons[placement.NotNamed.String()] > 0 {
		d.seen["said "+placement.NotNamed.String()]++
	}
	check(d, d.cp.Client.CoreV1().Pods(pod.Namespace).Delete(d.Context(), pod.Name, metav1.DeleteOptions{}))
	d.objects.Pods = d.objects.Pods[:len(d.objects.Pods)-1]
}
