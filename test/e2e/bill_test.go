package e2e

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/fixture"
	"plimsoll.dev/plimsoll/test/lab"
)

const karpenterNodes = `
kind: NodeList
apiVersion: v1
items:
  - metadata: {name: n1, labels: {karpenter.sh/nodepool: main, node.kubernetes.io/instance-type: m8}}
    status: &size {allocatable: {cpu: 8, memory: 32Gi}}
  - metadata:
      name: n2
      labels: {karpenter.sh/nodepool: main, node.kubernetes.io/instance-type: m8, karpenter.sh/capacity-type: spot, topology.kubernetes.io/zone: z1}
    status: *size
`

func TestPricesAndNodesAreReadFromPrometheus(t *testing.T) {
	t.Parallel()
	s := newScrapes(t)
	s.recordUsual()
	write := func(metric string, labels lab.Labels, from time.Duration, value float64) {
		s.write(metric, labels, from, -10*time.Minute, time.Minute, constant(value))
	}
	// Each exporter has two replicas, and OpenCost is scraped with a node label of its own.
	for _, replica := range []string{"a", "b"} {
		write("node_total_hourly_cost", lab.Labels{"exported_node": "n1", "node": "n2", "pod": replica}, time.Hour, 0.4)
		for zone, price := range map[string]float64{"z1": 0.1, "z2": 0.2} {
			write("karpenter_cloudprovider_instance_type_offering_price_estimate",
				lab.Labels{"instance_type": "m8", "capacity_type": "spot", "zone": zone, "pod": replica}, time.Hour, price)
		}
		write("kube_node_info", lab.Labels{"node": "n1", "pod": replica}, 75*time.Hour, 1)
		write("kube_node_info", lab.Labels{"node": "n2", "pod": replica}, 24*time.Hour, 1)
	}
	out := filepath.Join(t.TempDir(), "out.snapshot")
	plimsoll(t, 0, s.args("collect", s.store.URL, "-f", writeFile(t, "nodes.yaml", karpenterNodes), "--out", out)...)
	plan := document[v1alpha1.Plan](t, "plan", "-f", out)
	if got := fmt.Sprint(plan.Nodes[0].MonthlyCost, plan.Nodes[1].MonthlyCost); got != "292 73" {
		t.Errorf("the nodes cost %s, by %+v", got, plan.Saving.Prices)
	}
	actual := plan.Bill.Actual
	if actual == nil || *actual.NodesByHour[10] != 1 || *actual.NodesByHour[60] != 2 || actual.MeanNodes < 1.3 || actual.MeanNodes > 1.36 {
		t.Errorf("the nodes that ran are %s", must(json.Marshal(actual))(t))
	}
	stdout, _ := plimsoll(t, 0, "plan", "-f", out)
	contains(t, stdout, "Nodes and cost by the hour", "REALLY RAN", "On average 1.3 nodes really ran")
}

// A provider runs Cluster Autoscaler, so only its ConfigMap shows it.
func TestApplyWaitsForNewNodesAndThenDrains(t *testing.T) {
	t.Parallel()
	b := fixture.New()
	types := fixture.Catalog("6i")
	ready := []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	for _, node := range b.AddNodesOf(6, types[2]) {
		node.Labels["eks.amazonaws.com/nodegroup"] = "apps"
		node.Status.Conditions = ready
	}
	b.Deploy("web", fixture.Spec("500m/6Gi", "-/-")).Replicas = new(int32(24))
	r := newRollouts(t, lab.ForTest(t, lab.Etcd, lab.APIServer, lab.Scheduler, lab.ControllerManager), &b.Objects)
	r.Check(r.API.Create(t.Context(), &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: "cluster-autoscaler-status"},
		Data:       map[string]string{"status": "nodeGroups: [{name: eks-apps-58c2a1b4, health: {minSize: 1, maxSize: 9}}]"},
	}))
	user := "--kubeconfig=" + r.applier()
	plan := r.plan(user, "--policy", writeFile(t, "policy.json", string(must(json.Marshal(v1alpha1.Policy{Catalog: types}))(t))))
	if plan.Cluster.Autoscaler != cluster.ClusterAutoscaler || len(plan.NewNodes) == 0 || plan.Saving.Nodes != 6 {
		t.Fatalf("got %+v with %+v", plan.Saving, plan.NewNodes)
	}
	path := r.save(plan)

	stdout, _ := r.plimsoll(0, applying(path, user)...)
	contains(t, stdout, "No node is drained until these new nodes are Ready")
	_, stderr := r.plimsoll(1, applying(path, user, "--confirm", "--timeout=1s")...)
	contains(t, stderr, "these new nodes are not Ready")
	if cordoned := r.cordoned(); len(cordoned) > 0 {
		t.Fatalf("%v are cordoned before the new nodes exist", cordoned)
	}

	code, output := r.applyOnCue("Waiting for these new nodes", func() {
		for _, planned := range plan.NewNodes {
			node := b.AddNodesOf(1, types[slices.IndexFunc(types, func(t v1alpha1.InstanceType) bool { return t.Name == planned.InstanceType })])[0]
			node.Labels[corev1.LabelTopologyZone] = planned.Zone
			node.Status.Conditions = ready
			r.Check(r.API.Create(t.Context(), node))
		}
	}, path, user)
	if code != 0 {
		t.Fatalf("apply exits with %d:\n%s", code, output)
	}
	r.checkApplied(plan)
	if cordoned := r.cordoned(); len(cordoned) != 6 {
		t.Errorf("the cordoned nodes are %v, want the old six", cordoned)
	}
}
