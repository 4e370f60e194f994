package files

import (
	"regexp"
	"strconv"

	"sigs.k8s.io/yaml"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// AutoscalerStatusName is the ConfigMap in which Cluster Autoscaler reports its node groups, also where a cloud provider runs it.
const AutoscalerStatusName = "cluster-autoscaler-status"

// decodeNodePool reads a NodePool of Karpenter.
func decodeNodePool(v *value) (*entry, error) {
	pool := &cluster.NodePool{}
	if err := v.decode(pool); err != nil {
		return nil, err
	}
	if err := pool.Validate(); err != nil {
		return nil, v.implausiblef("%s", err)
	}
	pool.APIVersion, pool.Kind = pool.Ref().APIVersion, pool.Ref().Kind
	return &entry{object: pool, store: func(o *cluster.Objects) { o.NodePools = append(o.NodePools, pool) }}, nil
}

// noteAutoscalerStatus records that Cluster Autoscaler runs, with the node groups in its ConfigMap.
func (c *collection) noteAutoscalerStatus(v *value) {
	var configMap struct {
		Data map[string]string `json:"data"`
	}
	c.objects.Autoscaler = cluster.ClusterAutoscaler
	if v.decode(&configMap) == nil {
		c.objects.ScalingGroups = ScalingGroups(configMap.Data["status"])
	}
}

// textStatusGroup matches one node group in the status of a Cluster Autoscaler before 1.30, which is not YAML.
var textStatusGroup = regexp.MustCompile(`Name:\s+(\S+)\s+Health:.*minSize=(\d+), maxSize=(\d+)`)

// ScalingGroups returns the node groups in the text of Cluster Autoscaler's status. It returns none if it does not know the format.
func ScalingGroups(status string) (groups []cluster.ScalingGroup) {
	for _, match := range textStatusGroup.FindAllStringSubmatch(status, -1) {
		least, _ := strconv.Atoi(match[2]) // The pattern admits only digits.
		most, _ := strconv.Atoi(match[3])
		groups = append(groups, cluster.ScalingGroup{Name: match[1], Min: least, Max: most})
	}
	var parsed struct {
		NodeGroups []struct {
			Name   string
			Health struct{ MinSize, MaxSize int }
		}
	}
	if len(groups) > 0 || yaml.Unmarshal([]byte(status), &parsed) != nil {
		return groups
	}
	for _, group := range parsed.NodeGroups {
		groups = append(groups, cluster.ScalingGroup{Name: group.Name, Min: group.Health.MinSize, Max: group.Health.MaxSize})
	}
	return groups
}
