package colocation

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// Surroundings are the objects that decide whether a new pod may be converted.
type Surroundings struct {
	// Workload is the pod's topmost owner that could be read, such as its Deployment or CronJob.
	Workload  metav1.ObjectMeta
	Namespace metav1.ObjectMeta
	Quotas    []corev1.ResourceQuota
	Ranges    []corev1.LimitRange
}

// WhyNotBatch says why a pod has to run as an ordinary one, though it or its namespace is labelled batch. It returns "" if it may be converted.
// The chart's ValidatingAdmissionPolicy repeats the rules that need only the pod.
func WhyNotBatch(pod *corev1.Pod, s *Surroundings) string {
	class := cmp.Or(cluster.ClassOf(&s.Workload), cluster.ClassOf(&pod.ObjectMeta), cluster.ClassOf(&s.Namespace))
	switch priority := declarationOf(pod, earlierDeclaration(pod)).Priority; {
	case class != v1alpha1.ClassBatch:
		return fmt.Sprintf("its class is %q", class)
	case isDaemon(pod):
		return "it belongs to a DaemonSet"
	case priority >= v1alpha1.HighPriority:
		return fmt.Sprintf("its priority is %d, and that of batch must be under %d", priority, v1alpha1.HighPriority)
	case pod.Labels[v1alpha1.ClassKey] == "" && pod.Spec.RestartPolicy == corev1.RestartPolicyAlways:
		return "it does not run to completion, and only its namespace is labelled batch"
	default:
		return cmp.Or(escapedQuota(pod, s.Quotas), rangeAgainstBestEffort(s.Ranges))
	}
}

func isDaemon(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.Kind == "DaemonSet" })
}

// IsConverted reports whether a pod already requests the batch resources.
func IsConverted(pod *corev1.Pod) bool {
	return slices.ContainsFunc(containers(pod), func(c *corev1.Container) bool { return BatchAmounts(c.Resources.Requests) != cluster.Amounts{} })
}

// escapedQuota names a quota on CPU or memory that conversion would free a pod from, unless another quota bounds it as batch.
func escapedQuota(pod *corev1.Pod, quotas []corev1.ResourceQuota) (why string) {
	classAsBatch := v1alpha1.BatchPriorityClass
	if keepsPriority(pod) {
		classAsBatch = pod.Spec.PriorityClassName
	}
	for i := range quotas {
		quota := &quotas[i]
		bounds := func(names ...corev1.ResourceName) bool {
			return slices.ContainsFunc(names, func(name corev1.ResourceName) bool { _, set := quota.Spec.Hard[name]; return set })
		}
		for r := range cluster.Resources {
			if bounds("requests."+batchResource(r)) && cluster.QuotaApplies(quota, pod, true, classAsBatch) {
				return ""
			}
			if bounds(r.Name(), "requests."+r.Name(), "limits."+r.Name()) && cluster.QuotaApplies(quota, pod, false, pod.Spec.PriorityClassName) {
				why = cmp.Or(why, fmt.Sprintf("ResourceQuota %s bounds its %s, and no quota bounds requests.%s", quota.Name, r, batchResource(r)))
			}
		}
	}
	return why
}

// rangeAgainstBestEffort names a LimitRange that would refuse a converted pod.
func rangeAgainstBestEffort(ranges []corev1.LimitRange) string {
	for _, limitRange := range ranges {
		for _, item := range limitRange.Spec.Limits {
			for r := range cluster.Resources {
				if _, hasRatio := item.MaxLimitRequestRatio[r.Name()]; hasRatio || r.Amount(item.Min[r.Name()]) > 0 {
					return fmt.Sprintf("LimitRange %s sets min or maxLimitRequestRatio for %s, which no BestEffort pod can meet", limitRange.Name, r)
				}
			}
		}
	}
	return ""
}
