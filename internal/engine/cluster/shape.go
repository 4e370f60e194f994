package cluster

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/kubectl/pkg/util/qos"

	"plimsoll.dev/plimsoll/api/v1alpha1"
)

// Shape is a pod's containers and the resources that they ask for. Identical replicas share one Shape.
type Shape struct {
	// Containers lists the init containers in order, then the app containers.
	Containers []Container
	// Size holds the pod's effective requests, as the scheduler counts them, and the sum of its declared limits.
	Size
	// Unbounded is set for a resource that some running container has no limit on.
	Unbounded [Resources]bool
	// Scored is the requests that least-allocated scoring counts, in which a
	// container with no request has 100m and 200Mi.
	Scored Amounts
	// Other holds the requests for every other resource.
	Other map[corev1.ResourceName]int64
	// DiskLimit is the summed limit on ephemeral storage in bytes, or 0.
	DiskLimit int64
	QoS       corev1.PodQOSClass
	// PodLevel is whether spec.resources is set, which overrides the containers'.
	PodLevel bool

	// spec is the pod spec reduced to its resources. Kubernetes' helper functions compute the totals from it.
	spec corev1.PodSpec
}

// Container is one container of a pod or template.
type Container struct {
	Name  string
	Type  v1alpha1.ContainerType
	Image string
	Size
	// Heap is set for a container that runs a JVM.
	Heap *Heap
	// Settings is what the spec tells the container's program about resources, such as the size of a cache.
	Settings Settings
	// RestartsOnResize is set for a resource whose resizePolicy is RestartContainer.
	RestartsOnResize [Resources]bool
}

// Container returns the container of that name, or nil.
func (s *Shape) Container(name string) *Container {
	for i := range s.Containers {
		if s.Containers[i].Name == name {
			return &s.Containers[i]
		}
	}
	return nil
}

// PodLevelSize returns spec.resources, which is zero unless PodLevel is set.
func (s *Shape) PodLevelSize() Size {
	if s.spec.Resources == nil {
		return Size{}
	}
	return Size{Requests: AmountsOf(s.spec.Resources.Requests), Limits: AmountsOf(s.spec.Resources.Limits)}
}

// Colocated reports whether the pod is colocated batch, which requests Plimsoll's extended resources, such as
// plimsoll.dev/batch-cpu, instead of CPU and memory.
func (s *Shape) Colocated() bool { return s.Other[v1alpha1.ResourceBatchCPU] > 0 }

// ExclusiveCPU returns the CPU that the kubelet's static CPU manager policy would reserve for this pod alone.
func (s *Shape) ExclusiveCPU() (millicores int64) {
	for _, c := range s.Containers {
		if s.QoS == corev1.PodQOSGuaranteed && c.Type != v1alpha1.ContainerInit && c.Requests[CPU]%Core == 0 {
			millicores += c.Requests[CPU]
		}
	}
	return millicores
}

// Overhead returns what the runtime class adds to the requests.
func (s *Shape) Overhead() Amounts { return AmountsOf(s.spec.Overhead) }

// Resized returns the shape that results when the named containers take new sizes.
func (s *Shape) Resized(sizes map[string]Size) *Shape {
	next := &Shape{Containers: slices.Clone(s.Containers), spec: *s.spec.DeepCopy()}
	for i, c := range next.Containers {
		if size, ok := sizes[c.Name]; ok {
			next.Containers[i].Size = size
		}
	}
	SetSizes(&next.spec, sizes)
	next.aggregate(corev1.PodStatus{})
	return next
}

// Covering returns a shape with room for both the containers' own requests and those of sizes. It returns s itself if no
// request is higher in sizes.
func (s *Shape) Covering(sizes map[string]Size) *Shape {
	larger := map[string]Size{}
	for _, c := range s.Containers {
		if size, given := sizes[c.Name]; given && !size.Requests.Within(c.Requests) {
			larger[c.Name] = Size{Requests: c.Requests.Max(size.Requests), Limits: c.Limits.Max(size.Limits)}
		}
	}
	if len(larger) == 0 {
		return s
	}
	return s.Resized(larger)
}

