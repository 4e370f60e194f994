package cluster

import (
	"regexp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// owner identifies a controller. The API version is left out, because references to one object use different versions
// over time.
type owner struct{ namespace, kind, name string }

func ownerKeyOf(ref Ref) owner { return owner{ref.Namespace, ref.Kind, ref.Name} }

// ownerChain is the path from a pod up to its top owner.
type ownerChain struct {
	// links starts with the direct owner. It is empty for a bare or static pod.
	links []Ref
	// static is whether the pod's owner is its Node.
	static bool
}

// owners indexes the controllers that were read, so that owner references can be followed.
type owners struct {
	controllers map[owner]*Controller
}

func newOwners(controllers []*Controller) *owners {
	o := &owners{controllers: make(map[owner]*Controller, len(controllers))}
	for _, c := range controllers {
		key := ownerKeyOf(c.ref())
		if known := o.controllers[key]; known == nil || c.preferredTo(known) {
			o.controllers[key] = c
		}
	}
	return o
}

// preferredTo chooses between controllers of the same kind and name in different API groups.
// One with a pod template wins. The API version breaks a tie.
func (c *Controller) preferredTo(other *Controller) bool {
	if (c.Template == nil) != (other.Template == nil) {
		return c.Template != nil
	}
	return c.APIVersion < other.APIVersion
}

func (c *Controller) ref() Ref {
	return Ref{APIVersion: c.APIVersion, Kind: c.Kind, Namespace: c.Namespace, Name: c.Name}
}

// ControllerOf returns an object's managing owner. It is zero if there is none.
func ControllerOf(meta *metav1.ObjectMeta) Ref {
	ref, _ := controllerOf(meta)
	return ref
}

// controllerOf returns the managing owner, or else the first: some operators
// do not set the controller flag.
func controllerOf(meta *metav1.ObjectMeta) (Ref, bool) {
	if len(meta.OwnerReferences) == 0 {
		return Ref{}, false
	}
	i := max(0, slices.IndexFunc(meta.OwnerReferences, isController))
	ref := meta.OwnerReferences[i]
	return Ref{APIVersion: ref.APIVersion, Kind: ref.Kind, Namespace: meta.Namespace, Name: ref.Name}, true
}

func isController(ref metav1.OwnerReference) bool { return ref.Controller != nil && *ref.Controller }

// chainOf returns the owners of a pod, from the direct one to the top.
func (o *owners) chainOf(pod *corev1.Pod) ownerChain {
	direct, owned := controllerOf(&pod.ObjectMeta)
	switch {
	case !owned:
		return ownerChain{}
	case direct.Kind == "Node":
		return ownerChain{static: true}
	case !slices.ContainsFunc(pod.OwnerReferences, isController) && !isBuiltInController(direct.Kind):
		// Such an owner only has the pod garbage-collected. Nothing would replace it.
		return ownerChain{}
	}
	return o.chainFrom(direct, pod.Labels)
}

// chainFrom follows owner references upwards from a controller. Where a controller was not read, its owner is guessed
// from its name and from the pod's labels.
func (o *owners) chainFrom(ref Ref, podLabels map[string]string) ownerChain {
	c := ownerChain{links: []Ref{ref}}
	for {
		var parent Ref
		var owned bool
		if controller := o.controllers[ownerKeyOf(ref)]; controller != nil {
			parent, owned = controllerOf(&controller.ObjectMeta)
		} else {
			parent, owned = likelyParent(ref, podLabels)
		}
		if !owned || slices.ContainsFunc(c.links, func(link Ref) bool { return ownerKeyOf(link) == ownerKeyOf(parent) }) {
			return c
		}
		ref = parent
		c.links = append(c.links, ref)
	}
}

// cronJobRun matches the name of a CronJob's Job. The name ends in the scheduled time, in minutes since 1970, or in
// seconds before Kubernetes 1.21.
var cronJobRun = regexp.MustCompile(`^(.+)-(?:[2-9]\d{7}|1\d{9})$`)

// likelyParent guesses the owner of a ReplicaSet or Job that was not read, and reports whether it could.
func likelyParent(ref Ref, podLabels map[string]string) (Ref, bool) {
	switch ref.Kind {
	case "ReplicaSet":
		if hash := podLabels["rollouts-pod-template-hash"]; hash != "" && strings.HasSuffix(ref.Name, "-"+hash) {
			rollout := strings.TrimSuffix(ref.Name, "-"+hash)
			return Ref{APIVersion: "argoproj.io/v1alpha1", Kind: "Rollout", Namespace: ref.Namespace, Name: rollout}, true
		}
		// Before 1.12 the name held an encoding of the hash, not the hash itself.
		if cut := strings.LastIndexByte(ref.Name, '-'); cut > 0 && podLabels[appsv1.DefaultDeploymentUniqueLabelKey] != "" {
			return Ref{APIVersion: "apps/v1", Kind: "Deployment", Namespace: ref.Namespace, Name: ref.Name[:cut]}, true
		}
	case "Job":
		if match := cronJobRun.FindStringSubmatch(ref.Name); match != nil {
			return Ref{APIVersion: "batch/v1", Kind: "CronJob", Namespace: ref.Namespace, Name: match[1]}, true
		}
	}
	return Ref{}, false
}

// template returns the highest pod template on the chain up to its workload, or nil if none was read.
func (o *owners) template(c ownerChain) *corev1.PodTemplateSpec {
	for _, link := range slices.Backward(c.links[:c.workloadLink()+1]) {
		if controller := o.controllers[ownerKeyOf(link)]; controller != nil && controller.Template != nil {
			return controller.Template
		}
	}
	return nil
}

func isBuiltInController(kind string) bool {
	switch kind {
	case "Deployment", "ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet", "CronJob", "Job":
		return true
	}
	return false
}

// workloadLink returns the position in links of the owner that counts as the workload. That is the top owner, unless
// an operator manages a Deployment, StatefulSet, DaemonSet or CronJob. An operator's Jobs are short-lived, so they
// are grouped under the operator.
func (c ownerChain) workloadLink() int {
	if c.operator() == (Ref{}) {
		return len(c.links) - 1
	}
	for i, link := range slices.Backward(c.links) {
		if slices.Contains([]string{"Deployment", "StatefulSet", "DaemonSet", "CronJob"}, link.Kind) {
			return i
		}
	}
	return len(c.links) - 1
}

// operator returns the top owner if it is an operator, and otherwise zero. An operator writes another workload's
// template from fields of its own, which Plimsoll cannot know. A custom controller of pods or ReplicaSets is not an
// operator, because users edit its template.
func (c ownerChain) operator() Ref {
	top := len(c.links) - 1
	if top < 1 || isBuiltInController(c.links[top].Kind) {
		return Ref{}
	}
	if below := c.links[top-1].Kind; below == "ReplicaSet" || below == "ReplicationController" {
		return Ref{}
	}
	return c.links[top]
}
