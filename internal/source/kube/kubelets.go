package kube

import (
	"context"
	"net/http"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"plimsoll.dev/plimsoll/api/v1alpha1"
)

// Kubelets returns, by node, the eviction settings and the disk use of each kubelet that answers in time. It needs the
// right to get nodes/proxy, and returns nil without that right.
func (c *Client) Kubelets(ctx context.Context, nodes []*corev1.Node) map[string]*v1alpha1.Kubelet {
	const budget = 20 * time.Second
	ctx, cancel := context.WithTimeout(ctx, budget)
	defer cancel()
	nodes = slices.DeleteFunc(slices.Clone(nodes), func(n *corev1.Node) bool { return len(n.Status.Addresses) == 0 })
	read := make([]*v1alpha1.Kubelet, len(nodes))
	forEachNode(ctx, nodes, func(ctx context.Context, i int) (err error) {
		read[i], err = c.kubelet(ctx, nodes[i].Name)
		if status(err) == http.StatusForbidden {
			cancel()
		}
		return err
	})
	var settings map[string]*v1alpha1.Kubelet
	for i, kubelet := range read {
		if kubelet != nil && settings == nil {
			settings = map[string]*v1alpha1.Kubelet{}
		}
		if kubelet != nil {
			settings[nodes[i].Name] = kubelet
		}
	}
	return settings
}

// kubelet reads one kubelet's configuration and disk use, through the API server's proxy.
func (c *Client) kubelet(ctx context.Context, node string) (*v1alpha1.Kubelet, error) {
	var config struct{ KubeletConfig *v1alpha1.Kubelet }
	if err := c.getJSON(ctx, proxyPath(node, "configz"), &config); err != nil || config.KubeletConfig == nil {
		return nil, err
	}
	// configz shows the settings after defaulting, so a threshold that is absent is turned off.
	if config.KubeletConfig.EvictionHard == nil {
		config.KubeletConfig.EvictionHard = map[string]string{}
	}
	// The summary also gives the system's memory, but one reading of that can lag by hundreds of MiB.
	var stats struct {
		Node struct {
			FS struct{ CapacityBytes, AvailableBytes int64 }
		}
	}
	if c.getJSON(ctx, proxyPath(node, "stats/summary"), &stats) == nil && stats.Node.FS.CapacityBytes > 0 {
		config.KubeletConfig.DiskUsed = resource.NewQuantity(stats.Node.FS.CapacityBytes-stats.Node.FS.AvailableBytes, resource.BinarySI)
	}
	return config.KubeletConfig, nil
}

func proxyPath(node, path string) string { return "/api/v1/nodes/" + node + "/proxy/" + path }