// withAmounts sets CPU and memory in a resource list, in place. An amount of zero removes the entry, unless the entry
// is an explicit zero.
func withAmounts(list corev1.ResourceList, amounts Amounts) corev1.ResourceList {
	if list == nil {
		list = corev1.ResourceList{}
	}
	for r := range Resources {
		if amounts[r] > 0 {
			list[r.Name()] = *r.Quantity(amounts[r])
		} else if q := list[r.Name()]; !q.IsZero() {
			delete(list, r.Name())
		}
	}
	return list
}

func (b *builder) newShape(pod *corev1.Pod) *Shape {
	s := &Shape{spec: corev1.PodSpec{Overhead: pod.Spec.Overhead, Resources: pod.Spec.Resources}}
	for i, c := range allContainers(&pod.Spec) {
		resourcesOnly := corev1.Container{Name: c.Name, Resources: c.Resources, RestartPolicy: c.RestartPolicy}
		kind := v1alpha1.ContainerApp
		if i < len(pod.Spec.InitContainers) {
			s.spec.InitContainers = append(s.spec.InitContainers, resourcesOnly)
			kind = v1alpha1.ContainerInit
			if c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways {
				kind = v1alpha1.ContainerSidecar
			}
		} else {
			s.spec.Containers = append(s.spec.Containers, resourcesOnly)
		}
		settings := settingsOf(&pod.Spec, c)
		settings.Unrecorded = settings.Unrecorded || b.settingsUnrecorded
		s.Containers = append(s.Containers, Container{
			Name: c.Name, Type: kind, Image: c.Image, Heap: heapOf(c), Settings: settings,
			Size: SizeOf(&c.Resources), RestartsOnResize: restartsOnResize(c),
		})
	}
	var status corev1.PodStatus
	if isResizing(pod) {
		status = statusAsCounted(pod, b.Minor)
	}
	s.aggregate(status)
	return s
}

func restartsOnResize(c *corev1.Container) (restarts [Resources]bool) {
	for r := range Resources {
		restarts[r] = slices.Contains(c.ResizePolicy, corev1.ContainerResizePolicy{ResourceName: r.Name(), RestartPolicy: corev1.RestartContainer})
	}
	return restarts
}

// SetSizes gives the named containers of a pod spec new sizes, in place.
func SetSizes(spec *corev1.PodSpec, sizes map[string]Size) {
	for _, c := range allContainers(spec) {
		if size, ok := sizes[c.Name]; ok {
			c.Resources.Requests = withAmounts(c.Resources.Requests, size.Requests)
			c.Resources.Limits = withAmounts(c.Resources.Limits, size.Limits)
		}
	}
}

// aggregate computes the pod's totals and QoS class from its containers. The status is empty unless a resize is under
// way.
func (s *Shape) aggregate(status corev1.PodStatus) {
	pod := &corev1.Pod{Spec: s.spec, Status: status}
	options := resourcehelper.PodResourcesOptions{UseStatusResources: len(status.ContainerStatuses) > 0}
	requests := resourcehelper.PodRequests(pod, options)
	s.Requests = AmountsOf(requests)
	s.Other = otherResources(requests)
	limits := resourcehelper.PodLimits(pod, resourcehelper.PodResourcesOptions{})
	s.Limits = AmountsOf(limits)
	s.DiskLimit = limits.StorageEphemeral().Value()
	s.PodLevel = resourcehelper.IsPodLevelResourcesSet(pod)
	s.QoS = qos.ComputePodQOS(pod)

	// These are the requests that kube-scheduler's scoring assumes for a container that sets none.
	options.NonMissingContainerRequests = corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewMilliQuantity(100, resource.DecimalSI),
		corev1.ResourceMemory: *resource.NewQuantity(200*MiB, resource.BinarySI),
	}
	s.Scored = AmountsOf(resourcehelper.PodRequests(pod, options))

	for r := range Resources {
		podLimit := s.PodLevel && AmountsOf(s.spec.Resources.Limits)[r] > 0
		s.Unbounded[r] = !podLimit && slices.ContainsFunc(s.Containers, func(c Container) bool {
			return c.Type != v1alpha1.ContainerInit && c.Limits[r] == 0
		})
	}
}

// allContainers returns the init containers, then the app containers.
func allContainers(spec *corev1.PodSpec) []*corev1.Container {
	all := make([]*corev1.Container, 0, len(spec.InitContainers)+len(spec.Containers))
	for i := range spec.InitContainers {
		all = append(all, &spec.InitContainers[i])
	}
	for i := range spec.Containers {
		all = append(all, &spec.Containers[i])
	}
	return all
}
