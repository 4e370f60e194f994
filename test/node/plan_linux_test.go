package node

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/fixture"
	"plimsoll.dev/plimsoll/test/lab"
)

// generatedConfiguration follows the runbook for a pool that gets the static CPU manager, and then runs the drill's pods on it.
func generatedConfiguration(s *site) {
	s.start(workload("pinned", "1/64Mi", "1/64Mi"))
	dir, policy := s.TempDir(), filepath.Join(s.TempDir(), "policy.yaml")
	s.Check(os.WriteFile(policy, []byte("pools: {adoptKubelets: true}"), 0o600))
	plan := document[v1alpha1.Plan](s, "plan", "--policy", policy, "--out", dir)
	files, err := filepath.Glob(filepath.Join(dir, "steps", "*-kubelets", "*.yaml"))
	s.Check(err)
	if len(files) != 1 {
		s.Fatalf("the plan has the configurations %v", files)
	}
	config, err := os.ReadFile(files[0])
	s.Check(err)
	s.Check(lab.Lacks(string(config), "cpuManagerPolicy: static", "pid.available"))

	s.remove("pinned")
	s.shell(`cd /lab; systemctl stop kubelet; mkdir drop-ins; cp stock.yaml kubelet.yaml; rm /var/lib/kubelet/cpu_manager_state
cat >drop-ins/50-plimsoll.conf <<'END'
` + string(config) + `END
systemd-run --unit=configured-kubelet /lab/kubelet --config=/lab/kubelet.yaml --config-dir=/lab/drop-ins --kubeconfig=/lab/kubeconfig --hostname-override=` + lab.NodeName)
	s.Await(func() error {
		if got, want := cluster.AmountsOf(s.Node(lab.NodeName).Status.Allocatable), cluster.AmountsIn(plan.After.Allocatable); got != want {
			return fmt.Errorf("the node offers %v, and the plan counts on %v", got, want)
		}
		return nil
	})
	s.awaitOutput(`grep -o '"policyName":"[a-z]*"' /var/lib/kubelet/cpu_manager_state`, `"policyName":"static"`)
	s.drill(filepath.Join(dir, "drill"))
}

// drill lends its pods the guest's own shell, as the lab can pull no image.
func (s *site) drill(dir string) {
	start := func(file string) {
		text, err := os.ReadFile(filepath.Join(dir, file))
		s.Check(err)
		for manifest := range strings.SplitSeq(string(text), "\n---\n") {
			var pod corev1.Pod
			s.Check(yaml.UnmarshalStrict([]byte(manifest), &pod))
			app := &pod.Spec.Containers[0]
			pod.Namespace, app.Image = metav1.NamespaceDefault, lab.WorkloadImage
			for _, name := range []string{"bin", "lib", "lib64"} {
				app.VolumeMounts = append(app.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: "/" + name, ReadOnly: true})
				pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/usr/" + name}}})
			}
			s.Check(s.API.Create(s.Context(), &pod))
		}
	}
	start("leak.yaml")
	s.awaitOOMKill("leak")
	s.remove("leak")

	start("cpu.yaml")
	s.awaitOutput("cat /var/log/pods/default_hog_*/app/0.log | grep -o loading", "loading")
	const log = "cut -d' ' -f4 /var/log/pods/default_canary_*/app/0.log | tr -d %"
	calm := len(strings.Fields(s.shell(log)))
	var shares []string
	s.Await(func() error {
		shares = strings.Fields(s.shell(log))[calm:]
		if len(shares) < 3 {
			return fmt.Errorf("the canary has said only %v", shares)
		}
		return nil
	})
	s.Logf("under load the canary gets %v percent of a core", shares)
	for _, share := range shares {
		if percent, err := strconv.Atoi(share); err != nil || percent < 50 {
			s.Errorf("the canary gets %s%%, which is under its request", share)
		}
	}
	s.remove("hog", "canary")
}

func resizeInPlace(s *site) {
	pod := workload("web", "500m/200Mi", "-/400Mi")
	pod.Labels, pod.Spec.RestartPolicy = map[string]string{"app": "web"}, corev1.RestartPolicyAlways
	deployment := &appsv1.Deployment{ObjectMeta: pod.ObjectMeta, Spec: appsv1.DeploymentSpec{
		Selector: fixture.Selector("web"), Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels}, Spec: pod.Spec},
	}}
	s.Check(s.API.Create(s.Context(), deployment))
	var pods corev1.PodList
	s.Await(func() error {
		s.Check(s.API.List(s.Context(), &pods, client.MatchingLabels(pod.Labels)))
		s.Check(s.API.Get(s.Context(), client.ObjectKeyFromObject(deployment), deployment))
		if deployment.Status.AvailableReplicas == 0 || len(pods.Items) == 0 {
			return fmt.Errorf("it is not available: %+v", deployment.Status)
		}
		return nil
	})
	pod = s.awaitRunning(pods.Items[0].Name)

	rows := []string{"timestamp,namespace,pod,container,cpu_cores,memory_bytes"}
	for hour := range 7 * 24 {
		rows = append(rows, fmt.Sprintf("%d,default,%s,app,0.05,5e7", time.Now().Add(-time.Duration(hour)*time.Hour).Truncate(time.Hour).Unix(), pod.Name))
	}
	dir := s.TempDir()
	s.Check(os.WriteFile(filepath.Join(dir, "usage.csv"), []byte(strings.Join(rows, "\n")), 0o600))
	policy := filepath.Join(s.TempDir(), "policy.yaml")
	s.Check(os.WriteFile(policy, []byte("sizing: {memoryLimits: tighten}"), 0o600))
	plan := document[v1alpha1.Plan](s, "plan", "--usage", filepath.Join(dir, "usage.csv"), "--policy", policy, "--out", dir)
	s.Check(lab.Lacks(s.plimsoll("apply", "--plan", filepath.Join(dir, "plan.json"), "--in-place", "--confirm", "--soak=0", "--timeout=2m"), "Workloads resized: 1"))
	limit := plan.Workloads[0].Containers[0].Limits.Memory.Value()
	if got := s.shell("cat " + s.group(pod) + "/memory.max"); got != fmt.Sprint(limit) || limit >= 400*cluster.MiB {
		s.Errorf("its cgroup has a limit of %s, and the plan %d", got, limit)
	}
	s.unharmed(pod.Name)
	s.Check(s.API.Delete(s.Context(), deployment))
	s.AwaitGone(pod.Name)
}
