package e2e

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/cli"
	"plimsoll.dev/plimsoll/internal/fixture"
	"plimsoll.dev/plimsoll/test/lab"
)

// awkward is a cluster of workloads that each need care, with a history by which all of them shrink.
type awkward struct {
	rollouts
	usage string
}

func newAwkward(t *testing.T) awkward {
	t.Helper()
	b := newStage(8)
	add := func(kind, name string, replicas int32) *fixture.Workload {
		w := b.Add(kind, name, fixture.Spec("1/1Gi", "-/1Gi"))
		w.Replicas = &replicas
		return w
	}
	add("Deployment", "pinned", 2).Template.Annotations = map[string]string{"karpenter.sh/do-not-disrupt": "true"}
	scratch := []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
	add("StatefulSet", "cache", 2).Template.Spec.Volumes = scratch
	add("StatefulSet", "lone", 1).Budget("1")
	restarts := add("Deployment", "restarts", 1).Template
	restarts.Spec.Volumes = scratch
	restarts.Spec.Containers[0].ResizePolicy = []corev1.ContainerResizePolicy{{ResourceName: corev1.ResourceCPU, RestartPolicy: corev1.RestartContainer}}
	add("StatefulSet", "wide", 6).Budget("5")
	add("Deployment", "web", 2)
	autoscale(add("Deployment", "api", 2))
	mixed := add("Deployment", "mixed", 2)
	autoscale(mixed)
	hpa := b.HPAs[len(b.HPAs)-1]
	hpa.Spec.Metrics = append(hpa.Spec.Metrics, *hpa.Spec.Metrics[0].DeepCopy())
	hpa.Spec.Metrics[1].Resource.Name = corev1.ResourceMemory

	l := lab.ForTest(t, lab.Etcd, lab.APIServer, lab.Scheduler, lab.ControllerManager, lab.Helm)
	r := newRollouts(t, l, &b.Objects, "--feature-gates=MaxUnavailableStatefulSet=true")
	add("Deployment", "chart", 2) // Helm installs this one.
	return awkward{r, historyOf(t, b)}
}

// planFor changes only the named workloads.
func (a awkward) planFor(workloads ...string) *v1alpha1.Plan {
	a.Helper()
	return a.plan("--usage", a.usage, "--rehearse=false", "-l", "app in ("+strings.Join(workloads, ",")+")")
}

func (a awkward) apply(want int, path string, flags ...string) string {
	a.Helper()
	stdout, stderr := a.plimsoll(want, applying(path, append(flags, "--confirm", "--keep-nodes")...)...)
	a.awaitCalm()
	return stdout + stderr
}

func named(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: fixture.Namespace, Name: name}
}

func (r rollouts) deployment(name string) *appsv1.Deployment {
	r.Helper()
	return must(r.cp.Client.AppsV1().Deployments(fixture.Namespace).Get(r.Context(), name, metav1.GetOptions{}))(r.TB)
}

func (r rollouts) hpaTargets(name string) (percents []int32) {
	r.Helper()
	hpa := must(r.cp.Client.AutoscalingV2().HorizontalPodAutoscalers(fixture.Namespace).Get(r.Context(), name, metav1.GetOptions{}))(r.TB)
	for _, metric := range hpa.Spec.Metrics {
		percents = append(percents, *metric.Resource.Target.AverageUtilization)
	}
	return percents
}

func (r rollouts) setTarget(hpa string, percent int32) {
	r.Helper()
	patch := fmt.Appendf(nil, `[{"op": "replace", "path": "/spec/metrics/0/resource/target/averageUtilization", "value": %d}]`, percent)
	r.Check(r.API.Patch(r.Context(), &autoscalingv2.HorizontalPodAutoscaler{ObjectMeta: named(hpa)}, client.RawPatch(types.JSONPatchType, patch)))
}

// patchApp changes the container of a Deployment, and waits for the rollout.
func (r rollouts) patchApp(deployment, fields string) {
	r.Helper()
	r.patch(deployment, `{"spec": {"template": {"spec": {"containers": [{"name": "app", `+fields+`}]}}}}`)
	r.awaitCalm()
}

const firstSizes = `"resources": {"requests": {"cpu": "1", "memory": "1Gi"}, "limits": {"memory": "1Gi"}}`

