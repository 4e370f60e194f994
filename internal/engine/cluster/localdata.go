package cluster

import (
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// This file finds data that lives on a node's own disk, and that would be lost with the node. To pin a node or a pod is
// to record a reason not to remove or evict it. The builder holds the Cluster that is being built.

// pinNodesWithVolumes pins each node whose disk has a bound volume that no running pod uses. Where a pod does use the
// volume, that pod is pinned instead.
func (b *builder) pinNodesWithVolumes(objects *Objects) {
	inUse := map[string]bool{}
	for _, pod := range b.Pods {
		for _, volume := range pod.Volumes {
			inUse[volume.Claim] = inUse[volume.Claim] || pod.Bound()
		}
	}
	claimOf := map[string]Ref{}
	for _, claim := range objects.Claims {
		claimOf[claim.Spec.VolumeName] = Ref{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: claim.Namespace, Name: claim.Name}
	}
	index := nodeIndex{nodes: b.Nodes, byLabel: map[string]map[string][]*Node{}}
	for _, volume := range sortedByName(objects.Volumes) {
		claim, claimed := claimOf[volume.Name]
		if (!claimed && volume.Status.Phase != corev1.VolumeBound) || inUse[claim.Namespace+"/"+claim.Name] {
			continue
		}
		pin := Pin{
			Rule: RuleLocalVolume, Object: Ref{APIVersion: "v1", Kind: "PersistentVolume", Name: volume.Name},
			Message: "it is a bound volume on a disk of the node", Fix: "move the data, or delete the volume's claim",
		}
		if claimed {
			pin.Fix = fmt.Sprintf("move the data, or delete %s", claim)
		}
		for _, node := range index.storing(volume) {
			if !slices.Contains(node.Pins, pin) {
				node.Pins = append(node.Pins, pin)
			}
		}
	}
}

// nodeIndex finds nodes by the value of a label. It indexes a label when it is first asked for.
type nodeIndex struct {
	nodes   []*Node
	byLabel map[string]map[string][]*Node
}

// withLabel returns the nodes on which a label has a value. The key metadata.name stands for the node's name.
func (x *nodeIndex) withLabel(key, value string) []*Node {
	if x.byLabel[key] == nil {
		x.byLabel[key] = map[string][]*Node{}
		for _, node := range x.nodes {
			own := node.Labels[key]
			if key == metav1.ObjectNameField {
				own = node.Name
			}
			x.byLabel[key][own] = append(x.byLabel[key][own], node)
		}
	}
	return x.byLabel[key][value]
}

// storing returns the nodes whose own disk has a volume's data. A CSI driver for local
// disks is recognised by an affinity that names a single node, and not a zone or a region.
func (x *nodeIndex) storing(volume *corev1.PersistentVolume) (nodes []*Node) {
	if volume.Spec.NodeAffinity == nil || volume.Spec.NodeAffinity.Required == nil {
		return nil
	}
	local := volume.Spec.Local != nil || volume.Spec.HostPath != nil
	for _, term := range volume.Spec.NodeAffinity.Required.NodeSelectorTerms {
		for _, requirement := range slices.Concat(term.MatchExpressions, term.MatchFields) {
			key := requirement.Key
			if requirement.Operator != corev1.NodeSelectorOpIn || strings.Contains(key, "zone") || strings.Contains(key, "region") {
				continue
			}
			for _, value := range requirement.Values {
				if matches := x.withLabel(key, value); local || len(matches) == 1 {
					nodes = append(nodes, matches...)
				}
			}
		}
	}
	return nodes
}

// writesToHost reports whether a pod can write to a folder of its node that may hold data.
func writesToHost(spec *corev1.PodSpec) bool {
	return slices.ContainsFunc(spec.Volumes, func(volume corev1.Volume) bool { return mayHoldData(spec, volume) })
}

// mayHoldData reports whether a volume is a writable hostPath outside the system's folders. A volume that no
// container is seen to mount is assumed to be writable.
func mayHoldData(spec *corev1.PodSpec, volume corev1.Volume) bool {
	if volume.HostPath == nil {
		return false
	}
	folder := path.Clean(volume.HostPath.Path) + "/"
	system := []string{
		"/proc/", "/sys/", "/dev/", "/run/", "/var/run/", "/etc/", "/lib/", "/usr/", "/boot/", "/opt/cni/", "/var/log/",
		"/var/lib/kubelet/", "/var/lib/cni/", "/var/lib/calico/", "/var/lib/docker/", "/var/lib/containerd/",
	}
	if slices.ContainsFunc(system, func(prefix string) bool { return strings.HasPrefix(folder, prefix) }) {
		return false
	}
	mounted := false
	for _, c := range allContainers(spec) {
		for _, mount := range c.VolumeMounts {
			if mount.Name == volume.Name && !mount.ReadOnly {
				return true
			}
			mounted = mounted || mount.Name == volume.Name
		}
	}
	return !mounted
}
