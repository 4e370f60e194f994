package placement

import (
	"strings"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// The bounds within which image locality ranks nodes.
const (
	minImageBytes = 23 * cluster.MiB
	maxImageBytes = 1000 * cluster.MiB // for each container
)

// images counts the nodes that have each image. It is filled on first use.
type images map[string]int

// scoreImages favours nodes that have the pod's images. An image counts for
// less the rarer it is, so that its pods do not all pile onto one node.
func (c *cycle) scoreImages() bool {
	if c.images == nil {
		c.images = images{}
		for i := range c.nodes {
			for name := range c.nodes[i].Images {
				c.images[name]++
			}
		}
	}
	if len(c.images) == 0 {
		return false
	}
	clear(c.scores)
	containers := c.pod.Shape.Containers
	for _, container := range containers {
		name := container.Image
		if strings.LastIndex(name, ":") <= strings.LastIndex(name, "/") {
			name += ":latest"
		}
		if c.images[name] == 0 {
			continue
		}
		spread := float64(c.images[name]) / float64(len(c.nodes))
		for i, n := range c.feasible {
			c.scores[i] += int64(float64(c.nodes[n].Images[name]) * spread)
		}
	}
	most := maxImageBytes * int64(max(1, len(containers)))
	for i, bytes := range c.scores {
		c.scores[i] = maxScore * (min(max(bytes, minImageBytes), most) - minImageBytes) / (most - minImageBytes)
	}
	return true
}