func TestApplyToAwkwardWorkloads(t *testing.T) {
	t.Parallel()
	cluster := newAwkward(t)
	for _, part := range []struct {
		name string
		run  func(awkward)
	}{
		{"pods that may not be restarted are resized in place, or left", awkward.keepsPods},
		{"a release makes the plan stale", awkward.noticesReleases},
		{"a redeploy is noticed, whatever the journal says", awkward.readsTheCluster},
		{"a request and its target stay together without the journal", awkward.losesTheJournal},
		{"an undo takes back both a request and its target, or neither", awkward.undoesWholly},
		{"an HPA has its lower targets during the rollout", awkward.movesMixedTargets},
		{"a StatefulSet keeps to its budget", awkward.pacesAStatefulSet},
		{"a resize that is refused or infeasible is rolled out", awkward.survivesRefusals},
		{"Helm upgrades a release afterwards", awkward.sharesWithHelm},
	} {
		// Each part must leave the specs as it found them.
		passed := t.Run(part.name, func(t *testing.T) {
			a := awkward{cluster.in(t), cluster.usage}
			first := a.specs()
			part.run(a)
			a.awaitCalm()
			a.checkSpecs(first)
		})
		if !passed {
			t.FailNow()
		}
	}
}

func (a awkward) keepsPods() {
	plan, before := a.planFor("pinned", "cache", "lone", "restarts"), a.podUIDs()
	for _, w := range plan.Workloads {
		if !w.Changed || w.Deferred == "" {
			a.Errorf("the plan counts on a rollout of %s, or does not change it", w.ObjectRef)
		}
	}
	path := a.save(plan)
	a.killAtEveryWrite(path, "--keep-nodes")
	contains(a.TB, a.apply(0, path), "Skipped Deployment shop/restarts", "set its sizes with its next release", "Done. Workloads resized: 3.")
	stdout, _ := a.plimsoll(1, "apply", "--plan", path, "--verify", "--wave", fmt.Sprint(plan.Workloads[0].Wave))
	contains(a.TB, stdout, "shop/restarts is not live", "3 of 4")
	a.plimsoll(0, "apply", "--plan", path, "--verify")

	a.killAtEveryWrite(path, "--undo")
	a.awaitCalm()
	if after := a.podUIDs(); !slices.Equal(before, after) {
		a.Errorf("the pods were %v, and are %v", before, after)
	}
	for _, pod := range list(a.rollouts, &corev1.PodList{}).Items {
		if cpu := pod.Spec.Containers[0].Resources.Requests.Cpu(); cpu.MilliValue() != 1000 {
			a.Errorf("after the undo, pod %s requests %s", pod.Name, cpu)
		}
	}
}

func (a awkward) noticesReleases() {
	plan := a.planFor("web")
	image := a.deployment("web").Spec.Template.Spec.Containers[0].Image
	restore := fmt.Sprintf(`"image": %q, "args": null, "env": null`, image)
	for release, cause := range map[string]string{
		`"image": "example.com/app:2"`:                       "has a new image",
		`"args": ["--workers=64"]`:                           "has a new command or runtime setting",
		`"env": [{"name": "GOMEMLIMIT", "value": "900MiB"}]`: "has a new command or runtime setting",
	} {
		a.patchApp("web", release)
		contains(a.TB, a.apply(1, a.save(plan)), "Skipped Deployment shop/web: the plan is stale", cause, "except for Deployment shop/web")
		a.patchApp("web", restore)
	}

	// A plan of an earlier release has neither field, and lowered limits.
	c := &plan.Workloads[0].Containers[0]
	c.Image = ""
	c.Runtime = ""
	c.Limits.Memory = new(resource.MustParse("512Mi"))
	path := a.save(plan)
	a.patchApp("web", `"args": ["java", "-Xmx800m"]`)
	contains(a.TB, a.apply(1, path), "may use 800Mi by its settings, and its planned memory limit is 512Mi")
	a.patchApp("web", `"args": ["java", "-Xmx300m"]`)
	a.apply(0, path)
	a.apply(0, path, "--undo")
	a.patchApp("web", restore)
}

func (a awkward) readsTheCluster() {
	plan := a.planFor("api")
	path, target := a.save(plan), plan.Workloads[0].HPAs[0]
	if target.TargetPercent <= target.PreviousTargetPercent {
		a.Fatalf("the plan does not raise the target: %+v", target)
	}
	a.apply(0, path)
	a.patchApp("api", firstSizes)
	contains(a.TB, a.apply(0, path), "shop/api (resize)", "Done")
	a.plimsoll(0, "apply", "--plan", path, "--verify")

	// With a new image the sizes cannot be set again, so the target has to follow them back.
	image := a.deployment("api").Spec.Template.Spec.Containers[0].Image
	a.patchApp("api", firstSizes+`, "image": "example.com/app:2"`)
	contains(a.TB, a.apply(1, path), "has a new image")
	a.patchApp("api", fmt.Sprintf(`"image": %q`, image))
}

