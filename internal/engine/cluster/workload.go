package cluster

import (
	"cmp"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"plimsoll.dev/plimsoll/api/v1alpha1"
)

// Workload is a top-level owner of pods, or a pod that has none. Each Deployment,
// StatefulSet, DaemonSet and CronJob that an operator writes is a workload of its own.
type Workload struct {
	Ref
	// Index is the workload's position in Cluster.Workloads.
	Index int
	// Labels holds the pods' labels, overlaid with the workload's own.
	Labels map[string]string
	// LabelledClass is the value of the class label or annotation, on the workload or its pods.
	LabelledClass v1alpha1.Class
	// Ignores holds the rules that an annotation on the workload or its pods hides.
	Ignores []string
	// TemplatePriorityClass is the one that its next pod would name, if a template was read.
	TemplatePriorityClass string
	// Template and Selector are the workload's own. They are nil if it was not read, or has none.
	Template *corev1.PodTemplateSpec
	Selector *metav1.LabelSelector
	// Budgets lists those that select its Replica.
	Budgets []*Budget
	// Pods lists them in every phase.
	Pods []*Pod
	// Replica is what the workload's next pod would be like: its newest live
	// pod, or without one, a pod made from the template. Shape is that pod's.
	Replica *Pod
	Shape   *Shape
	// Injected names the containers that admission adds to the template's.
	Injected []string
	// Mixed is whether a custom owner runs pods of several sizes.
	Mixed bool
	// Drifted is whether the template asks for other sizes than the newest pod has.
	Drifted bool
	// Unread says which of its objects could not be read, or is "".
	Unread string

	// Operator is the object from whose fields an operator writes the pod template. It is zero if there is none.
	Operator Ref
	// Static marks a pod that a kubelet runs from a file.
	Static bool
	// Past marks one that stands for pods which only the usage history has. See PastWorkload.
	Past bool
	// RunsToCompletion marks Jobs and what owns them.
	RunsToCompletion bool
	// Schedule and Suspended are a CronJob's.
	Schedule  string
	Suspended bool
	// Wanted is the number of replicas in its spec, or 0 if that has none.
	Wanted int
	// AbsentVolumes holds, by ordinal, the volumes of a StatefulSet's members that have no pod now.
	AbsentVolumes map[int][]Volume
	// Declared is the number of replicas that a manifest with no pods asks for.
	Declared int

	// Targets lists the utilization targets that autoscalers hold the pods to.
	Targets []Target
	// MaxReplicas is the most that an HPA may scale to, or 0 without one.
	MaxReplicas int
	// Scaling is the rest of what its HPA says.
	Scaling Scaling
	// Strategy and Paused are a Deployment's, and UpdateStrategy is a StatefulSet's or a DaemonSet's. A strategy is nil if none is given.
	Strategy       *appsv1.DeploymentStrategy
	Paused         bool
	UpdateStrategy *appsv1.StatefulSetUpdateStrategy
	// VPA is the VerticalPodAutoscaler that sets the requests, if any.
	VPA Ref

	// parts lists the workload and the controllers below it.
	parts []owner
}

// LivePods returns the pods that run or wait to.
func (w *Workload) LivePods() []*Pod {
	return slices.DeleteFunc(slices.Clone(w.Pods), func(p *Pod) bool { return !p.Live() })
}

// Replicas counts the pods that run or wait to, or that a manifest asks for.
func (w *Workload) Replicas() int {
	if w.Declared > 0 {
		return max(w.Declared, w.Scaling.MinReplicas)
	}
	return len(w.LivePods())
}

// Replicated reports whether it runs several pods that are meant to stand in for each other.
func (w *Workload) Replicated() bool {
	return w.Replicas() > 1 && !w.RunsToCompletion && !w.Replica.PerNode && w.Kind != "DaemonSet"
}

// Operated reports whether an operator writes the pod template.
func (w *Workload) Operated() bool { return w.Operator.Name != "" }

// Transient reports whether its pods end by themselves, as those of a Job or a CI build do.
func (w *Workload) Transient() bool { return w.RunsToCompletion || w.Replica.Finite }

// PerNode reports whether it runs one pod on each of its nodes.
func (w *Workload) PerNode() bool { return w.Replica.PerNode || w.Kind == "DaemonSet" }

