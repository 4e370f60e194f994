package cluster

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Platform holds the properties of a node that a pod may depend on without saying so in its spec. CapacityType is
// OnDemand or Spot. An empty field is unknown.
type Platform struct{ OS, Arch, CapacityType string }

// The capacity types.
const (
	OnDemand = "on-demand"
	Spot     = "spot"
	// Committed is a kind of on-demand capacity that is paid for in advance. It has its own prices, and is no platform of its own.
	Committed = "committed"
)

// OSLabels returns the node labels that give the operating system.
func OSLabels() []string { return []string{corev1.LabelOSStable, "beta.kubernetes.io/os"} }

// ArchLabels returns the node labels that give the CPU architecture.
func ArchLabels() []string { return []string{corev1.LabelArchStable, "beta.kubernetes.io/arch"} }

// CapacityTypeLabels returns the node labels with which Karpenter, the clouds, kOps and other node managers mark spot nodes.
func CapacityTypeLabels() []string {
	return []string{
		CapacityTypeLabel, "eks.amazonaws.com/capacityType",
		"cloud.google.com/gke-spot", "cloud.google.com/gke-preemptible", "cloud.google.com/gke-provisioning",
		"kubernetes.azure.com/scalesetpriority", "kubernetes.azure.com/priority",
		"node.kubernetes.io/lifecycle", "node-lifecycle", "lifecycle", "node-role.kubernetes.io/spot-worker",
		"oci.oraclecloud.com/oke-is-preemptible", "spotinst.io/node-lifecycle", "scheduling.cast.ai/spot",
	}
}

func platformOf(labels map[string]string) Platform {
	first := func(keys []string) string { return cmp.Or(labels[keys[0]], labels[keys[1]]) }
	platform := Platform{OS: cmp.Or(first(OSLabels()), string(corev1.Linux)), Arch: first(ArchLabels()), CapacityType: OnDemand}
	for _, key := range CapacityTypeLabels() {
		if slices.Contains([]string{"spot", "ec2spot", "preemptible", "true"}, strings.ToLower(labels[key])) {
			platform.CapacityType = Spot
		}
	}
	return platform
}

// isReserved reports whether a node's labels show a capacity reservation of Karpenter, EKS or GKE. AKS has no such label.
func isReserved(labels map[string]string) bool {
	return labels[CapacityTypeLabel] == "reserved" || labels["eks.amazonaws.com/capacityType"] == "CAPACITY_BLOCK" ||
		labels["cloud.google.com/reservation-name"] != ""
}

// Common returns the fields in which two platforms agree.
func (p Platform) Common(other Platform) Platform {
	same := func(a, b string) string {
		if a != b {
			return ""
		}
		return a
	}
	return Platform{same(p.OS, other.OS), same(p.Arch, other.Arch), same(p.CapacityType, other.CapacityType)}
}

// assignPlatforms gives each pod its node's platform. A pod with no node gets what the other pods of its workload have
// in common, or else the platform that most Linux worker nodes have.
func (b *builder) assignPlatforms() {
	counts := map[Platform]int{}
	for _, node := range b.Nodes {
		if !node.Worker() || node.Platform.OS != string(corev1.Linux) {
			continue
		}
		counts[node.Platform]++
		if counts[node.Platform] > counts[b.UsualPlatform] {
			b.UsualPlatform = node.Platform
		}
	}
	for _, w := range b.Workloads {
		likeliest := b.UsualPlatform
		seen := false
		for _, pod := range w.Pods {
			if pod.Node == nil {
				continue
			}
			pod.Platform = pod.Node.Platform
			if !seen {
				likeliest = pod.Platform
				seen = true
			}
			likeliest = likeliest.Common(pod.Platform)
		}
		for _, pod := range append([]*Pod{w.Replica}, w.Pods...) {
			if pod.Node == nil {
				pod.Platform = Platform{cmp.Or(pod.Platform.OS, likeliest.OS), likeliest.Arch, likeliest.CapacityType}
			}
		}
	}
}