func (a awkward) losesTheJournal() {
	plan := a.planFor("api")
	path, target := a.save(plan), plan.Workloads[0].HPAs[0]
	for _, halfDone := range []func(){
		func() { a.setTarget("api", target.PreviousTargetPercent) },
		func() { a.patchApp("api", firstSizes) },
	} {
		first := a.specs()
		a.apply(0, path)
		halfDone()
		a.Check(os.Remove(path + ".journal"))
		a.apply(0, path)
		a.plimsoll(0, "apply", "--plan", path, "--verify")
		a.apply(0, path, "--undo")
		a.checkSpecs(first)
	}
}

func (a awkward) undoesWholly() {
	plan := a.planFor("api")
	path, own := a.save(plan), plan.Workloads[0]
	a.apply(0, path)
	a.patchApp("api", `"resources": {"requests": {"cpu": "333m"}}`)
	output := a.apply(1, path, "--undo")
	contains(a.TB, output, "Skipped Deployment shop/api", "changed by someone else", "not undone")
	if got := a.hpaTargets("api"); got[0] != own.HPAs[0].TargetPercent || strings.Contains(output, "Undone") || len(a.journal(path).Edits) != 2 {
		a.Errorf("the targets are %v, and the journal is %+v, after:\n%s", got, a.journal(path), output)
	}

	// A value that the plan did not set is no obstacle, and stays.
	a.patchApp("api", fmt.Sprintf(`"resources": {"requests": {"cpu": %q, "ephemeral-storage": "0"}}`, own.Containers[0].Requests.CPU))
	contains(a.TB, a.apply(0, path, "--undo"), "Undone")
	if _, kept := a.deployment("api").Spec.Template.Spec.Containers[0].Resources.Requests[corev1.ResourceEphemeralStorage]; !kept {
		a.Error("the undo dropped another's request")
	}
	a.patchApp("api", `"resources": {"requests": {"ephemeral-storage": null}}`)
}

func (a awkward) movesMixedTargets() {
	plan := a.planFor("mixed")
	targets := plan.Workloads[0].HPAs
	was := targets[0].PreviousTargetPercent
	targets[0].TargetPercent, targets[1].TargetPercent = was+10, was-10
	path := a.save(plan)
	for _, flags := range [][]string{nil, {"--undo"}} {
		var during []int32
		output := &cue{word: "resize)", act: func() { during = a.hpaTargets("mixed") }}
		args := append([]string{"plimsoll"}, a.here(applying(path, append(flags, "--confirm", "--keep-nodes")...)...)...)
		if code := cli.Main(a.Context(), args, nil, output, output); code != 0 || !slices.Equal(during, []int32{was, was - 10}) {
			a.Errorf("with %v it exits with %d, and the targets during the rollout are %v:\n%s", flags, code, during, &output.text)
		}
		if got := a.hpaTargets("mixed"); flags == nil && !slices.Equal(got, []int32{was + 10, was - 10}) {
			a.Errorf("afterwards the targets are %v", got)
		}
	}
}

func (a awkward) pacesAStatefulSet() {
	setPace := func(pods int) {
		patch := fmt.Appendf(nil, `{"spec": {"updateStrategy": {"rollingUpdate": {"maxUnavailable": %d}}}}`, pods)
		a.Check(a.API.Patch(a.Context(), &appsv1.StatefulSet{ObjectMeta: named("wide")}, client.RawPatch(types.MergePatchType, patch)))
	}
	first := a.specs()["StatefulSet wide"].(appsv1.StatefulSetSpec).UpdateStrategy
	setPace(4)
	a.awaitCalm()
	a.guardBudgets()
	path := a.save(a.planFor("wide"))
	contains(a.TB, a.apply(0, path), "StatefulSet shop/wide (pace)", "(end of pace)")
	a.apply(0, path, "--undo")
	wide := must(a.cp.Client.AppsV1().StatefulSets(fixture.Namespace).Get(a.Context(), "wide", metav1.GetOptions{}))(a.TB)
	if got := wide.Spec.UpdateStrategy.RollingUpdate.MaxUnavailable.IntValue(); got != 4 {
		a.Errorf("its maxUnavailable is left at %d", got)
	}
	patched := wide.DeepCopy()
	patched.Spec.UpdateStrategy = first
	a.Check(a.API.Patch(a.Context(), patched, client.MergeFrom(wide)))
}

