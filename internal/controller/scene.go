package controller

import (
	"context"
	"fmt"
	"strings"
	"time"

	"k8s.io/client-go/rest"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/placement"
	"plimsoll.dev/plimsoll/internal/source/kube"
)

// scenery reads the whole cluster afresh for the placement model. That is needed only
// just before a move or a hand-over, so it costs less than caching every kind that the scheduler looks at.
type scenery struct{ config *rest.Config }

// scene is the cluster, with its pods that hold or need room in a model.
type scene struct {
	*cluster.Cluster
	model *placement.Model
	ids   map[*cluster.Pod]placement.PodID
}

func (s scenery) read(ctx context.Context) (*scene, error) {
	client, err := kube.Connect(ctx, s.config)
	if err != nil {
		return nil, err
	}
	objects, err := client.Objects(ctx, "")
	if err != nil {
		return nil, err
	}
	if len(objects.Forbidden) > 0 {
		return nil, fmt.Errorf("listing %s is forbidden; upgrade the chart", strings.Join(objects.Forbidden, ", "))
	}
	for _, node := range objects.Nodes { // that one is about to go
		node.Spec.Taints = withTaint(node.Spec.Taints, v1alpha1.HandOverTaint, "", false)
	}
	read := &scene{Cluster: cluster.Build(objects), ids: map[*cluster.Pod]placement.PodID{}}
	var pods []placement.Pod
	for _, pod := range read.Pods {
		if pod.Waiting() || (pod.Bound() && pod.Node != nil) {
			read.ids[pod], pods = placement.PodID(len(pods)), append(pods, placement.Pod{Pod: pod, Shape: pod.Shape})
		}
	}
	read.model = placement.New(read.Cluster, pods)
	return read, nil
}

// backoff spaces out the reads that a question costs while its answer stays the same.
type backoff struct {
	last time.Time
	wait time.Duration
}

func (b *backoff) over(now time.Time) bool { return now.Sub(b.last) >= b.wait }

func (b *backoff) extend(now time.Time, least, most time.Duration) {
	b.last, b.wait = now, min(max(2*b.wait, least), most)
}
