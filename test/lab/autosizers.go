package lab

import (
	"context"
	"fmt"
	"slices"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/fixture"
)

// This file has the methods of a Site that tests of Autosizers use. A workload is a Deployment whose pods have its name in the label "app".

// QuickAutosizer is the spec of an Autosizer that waits for seconds where the defaults are minutes or hours.
const QuickAutosizer = `{"mode": "Enforce", "minHistory": "3s", "lowerAfter": "2s", "canaryFor": "2s", "watchFor": "2s", "evictAfter": "2s"}`

// CreateAutosizer takes its spec as JSON, and waits for the CRD to be served.
func (s *Site) CreateAutosizer(name, spec string) {
	s.Helper()
	a := &v1alpha1.Autosizer{ObjectMeta: metav1.ObjectMeta{Name: name}}
	s.create(a, &a.Spec, spec)
}

// Autosizer reads one.
func (s *Site) Autosizer(name string) *v1alpha1.Autosizer {
	s.Helper()
	return get(s, "", name, &v1alpha1.Autosizer{})
}

// SetAutosizer merges JSON into its spec.
func (s *Site) SetAutosizer(name, spec string) {
	s.Helper()
	s.Check(s.API.Patch(s.Context(), s.Autosizer(name), client.RawPatch(types.MergePatchType, []byte(`{"spec": `+spec+`}`))))
}

// Deployment returns one whose pods are like the given one, and that has its name.
func Deployment(pod *corev1.Pod, replicas int32) *appsv1.Deployment {
	selector := fixture.Selector(pod.Name)
	template := corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: selector.MatchLabels}, Spec: pod.Spec}
	template.Spec.RestartPolicy = corev1.RestartPolicyAlways
	return &appsv1.Deployment{ObjectMeta: pod.ObjectMeta, Spec: appsv1.DeploymentSpec{Replicas: &replicas, Selector: selector, Template: template}}
}

// PodsOf returns a workload's pods that are not being deleted.
func (s *Site) PodsOf(workload string) []corev1.Pod {
	s.Helper()
	var pods corev1.PodList
	s.Check(s.API.List(s.Context(), &pods, client.MatchingLabels{"app": workload}))
	return slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })
}

// SizeStatus reads the status of a workload's WorkloadSize, and returns an empty one if there is none yet.
func (s *Site) SizeStatus(workload string) v1alpha1.WorkloadSizeStatus {
	s.Helper()
	var size v1alpha1.WorkloadSize
	err := s.API.Get(s.Context(), client.ObjectKey{Namespace: metav1.NamespaceDefault, Name: "deployment-" + workload}, &size)
	if !meta.IsNoMatchError(err) { // The chart may not be installed yet.
		s.Check(client.IgnoreNotFound(err))
	}
	return size.Status
}

// AwaitSizeStatus waits until the status of a workload's WorkloadSize has all the parts, as the verb %+v prints it.
func (s *Site) AwaitSizeStatus(workload string, parts ...string) {
	s.Helper()
	s.Await(func() error { return Lacks(fmt.Sprintf("%+v", s.SizeStatus(workload)), parts...) })
}

// AwaitSizes waits until a workload has a number of pods, which all run and have a size in force that is accepted.
func (s *Site) AwaitSizes(workload string, replicas int, accept func(cluster.Size) bool) (pods []corev1.Pod) {
	s.Helper()
	s.Await(func() error {
		pods = s.PodsOf(workload)
		for i, pod := range pods {
			if size := SizeInForce(&pods[i]); pod.Status.Phase != corev1.PodRunning || !accept(size) {
				return fmt.Errorf("%s has %v and %+v\nIts workload has %+v", pod.Name, size, pod.Status, s.SizeStatus(workload))
			}
		}
		if len(pods) != replicas {
			return fmt.Errorf("%s has %d pods", workload, len(pods))
		}
		return nil
	})
	return pods
}

// PlayUsage makes the metrics API report a use for each running pod, and answers resizes, until the test ends.
// The result sets the use of a workload's pods, which is written as for fixture.List.
func (s *Site) PlayUsage(cp *ControlPlane) (set func(workload, use string)) {
	s.Helper()
	var byWorkload sync.Map
	s.Check(cp.ServeMetrics(s.Context(), func(ctx context.Context) map[types.NamespacedName]string {
		usage := map[types.NamespacedName]string{}
		var pods corev1.PodList
		_ = s.API.List(ctx, &pods, client.MatchingFields{"status.phase": "Running"}) // After an error, this reading has no pods.
		for i, pod := range pods.Items {
			if use, known := byWorkload.Load(pod.Labels["app"]); known {
				usage[client.ObjectKeyFromObject(&pods.Items[i])] = use.(string)
			}
		}
		return usage
	}))
	var kubelets sync.WaitGroup
	kubelets.Go(func() { cp.PlayResizes(s.Context()) })
	s.Cleanup(kubelets.Wait)
	return func(workload, use string) { byWorkload.Store(workload, use) }
}
