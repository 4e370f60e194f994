package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	engine "plimsoll.dev/plimsoll/internal/engine/colocation"
	"plimsoll.dev/plimsoll/test/lab"
)

// GKE runs its API servers with this setting.
const criticalPodsNeedAQuota = `
apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins:
  - name: ResourceQuota
    configuration:
      apiVersion: apiserver.config.k8s.io/v1
      kind: ResourceQuotaConfiguration
      limitedResources:
        - resource: pods
          matchScopes:
            - {scopeName: PriorityClass, operator: In, values: [system-node-critical, system-cluster-critical]}
`

func TestTheChartUnderGitOps(t *testing.T) {
	t.Parallel()
	c := installColocation(t, "--admission-control-config-file="+writeFile(t, "admission.yaml", criticalPodsNeedAQuota))
	c.run("its rendered form has no uninstall Job", rendersNoHook)
	c.run("its pods are admitted on GKE", admitsCriticalPods)
	c.leadsWithoutALease()
	c.run("rolling back strands no pod", rollsBack)
}

func rendersNoHook(c *colocation) {
	text := must(lab.ForTest(c.TB, lab.Helm).Output(c.Context(), "", lab.Helm, "template", "plimsoll", must(lab.Chart())(c.TB), "--kube-version=1.34.0"))(c.TB)
	contains(c.TB, text, "kind: DaemonSet", `admissions.enforcer/disabled: "true"`)
	if strings.Contains(text, "plimsoll-uninstall") {
		c.Error("applying the rendered chart would uninstall it")
	}
}

func admitsCriticalPods(c *colocation) {
	for _, class := range []string{"system-node-critical", "system-cluster-critical"} {
		pod := lab.Pod("critical", "1/1Gi", "-/-")
		pod.Spec.PriorityClassName = class
		c.refused(pod, "insufficient quota to match these scopes")
		c.Await(func() error { return c.API.Create(c.Context(), in(lab.Namespace, pod.DeepCopy()), client.DryRunAll) })
	}
	c.Check(c.API.Get(c.Context(), client.ObjectKey{Namespace: lab.Namespace, Name: "plimsoll-controller"}, &policyv1.PodDisruptionBudget{}))
}

// leadsWithoutALease leaves a controller running. Argo CD applies no Lease.
func (c *colocation) leadsWithoutALease() {
	c.Check(c.API.Delete(c.Context(), &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: lab.Namespace, Name: "plimsoll"}}))
	c.options.HealthAddress, c.options.MetricsAddress = freeAddress(c.TB), freeAddress(c.TB)
	awaitReadiness := func(want string) {
		c.Helper()
		c.Await(func() error {
			answer, err := lab.Post(c.Context(), "http://"+c.options.HealthAddress+"/readyz?verbose", "")
			return lab.Lacks(fmt.Sprint(answer, err), want)
		})
	}

	// A replica that may not create it is not ready.
	var role rbacv1.Role
	c.Check(c.API.Get(c.Context(), client.ObjectKey{Namespace: lab.Namespace, Name: "plimsoll-controller"}, &role))
	rules := role.Rules
	role.Rules = rules[:len(rules)-1]
	c.Check(c.API.Update(c.Context(), &role))
	c.expectsRefusals = true
	c.startController(c.webhook)
	awaitReadiness("[-]leader failed")

	role.Rules = rules
	c.Check(c.API.Update(c.Context(), &role))
	awaitReadiness("check passed")
	c.awaitLeader("")
}

func rollsBack(c *colocation) {
	c.Check(c.API.Create(c.Context(), lab.Node("plain", "10/100Gi")))
	c.CreatePool("none", `{"nodeSelector": {"matchLabels": {"no": "node"}}, "mode": "Enforce"}`)
	c.submit("plain", lab.Batch(lab.Pod("bare", "1/1Gi", "-/-")))
	job := &batchv1.Job{}
	c.create(job, `{metadata: {namespace: default, name: once}, spec: {backoffLimit: 0, template: {metadata: {labels: {plimsoll.dev/class: batch}},
		spec: {restartPolicy: Never, containers: [{name: app, image: app, resources: {requests: {cpu: 1}}}]}}}}`)
	awaitPod := func(converted bool, phase corev1.PodPhase) {
		c.Helper()
		c.Await(func() error {
			var pods corev1.PodList
			c.Check(c.API.List(c.Context(), &pods, client.MatchingLabels{batchv1.JobNameLabel: job.Name}))
			if len(pods.Items) != 1 || engine.IsConverted(&pods.Items[0]) != converted || pods.Items[0].Status.Phase != phase {
				return errors.New("the Job does not have that pod")
			}
			return nil
		})
	}
	awaitPod(true, corev1.PodPending)

	c.Check(c.API.Delete(c.Context(), c.Pool("none")))
	awaitPod(false, corev1.PodRunning)
	c.Check(c.API.Get(c.Context(), client.ObjectKeyFromObject(job), job))
	if job.Status.Failed > 0 {
		c.Errorf("the Job has used up a retry: %+v", job.Status)
	}
	c.AwaitEvent("bare", "BatchStranded")
	contains(c.TB, c.status(), "Stranded: 1 batch pod", "default/bare")
	if stranded := document[v1alpha1.ColocationStatus](c.TB, "status", "--kubeconfig", c.cp.Kubeconfig).Stranded; len(stranded) != 1 {
		c.Errorf("the stranded pods are %v", stranded)
	}
	c.Await(func() error {
		metrics, err := fetchMetrics(c.options.MetricsAddress)
		return errors.Join(err, lab.Lacks(string(metrics), "plimsoll_batch_waiting_pods 1"))
	})
}
