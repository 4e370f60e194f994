package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/cli"
	"plimsoll.dev/plimsoll/internal/fixture"
	"plimsoll.dev/plimsoll/test/lab"
)

func (r rollouts) cordoned() (names []string) {
	r.Helper()
	for _, node := range list(r, &corev1.NodeList{}).Items {
		if node.Spec.Unschedulable {
			names = append(names, node.Name)
		}
	}
	return names
}

// labelNode takes the value as JSON, in which null removes the label.
func (r rollouts) labelNode(name, key, value string) {
	r.Helper()
	r.Check(r.API.Patch(r.Context(), r.Node(name), client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata": {"labels": {%q: %s}}}`, key, value))))
}

func (r rollouts) scale(deployment string, replicas int) {
	r.Helper()
	r.patch(deployment, fmt.Sprintf(`{"spec": {"replicas": %d}}`, replicas))
}

func TestApplyChecksNodesFirst(t *testing.T) {
	t.Parallel()
	b := newStage(4)
	b.Add("Deployment", "web", fixture.Spec("1/1Gi", "-/-")).Replicas = new(int32(4))
	b.Add("Deployment", "cluster-autoscaler-dashboard", fixture.Spec("10m/10Mi", "-/-")).Replicas = new(int32(1))
	scaler := b.Add("Deployment", "scaler", fixture.Spec("10m/10Mi", "-/-"))
	scaler.Template.Spec.Containers[0].Image = "example.com/autoscaling/cluster-autoscaler:v1.34.0"
	r := newRollouts(t, lab.ForTest(t, lab.Etcd, lab.APIServer, lab.Scheduler, lab.ControllerManager), &b.Objects)
	plan := r.plan("--prometheus=none", "--policy", writeFile(t, "policy.yaml", `nodes: {survive: none, keep: ["keep=yes"]}`))
	var retiring []string
	for _, node := range plan.Nodes {
		if node.Action == v1alpha1.ActionRetire {
			retiring = append(retiring, node.Name)
		}
	}
	if len(retiring) != 2 {
		t.Fatalf("the plan retires %v", retiring)
	}
	path := r.save(plan)
	expect := func(code int, cordoned []string, texts ...string) string {
		t.Helper()
		r.awaitCalm()
		stdout, stderr := r.plimsoll(code, applying(path, "--confirm")...)
		contains(t, stdout+stderr, texts...)
		if got := r.cordoned(); !slices.Equal(got, cordoned) {
			t.Fatalf("the nodes %v are cordoned, want %v, after:\n%s%s", got, cordoned, stdout, stderr)
		}
		return stdout
	}

	// A run is killed during the drain, and the next one stops before it gets that far. Two pods of web have to move, one at a time.
	r.awaitCalm()
	r.applyUntil("Evicted", path)
	r.awaitCalm()
	pods := list(r, &corev1.PodList{}).Items
	moved := r.journal(path).Moved[0].Name
	crashing := &pods[slices.IndexFunc(pods, func(pod corev1.Pod) bool { return pod.Labels["app"] == moved })]
	crashing.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "app", RestartCount: 1, State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}}}}
	r.Check(r.API.Status().Update(t.Context(), crashing))
	if _, stderr := r.plimsoll(1, applying(path, "--confirm")...); !strings.Contains(stderr, "crash loop") || r.cordoned() != nil {
		t.Errorf("it leaves %v cordoned, after:\n%s", r.cordoned(), stderr)
	}
	r.Check(r.API.Delete(t.Context(), crashing))

	r.scale("web", 12)
	if stdout := expect(1, nil, "do not all fit on the others"); strings.Contains(stdout, "(retire)") || strings.Contains(stdout, "Evicted") {
		t.Errorf("it began the drain:\n%s", stdout)
	}
	r.scale("web", 4)

	r.scale("scaler", 1)
	r.labelNode(retiring[0], "karpenter.sh/nodepool", `"main"`)
	expect(0, nil, retiring[0]+": it is left to Karpenter", retiring[1]+": it is left to Cluster Autoscaler")
	r.scale("scaler", 0)
	r.labelNode(retiring[0], "karpenter.sh/nodepool", "null")

	// The load rises just as the nodes are cordoned.
	r.awaitCalm()
	output := &cue{word: retiring[1] + " (retire)", act: func() { r.scale("web", 12) }}
	if code := cli.Main(t.Context(), append([]string{"plimsoll"}, r.here(applying(path, "--confirm", "--patience=2s")...)...), nil, output, output); code != 1 || r.cordoned() != nil {
		t.Errorf("it exits with %d, and leaves %v cordoned:\n%s", code, r.cordoned(), &output.text)
	}
	r.scale("web", 4)

	r.labelNode(retiring[0], "keep", `"yes"`)
	expect(1, retiring[1:], "the policy keeps the nodes that match keep=yes", "except for Node "+retiring[0])
	r.labelNode(retiring[0], "keep", "null")
	expect(0, retiring, "Done")
}

