package kubelet

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// CPUDemand is one pod's demand for a node's CPU. All amounts are in millicores.
type CPUDemand struct {
	QoS     corev1.PodQOSClass
	Request int64
	// Want is what the pod would use within its limits, and Got what ShareCPU gives it.
	Want, Got float64
}

// weight returns the cpu.weight that the kubelet gives a pod or a QoS class for a request in millicores.
func weight(request int64) float64 {
	const least, most = 2, 262144 // These bound cgroup v1's cpu.shares, which maps linearly to weights from 1 to 10000.
	shares := min(max(request*1024/1000, least), most)
	return float64(1 + (shares-least)*9999/(most-least))
}

// cgroup is a pod or a QoS class in the kubelet's cgroup tree. Weights compete only among siblings.
type cgroup struct {
	// weight is the cgroup's cpu.weight, and want is the millicores that it would use.
	weight, want float64
	// claim is set for a pod, and children for a QoS class.
	claim    *CPUDemand
	children []cgroup
}

// ShareCPU divides a node's millicores as the kernel would, and sets Got in each pod's CPUDemand. A Guaranteed pod
// competes with the Burstable class as a whole, and with the BestEffort class as a whole.
func ShareCPU(capacity float64, claims []CPUDemand) {
	var top []cgroup
	var burstableRequests int64
	burstable, bestEffort := cgroup{}, cgroup{weight: weight(0)}
	for i := range claims {
		c := &claims[i]
		pod := cgroup{weight: weight(c.Request), want: c.Want, claim: c}
		switch c.QoS {
		case corev1.PodQOSGuaranteed:
			top = append(top, pod)
		case corev1.PodQOSBurstable:
			burstable.addChild(pod)
			burstableRequests += c.Request
		default:
			bestEffort.addChild(pod)
		}
	}
	burstable.weight = weight(burstableRequests)
	divide(capacity, append(top, burstable, bestEffort))
}

func (g *cgroup) addChild(child cgroup) {
	g.want += child.want
	g.children = append(g.children, child)
}

// divide shares capacity among sibling cgroups by weight. It starts with the one that wants the least for its weight,
// so that what a cgroup does not use goes to the others.
func divide(capacity float64, siblings []cgroup) {
	slices.SortStableFunc(siblings, func(a, b cgroup) int { return cmp.Compare(a.want/a.weight, b.want/b.weight) })
	weights := 0.0
	for _, g := range siblings {
		weights += g.weight
	}
	for _, g := range siblings {
		got := min(g.want, capacity*g.weight/weights)
		capacity -= got
		weights -= g.weight
		if g.claim != nil {
			g.claim.Got = got
		} else {
			divide(got, g.children)
		}
	}
}
