package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/test/lab"
)

// rollouts is a control plane whose real controllers and scheduler carry out what apply writes.
type rollouts struct {
	*lab.Site
	cp *lab.ControlPlane
}

// newRollouts gives the flags to both the API server and the controller manager.
func newRollouts(t *testing.T, l *lab.Lab, objects *cluster.Objects, flags ...string) rollouts {
	t.Helper()
	cp := must(l.StartControlPlane(t.Context(), flags...))(t)
	r := rollouts{lab.NewSite(t, cp), cp}
	r.Check(cp.Create(t.Context(), objects))
	var kubelets sync.WaitGroup
	kubelets.Go(func() { _ = cp.PlayKubelets(t.Context()) }) // Without it, the test fails by itself.
	t.Cleanup(kubelets.Wait)
	r.Check(cp.StartRollouts(t.Context(), objects, flags...))
	var short []string
	for _, pod := range objects.Pods {
		if pod.Spec.NodeName == "" {
			short = append(short, pod.Labels["app"])
		}
	}
	r.awaitCalm(short...)
	return r
}

func (r rollouts) in(t *testing.T) rollouts {
	t.Helper()
	return rollouts{lab.NewSite(t, r.cp), r.cp}
}

func list[L client.ObjectList](r rollouts, into L) L {
	r.Helper()
	r.Check(r.API.List(r.Context(), into))
	return into
}

// awaitCalm waits until no rollout is under way and no pod is Pending, but for those of some Deployments.
func (r rollouts) awaitCalm(short ...string) {
	r.Helper()
	r.Await(func() error {
		for _, d := range list(r, &appsv1.DeploymentList{}).Items {
			if s, n := d.Status, *d.Spec.Replicas; s.ObservedGeneration < d.Generation || s.Replicas != n || s.UpdatedReplicas != n ||
				(s.AvailableReplicas != n && !slices.Contains(short, d.Name)) {
				return fmt.Errorf("Deployment %s: %+v", d.Name, s)
			}
		}
		for _, d := range list(r, &appsv1.StatefulSetList{}).Items {
			if s, n := d.Status, *d.Spec.Replicas; s.ObservedGeneration < d.Generation || s.UpdatedReplicas != n || s.AvailableReplicas != n {
				return fmt.Errorf("StatefulSet %s: %+v", d.Name, s)
			}
		}
		for _, d := range list(r, &appsv1.DaemonSetList{}).Items {
			if s, n := d.Status, d.Status.DesiredNumberScheduled; s.ObservedGeneration < d.Generation || s.UpdatedNumberScheduled != n || s.NumberAvailable != n {
				return fmt.Errorf("DaemonSet %s: %+v", d.Name, s)
			}
		}
		for _, b := range list(r, &policyv1.PodDisruptionBudgetList{}).Items {
			if b.Status.ObservedGeneration < b.Generation || (b.Status.CurrentHealthy != b.Status.ExpectedPods && !slices.Contains(short, b.Name)) {
				return fmt.Errorf("PodDisruptionBudget %s: %+v", b.Name, b.Status)
			}
		}
		return nil
	})
}

// specs returns all that apply may write, by object.
func (r rollouts) specs() map[string]any {
	r.Helper()
	specs := map[string]any{}
	for _, d := range list(r, &appsv1.DeploymentList{}).Items {
		specs["Deployment "+d.Name] = d.Spec
	}
	for _, s := range list(r, &appsv1.StatefulSetList{}).Items {
		specs["StatefulSet "+s.Name] = s.Spec
	}
	for _, d := range list(r, &appsv1.DaemonSetList{}).Items {
		specs["DaemonSet "+d.Name] = d.Spec
	}
	for _, h := range list(r, &autoscalingv2.HorizontalPodAutoscalerList{}).Items {
		specs["HorizontalPodAutoscaler "+h.Name] = h.Spec
	}
	for _, n := range list(r, &corev1.NodeList{}).Items {
		specs["Node "+n.Name] = n.Spec
	}
	return specs
}

// guardBudgets follows every change to every pod until the test ends, and fails it if a budget ever has too few that are ready.
func (r rollouts) guardBudgets() {
	r.Helper()
	budgets, pods := list(r, &policyv1.PodDisruptionBudgetList{}).Items, list(r, &corev1.PodList{})
	ready, selectors := make([]map[types.UID]bool, len(budgets)), make([]labels.Selector, len(budgets))
	for i, b := range budgets {
		ready[i], selectors[i] = map[types.UID]bool{}, must(metav1.LabelSelectorAsSelector(b.Spec.Selector))(r.TB)
	}
	see := func(pod *corev1.Pod, gone bool) (broken string) {
		for i, b := range budgets {
			if b.Namespace != pod.Namespace || !selectors[i].Matches(labels.Set(pod.Labels)) {
				continue
			}
			ready[i][pod.UID] = true
			if gone || pod.DeletionTimestamp != nil || pod.Status.Phase != corev1.PodRunning {
				delete(ready[i], pod.UID)
			}
			if len(ready[i]) < int(b.Status.DesiredHealthy) {
				broken = fmt.Sprintf("budget %s wants %d ready pods, and has %d after a change to %s", b.Name, b.Status.DesiredHealthy, len(ready[i]), pod.Name)
			}
		}
		return broken
	}
	for i := range pods.Items {
		see(&pods.Items[i], false)
	}
	changes := must(r.cp.Client.CoreV1().Pods("").Watch(r.Context(), metav1.ListOptions{ResourceVersion: pods.ResourceVersion}))(r.TB)
	var guard sync.WaitGroup
	r.Cleanup(guard.Wait)
	guard.Go(func() {
		for change := range changes.ResultChan() {
			if pod, ok := change.Object.(*corev1.Pod); ok {
				if broken := see(pod, change.Type == watch.Deleted); broken != "" {
					r.Error(broken)
					return
				}
			}
		}
		if r.Context().Err() == nil {
			r.Error("the watch on pods ended early, so a broken budget could go unseen")
		}
	})
}

