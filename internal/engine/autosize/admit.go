package autosize

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/sizing"
)

// This file sizes a pod while the API server admits it.

// scheduledJob matches the name that a CronJob gives to a Job, which ends in the minutes since the Unix epoch.
var scheduledJob = regexp.MustCompile(`^(.+)-\d{8,}$`)

// ObjectNameOf returns the name of the WorkloadSize that a new pod would belong to, or "". It goes by how controllers name
// what they create, so that admitting a pod takes no request to the API server.
func ObjectNameOf(pod *corev1.Pod) string {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil {
		return ""
	}
	switch owner.APIVersion + "/" + owner.Kind {
	case "apps/v1/StatefulSet", "apps/v1/DaemonSet":
		return ObjectName(owner.Kind, owner.Name)
	case "apps/v1/ReplicaSet":
		if deployment, found := strings.CutSuffix(owner.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]); found {
			return ObjectName("Deployment", deployment)
		}
	case "batch/v1/Job":
		if match := scheduledJob.FindStringSubmatch(owner.Name); match != nil {
			return ObjectName("CronJob", match[1])
		}
	}
	return ""
}

// Admit gives a new pod the applied sizes of its workload, and records its declared ones. The ranges and the quotas are
// those of its namespace. If they would refuse the sizes, the result says why. The pod then gets the sizes without
// their raised requests, or else keeps its own.
func Admit(pod *corev1.Pod, status *v1alpha1.WorkloadSizeStatus, ranges []*corev1.LimitRange, quotas []*corev1.ResourceQuota) (refusal string) {
	if status.State == v1alpha1.SizingLeftAlone {
		return ""
	}
	*pod = *AsDeclared(pod) // The pod may be a copy of one that was resized.
	c := cluster.Build(&cluster.Objects{Pods: []*corev1.Pod{pod}, LimitRanges: ranges, Quotas: quotas})
	declared := c.Pods[0]
	pick := appliedSize
	if inCanary(status) {
		pick = previousSize
	}
	sizes := withStartupCPU(status, declared.Shape, sizesFor(status, declared.Shape, pick))
	record := newRecord(declared.Shape)
	choices := []map[string]cluster.Size{sizes, WithoutRaisedRequests(sizes, record.declaredSizes())}
	if declared.PerNode { // Its node may have no room for more, so its requests are raised only once it runs.
		choices = choices[1:]
	}
	for _, choice := range choices {
		why := whyRefused(c.Namespaces[pod.Namespace], declared, declared.Shape.Resized(choice))
		refusal = cmp.Or(refusal, why)
		if why == "" {
			cluster.SetSizes(&pod.Spec, choice)
			metav1.SetMetaDataAnnotation(&pod.ObjectMeta, v1alpha1.AutosizedAnnotation, record.String())
			break
		}
	}
	return refusal
}

// withStartupCPU gives each slow starter at least its declared CPU, if that can be taken away again in place.
func withStartupCPU(status *v1alpha1.WorkloadSizeStatus, declared *cluster.Shape, sizes map[string]cluster.Size) map[string]cluster.Size {
	boosted := maps.Clone(sizes)
	for name, size := range sizes {
		if stored := findContainer(status, name); stored != nil && stored.SlowStarter {
			setResource(&size, cluster.CPU, size.Max(declared.Container(name).Size))
			boosted[name] = size
		}
	}
	if !maps.Equal(InPlace(declared, boosted, sizes, 0), sizes) {
		return sizes
	}
	return boosted
}

// whyRefused returns why a pod must not be created with a shape in place of its declared one, or "".
func whyRefused(namespace *cluster.Namespace, pod *cluster.Pod, shape *cluster.Shape) string {
	if shape.QoS != pod.Shape.QoS {
		return fmt.Sprintf("its QoS class would change from %s to %s", pod.Shape.QoS, shape.QoS)
	}
	if name := sizing.RefusingLimitRange(namespace.LimitRanges, shape); name != "" {
		return fmt.Sprintf("LimitRange %q would refuse the size", name)
	}
	for _, quota := range namespace.Quotas {
		for r := range cluster.Resources {
			exceeds := func(hard *int64, used, declared, wanted int64) bool {
				return hard != nil && wanted > declared && used+wanted > *hard
			}
			overRequests := exceeds(quota.Requests[r], quota.Used.Requests[r], pod.Shape.Requests[r], shape.Requests[r])
			overLimits := exceeds(quota.Limits[r], quota.Used.Limits[r], pod.Shape.Limits[r], shape.Limits[r])
			if quota.Charges(pod) && (overRequests || overLimits) {
				return fmt.Sprintf("ResourceQuota %q has no room for the size", quota.Name)
			}
		}
	}
	return ""
}

// Replacement returns a pod like the one that the pod's controller would create in its place, for a dry run.
func Replacement(pod *corev1.Pod) *corev1.Pod {
	old := AsDeclared(pod).DeepCopy()
	replacement := &corev1.Pod{Spec: old.Spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: old.Namespace, GenerateName: "plimsoll-dry-run-",
		Labels: old.Labels, Annotations: old.Annotations, OwnerReferences: old.OwnerReferences,
	}}
	for i := range replacement.OwnerReferences {
		replacement.OwnerReferences[i].BlockOwnerDeletion = nil // Setting it takes a right to the owner.
	}
	replacement.Spec.NodeName = ""
	replacement.Spec.EphemeralContainers = nil
	return replacement
}

// WouldGet reports whether a replacement that the API server has admitted has at least the sizes that the evicted pod needs.
func (e *Eviction) WouldGet(replacement *corev1.Pod) bool {
	shape := shapeOf(replacement)
	for name, size := range e.Sizes {
		if c := shape.Container(name); c == nil || c.Max(size) != c.Size {
			return false
		}
	}
	return true
}

func shapeOf(pod *corev1.Pod) *cluster.Shape {
	return cluster.Build(&cluster.Objects{Pods: []*corev1.Pod{pod}}).Pods[0].Shape
}
