package node

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"plimsoll.dev/plimsoll/internal/agent/cgroup"
	"plimsoll.dev/plimsoll/internal/cli"
	"plimsoll.dev/plimsoll/test/lab"
)

var slow = flag.Bool("slow", false, "also run the tests that CI has no time for")

// skipUnlessSlow skips a test unless the flag -slow is given, as "make test-node" does.
func skipUnlessSlow(tb testing.TB) {
	tb.Helper()
	if !*slow {
		tb.Skip("run it with make test-node")
	}
}

func TestMain(m *testing.M) {
	log.SetLogger(logr.Discard())
	os.Exit(lab.InOwnNetwork(m))
}

// The pool's times are seconds where the defaults are minutes. An emulated
// CPU is busy with the kubelet alone, so the rules for CPU are all but off.
const poolSpec = `{
	"nodeSelector": {}, "coolDown": "3s", "maxWait": "5s", "fallback": "Never",
	"prediction": {"history": "15s", "warmUp": "3s", "percentile": 50, "deviations": 1},
	"cpu": {"targetPercent": 100, "admitBelowPercent": 99, "evictAbovePercent": 100, "pressurePercent": 100, "window": "10s", "period": "2s", "growthPercent": 50},
	"memory": {"admitBelowPercent": 99, "evictAbovePercent": 100, "pressurePercent": 100, "window": "10s", "period": "2s", "growthPercent": 50, "evictAfter": "5s"}
}`

// site is a test's hold on the cluster.
type site struct {
	*lab.Site
	cluster *lab.Cluster
	tree    *cgroup.Tree
	// online are the pods that nothing may harm.
	online *[]string
	// colocated is whether the chart has been installed.
	colocated bool
}

func boot(tb testing.TB, driver string, chartFlags ...string) *site {
	tb.Helper()
	s := bootStock(tb, driver)
	s.install(chartFlags...)
	s.CreatePool("mixed", poolSpec)
	s.colocated = true
	return s
}

// bootStock starts a cluster with nothing of Plimsoll in it.
func bootStock(tb testing.TB, driver string, qemuFlags ...string) *site {
	tb.Helper()
	cluster, err := lab.ForTest(tb).StartCluster(tb.Context(), driver, qemuFlags...)
	if err != nil {
		tb.Fatal(err)
	}
	s := &site{Site: lab.NewSite(tb, cluster.ControlPlane), cluster: cluster, online: new([]string)}
	s.tree = &cgroup.Tree{Driver: driver, Pods: "/sys/fs/cgroup/kubepods"}
	if driver == cgroup.Systemd {
		s.tree.Pods += ".slice"
	}
	tb.Cleanup(s.explain)
	return s
}

func (s *site) install(flags ...string) {
	s.Helper()
	s.Check(s.cluster.InstallChart(s.Context(), append([]string{"--wait", "--set=controller.replicas=1"}, flags...)...))
}

// step runs a subtest, and requires that it leaves the online pods as they were. A failure ends the test.
func (s *site) step(name string, run func(s *site)) {
	s.Helper()
	passed := s.TB.(*testing.T).Run(name, func(t *testing.T) {
		inner := *s
		inner.Site = lab.NewSite(t, s.cluster.ControlPlane)
		run(&inner)
		for _, name := range *s.online {
			inner.unharmed(name)
		}
	})
	if !passed {
		s.FailNow()
	}
}

// explain prints what a failure needs. The test's own context has ended by then.
func (s *site) explain() {
	if s.Failed() {
		text, err := s.cluster.Shell(context.Background(), "set +e; tail -n 40 /var/log/pods/plimsoll-system*/*/*; dmesg | grep -i 'killed process'; journalctl -n 30")
		s.Log(text, err)
		if err != nil { // The guest may have died.
			console, err := os.ReadFile(s.cluster.Console)
			s.Log(string(console), err)
		}
	}
}

func (s *site) plimsoll(args ...string) string {
	var out bytes.Buffer
	cli.Main(s.Context(), append([]string{"plimsoll", "--kubeconfig=" + s.cluster.Kubeconfig}, args...), nil, &out, &out)
	return strings.Join(strings.Fields(out.String()), " ")
}

func (s *site) shell(script string) string {
	s.Helper()
	output, err := s.cluster.Shell(s.Context(), script)
	s.Check(err)
	return output
}

// awaitOutput waits until a script prints what is wanted.
func (s *site) awaitOutput(script, want string) {
	s.Helper()
	s.Await(func() error {
		got, err := s.cluster.Shell(s.Context(), script)
		if err == nil && got != want {
			err = fmt.Errorf("%s prints %q, want %q", script, got, want)
		}
		return err
	})
}

func (s *site) group(pod *corev1.Pod) string { return string(s.tree.Pod(pod.Status.QOSClass, pod.UID)) }

func (s *site) tier() string { return string(s.tree.Tier(corev1.PodQOSBestEffort)) }

// signalAgent returns the ID of the process that it signalled.
func (s *site) signalAgent(signal string) string {
	s.Helper()
	pid := s.shell(agentPID)
	s.shell("kill -" + signal + " " + pid)
	return pid
}

const agentPID = `grep -las '^/plimsoll.agent.--node' /proc/[0-9]*/cmdline | cut -d/ -f3 | grep .`

