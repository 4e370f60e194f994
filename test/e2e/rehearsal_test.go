package e2e

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/fixture"
	"plimsoll.dev/plimsoll/test/lab"
)

// ending is how a workload stands once nothing more happens.
type ending struct{ Ready, Pending, Terminating, Drained int }

// theatre is a control plane with every controller, six nodes in three zones, and workloads that the real scheduler has placed.
type theatre struct {
	*lab.Site
	cp          *lab.ControlPlane
	controllers *lab.Process
	// replicas is by workload, and dark is whether the first zone's kubelets have stopped.
	replicas map[string]int
	dark     *atomic.Bool
}

// Each failure is first rehearsed on the live cluster, and then carried out.
func TestFailuresEndAsRehearsed(t *testing.T) {
	t.Parallel()
	th := newTheatre(t)
	// A node, a whole zone, and parts of two. With a whole zone and a part at once,
	// how many of a hard spread's pods are placed depends on which eviction wins a race.
	for _, nodes := range [][]string{{"n1"}, {"n2", "n5"}, {"n3", "n4"}} {
		t.Run("a drain of "+strings.Join(nodes, " and "), func(t *testing.T) { th.in(t).drain(nodes) })
	}
	t.Run("the loss of a zone", func(t *testing.T) {
		th := th.in(t)
		th.awaitWhole()
		th.Check(th.API.Create(t.Context(), &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: fixture.Namespace, Name: "bare", Labels: map[string]string{"app": "bare"}},
			Spec:       corev1.PodSpec{NodeName: "n1", Containers: fixture.Spec("10m/10Mi", "-/-").Containers},
		}))
		th.replicas["bare"] = 1
		th.awaitWhole()
		lingering := th.rehearse("--lose-zone=z1", "--for=30d")
		deleted := th.rehearse("--scenario", writeFile(t, "scenario.yaml", "events: [{loseZone: z1, for: 30d, deleteAfter: 30m}]"))
		if lingering["db"].Terminating != 1 || lingering["spread"].Pending == 0 || deleted["spread"].Pending != 0 {
			t.Errorf("the set-up does not show what it is meant to: %+v, and then %+v", lingering, deleted)
		}

		th.dark.Store(true)
		th.awaitEnding(lingering, nil)
		for _, name := range []string{"n1", "n4"} {
			th.Check(th.API.Delete(t.Context(), th.Node(name)))
		}
		th.awaitEnding(deleted, nil)
	})
}

func (th *theatre) in(t *testing.T) *theatre {
	t.Helper()
	inner := *th
	inner.Site = lab.NewSite(t, th.cp)
	return &inner
}

// The real scheduler breaks ties at random, so no workload's counts may depend on them.
func stageWorkloads() (*fixture.Builder, map[string]int) {
	b, replicas := fixture.New(), map[string]int{}
	b.Namespaces = []*corev1.Namespace{{ObjectMeta: metav1.ObjectMeta{Name: fixture.Namespace}}}
	for _, node := range b.AddNodes(6, "4/8Gi") {
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastHeartbeatTime: metav1.Now()}}
	}
	add := func(kind, name string, count int, change func(*corev1.PodSpec)) *fixture.Workload {
		spec := fixture.Spec("10m/10Mi", "-/-")
		change(&spec)
		w := b.Add(kind, name, spec)
		w.Replicas, replicas[name] = new(int32(count)), count
		return w
	}
	apart := func(name, key string) func(*corev1.PodSpec) {
		return func(s *corev1.PodSpec) { s.Affinity = fixture.AntiAffinity(name, key) }
	}
	add("Deployment", "web", 8, func(*corev1.PodSpec) {}).Budget("7")
	add("Deployment", "rigid", 3, apart("rigid", corev1.LabelTopologyZone)).Budget("100%")
	halved := add("Deployment", "apart", 5, apart("apart", corev1.LabelHostname)).Budget("0")
	halved.Spec.MinAvailable, halved.Spec.MaxUnavailable = nil, new(intstr.FromString("10%"))
	twice := add("Deployment", "twice", 6, apart("twice", corev1.LabelHostname))
	twice.Budget("1").Name = "again"
	twice.Budget("1")
	add("StatefulSet", "db", 3, apart("db", corev1.LabelTopologyZone)).Budget("2")
	add("Deployment", "spread", 6, func(s *corev1.PodSpec) {
		s.TopologySpreadConstraints = fixture.Spread("spread", corev1.LabelTopologyZone)
	})
	add("Deployment", "honor", 6, func(s *corev1.PodSpec) {
		s.TopologySpreadConstraints = fixture.Spread("honor", corev1.LabelTopologyZone)
		s.TopologySpreadConstraints[0].NodeTaintsPolicy = new(corev1.NodeInclusionPolicyHonor)
	})
	add("Deployment", "patient", 3, func(s *corev1.PodSpec) {
		s.Affinity, s.Tolerations = fixture.AntiAffinity("patient", corev1.LabelTopologyZone), []corev1.Toleration{{Key: corev1.TaintNodeUnreachable, Operator: corev1.TolerationOpExists}}
	})
	// These two fill the twelve places for a large pod.
	add("Deployment", "large", 9, func(s *corev1.PodSpec) { s.Containers[0].Resources.Requests = fixture.List("10m/3Gi") })
	add("Deployment", "urgent", 3, func(s *corev1.PodSpec) {
		s.Containers[0].Resources.Requests, s.PriorityClassName = fixture.List("10m/3Gi"), "urgent"
	})
	b.Add("DaemonSet", "agent", fixture.Spec("10m/10Mi", "-/-"))
	return b, replicas
}

