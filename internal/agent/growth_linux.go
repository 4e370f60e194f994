package agent

import (
	"time"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/agent/cgroup"
	"plimsoll.dev/plimsoll/internal/engine/autosize"
	"plimsoll.dev/plimsoll/internal/engine/colocation"
)

// growthWatcher finds the containers whose memory limits an Autosizer should raise before the kernel kills them.
type growthWatcher struct {
	tree *cgroup.Tree
	// containers is by the runtime's container ID.
	containers map[string]*watchedContainer
}

type watchedContainer struct {
	meter  *cgroup.Meter
	growth autosize.Growth
}

// findGrowing reads each watched container once. nodeFree is the bytes of memory that nothing on the node uses.
func (w *growthWatcher) findGrowing(now time.Time, pods []*colocation.Pod, nodeFree int64) (growing []v1alpha1.GrowingContainer) {
	seen := map[string]*watchedContainer{}
	for _, pod := range pods {
		for _, watched := range pod.Watched {
			c := w.containers[watched.ID]
			if c == nil {
				group := cgroup.Container(w.tree.Pod(pod.QoS, pod.CgroupUID), watched.ID)
				if group == "" {
					continue
				}
				c = &watchedContainer{meter: cgroup.NewMeter(group)}
			}
			seen[watched.ID] = c
			if c.isGrowing(now, watched.MemoryLimit, nodeFree) {
				growing = append(growing, v1alpha1.GrowingContainer{
					Namespace: pod.Namespace, PodUID: pod.UID, Container: watched.Name, MemoryLimit: watched.MemoryLimit,
				})
			}
		}
	}
	w.keepOnly(seen)
	return growing
}

// keepOnly closes the files of all other containers.
func (w *growthWatcher) keepOnly(containers map[string]*watchedContainer) {
	for id, c := range w.containers {
		if containers[id] == nil {
			c.meter.Close()
		}
	}
	w.containers = containers
}

// isGrowing is false for a container that cannot be read, as it has usually ended. Telling cache from other memory is
// costly, so that is done only for a container that is over a third full.
func (c *watchedContainer) isGrowing(now time.Time, limit, nodeFree int64) bool {
	if charged, err := c.meter.Charged(); err != nil || charged < limit/3 {
		return false
	}
	bytes, err := c.meter.Unreclaimable()
	return err == nil && c.growth.Observe(now, bytes, limit, nodeFree)
}
