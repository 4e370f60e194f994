package cluster

import (
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"plimsoll.dev/plimsoll/api/v1alpha1"
)

// Plimsoll overcommits a node by making its status advertise more allocatable than the kubelet reports. In the model,
// Node.Allocatable is always the real amount, and Node.Surplus is the extra. This file converts between the two.

// plainQuantity matches the quantities that are safe to parse: they have no exponent, which can be slow, and cannot
// overflow.
var plainQuantity = regexp.MustCompile(`^(\d{1,15}m?|\d{1,12}(k|Ki)|\d{1,9}Mi?|\d{1,6}(\.\d{1,3})?(Gi?)?|\d{1,3}Ti?)$`)

// RealAnnotation returns the key of the annotation that holds an overcommitted node's real allocatable, as its
// kubelet reports it.
func (r Resource) RealAnnotation() string { return v1alpha1.RealAnnotationPrefix + string(r.Name()) }

// AdvertisedAnnotation returns the key of the annotation that holds the larger amount which an overcommitted node
// advertises. A Kubernetes admission policy copies that amount into the node's allocatable.
func (r Resource) AdvertisedAnnotation() string {
	return v1alpha1.AdvertisedAnnotationPrefix + string(r.Name())
}

// Parse reads the value of a real or advertised annotation, and reports whether it is a positive amount.
func (r Resource) Parse(text string) (amount int64, valid bool) {
	if plainQuantity.MatchString(text) {
		amount = r.Amount(resource.MustParse(text))
	}
	return amount, amount > 0
}

// RealAllocatable returns a node's allocatable without the extra that it advertises when it is overcommitted.
func RealAllocatable(node *corev1.Node) Amounts {
	amounts := AmountsOf(node.Status.Allocatable)
	for r := range Resources {
		if amount, annotated := r.Parse(node.Annotations[r.RealAnnotation()]); annotated {
			amounts[r] = min(amounts[r], amount)
		}
	}
	return amounts
}

// Advertised returns the allocatable that the scheduler sees.
func (n *Node) Advertised() Amounts { return n.Allocatable.Plus(n.Surplus) }

// Scaled returns a copy of the node whose allocatable is multiplied by the ratios. The copy advertises at least as
// much as the original.
func (n *Node) Scaled(ratios [Resources]float64) *Node {
	node := *n
	for r, ratio := range ratios {
		node.Allocatable[r] = int64(float64(n.Allocatable[r]) * ratio)
		node.Surplus[r] = max(0, n.Advertised()[r]-node.Allocatable[r])
	}
	return &node
}

// Scaled returns a copy of the cluster with every node scaled. Pod.Node still points to the original node, which has
// the same Index.
func (c *Cluster) Scaled(ratios [Resources]float64) *Cluster {
	copied := *c
	copied.Nodes = mapSlice(c.Nodes, func(n *Node) *Node { return n.Scaled(ratios) })
	return &copied
}

// WithoutSurplus returns the cluster as if no node advertised more than it has. Pod.Node still points to the original
// node.
func (c *Cluster) WithoutSurplus() *Cluster {
	if !slices.ContainsFunc(c.Nodes, func(n *Node) bool { return n.Surplus != Amounts{} }) {
		return c
	}
	copied := c.Scaled([...]float64{1, 1})
	for _, node := range copied.Nodes {
		node.Surplus = Amounts{}
	}
	return copied
}