func newTheatre(t *testing.T) *theatre {
	t.Helper()
	l := lab.ForTest(t, lab.Etcd, lab.APIServer, lab.Scheduler, lab.ControllerManager)
	cp := must(l.StartControlPlane(t.Context(), "--default-unreachable-toleration-seconds=2"))(t)
	b, replicas := stageWorkloads()
	th := &theatre{Site: lab.NewSite(t, cp), cp: cp, replicas: replicas, dark: new(atomic.Bool)}
	th.Check(th.API.Create(t.Context(), &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: "urgent"}, Value: 1000}))
	th.Check(cp.Create(t.Context(), &b.Objects))

	var kubelets sync.WaitGroup
	kubelets.Go(func() { // Without it, the test fails by itself.
		_ = cp.PlayNodes(t.Context(), []string{"n1", "n2", "n3", "n4", "n5", "n6"}, th.alive)
	})
	t.Cleanup(kubelets.Wait)
	must(cp.StartScheduler(t.Context(), "--pod-max-in-unschedulable-pods-duration=5s"))(t)
	th.controllers = must(cp.StartControllersWith(t.Context(), "--node-monitor-grace-period=15s", "--node-monitor-period=1s", "--node-eviction-rate=10"))(t)
	return th
}

func (th *theatre) alive(node string) bool { return !th.dark.Load() || (node != "n1" && node != "n4") }

// rehearse returns how the model ends each workload.
func (th *theatre) rehearse(args ...string) map[string]ending {
	th.Helper()
	outcome := document[v1alpha1.Rehearsal](th.TB, append([]string{"rehearse", "--prometheus=none", "--kubeconfig", th.cp.Kubeconfig}, args...)...).Today
	endings := th.whole()
	for _, w := range outcome.Workloads {
		endings[w.Name] = ending{Ready: w.Ready, Pending: w.Pending, Terminating: w.Terminating}
	}
	for _, e := range outcome.Timeline {
		if name, _, _ := strings.Cut(e.Object.Name, "-"); e.Kind == v1alpha1.EventDrained {
			end := endings[name]
			end.Drained++
			endings[name] = end
		}
	}
	th.Logf("rehearsed: %+v", endings)
	return endings
}

func (th *theatre) whole() map[string]ending {
	endings := map[string]ending{}
	for name, replicas := range th.replicas {
		endings[name] = ending{Ready: replicas}
	}
	return endings
}

func (th *theatre) awaitWhole() {
	th.Helper()
	th.awaitEnding(th.whole(), nil)
}

