package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// This file finds the node, pod or workload that an argument of the explain command names. A workload is a top-level owner
// of pods, such as a Deployment.

// mostSuggestions is how many names an error offers in place of one that was not found.
const mostSuggestions = 5

// findNode resolves NAME or node/NAME.
func findNode(c *cluster.Cluster, query string) (*cluster.Node, error) {
	if node := c.Node(strings.TrimPrefix(query, "node/")); node != nil {
		return node, nil
	}
	var all []string
	for _, node := range c.Nodes {
		all = append(all, node.Name)
	}
	return nil, notFound(c, "node", query, all)
}

// findPod resolves NAME, pod/NAME or NAMESPACE/NAME. The first two are looked for in flagNamespace, or everywhere if that is empty.
func findPod(c *cluster.Cluster, query, flagNamespace string) (*cluster.Pod, error) {
	namespace, name, qualified := strings.Cut(query, "/")
	if !qualified || namespace == "pod" {
		namespace = flagNamespace
		name = cmp.Or(name, query)
	}
	var found []*cluster.Pod
	var all []string
	for _, pod := range c.Pods {
		all = append(all, pod.String())
		if pod.Name == name && (namespace == "" || namespace == pod.Namespace) {
			found = append(found, pod)
		}
	}
	switch len(found) {
	case 0:
		return nil, notFound(c, "pod", query, all)
	case 1:
		return found[0], nil
	default:
		return nil, fmt.Errorf("%q could be any of %v", query, found)
	}
}

// findWorkload resolves the name of a workload or of one of its pods. The name may follow a namespace, a kind, or both, each with a slash.
// A flagNamespace that is not empty limits the search, unless the query has a namespace of its own.
func findWorkload(c *cluster.Cluster, query, flagNamespace string) (*cluster.Workload, error) {
	parts := strings.Split(query, "/")
	name := parts[len(parts)-1]
	qualifiers := parts[:len(parts)-1]
	var found *cluster.Workload
	var matches, all []string
	for _, w := range c.Workloads {
		all = append(all, w.Namespace+"/"+w.Name)
		pod := c.Pod(w.Namespace, name)
		named := w.Name == name || (pod != nil && pod.Workload == w)
		inNamespace := flagNamespace == "" || flagNamespace == w.Namespace || slices.Contains(qualifiers, w.Namespace)
		if named && inNamespace && matchesQualifiers(w, qualifiers) {
			found = w
			matches = append(matches, w.Namespace+"/"+w.Kind+"/"+w.Name)
		}
	}
	switch len(matches) {
	case 0:
		return nil, notFound(c, "workload", query, all)
	case 1:
		return found, nil
	default:
		return nil, fmt.Errorf("%q could be any of %s", query, strings.Join(matches, ", "))
	}
}

// shortKinds are kubectl's abbreviations.
var shortKinds = map[string]string{"deploy": "Deployment", "sts": "StatefulSet", "ds": "DaemonSet", "cj": "CronJob"}

// matchesQualifiers reports whether each qualifier is the workload's namespace or its kind.
func matchesQualifiers(w *cluster.Workload, qualifiers []string) bool {
	for _, q := range qualifiers {
		if q != w.Namespace && !strings.EqualFold(q, w.Kind) && shortKinds[q] != w.Kind {
			return false
		}
	}
	return true
}

// notFound returns the error for a query that matches none of the names. The error suggests the names that contain the
// query's last part, or else the first few names. If an object of that name was set aside because it could not be read, the
// error says that instead.
func notFound(c *cluster.Cluster, kind, query string, names []string) error {
	last := query[strings.LastIndexByte(query, '/')+1:]
	if i := slices.IndexFunc(c.SetAside, func(aside cluster.SetAside) bool { return aside.Object.Name == last }); i >= 0 {
		return fmt.Errorf("%s %q not found: %s could not be read: %s", kind, query, c.SetAside[i].Object, c.SetAside[i].Cause)
	}
	if len(names) == 0 {
		return fmt.Errorf("%s %q not found: the input has no %ss", kind, query, kind)
	}
	similar := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !strings.Contains(name, last) })
	if len(similar) > 0 {
		names = similar
	}
	return fmt.Errorf("%s %q not found; the input has, for example, %s", kind, query,
		strings.Join(names[:min(len(names), mostSuggestions)], ", "))
}
