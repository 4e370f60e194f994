package cluster

import (
	"cmp"
	"fmt"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
)

// JobRetries holds the fields of a Job that decide whether it survives the eviction of a pod.
type JobRetries struct {
	BackoffLimit         *int32                    `json:"backoffLimit,omitempty"`
	BackoffLimitPerIndex *int32                    `json:"backoffLimitPerIndex,omitempty"`
	PodFailurePolicy     *batchv1.PodFailurePolicy `json:"podFailurePolicy,omitempty"`
	// Failed is the number of failed pods in the Job's status.
	Failed int32 `json:"-"`
}

// survives reports whether the Job would run a number of evicted pods again.
func (r *JobRetries) survives(evictions int) bool {
	const defaultBackoffLimit = 6
	switch r.actionOnEviction() {
	case batchv1.PodFailurePolicyActionIgnore:
		return true
	case batchv1.PodFailurePolicyActionFailJob, batchv1.PodFailurePolicyActionFailIndex:
		return false
	}
	if r.BackoffLimitPerIndex != nil {
		// Which indexes have failed is not read, so all of the failures may belong to one.
		return r.Failed < *r.BackoffLimitPerIndex && (r.BackoffLimit == nil || int(r.Failed)+evictions <= int(*r.BackoffLimit))
	}
	return int(r.Failed)+evictions <= int(*cmp.Or(r.BackoffLimit, new(int32(defaultBackoffLimit))))
}

// actionOnEviction returns the action of the first rule of the failure policy that an evicted pod matches.
func (r *JobRetries) actionOnEviction() batchv1.PodFailurePolicyAction {
	const killed, terminated = 137, 143 // These are the exit codes after SIGKILL and SIGTERM.
	disrupted := func(c batchv1.PodFailurePolicyOnPodConditionsPattern) bool { return c.Type == corev1.DisruptionTarget }
	for _, rule := range cmp.Or(r.PodFailurePolicy, &batchv1.PodFailurePolicy{}).Rules {
		if slices.ContainsFunc(rule.OnPodConditions, disrupted) {
			return rule.Action
		}
		// An evicted container may exit with either code. So a rule that ignores one code is not relied on, and any
		// other rule counts if it matches either.
		if codes := rule.OnExitCodes; codes != nil && rule.Action != batchv1.PodFailurePolicyActionIgnore {
			in := codes.Operator == batchv1.PodFailurePolicyOnExitCodesOpIn
			if slices.Contains(codes.Values, killed) == in || slices.Contains(codes.Values, terminated) == in {
				return rule.Action
			}
		}
	}
	return batchv1.PodFailurePolicyActionCount
}

// pinJobsWithoutRetries pins the pods of each Job that would fail if all of its running pods were evicted. A pin is a
// recorded reason not to evict a pod. Colocated pods, which request Plimsoll's batch resources instead of CPU and
// memory, are not pinned.
func (b *builder) pinJobsWithoutRetries() {
	running := map[owner][]*Pod{}
	for _, pod := range b.Pods {
		if pod.Controller.Kind == "Job" && pod.Live() && pod.Bound() && !pod.Shape.Colocated() {
			job := ownerKeyOf(pod.Controller)
			running[job] = append(running[job], pod)
		}
	}
	for job, pods := range running {
		why := "its Job's retries were not read, so an eviction may fail the Job"
		if controller := b.owners.controllers[job]; controller != nil && controller.Retries != nil && !b.settingsUnrecorded {
			if controller.Retries.survives(len(pods)) {
				continue
			}
			why = "its Job has too few retries left, so an eviction would fail the Job"
			if controller.Retries.actionOnEviction() != batchv1.PodFailurePolicyActionCount {
				why = "its Job's podFailurePolicy fails the Job when a pod is evicted"
			}
		}
		for _, pod := range pods {
			if !pod.safeToEvict {
				pod.pinUnfinished(why)
			}
		}
	}
}

// unrepeatableWork describes a running pod whose work would be lost by an eviction, such as "a Spark driver". It
// returns "" if the pod's owner is known to run the work again.
func (p *Pod) unrepeatableWork() string {
	switch {
	case !p.Bound() || p.Shape.Colocated():
		return ""
	case p.Labels["spark-role"] == "driver" || p.Controller.Kind == "SparkApplication":
		return "a Spark driver"
	case p.Labels["ray.io/node-type"] == "head":
		return "a Ray head"
	case p.Labels["spark-role"] == "executor" || p.Labels["ray.io/node-type"] == "worker" || isBuiltInController(p.Controller.Kind):
		return ""
	case p.Finite || slices.Contains([]string{"Workflow", "TaskRun", "PipelineRun", "EphemeralRunner"}, p.Controller.Kind):
		return fmt.Sprintf("one-off work of %s %s", p.Controller.Kind, p.Controller.Name)
	default:
		return ""
	}
}

func (p *Pod) pinUnfinished(message string) {
	p.pin(RuleUnfinishedWork, message, "plan again when it has finished, or annotate it "+safeToEvict+"=true")
}
