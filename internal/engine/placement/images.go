package placement

import (
	"strings"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// A node scores zero with minImageBytes of a pod's images, and the most with maxImageBytes for each container.
const (
	minImageBytes = 23 * cluster.MiB
	maxImageBytes = 1000 * cluster.MiB
)

// scoreImages is the ImageLocality plugin. It fills c.scores for the feasible nodes of one scheduling cycle, and returns
// false if no node lists any image. It favours nodes that have the pod's images. An image counts for less the rarer it is,
// so that its pods do not all pile onto one node.
func (c *cycle) scoreImages() bool {
	if c.imageNodes == nil {
		c.imageNodes = map[string]int{}
		for i := range c.nodes {
			for name := range c.nodes[i].Images {
				c.imageNodes[name]++
			}
		}
	}
	if len(c.imageNodes) == 0 {
		return false
	}
	clear(c.scores)
	containers := c.pod.Shape.Containers
	for _, container := range containers {
		name := container.Image
		if strings.LastIndex(name, ":") <= strings.LastIndex(name, "/") {
			name += ":latest"
		}
		if c.imageNodes[name] == 0 {
			continue
		}
		share := float64(c.imageNodes[name]) / float64(len(c.nodes))
		for i, n := range c.feasible {
			c.scores[i] += int64(float64(c.nodes[n].Images[name]) * share)
		}
	}
	most := maxImageBytes * int64(max(1, len(containers)))
	for i, bytes := range c.scores {
		c.scores[i] = maxScore * (min(max(bytes, minImageBytes), most) - minImageBytes) / (most - minImageBytes)
	}
	return true
}
