package files

import (
	"bytes"
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// objectError says why one object cannot be read.
type objectError struct {
	// where names the file, the place and the object.
	where, cause string
	// valid is whether an API server accepts the object all the same.
	valid bool
}

func (e *objectError) Error() string { return e.where + e.cause }

// variable matches ${NAME} and $(NAME), which Flux, envsubst and Kustomize replace before a manifest is applied.
var variable = regexp.MustCompile(`\$[{(]\w`)

// isEssential reports whether objects of a kind are what the commands are about, so that skipping one would skip the answer.
func isEssential(kind string) bool {
	return slices.Contains([]string{"Node", "Pod", "Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "ReplicationController", "Job", "CronJob"}, kind)
}

// governsByVariable reports whether a manifest sets rules for pods, and has a variable. It may
// decode, but with a variable as its namespace, target or selector it would seem to apply to nothing.
func governsByVariable(v *value) bool {
	kinds := []string{"HorizontalPodAutoscaler", "VerticalPodAutoscaler", "PodDisruptionBudget", "LimitRange", "ResourceQuota"}
	return slices.Contains(kinds, v.Kind) && variable.Match(v.text()) && !bytes.Contains(v.text(), []byte(`"resourceVersion"`))
}

// setAside returns an entry that stands for an object which could not be read. If the
// input is at fault, and the commands cannot do without the object, it returns the error.
func setAside(v *value, known bool, err error) (*entry, error) {
	failure, ok := errors.AsType[*objectError](err)
	if !ok {
		return nil, err
	}
	hasVariable := v.unexpanded || variable.Match(v.text())
	switch {
	case failure.valid || !known || (hasVariable && !isEssential(v.Kind)):
	case hasVariable && v.converted:
		failure.cause += " (if that is a variable, substitute it first)"
		return nil, failure
	default:
		return nil, failure
	}

	var object struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Spec     struct {
			NodeName string `json:"nodeName"`
		} `json:"spec"`
		Status struct {
			Phase corev1.PodPhase `json:"phase"`
		} `json:"status"`
	}
	if v.decode(&object) != nil {
		object.Metadata = metav1.ObjectMeta{Namespace: v.Metadata.Namespace}
	}
	// A controller still links its pods to its own owner.
	kept := &cluster.Controller{ObjectMeta: object.Metadata}
	storeController := controllerEntry(v, kept).store
	kind, isController := v.Kind, !known || (isEssential(v.Kind) && v.Kind != "Node" && v.Kind != "Pod")
	aside := cluster.SetAside{Cause: failure.cause}
	if v.Metadata.Namespace == "" || variable.MatchString(v.Metadata.Namespace) {
		aside.AnyNamespace = true
	}
	if phase := object.Status.Phase; kind == "Pod" && phase != corev1.PodSucceeded && phase != corev1.PodFailed {
		aside.Node, aside.Owner = object.Spec.NodeName, cluster.ControllerOf(&kept.ObjectMeta)
	}
	return &entry{object: kept, store: func(o *cluster.Objects) {
		if isController {
			storeController(o)
		}
		if known { // Other kinds are only ever read for their owners.
			aside.Object = cluster.Ref{Kind: kind, Namespace: kept.Namespace, Name: kept.Name}
			o.SetAside = append(o.SetAside, aside)
		}
	}}, nil
}

var (
	kindLine       = regexp.MustCompile(`(?m)^kind:\s*["']?(\w+)`)
	apiVersionLine = regexp.MustCompile(`(?m)^apiVersion:\s*["']?([\w./-]+)`)
	nameField      = regexp.MustCompile(`(?ms)^metadata:.*?[\s{,]name:\s*["']?([\w.-]+)`)
)

// unexpandedStub takes a YAML document that does not parse. If it has a variable and is of a kind that
// the commands can do without, it returns JSON with the kind and the name. Otherwise it returns nil.
func unexpandedStub(text []byte) []byte {
	find := func(pattern *regexp.Regexp) string {
		if match := pattern.FindSubmatch(text); match != nil {
			return string(match[1])
		}
		return ""
	}
	kind := find(kindLine)
	if kind == "" || isEssential(kind) || strings.HasSuffix(kind, "List") || !variable.Match(text) {
		return nil
	}
	stub, _ := json.Marshal(map[string]any{ // Strings always can be.
		"apiVersion": find(apiVersionLine), "kind": kind, "metadata": map[string]string{"name": cmp.Or(find(nameField), "unnamed")},
	})
	return stub
}
