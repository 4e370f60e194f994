package cluster

import (
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"plimsoll.dev/plimsoll/api/v1alpha1"
)

// plainQuantity has no exponent, which can take long to parse, and cannot overflow.
var plainQuantity = regexp.MustCompile(`^(\d{1,15}m?|\d{1,12}(k|Ki)|\d{1,9}Mi?|\d{1,6}(\.\d{1,3})?(Gi?)?|\d{1,3}Ti?)$`)

// RealAnnotation is where an overcommitted node keeps what its kubelet reports.
func (r Resource) RealAnnotation() string { return v1alpha1.RealAnnotationPrefix + string(r.Name()) }

// AdvertisedAnnotation is where it keeps what the admission policy puts in its allocatable.
func (r Resource) AdvertisedAnnotation() string {
	return v1alpha1.AdvertisedAnnotationPrefix + string(r.Name())
}

// Parse reads the value of either annotation, and reports whether it is an amount.
func (r Resource) Parse(text string) (amount int64, valid bool) {
	if plainQuantity.MatchString(text) {
		amount = r.Amount(resource.MustParse(text))
	}
	return amount, amount > 0
}

// RealAllocatable returns what a node has, whatever its status advertises.
func RealAllocatable(node *corev1.Node) Amounts {
	amounts := AmountsOf(node.Status.Allocatable)
	for r := range Resources {
		if amount, annotated := r.Parse(node.Annotations[r.RealAnnotation()]); annotated {
			amounts[r] = min(amounts[r], amount)
		}
	}
	return amounts
}

// Advertised returns what the node offers the scheduler.
func (n *Node) Advertised() Amounts { return n.Allocatable.Plus(n.Surplus) }

// Scaled returns a copy of the node that has a multiple of its allocatable, and advertises no less than it does today.
func (n *Node) Scaled(ratios [Resources]float64) *Node {
	node := *n
	for r, ratio := range ratios {
		node.Allocatable[r] = int64(float64(n.Allocatable[r]) * ratio)
		node.Surplus[r] = max(0, n.Advertised()[r]-node.Allocatable[r])
	}
	return &node
}

// Scaled returns the cluster with its nodes scaled. Its pods still point to the originals, of the same Index.
func (c *Cluster) Scaled(ratios [Resources]float64) *Cluster {
	copied := *c
	copied.Nodes = each(c.Nodes, func(n *Node) *Node { return n.Scaled(ratios) })
	return &copied
}

// WithoutSurplus returns the cluster as if no node advertised more than it has. Its pods are as in Scaled.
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