// workload returns a pod that carries out some orders. Sizes are written as for fixture.List.
func workload(name, requests, limits string, orders ...string) *corev1.Pod {
	pod := lab.Pod(name, requests, limits)
	app := &pod.Spec.Containers[0]
	app.Image = lab.WorkloadImage
	app.Args = append([]string{"run"}, orders...)
	app.VolumeMounts = []corev1.VolumeMount{{Name: "scratch", MountPath: "/scratch"}}
	pod.Spec.Volumes, pod.Spec.RestartPolicy = []corev1.Volume{{Name: "scratch"}}, corev1.RestartPolicyNever
	pod.Spec.AutomountServiceAccountToken = new(false)
	return pod
}

// start returns a pod once it has carried out its orders.
func (s *site) start(pod *corev1.Pod) *corev1.Pod {
	s.Helper()
	s.Await(func() error { return s.API.Create(s.Context(), pod.DeepCopy()) }) // The webhook may be a moment behind.
	return s.awaitAdmitted(pod)
}

// awaitAdmitted makes a pod once more, as its controller would, if it reached the kubelet before the news of the capacity that it was placed on.
func (s *site) awaitAdmitted(pod *corev1.Pod) *corev1.Pod {
	s.Helper()
	var status corev1.PodStatus
	s.Await(func() error {
		status = s.Pod(pod.Name).Status
		if status.StartTime == nil {
			return fmt.Errorf("%s has not reached the kubelet: %+v\n%s", pod.Name, status, s.Events(lab.NodeName))
		}
		return nil
	})
	if strings.HasPrefix(status.Reason, "OutOf") {
		s.Logf("The kubelet turned %s away: %s", pod.Name, status.Message)
		s.remove(pod.Name)
		s.Check(s.API.Create(s.Context(), pod.DeepCopy()))
	}
	return s.awaitRunning(pod.Name)
}

func (s *site) awaitRunning(name string) (pod *corev1.Pod) {
	s.Helper()
	s.Await(func() error {
		pod = s.Pod(name)
		switch {
		case pod.Status.Phase == corev1.PodRunning:
			_, err := s.tryOrder(pod, "limits")
			return err
		case s.colocated:
			return fmt.Errorf("%s is not running: %+v\n%+v", pod.Name, pod.Status, s.ColocationNode(lab.NodeName).Status.Admission)
		default:
			return fmt.Errorf("%s is not running: %+v", pod.Name, pod.Status)
		}
	})
	return pod
}

func (s *site) startOnline(pod *corev1.Pod) {
	s.Helper()
	*s.online = append(*s.online, pod.Name)
	s.start(pod)
}

// fill starts a Guaranteed pod that requests all that the node has left.
func (s *site) fill() {
	s.Helper()
	left := s.Node(lab.NodeName).Status.Allocatable
	cpu, memory := left.Cpu(), left.Memory()
	var pods corev1.PodList
	s.Check(s.API.List(s.Context(), &pods))
	for _, pod := range pods.Items {
		cpu.Sub(*pod.Spec.Containers[0].Resources.Requests.Cpu())
		memory.Sub(*pod.Spec.Containers[0].Resources.Requests.Memory())
	}
	size := cpu.String() + "/" + memory.String()
	s.startOnline(workload("web", size, size))
}

func (s *site) tryOrder(pod *corev1.Pod, order string) (string, error) {
	return lab.Post(s.Context(), "http://"+pod.Status.PodIP+":8080", order)
}

func (s *site) order(pod *corev1.Pod, order string) string {
	s.Helper()
	answer, err := s.tryOrder(pod, order)
	s.Check(err)
	return answer
}

// unharmed requires that a pod is the one that was started, and still answers.
func (s *site) unharmed(name string) {
	s.Helper()
	pod := s.Pod(name)
	if pod.DeletionTimestamp != nil || pod.Status.Phase != corev1.PodRunning || pod.Status.ContainerStatuses[0].RestartCount > 0 {
		s.Fatalf("%s has been harmed: %+v", name, pod.Status)
	}
	s.order(pod, "limits")
}

func (s *site) awaitOOMKill(name string) {
	s.Helper()
	s.Await(func() error {
		// The runtime can miss the reason, but not the signal.
		status := s.Pod(name).Status
		if slices.ContainsFunc(status.ContainerStatuses, func(c corev1.ContainerStatus) bool {
			return c.State.Terminated != nil && c.State.Terminated.ExitCode == 137
		}) {
			return nil
		}
		return fmt.Errorf("%s has not been killed: %+v", name, status)
	})
}

func (s *site) remove(names ...string) {
	s.Helper()
	for _, name := range names {
		s.Check(client.IgnoreNotFound(s.API.Delete(s.Context(), lab.Pod(name, "-/-", "-/-"))))
	}
	s.AwaitGone(names...)
}

// stopAgent removes the agent's pod, until the function that it returns is called.
func (s *site) stopAgent() (restart func()) {
	s.Helper()
	place := func(value string) {
		_, err := s.cluster.Client.AppsV1().DaemonSets(lab.Namespace).Patch(s.Context(), "plimsoll-agent", types.MergePatchType,
			[]byte(`{"spec": {"template": {"spec": {"nodeSelector": {"nowhere": `+value+`}}}}}`), metav1.PatchOptions{})
		s.Check(err)
	}
	place(`"true"`)
	s.awaitOutput(agentPID+" || echo none", "none")
	return func() { place("null") }
}
