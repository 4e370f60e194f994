package kube

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/source/files"
)

// Kind is one of the kinds that are listed. deploy/rbac.yaml grants exactly these.
type Kind struct {
	Name, Group, Version, Resource string
	// Global is whether its objects have no namespace, and Optional whether a cluster may not serve it.
	Global, Optional bool
}

// Kinds returns them with pods last, so that a pod's owners, node and claims have been read before it.
func Kinds() []Kind {
	return []Kind{
		{Name: "Namespace", Version: "v1", Resource: "namespaces", Global: true},
		{Name: "Node", Version: "v1", Resource: "nodes", Global: true},
		{Name: "Service", Version: "v1", Resource: "services"},
		{Name: "LimitRange", Version: "v1", Resource: "limitranges"},
		{Name: "ResourceQuota", Version: "v1", Resource: "resourcequotas"},
		{Name: "PersistentVolumeClaim", Version: "v1", Resource: "persistentvolumeclaims"},
		{Name: "PersistentVolume", Version: "v1", Resource: "persistentvolumes", Global: true},
		{Name: "StorageClass", Group: "storage.k8s.io", Version: "v1", Resource: "storageclasses", Global: true},
		{Name: "CSINode", Group: "storage.k8s.io", Version: "v1", Resource: "csinodes", Global: true},
		{Name: "PriorityClass", Group: "scheduling.k8s.io", Version: "v1", Resource: "priorityclasses", Global: true},
		{Name: "PodDisruptionBudget", Group: "policy", Version: "v1", Resource: "poddisruptionbudgets"},
		{Name: "HorizontalPodAutoscaler", Group: "autoscaling", Version: "v2", Resource: "horizontalpodautoscalers"},
		{Name: "VerticalPodAutoscaler", Group: "autoscaling.k8s.io", Version: "v1", Resource: "verticalpodautoscalers", Optional: true},
		{Name: "Deployment", Group: "apps", Version: "v1", Resource: "deployments"},
		{Name: "ReplicaSet", Group: "apps", Version: "v1", Resource: "replicasets"},
		{Name: "StatefulSet", Group: "apps", Version: "v1", Resource: "statefulsets"},
		{Name: "DaemonSet", Group: "apps", Version: "v1", Resource: "daemonsets"},
		{Name: "ReplicationController", Version: "v1", Resource: "replicationcontrollers"},
		{Name: "CronJob", Group: "batch", Version: "v1", Resource: "cronjobs"},
		{Name: "Job", Group: "batch", Version: "v1", Resource: "jobs"},
		{Name: "Pod", Version: "v1", Resource: "pods"},
	}
}

// String returns the kind as kubectl names its resource.
func (k Kind) String() string {
	if k.Group == "" {
		return k.Resource
	}
	return k.Resource + "." + k.Group
}

func (k Kind) root() string {
	if k.Group == "" {
		return "/api/" + k.Version
	}
	return path.Join("/apis", k.Group, k.Version)
}

// ErrForbidden is returned for a kind that exists and may not be listed.
var ErrForbidden = errors.New("forbidden")

// Objects lists every kind in every namespace. A kind that is forbidden is
// noted and left out. With a namespace to fall back on, that one is tried
// first, and if pods are to be had only there, the list is marked incomplete.
func (c *Client) Objects(ctx context.Context, fallback string) (*cluster.Objects, error) {
	reader := files.NewReader()
	known := cluster.Provenance{ServerVersion: c.Version, Whole: true}
	namespace := ""
	if pods := Kinds()[len(Kinds())-1]; errors.Is(c.CanList(ctx, pods), ErrForbidden) {
		if fallback == "" {
			return nil, errors.New("listing pods in all namespaces is forbidden; grant what deploy/rbac.yaml does, or pass -n for one namespace's sizes")
		}
		namespace, known.Incomplete = fallback, fmt.Sprintf("only namespace %q may be read", fallback)
	}
	for _, kind := range Kinds() {
		pages, err := c.list(ctx, kind, namespace)
		if errors.Is(err, ErrForbidden) && kind.Name != "Pod" {
			known.Forbidden = append(known.Forbidden, kind.Name)
			continue
		}
		for _, page := range pages {
			err = errors.Join(err, reader.ReadList(kind.String(), page))
		}
		if err != nil {
			return nil, fmt.Errorf("listing %s: %w", kind, err)
		}
	}
	objects, err := reader.Objects()
	if err != nil {
		return nil, err
	}
	known.SetAside = objects.SetAside
	objects.Provenance = known
	return objects, nil
}

// CanList tries to list one object of a kind in all namespaces.
func (c *Client) CanList(ctx context.Context, kind Kind) error {
	_, err := c.get(ctx, path.Join(kind.root(), kind.Resource), url.Values{"limit": {"1"}})
	return c.classify(ctx, kind, err)
}

// classify turns a refusal into ErrForbidden, and a kind that is not installed into no error.
func (c *Client) classify(ctx context.Context, kind Kind, err error) error {
	switch code := status(err); {
	case code == http.StatusNotFound && kind.Optional:
		return nil
	case code != http.StatusForbidden:
		return err
	case kind.Optional:
		// Authorization comes first, so a kind that is not installed is forbidden too. Discovery is open to all.
		if _, err := c.get(ctx, kind.root(), nil); status(err) == http.StatusNotFound {
			return nil
		}
	}
	return ErrForbidden
}

// list returns the pages of one consistent list. If its token expires, it starts again.
func (c *Client) list(ctx context.Context, kind Kind, namespace string) (pages [][]byte, err error) {
	const attempts = 4
	at := path.Join(kind.root(), kind.Resource)
	if namespace != "" && !kind.Global {
		at = path.Join(kind.root(), "namespaces", namespace, kind.Resource)
	}
	query := url.Values{"limit": {strconv.Itoa(c.pageSize)}}
	for attempt := 1; ; {
		page, err := c.get(ctx, at, query)
		switch {
		case status(err) == http.StatusGone && attempt < attempts:
			// Larger pages make it likelier that the next try ends in time.
			attempt, pages, query = attempt+1, nil, url.Values{"limit": {strconv.Itoa(c.pageSize << attempt)}}
			continue
		case status(err) == http.StatusGone:
			return nil, fmt.Errorf("the list expired %d times before its last page was read", attempts)
		case err != nil:
			return nil, c.classify(ctx, kind, err)
		}
		var list struct {
			Metadata struct {
				Continue string `json:"continue"`
			} `json:"metadata"`
		}
		if json.Unmarshal(page, &list, jsontext.AllowInvalidUTF8(true)) != nil {
			return nil, errors.New("the answer is not a JSON list")
		}
		if pages = append(pages, page); list.Metadata.Continue == "" {
			return pages, nil
		}
		query.Set("continue", list.Metadata.Continue)
	}
}
