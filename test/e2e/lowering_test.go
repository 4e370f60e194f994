package e2e

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/test/lab"
)

// fillNode submits pods of one core each, and waits for the first of them to run. It returns their names.
func (c *colocation) fillNode(node string, running, waiting int) (names []string) {
	c.Helper()
	for i := range running + waiting {
		names = append(names, fmt.Sprint(node, "-", i))
		c.submit(node, lab.Pod(names[i], "1/1Mi", "-/-"))
		if i < running {
			c.awaitRunning(names[i])
		}
	}
	return names
}

func (c *colocation) removeAtOnce(names ...string) {
	c.Helper()
	for _, name := range slices.Backward(names) {
		c.Check(client.IgnoreNotFound(c.API.Delete(c.Context(), lab.Pod(name, "-/-", "-/-"), client.GracePeriodSeconds(0))))
	}
}

func loweringGivesRelief(c *colocation) {
	c.addPool("full", "10/100Gi", `"overcommit": {"cpu": 1.5}`, "full")
	c.playAgents(false, "full")
	c.AwaitAdvertised("full", "15")
	// Before 1.36 the scheduler retries a pod when a blocker goes only if some node has refused it for lack of room.
	small := lab.Node("small", "100m/1Gi")
	small.Labels["name"] = "full"
	c.Check(c.API.Create(c.Context(), small))
	names := c.fillNode("full", 15, 5)
	c.SetOnlinePool("full", `{"overcommit": {"cpu": 1}}`)
	c.AwaitBlocked("full", true)
	c.AwaitEvent("full", "NodeLowering")
	if report, _ := plimsoll(c.TB, 0, "report", "--kubeconfig", c.cp.Kubeconfig, "--prometheus", "none", "-o", "json"); lab.Lacks(report, "blocker") == nil {
		c.Error("the report counts the blocker as a workload")
	}

	// A critical pod preempts only as much as it needs.
	critical := lab.Pod("critical", "1/1Mi", "-/-")
	critical.Spec.PriorityClassName = "system-cluster-critical"
	c.submit("full", critical)
	c.awaitRunning(critical.Name)
	c.AwaitBlocked("full", true)
	var running []string
	for _, pod := range c.runningOn("full") {
		running = append(running, pod.Name)
	}
	if len(running) != 15 {
		c.Fatalf("%d pods run after a preemption, want 15", len(running))
	}

	c.removeAtOnce(running[0])
	c.AwaitAdvertised("full", "14")
	c.removeAtOnce(running[1:4]...)
	c.AwaitAdvertised("full", "11")

	// These two free more than the node needs, and one of the pods that wait gets the rest.
	c.removeAtOnce(running[4:6]...)
	c.AwaitAdvertised("full", "10")
	c.AwaitBlocked("full", false)
	c.Await(func() error { return lab.Lacks(fmt.Sprintf("[%d]", len(c.runningOn("full"))), "[10]") })
	c.removeAtOnce(append(names, critical.Name)...)
	c.Check(c.API.Delete(c.Context(), c.Node("full")))
	c.Check(c.API.Delete(c.Context(), small))
}

// runningOn returns a node's running pods in the default namespace.
func (c *colocation) runningOn(node string, options ...client.ListOption) []corev1.Pod {
	c.Helper()
	var pods corev1.PodList
	options = append(options, client.InNamespace(metav1.NamespaceDefault), client.MatchingFields{"spec.nodeName": node, "status.phase": "Running"})
	c.Check(c.API.List(c.Context(), &pods, options...))
	return pods.Items
}

// createDaemonSet creates one for a node. Its pod requests a core, and has no toleration and no priority.
func (c *colocation) createDaemonSet(name, node string) *appsv1.DaemonSet {
	c.Helper()
	labels := map[string]string{"daemon": name}
	template := corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: lab.Pod(name, "1/1Mi", "-/-").Spec}
	template.Spec.NodeSelector = map[string]string{"name": node}
	set := &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: name},
		Spec:       appsv1.DaemonSetSpec{Selector: &metav1.LabelSelector{MatchLabels: labels}, Template: template},
	}
	c.Check(c.API.Create(c.Context(), set))
	return set
}