var untidySeeds = flag.Uint64("untidy-seeds", 3, "how many untidy clusters a plan is applied to")

// newUntidy returns workloads with a random mix of what makes a rollout or a drain hard.
func newUntidy(seed uint64) *fixture.Builder {
	random, b := rand.New(rand.NewPCG(seed, 17)), newStage(10)
	b.Nodes[0].Labels["karpenter.sh/capacity-type"] = "spot"
	for i := range 12 {
		kind := []string{"Deployment", "Deployment", "StatefulSet"}[random.IntN(3)]
		w := b.Add(kind, fmt.Sprint("w", i), fixture.Spec([]string{"500m/1Gi", "1/1Gi", "1/2Gi"}[random.IntN(3)], "-/2Gi"))
		w.Replicas = new(1 + random.Int32N(3))
		spec := &w.Template.Spec
		switch (i + int(seed)) % 9 {
		case 0:
			w.Template.Annotations = map[string]string{"karpenter.sh/do-not-disrupt": "true"}
			w.Replicas = new(int32(1))
		case 1:
			spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
			w.Replicas = new(int32(1))
		case 2:
			w.Replicas = new(int32(1))
			w.Budget("1")
		case 3:
			w.Replicas = new(int32(3))
			w.Budget("2")
		case 4:
			spec.Affinity = fixture.AntiAffinity(w.Name, corev1.LabelHostname)
		case 5:
			spec.Containers[0].Args = []string{"java", "-Xmx1g"}
		case 6:
			w.Replicas = new(int32(2))
			autoscale(w)
		case 7:
			w.Strategy = &appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType}
		}
	}
	return b
}

func TestApplyCarriesOutWhatAPlanPromises(t *testing.T) {
	t.Parallel()
	for seed := range *untidySeeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			b := newUntidy(seed)
			r := newRollouts(t, lab.ForTest(t, lab.Etcd, lab.APIServer, lab.Scheduler, lab.ControllerManager), &b.Objects)
			plan := r.plan("--usage", historyOf(t, b))
			var deferred []string
			for _, w := range plan.Workloads {
				if w.Deferred != "" {
					deferred = append(deferred, w.Name)
				}
			}
			if plan.Saving.Nodes == 0 || len(deferred) == 0 {
				t.Fatalf("the plan frees %d nodes, and defers %v", plan.Saving.Nodes, deferred)
			}
			path, kept := r.save(plan), r.podUIDs(deferred...)
			r.guardBudgets()
			r.plimsoll(0, applying(path)...)
			stdout, _ := r.plimsoll(0, applying(path, "--confirm")...)
			contains(t, stdout, "Done.")
			r.plimsoll(0, "apply", "--plan", path, "--verify")
			r.checkApplied(plan)
			if after := r.podUIDs(deferred...); !slices.Equal(kept, after) {
				t.Errorf("the pods of %v were %v, and are %v", deferred, kept, after)
			}
		})
	}
}