// Placeholder reports whether its pod only holds the room of a Reservation.
func (w *Workload) Placeholder() bool {
	return w.Kind == v1alpha1.KindReservation && w.APIVersion == v1alpha1.APIVersion
}

// Current reports whether it has pods, or will have.
func (w *Workload) Current() bool { return w.Replicas() > 0 || (w.Kind == "CronJob" && !w.Suspended) }

func (b *builder) workloadOf(pod *Pod, c chain) *Workload {
	if len(c.links) == 0 {
		c.links = []Ref{{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name}}
	}
	return b.workloadAtop(c)
}

func (b *builder) workloadAtop(c chain) *Workload {
	operator := c.operator()
	c.links = c.links[:c.workloadLink()+1]
	top := c.links[len(c.links)-1]
	w := b.workloads[ownerOf(top)]
	if w == nil {
		w = &Workload{Ref: top, RunsToCompletion: true}
		b.workloads[ownerOf(top)] = w
		b.namespace(top.Namespace)
	}
	w.Operator = cmp.Or(w.Operator, operator)
	w.RunsToCompletion = w.RunsToCompletion && (c.links[0].Kind == "Job" || c.links[0].Kind == "CronJob")
	for _, link := range c.links {
		if !slices.Contains(w.parts, ownerOf(link)) {
			w.parts = append(w.parts, ownerOf(link))
		}
	}
	return w
}

// finishWorkloads adds the workloads that have no pods, and describes them all.
func (b *builder) finishWorkloads(objects *Objects) {
	templates := map[*Workload]*corev1.PodTemplateSpec{}
	for _, c := range slices.SortedFunc(slices.Values(objects.Controllers), func(x, y *Controller) int { return CompareRefs(x.ref(), y.ref()) }) {
		if c.Template == nil {
			continue
		}
		chain := b.owners.climb(c.ref(), nil)
		w := b.workloadAtop(chain)
		if templates[w] == nil {
			templates[w] = b.owners.template(chain)
		}
	}
	b.Workloads = slices.SortedFunc(maps.Values(b.workloads), func(x, y *Workload) int { return CompareRefs(x.Ref, y.Ref) })
	for i, w := range b.Workloads {
		w.Index = i
		b.describeWorkload(w, templates[w])
		w.Replica.template = nil
	}
	for _, pod := range b.Pods {
		pod.template = nil
	}
	b.attachAutoscalers(objects)
}

func (b *builder) describeWorkload(w *Workload, template *corev1.PodTemplateSpec) {
	w.Labels = map[string]string{}
	live := w.LivePods()
	switch {
	case len(live) > 0:
		w.describeFrom(live)
	case template != nil:
		w.describeFrom([]*Pod{b.podFrom(w, template)})
	default:
		w.describeFrom(w.Pods)
	}

	if template != nil {
		w.TemplatePriorityClass = template.Spec.PriorityClassName
	}
	if operator := b.owners.controllers[ownerOf(w.Operator)]; operator != nil {
		maps.Copy(w.Labels, operator.Labels)
		w.Ignores = slices.Concat(w.Ignores, ignoresOf(&operator.ObjectMeta))
		w.LabelledClass = cmp.Or(ClassOf(&operator.ObjectMeta), w.LabelledClass)
	}
	top := b.owners.controllers[ownerOf(w.Ref)]
	if top == nil {
		return
	}
	maps.Copy(w.Labels, top.Labels)
	w.APIVersion, w.Ignores = top.APIVersion, slices.Concat(w.Ignores, ignoresOf(&top.ObjectMeta))
	w.LabelledClass = cmp.Or(ClassOf(&top.ObjectMeta), w.LabelledClass)
	w.Template, w.Selector = top.Template, top.Selector
	w.Schedule, w.Suspended = top.Schedule, top.Suspended
	w.Strategy, w.Paused, w.UpdateStrategy = top.Strategy, top.Paused, top.UpdateStrategy
	w.Wanted = int(*cmp.Or(top.Replicas, new(int32)))
	if top.Template != nil && !top.Observed && len(w.Pods) == 0 {
		w.Declared = 1
		if top.Replicas != nil {
			w.Declared = int(*top.Replicas)
		} else if w.Kind == "DaemonSet" {
			w.Declared = max(1, len(b.Nodes))
		}
	}
}