func (th *theatre) drain(nodes []string) {
	cordon := func(on bool) {
		for _, name := range nodes {
			th.Check(th.API.Patch(th.Context(), th.Node(name), client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec": {"unschedulable": %t}}`, on))))
		}
	}
	th.awaitWhole()
	want, drained := th.rehearse("--drain="+strings.Join(nodes, ","), "--for=30d"), map[string]int{}
	cordon(true)
	defer cordon(false)
	th.Await(func() error { // A scheduler that had yet to see the cordon would send pods back, to be evicted twice.
		if slices.ContainsFunc(nodes, func(name string) bool { return len(th.Node(name).Spec.Taints) == 0 }) {
			return errors.New("the cordon has not been noticed")
		}
		return nil
	})
	th.awaitEnding(want, func(pods []corev1.Pod) (map[string]int, error) {
		// The scheduler hears of new pods and of deleted ones apart. A replacement that overtook
		// the news of its predecessor would pass a hard spread that it is meant to fail.
		defer th.controllers.Pause()()
		var evicted []corev1.Pod
		for _, pod := range pods {
			evictable := slices.Contains(nodes, pod.Spec.NodeName) && pod.DeletionTimestamp == nil && pod.Labels["app"] != "agent"
			// A refusal is what a budget is for.
			if evictable && th.cp.Client.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").
				MaxRetries(0).Body(&policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: pod.Name}}).Do(th.Context()).Error() == nil {
				drained[pod.Labels["app"]]++
				evicted = append(evicted, pod)
			}
		}
		for _, pod := range evicted {
			th.Await(func() error {
				if err := th.API.Get(th.Context(), client.ObjectKeyFromObject(&pod), &pod); !apierrors.IsNotFound(err) {
					return errors.Join(err, fmt.Errorf("%s has not gone", pod.Name))
				}
				return nil
			})
		}
		if len(evicted) > 0 {
			return drained, errors.New("the drain goes on")
		}
		return drained, nil
	})
}

// awaitEnding waits until the cluster is at rest, with drain, which may be nil, able to evict no more. It must then be as wanted.
func (th *theatre) awaitEnding(want map[string]ending, drain func([]corev1.Pod) (map[string]int, error)) {
	th.Helper()
	th.Await(func() error {
		var pods corev1.PodList
		th.Check(th.API.List(th.Context(), &pods, client.InNamespace(fixture.Namespace)))
		got, err := th.endings(pods.Items)
		if err = cmp.Or(err, th.budgetsCurrent(pods.Items)); err == nil && drain != nil {
			var drained map[string]int
			drained, err = drain(pods.Items)
			for name, count := range drained {
				end := got[name]
				end.Drained = count
				got[name] = end
			}
		}
		if diff := gocmp.Diff(want, got); err == nil && diff != "" {
			err = fmt.Errorf("the cluster differs (-rehearsed +real):\n%s", diff)
		}
		return err
	})
}

func isReady(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil &&
		slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue })
}

// endings returns an error while the scheduler or a kubelet still has something to do.
func (th *theatre) endings(pods []corev1.Pod) (endings map[string]ending, err error) {
	endings = map[string]ending{}
	for name := range th.replicas {
		endings[name] = ending{}
	}
	for _, pod := range pods {
		end, known := endings[pod.Labels["app"]]
		switch {
		case !known:
			continue
		case isReady(&pod):
			end.Ready++
		case pod.Spec.NodeName == "" && len(pod.Status.Conditions) > 0 && pod.Status.NominatedNodeName == "":
			end.Pending++
		case th.alive(pod.Spec.NodeName):
			err = fmt.Errorf("%s is on its way: %+v", pod.Name, pod.Status)
		case pod.DeletionTimestamp != nil && pod.Labels["app"] != "agent":
			end.Terminating++
		}
		endings[pod.Labels["app"]] = end
	}
	return endings, err
}

// budgetsCurrent returns an error while a refusal could be for a count that is out of date.
func (th *theatre) budgetsCurrent(pods []corev1.Pod) error {
	var budgets policyv1.PodDisruptionBudgetList
	th.Check(th.API.List(th.Context(), &budgets))
	for _, budget := range budgets.Items {
		selector := labels.SelectorFromSet(budget.Spec.Selector.MatchLabels)
		healthy := slices.DeleteFunc(slices.Clone(pods), func(pod corev1.Pod) bool { return !isReady(&pod) || !selector.Matches(labels.Set(pod.Labels)) })
		// Of two budgets on a pod the controller updates only one, and the API asks neither.
		if int(budget.Status.CurrentHealthy) != len(healthy) && budget.Spec.Selector.MatchLabels["app"] != "twice" {
			return fmt.Errorf("budget %s has not caught up: %+v", budget.Name, budget.Status)
		}
	}
	return nil
}