// here returns a command line for this cluster. A later --kubeconfig wins.
func (r rollouts) here(args ...string) []string {
	return slices.Insert(slices.Clone(args), 1, "--kubeconfig="+r.cp.Kubeconfig)
}

func (r rollouts) plimsoll(want int, args ...string) (stdout, stderr string) {
	r.Helper()
	return plimsoll(r.TB, want, r.here(args...)...)
}

func (r rollouts) plan(args ...string) *v1alpha1.Plan {
	r.Helper()
	return document[v1alpha1.Plan](r.TB, r.here(append([]string{"plan"}, args...)...)...)
}

func (r rollouts) save(plan *v1alpha1.Plan) string {
	r.Helper()
	return writeFile(r.TB, "plan.json", string(must(json.Marshal(plan))(r.TB)))
}

func (r rollouts) journal(plan string) (journal v1alpha1.Journal) {
	r.Helper()
	r.Check(json.Unmarshal(must(os.ReadFile(plan+".journal"))(r.TB), &journal))
	return journal
}

// checkApplied requires the plan's sizes on every pod, and its nodes, and no others, to be cordoned and empty.
func (r rollouts) checkApplied(plan *v1alpha1.Plan) {
	r.Helper()
	r.awaitCalm()
	retired := map[string]bool{}
	for _, node := range plan.Nodes {
		retired[node.Name] = node.Action == v1alpha1.ActionRetire
		if r.Node(node.Name).Spec.Unschedulable != retired[node.Name] {
			r.Errorf("node %s is to %s, and its cordon says otherwise", node.Name, node.Action)
		}
	}
	for _, pod := range list(r, &corev1.PodList{}).Items {
		perNode := len(pod.OwnerReferences) > 0 && pod.OwnerReferences[0].Kind == "DaemonSet"
		if pod.Status.Phase == corev1.PodPending || (pod.Status.Phase == corev1.PodRunning && retired[pod.Spec.NodeName] && !perNode) {
			r.Errorf("pod %s is %s on node %q", pod.Name, pod.Status.Phase, pod.Spec.NodeName)
		}
	}
	now := map[v1alpha1.ObjectRef]v1alpha1.WorkloadPlan{}
	for _, w := range r.plan("--prometheus=none").Workloads {
		now[w.ObjectRef] = w
	}
	for _, w := range plan.Workloads {
		if w.Deferred != "" {
			continue
		}
		for i, c := range w.Containers {
			if got := now[w.ObjectRef]; got.Replicas != w.Replicas || cluster.SizeIn(got.Containers[i].Previous) != cluster.SizeIn(c.Size) {
				r.Errorf("%s: want %d pods with %+v, got %+v", w.ObjectRef, w.Replicas, cluster.SizeIn(c.Size), got)
			}
		}
	}
}

// applier returns the kubeconfig of a user with the shipped roles, and nothing else.
func (r rollouts) applier() string {
	r.Helper()
	const name = "applier"
	account := rbacv1.Subject{Kind: "ServiceAccount", Namespace: metav1.NamespaceDefault, Name: name}
	r.Check(client.IgnoreAlreadyExists(r.API.Create(r.Context(), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: account.Namespace, Name: name}})))
	token := must(r.cp.Client.CoreV1().ServiceAccounts(account.Namespace).CreateToken(r.Context(), name, &authenticationv1.TokenRequest{}, metav1.CreateOptions{}))(r.TB)
	for _, file := range []string{"rbac.yaml", "rbac-apply.yaml"} {
		var role rbacv1.ClusterRole
		shipped, _, _ := strings.Cut(string(must(os.ReadFile("../../deploy/"+file))(r.TB)), "\n---")
		r.Check(yaml.UnmarshalStrict([]byte(shipped), &role))
		binding := &rbacv1.ClusterRoleBinding{ObjectMeta: role.ObjectMeta, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: role.Name}, Subjects: []rbacv1.Subject{account}}
		r.Check(errors.Join(client.IgnoreAlreadyExists(r.API.Create(r.Context(), &role)), client.IgnoreAlreadyExists(r.API.Create(r.Context(), binding))))
	}
	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User: "system:serviceaccount:default:" + name, ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "update", Resource: "nodes"},
	}}
	r.Await(func() error {
		answer, err := r.cp.Client.AuthorizationV1().SubjectAccessReviews().Create(r.Context(), review, metav1.CreateOptions{})
		if err == nil && !answer.Status.Allowed {
			err = errors.New("the authorizer has not seen the binding")
		}
		return err
	})
	return must(r.cp.KubeconfigFor(r.cp.Config.Host, token.Status.Token))(r.TB)
}