// podFrom returns the pod that a template would give. It is not part of the cluster.
func (b *builder) podFrom(w *Workload, template *corev1.PodTemplateSpec) *Pod {
	object := admit(&corev1.Pod{Spec: template.Spec}, b.Namespaces[w.Namespace])
	pod := &Pod{
		Index: -1, Namespace: w.Namespace, Name: w.Name, Labels: template.Labels, Workload: w,
		Shape:    b.newShape(object),
		class:    ClassOf(&template.ObjectMeta),
		ignores:  ignoresOf(&template.ObjectMeta),
		template: template,
	}
	if pod.Controller = w.Ref; w.Kind == "Deployment" {
		pod.Controller = Ref{Kind: "ReplicaSet"} // one that is not there yet
	}
	pod.readSpec(&object.Spec)
	b.prioritise(pod, &object.Spec)
	pod.QoS, pod.Constraints = pod.Shape.QoS, b.newConstraints(pod, object)
	pod.pinByUnknowns(&object.Spec, template)
	b.storage.attach(pod, object)
	return pod
}

// describeFrom takes the newest pod as the picture of what the workload runs.
func (w *Workload) describeFrom(pods []*Pod) {
	newest := slices.MaxFunc(pods, func(x, y *Pod) int {
		return cmp.Or(x.Created.Compare(y.Created), cmp.Compare(x.followsTemplate(), y.followsTemplate()))
	})
	w.Replica, w.Shape, w.LabelledClass, w.Ignores = newest, newest.Shape, newest.class, newest.ignores
	maps.Copy(w.Labels, newest.Labels)
	for _, c := range w.Shape.Containers {
		if newest.injected(c.Name) {
			w.Injected = append(w.Injected, c.Name)
		}
	}
	sameSizes := func(x, y Container) bool { return x.Name == y.Name && x.Size == y.Size }
	w.Drifted = newest.driftedFromTemplate()
	w.Mixed = !isBuiltInController(w.Kind) && slices.ContainsFunc(pods, func(p *Pod) bool {
		return !slices.EqualFunc(p.Shape.Containers, w.Shape.Containers, sameSizes)
	})
}

// followsTemplate counts the pod's containers that have their template's requests.
func (p *Pod) followsTemplate() int {
	if p.template == nil {
		return 0
	}
	count := 0
	for _, spec := range allContainers(&p.template.Spec) {
		if c := p.Shape.Container(spec.Name); c != nil && c.Requests == AmountsOf(spec.Resources.Requests) {
			count++
		}
	}
	return count
}

// driftedFromTemplate compares only what the template sets: admission may add the rest.
func (p *Pod) driftedFromTemplate() bool {
	return p.template != nil && slices.ContainsFunc(allContainers(&p.template.Spec), func(spec *corev1.Container) bool {
		c := p.Shape.Container(spec.Name)
		if c == nil {
			return true
		}
		requests, limits := AmountsOf(spec.Resources.Requests), AmountsOf(spec.Resources.Limits)
		for r := range Resources {
			if (requests[r] > 0 && requests[r] != c.Requests[r]) || (limits[r] > 0 && limits[r] != c.Limits[r]) {
				return true
			}
		}
		if settings := settingsOf(&p.template.Spec, spec); settings.allowsMoreThan(&c.Settings) {
			return true
		}
		heap := heapOf(spec)
		return heap != nil && (c.Heap == nil || heap.Bytes > c.Heap.Bytes || heap.Fraction > c.Heap.Fraction)
	})
}

// injected reports whether the container is missing from the pod's template.
// With no template to compare, the names of well-known sidecars decide.
func (p *Pod) injected(container string) bool {
	if p.template != nil {
		return !slices.ContainsFunc(allContainers(&p.template.Spec), func(c *corev1.Container) bool { return c.Name == container })
	}
	known := []string{
		"istio-proxy", "istio-init", "istio-validation", "linkerd-proxy", "linkerd-init",
		"vault-agent", "vault-agent-init", "daprd", "consul-dataplane", "kuma-sidecar",
	}
	// A mesh's own gateway runs the proxy as its only container.
	return len(p.Shape.Containers) > 1 && slices.Contains(known, container)
}
