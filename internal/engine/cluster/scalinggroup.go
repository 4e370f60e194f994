package cluster

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// This file reads the settings of Cluster Autoscaler: its node groups, and the flags that decide when it removes a node.

// ScalingGroup is a node group of Cluster Autoscaler, with the fewest and the most nodes that it may have.
type ScalingGroup struct {
	Name string `json:"name"`
	Min  int    `json:"min"`
	Max  int    `json:"max"`
}

// ScaleDown is when Cluster Autoscaler removes a node.
type ScaleDown struct {
	Disabled bool
	// Threshold is the requested share of a node under which it may be removed.
	Threshold float64
	// UnneededTime is how long the node's pods must have fitted elsewhere, and DelayAfterAdd how long ago the last scale-up must be.
	UnneededTime, DelayAfterAdd time.Duration
}

// AdvisedThreshold is the Threshold that a plan prices, where a lower one keeps nodes.
const AdvisedThreshold = 0.8

// defaultScaleDown returns the defaults of Cluster Autoscaler's flags.
func defaultScaleDown() ScaleDown {
	return ScaleDown{Threshold: 0.5, UnneededTime: 10 * time.Minute, DelayAfterAdd: 10 * time.Minute}
}

// autoscalerFlag matches the flags that are read. A command may be one line of shell, so it is searched as a text.
var autoscalerFlag = regexp.MustCompile(`--(nodes|scale-down-(?:enabled|utilization-threshold|unneeded-time|delay-after-add))[= ]["']?(\w[\w.:/-]*)`)

// autoscalerFlags returns the flags that are read from a container of Cluster Autoscaler, each as --name=value.
// It returns nil for any other container.
func autoscalerFlags(c *corev1.Container) (flags []string) {
	if !strings.Contains(c.Image, "cluster-autoscaler") {
		return nil
	}
	for _, match := range autoscalerFlag.FindAllStringSubmatch(strings.Join(slices.Concat(c.Command, c.Args), " "), -1) {
		flags = append(flags, "--"+match[1]+"="+match[2])
	}
	return flags
}

// readAutoscalerFlags sets ScaleDown from the flags of Cluster Autoscaler's pods, and returns the groups that those name.
// A value that does not parse is ignored, because Cluster Autoscaler would not start with it.
func (b *builder) readAutoscalerFlags(pods []*corev1.Pod) (groups []ScalingGroup) {
	b.ScaleDown = defaultScaleDown()
	for _, pod := range pods {
		for i := range pod.Spec.Containers {
			for _, flag := range autoscalerFlags(&pod.Spec.Containers[i]) {
				name, value, _ := strings.Cut(flag, "=")
				var group ScalingGroup
				if _, err := fmt.Sscanf(value, "%d:%d:%s", &group.Min, &group.Max, &group.Name); err == nil && name == "--nodes" {
					groups = append(groups, group)
				}
				b.ScaleDown.set(name, value)
			}
		}
	}
	return groups
}

func (s *ScaleDown) set(flag, value string) {
	enabled, boolErr := strconv.ParseBool(value)
	share, shareErr := strconv.ParseFloat(value, 64)
	duration, durationErr := time.ParseDuration(value)
	switch {
	case flag == "--scale-down-enabled" && boolErr == nil:
		s.Disabled = !enabled
	case flag == "--scale-down-utilization-threshold" && shareErr == nil:
		s.Threshold = share
	case flag == "--scale-down-unneeded-time" && durationErr == nil:
		s.UnneededTime = duration
	case flag == "--scale-down-delay-after-add" && durationErr == nil:
		s.DelayAfterAdd = duration
	}
}

// assignScalingGroups gives each node the group that it is in, as far as names show that.
func (b *builder) assignScalingGroups(groups []ScalingGroup) {
	if len(groups) == 0 {
		return
	}
	var pools []string
	for _, node := range b.Nodes {
		pools = append(pools, node.GroupLabel())
	}
	// The longest name comes first, so that the group eks-web-arm-1234 is not taken for one of the pool web.
	slices.SortFunc(pools, func(a, b string) int { return cmp.Or(cmp.Compare(len(b), len(a)), cmp.Compare(a, b)) })
	pools = slices.Compact(pools)
	ofPool := map[string]*ScalingGroup{}
	for _, group := range groups {
		if b.assignByNodeName(&group) {
			continue
		}
		words := "-" + strings.ReplaceAll(path.Base(group.Name), ".", "-") + "-"
		i := slices.IndexFunc(pools, func(pool string) bool { return pool != "" && strings.Contains(words, "-"+pool+"-") })
		if i < 0 {
			continue
		}
		// Nothing shows which of a pool's groups a node is in, so their bounds are summed.
		sum := cmp.Or(ofPool[pools[i]], &ScalingGroup{Name: pools[i]})
		sum.Min += group.Min
		sum.Max += group.Max
		ofPool[pools[i]] = sum
	}
	for _, node := range b.Nodes {
		if !node.FromKarpenter() {
			node.ScalingGroup = cmp.Or(node.ScalingGroup, ofPool[node.GroupLabel()])
		}
		b.knowsScalingGroups = b.knowsScalingGroups || node.ScalingGroup != nil
	}
}

// assignByNodeName gives a group the nodes that are named after it, as on GKE and AKS, and reports whether there are any.
func (b *builder) assignByNodeName(group *ScalingGroup) (found bool) {
	group.Name = path.Base(group.Name)
	prefix := strings.TrimSuffix(group.Name, "grp")
	if prefix == group.Name && !strings.HasSuffix(prefix, "-vmss") {
		return false
	}
	for _, node := range b.Nodes {
		if strings.HasPrefix(node.Name, prefix) {
			node.ScalingGroup = group
			found = true
		}
	}
	return found
}