func (a awkward) survivesRefusals() {
	// The API server passes the dry run, and refuses the second pod's resize.
	var resizes atomic.Int32
	proxy := frontOf(a.TB, a.cp, func(w http.ResponseWriter, request *http.Request) bool {
		if !strings.HasSuffix(request.URL.Path, "/resize") || request.FormValue("dryRun") != "" || resizes.Add(1) != 2 {
			return false
		}
		http.Error(w, "not now", http.StatusForbidden)
		return true
	})
	path := a.save(a.planFor("web"))
	contains(a.TB, a.apply(0, path, append(proxy, "--in-place")...), "shop/web is rolled out, not resized in place", "Done")
	a.apply(0, path, "--undo")

	// No kubelet runs here, so the test writes what one would.
	pods := list(a.rollouts, &corev1.PodList{}).Items
	pod := &pods[slices.IndexFunc(pods, func(pod corev1.Pod) bool { return pod.Labels["app"] == "pinned" })]
	conditions := slices.Clone(pod.Status.Conditions)
	pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{
		Type: corev1.PodResizePending, Status: corev1.ConditionTrue, Reason: corev1.PodReasonInfeasible, Message: "it uses swap",
	})
	a.Check(a.API.Status().Update(a.Context(), pod))
	before := a.podUIDs("pinned")
	contains(a.TB, a.apply(0, a.save(a.planFor("pinned"))), "Skipped Deployment shop/pinned", "infeasible: it uses swap")
	a.Check(a.API.Get(a.Context(), client.ObjectKeyFromObject(pod), pod))
	if cpu := pod.Spec.Containers[0].Resources.Requests.Cpu(); cpu.MilliValue() != 1000 || !slices.Equal(before, a.podUIDs("pinned")) {
		a.Errorf("the pod is left with a request of %s, or has been replaced", cpu)
	}
	pod.Status.Conditions = conditions
	a.Check(a.API.Status().Update(a.Context(), pod))
}

const chartFiles = `
-- Chart.yaml --
{apiVersion: v2, name: chart, version: 1.0.0}
-- templates/deployment.yaml --
apiVersion: apps/v1
kind: Deployment
metadata: {name: chart, namespace: shop, labels: {app: chart}}
spec:
  replicas: 2
  selector: {matchLabels: {app: chart}}
  template:
    metadata: {labels: {app: chart}}
    spec:
      containers:
        - name: app
          image: none
          resources:
            requests:
              memory: 1Gi
              {{- with .Values.cpu }}
              cpu: {{ . }}
              {{- end }}
`

func (a awkward) sharesWithHelm() {
	dir := filepath.Join(a.TempDir(), "chart")
	a.Check(txtar.Write(txtar.Parse([]byte(chartFiles)), dir))
	upgrade := func(cpu string) {
		a.Helper()
		a.Check(a.cp.Helm(a.Context(), "upgrade", "--install", "--create-namespace", "chart", dir, "--set", "cpu="+cpu))
		a.awaitCalm()
		got := a.deployment("chart").Spec.Template.Spec.Containers[0].Resources.Requests
		if want := fixture.List(cmp.Or(cpu, "-") + "/1Gi"); !equality.Semantic.DeepEqual(got, want) {
			a.Errorf("Helm sets %v, and the Deployment has %v", want, got)
		}
	}
	upgrade("900m")
	contains(a.TB, a.apply(0, a.save(a.planFor("chart"))), "Helm manages Deployment shop/chart")
	upgrade("800m")

	path := a.save(a.planFor("chart"))
	a.apply(0, path)
	a.apply(0, path, "--undo")
	upgrade("700m")

	// Helm removes a field only if it owns it.
	a.apply(0, a.save(a.planFor("chart")), "--in-place")
	upgrade("")
	a.Check(a.cp.Helm(a.Context(), "uninstall", "chart"))
	a.Await(func() error {
		if pods := a.podUIDs("chart"); len(pods) > 0 {
			return fmt.Errorf("%d pods are left", len(pods))
		}
		return nil
	})
}
