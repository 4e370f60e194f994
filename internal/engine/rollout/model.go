package rollout

import (
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/placement"
	"plimsoll.dev/plimsoll/internal/engine/whatif"
)

// clusterModel is a model of the scheduler with the pods that are bound to nodes now. Rollouts and drains are tried on it
// first.
type clusterModel struct {
	*whatif.Model
	// podsOf lists each workload's pods.
	podsOf map[*cluster.Workload][]placement.PodID
}

// newClusterModel builds a model to which the new pods of some changes can be added.
func newClusterModel(c *cluster.Cluster, changes []Change) *clusterModel {
	layout := whatif.Bound(c)
	podsOf := map[*cluster.Workload][]placement.PodID{}
	for id, pod := range layout.Pods {
		podsOf[pod.Workload] = append(podsOf[pod.Workload], placement.PodID(id))
	}
	// A model accepts a later pod only if it was built with one that has the same constraints.
	for _, change := range changes {
		layout.Pods = append(layout.Pods, placement.Pod{Pod: change.Replica, Shape: change.After, Extra: true})
	}
	return &clusterModel{Model: layout.Build(c), podsOf: podsOf}
}