// awaitDaemon returns the name of a DaemonSet's pod, once one runs that is not the former one.
func (c *colocation) awaitDaemon(set *appsv1.DaemonSet, former string) (name string) {
	c.Helper()
	node := set.Spec.Template.Spec.NodeSelector["name"]
	c.Await(func() error {
		pods := c.runningOn(node, client.MatchingLabels(set.Spec.Selector.MatchLabels))
		if len(pods) != 1 || pods[0].Name == former {
			return fmt.Errorf("no new pod of %s runs", set.Name)
		}
		name = pods[0].Name
		return nil
	})
	return name
}

func (c *colocation) awaitPendingDaemon(set *appsv1.DaemonSet) {
	c.Helper()
	var pods corev1.PodList
	c.Await(func() error {
		c.Check(c.API.List(c.Context(), &pods, client.MatchingLabels(set.Spec.Selector.MatchLabels)))
		return lab.Lacks(fmt.Sprintf("[%d]", len(pods.Items)), "[1]")
	})
	c.AwaitUnschedulable(pods.Items[0].Name, "Insufficient cpu")
}

func loweringSparesDaemons(c *colocation, whileDown func(func())) {
	const node = "daemons"
	c.addPool(node, "10/100Gi", `"overcommit": {"cpu": 1.5}`, node)
	c.playAgents(false, node)
	c.AwaitAdvertised(node, "15")
	logs := c.createDaemonSet("logs", node)
	first := c.awaitDaemon(logs, "")
	names := c.fillNode(node, 14, 3)
	c.SetOnlinePool(node, `{"overcommit": {"cpu": 1}}`)
	c.AwaitBlocked(node, true)

	c.Reserve("waiting", `{"requests": {"cpu": "1"}, "node": "daemons", "owners": {"namespace": "nobody"}}`)
	c.AwaitReservation("waiting", v1alpha1.ReservationPending)

	// A replacement gets the room, although older pods and a reservation wait for it. It needs no controller for that.
	c.removeAtOnce(first)
	second := c.awaitDaemon(logs, first)
	var third string
	whileDown(func() {
		c.removeAtOnce(second)
		third = c.awaitDaemon(logs, second)
	})

	// A new DaemonSet gets the first room that there is.
	metrics := c.createDaemonSet("metrics", node)
	c.awaitPendingDaemon(metrics)
	c.removeAtOnce(names[:2]...)
	c.awaitDaemon(metrics, "")

	// The node keeps room for a second pod of each DaemonSet, so an update with a surge and a larger request goes through.
	c.removeAtOnce(names[2:5]...)
	c.AwaitAdvertised(node, "13")
	c.Check(c.API.Patch(c.Context(), logs, client.RawPatch(types.StrategicMergePatchType, []byte(`{"spec": {
		"updateStrategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}},
		"template": {"spec": {"priorityClassName": "system-node-critical",
			"containers": [{"name": "app", "resources": {"requests": {"cpu": "1500m"}}}]}}}}`))))
	c.awaitDaemon(logs, third)
	if running := len(c.runningOn(node)); running != 11 {
		c.Errorf("%d pods run after the update, want 11", running)
	}

	c.Check(c.API.Delete(c.Context(), &v1alpha1.Reservation{ObjectMeta: metav1.ObjectMeta{Name: "waiting"}}))
	c.Check(c.API.Delete(c.Context(), logs))
	c.Check(c.API.Delete(c.Context(), metrics))
	c.removeAtOnce(names...)
	c.AwaitBlocked(node, false)
	c.Check(c.API.Delete(c.Context(), c.Node(node)))
}
