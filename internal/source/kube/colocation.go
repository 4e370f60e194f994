package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"

	corev1 "k8s.io/api/core/v1"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/colocation"
)

// This file reads Plimsoll's custom resources from the API server, for the status and doctor commands. Colocation is running
// batch pods on the capacity that other pods leave unused.

// ErrNoColocation is returned for a cluster that lacks Plimsoll's CRDs.
var ErrNoColocation = errors.New("colocation is not installed in this cluster; install the Helm chart")

// Colocation reads the ColocationPools, ColocationNodes, OnlinePools and Reservations. It adds the nodes that advertise more
// than they have, and the batch pods that can never be scheduled.
func (c *Client) Colocation(ctx context.Context) (*v1alpha1.ColocationStatus, error) {
	const group = "/apis/" + v1alpha1.APIVersion
	var pools v1alpha1.ColocationPoolList
	var nodes v1alpha1.ColocationNodeList
	// Anyone may ask whether the group exists, whereas a list of a missing kind can be forbidden.
	_, err := c.get(ctx, group, nil)
	if err == nil {
		err = c.getJSON(ctx, group+"/colocationpools", &pools)
	}
	if err == nil {
		err = c.getJSON(ctx, group+"/colocationnodes", &nodes)
	}
	switch {
	case status(err) == http.StatusNotFound:
		return nil, ErrNoColocation
	case status(err) == http.StatusForbidden:
		return nil, errors.New("listing colocationpools and colocationnodes is forbidden; grant it, as the ClusterRole in deploy/rbac.yaml does")
	case err != nil:
		return nil, fmt.Errorf("reading colocation's state: %w", err)
	}
	for i := range pools.Items {
		pools.Items[i].ManagedFields = nil
	}
	for i := range nodes.Items {
		nodes.Items[i].ManagedFields = nil
	}
	state := &v1alpha1.ColocationStatus{
		TypeMeta: v1alpha1.NewTypeMeta(v1alpha1.KindColocationStatus),
		Pools:    pools.Items,
		Nodes:    nodes.Items,
	}
	return state, errors.Join(c.addOnline(ctx, group, state), c.addStranded(ctx, state))
}

// addStranded adds the Pending batch pods that no pool can place any more. The webhook has converted them to request
// extended resources in place of CPU and memory, and no node offers those while every pool is in Observe mode.
func (c *Client) addStranded(ctx context.Context, state *v1alpha1.ColocationStatus) error {
	if colocation.Converts(state.Pools) {
		return nil
	}
	var pods corev1.PodList
	body, err := c.get(ctx, "/api/v1/pods", url.Values{"fieldSelector": {"spec.nodeName="}})
	if status(err) == http.StatusForbidden {
		state.Forbidden = append(state.Forbidden, "pods")
		return nil
	}
	if err == nil {
		err = json.Unmarshal(body, &pods)
	}
	if err != nil {
		return fmt.Errorf("listing pods: %w", err)
	}
	for i := range pods.Items {
		if pod := &pods.Items[i]; colocation.Stranded(pod, state.Pools) {
			state.Stranded = append(state.Stranded, colocation.ReadPod(pod).Waiting())
		}
	}
	return nil
}

// addOnline adds the OnlinePools, the Reservations, the Autosizers and the overcommitted nodes. It skips a kind whose CRD an
// older chart lacks, and notes a kind that an older role forbids.
func (c *Client) addOnline(ctx context.Context, group string, state *v1alpha1.ColocationStatus) error {
	var pools v1alpha1.OnlinePoolList
	var reservations v1alpha1.ReservationList
	var autosizers v1alpha1.AutosizerList
	var sizes v1alpha1.WorkloadSizeList
	var nodes corev1.NodeList
	lists := []struct {
		path string
		into any
	}{
		{group + "/onlinepools", &pools}, {group + "/reservations", &reservations},
		{group + "/autosizers", &autosizers}, {group + "/workloadsizes", &sizes}, {"/api/v1/nodes", &nodes},
	}
	for _, list := range lists {
		resource := path.Base(list.path)
		switch err := c.getJSON(ctx, list.path, list.into); {
		case status(err) == http.StatusForbidden:
			state.Forbidden = append(state.Forbidden, resource)
		case err != nil && status(err) != http.StatusNotFound:
			return fmt.Errorf("listing %s: %w", resource, err)
		}
	}
	for i := range pools.Items {
		pools.Items[i].ManagedFields = nil
	}
	for i := range reservations.Items {
		reservations.Items[i].ManagedFields = nil
	}
	for i := range autosizers.Items {
		autosizers.Items[i].ManagedFields = nil
	}
	for i := range sizes.Items {
		sizes.Items[i].ManagedFields = nil
	}
	for i, node := range nodes.Items {
		if has, offers := cluster.RealAllocatable(&nodes.Items[i]), cluster.AmountsOf(node.Status.Allocatable); has != offers {
			state.Overcommitted = append(state.Overcommitted, v1alpha1.OvercommittedNode{
				Name:        node.Name,
				Allocatable: has.Total(),
				Advertised:  offers.Total(),
			})
		}
	}
	state.OnlinePools = pools.Items
	state.Autosizers = autosizers.Items
	state.WorkloadSizes = sizes.Items
	state.Reservations = reservations.Items
	return nil
}
