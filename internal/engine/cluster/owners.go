package cluster

import (
	"regexp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// owner identifies a controller. The API version is left out, because one
// object is referred to by several over its life.
type owner struct{ namespace, kind, name string }

func ownerOf(ref Ref) owner { return owner{ref.Namespace, ref.Kind, ref.Name} }

// chain is the path from a pod up to its top owner.
type chain struct {
	// links starts with the direct owner. It is empty for a bare or static pod.
	links  []Ref
	static bool
}

type owners struct {
	controllers map[owner]*Controller
}

func newOwners(controllers []*Controller) *owners {
	o := &owners{controllers: make(map[owner]*Controller, len(controllers))}
	for _, c := range controllers {
		key := ownerOf(c.ref())
		// Two API groups can have a kind of one name. The one with pods wins.
		if known := o.controllers[key]; known == nil || (c.Template != nil && known.Template == nil) ||
			((c.Template == nil) == (known.Template == nil) && c.APIVersion < known.APIVersion) {
			o.controllers[key] = c
		}
	}
	return o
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

func (o *owners) chainOf(pod *corev1.Pod) chain {
	direct, owned := controllerOf(&pod.ObjectMeta)
	switch {
	case !owned:
		return chain{}
	case direct.Kind == "Node":
		return chain{static: true}
	case !slices.ContainsFunc(pod.OwnerReferences, isController) && !isBuiltInController(direct.Kind):
		// Such an owner only has the pod garbage-collected. Nothing would replace it.
		return chain{}
	}
	return o.climb(direct, pod.Labels)
}

// climb follows owner references upwards. Where an owner was not read, the
// labels and names that controllers give their children stand in for it.
func (o *owners) climb(ref Ref, podLabels map[string]string) chain {
	c := chain{links: []Ref{ref}}
	for {
		var parent Ref
		var owned bool
		if controller := o.controllers[ownerOf(ref)]; controller != nil {
			parent, owned = controllerOf(&controller.ObjectMeta)
		} else {
			parent, owned = likelyParent(ref, podLabels)
		}
		if !owned || slices.ContainsFunc(c.links, func(link Ref) bool { return ownerOf(link) == ownerOf(parent) }) {
			return c
		}
		ref = parent
		c.links = append(c.links, ref)
	}
}

// cronJobRun matches the name of a CronJob's Job, which ends in the scheduled
// time as minutes, or before 1.21 seconds, since 1970.
var cronJobRun = regexp.MustCompile(`^(.+)-(?:[2-9]\d{7}|1\d{9})$`)

func likelyParent(ref Ref, podLabels map[string]string) (Ref, bool) {
	switch ref.Kind {
	case "ReplicaSet":
		if hash := podLabels["rollouts-pod-template-hash"]; hash != "" && strings.HasSuffix(ref.Name, "-"+hash) {
			return Ref{APIVersion: "argoproj.io/v1alpha1", Kind: "Rollout", Namespace: ref.Namespace, Name: strings.TrimSuffix(ref.Name, "-"+hash)}, true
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
func (o *owners) template(c chain) *corev1.PodTemplateSpec {
	for _, link := range slices.Backward(c.links[:c.workloadLink()+1]) {
		if controller := o.controllers[ownerOf(link)]; controller != nil && controller.Template != nil {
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

// workloadLink returns the position of the owner that counts as the workload.
// An operator's Jobs come and go, so they stay together under the operator.
func (c chain) workloadLink() int {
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

// operator returns the top owner if it is an operator: something that writes
// another workload's template, from fields of its own that Plimsoll cannot know.
// A custom controller of pods or ReplicaSets has a template that users edit.
func (c chain) operator() Ref {
	top := len(c.links) - 1
	if top < 1 || isBuiltInController(c.links[top].Kind) {
		return Ref{}
	}
	if below := c.links[top-1].Kind; below == "ReplicaSet" || below == "ReplicationController" {
		return Ref{}
	}
	return c.links[top]
}
