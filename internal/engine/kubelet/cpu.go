package kubelet

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Claim is one pod's call on a node's CPU, in millicores.
type Claim struct {
	QoS     corev1.PodQOSClass
	Request int64
	// Want is what the pod would use within its limits, and Got what ShareCPU gives it.
	Want, Got float64
}

// weight is the cpu.weight that the kubelet gives a pod or a QoS class for its request.
func weight(request int64) float64 {
	const least, most = 2, 262144
	shares := min(max(request*1024/1000, least), most)
	return float64(1 + (shares-least)*9999/(most-least))
}

// group is a cgroup. Weights compete only among siblings.
type group struct {
	weight, want float64
	// It has a claim or children.
	claim    *Claim
	children []group
}

// ShareCPU fills in what each claim gets. A Guaranteed pod competes with the
// whole Burstable class, and with the whole BestEffort class.
func ShareCPU(capacity float64, claims []Claim) {
	var top []group
	var burstableRequests int64
	burstable, bestEffort := group{}, group{weight: weight(0)}
	for i := range claims {
		c := &claims[i]
		switch pod := (group{weight: weight(c.Request), want: c.Want, claim: c}); c.QoS {
		case corev1.PodQOSGuaranteed:
			top = append(top, pod)
		case corev1.PodQOSBurstable:
			burstable.adopt(pod)
			burstableRequests += c.Request
		default:
			bestEffort.adopt(pod)
		}
	}
	burstable.weight = weight(burstableRequests)
	divide(capacity, append(top, burstable, bestEffort))
}

func (g *group) adopt(child group) { g.want, g.children = g.want+child.want, append(g.children, child) }

// divide serves the most modest first, so that what they leave goes to the others by weight.
func divide(capacity float64, siblings []group) {
	slices.SortStableFunc(siblings, func(a, b group) int { return cmp.Compare(a.want/a.weight, b.want/b.weight) })
	weights := 0.0
	for _, g := range siblings {
		weights += g.weight
	}
	for _, g := range siblings {
		got := min(g.want, capacity*g.weight/weights)
		if capacity, weights = capacity-got, weights-g.weight; g.claim != nil {
			g.claim.Got = got
		} else {
			divide(got, g.children)
		}
	}
}
