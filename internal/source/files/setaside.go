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

// This file decides what happens to an object that cannot be read. Either reading fails, or the object is set aside: the
// results name it, and whatever depends on it is left alone. A value is the object's text, with its place in its file.

// objectError says why one object cannot be read.
type objectError struct {
	// where names the file, the line and the object, and cause says what is wrong.
	where, cause string
	// acceptedByServer is whether an API server would accept the object in spite of the error.
	acceptedByServer bool
}

func (e *objectError) Error() string { return e.where + e.cause }

// variable matches ${NAME} and $(NAME), which Flux, envsubst and Kustomize replace before a manifest is applied.
var variable = regexp.MustCompile(`\$[{(]\w`)

// isEssential reports whether a kind is a node, a pod or a controller. To skip such an object would make the results wrong.
func isEssential(kind string) bool {
	return slices.Contains([]string{
		"Node", "Pod", "Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "ReplicationController", "Job", "CronJob",
	}, kind)
}

// isPolicyWithVariable reports whether a manifest sets rules for pods, and has an unsubstituted variable. Such a
// manifest may decode, but with a variable as its namespace, target or selector it would seem to apply to nothing.
func isPolicyWithVariable(v *value) bool {
	kinds := []string{"HorizontalPodAutoscaler", "VerticalPodAutoscaler", "PodDisruptionBudget", "LimitRange", "ResourceQuota"}
	return slices.Contains(kinds, v.Kind) && variable.Match(v.text()) && !bytes.Contains(v.text(), []byte(`"resourceVersion"`))
}

// setAside returns an entry that records an object as unreadable, so that the results can name it. It does so if an API
// server would accept the object, if known is false because its kind has no decoder, or if it has a variable and its kind is
// not essential. Otherwise it returns the error.
func setAside(v *value, known bool, err error) (*entry, error) {
	failure, ok := errors.AsType[*objectError](err)
	if !ok {
		return nil, err
	}
	hasVariable := v.unexpanded || variable.Match(v.text())
	switch {
	case failure.acceptedByServer || !known || (hasVariable && !isEssential(v.Kind)):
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
	// The metadata is kept, because even an unreadable controller links its pods to its own owner.
	kept := &cluster.Controller{ObjectMeta: object.Metadata}
	storeController := controllerEntry(v, kept).store
	kind := v.Kind
	isController := !known || (isEssential(v.Kind) && v.Kind != "Node" && v.Kind != "Pod")
	aside := cluster.SetAside{Cause: failure.cause}
	if v.Metadata.Namespace == "" || variable.MatchString(v.Metadata.Namespace) {
		aside.AnyNamespace = true
	}
	if phase := object.Status.Phase; kind == "Pod" && phase != corev1.PodSucceeded && phase != corev1.PodFailed {
		aside.Node = object.Spec.NodeName
		aside.Owner = cluster.ControllerOf(&kept.ObjectMeta)
	}
	return &entry{object: kept, store: func(o *cluster.Objects) {
		if isController {
			storeController(o)
		}
		if known { // An unknown kind is read only for its owner, so its failure is not reported.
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

// unexpandedStub returns JSON with only the kind and the name of a YAML document that does not parse. It returns nil
// unless the document has a variable and its kind is not essential.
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
	stub, _ := json.Marshal(map[string]any{ // A map of strings always encodes.
		"apiVersion": find(apiVersionLine), "kind": kind, "metadata": map[string]string{"name": cmp.Or(find(nameField), "unnamed")},
	})
	return stub
}
