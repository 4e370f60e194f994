package render

import (
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/manifest"
)

// component is a folder that is both a Kustomize component and a pair of scripts, for those who do without Kustomize.
type component struct {
	*folder
	dir                string
	resources, patches []any
	// undo holds the commands of each change, and is run last to first.
	do   []string
	undo [][]string
	// retargeted is the last workload whose HPA has a new target.
	retargeted v1alpha1.ObjectRef
}

var plainWord = regexp.MustCompile(`^[\w./=:@,-]+$`)

// command quotes each word for a POSIX shell.
func command(words ...string) string {
	for i, word := range words {
		if !plainWord.MatchString(word) {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}

func kubectl(ref v1alpha1.ObjectRef, verb string, more ...string) string {
	words := slices.Concat([]string{"kubectl"}, strings.Fields(verb), []string{strings.ToLower(ref.Kind) + "/" + ref.Name}, more)
	if ref.Namespace != "" {
		words = append(words, "--namespace="+ref.Namespace)
	}
	return command(words...)
}

func (c *component) run(do string, undo ...string) {
	c.do, c.undo = append(c.do, do), append(c.undo, undo)
}

func (c *component) add(changes ...v1alpha1.Change) {
	for _, change := range changes {
		switch ref := change.Object; change.Action {
		case v1alpha1.ChangeCreate:
			name := c.put(c.dir, sentence(change.Reason), change.Manifest, ref.Namespace, ref.Kind, ref.Name)
			c.resources = append(c.resources, name)
			// Creating replaces nothing. A script that is run again finds its own object, and goes on.
			c.run(fmt.Sprintf("kubectl diff -f %s >/dev/null || kubectl create --save-config -f %[1]s", name), command("kubectl", "delete", "--ignore-not-found", "-f", name))
		case v1alpha1.ChangePatch:
			c.patch(ref, "strategic", change.Reason, change.Manifest, change.Rollback)
		default:
		}
	}
}

// patch names its target, so that Kustomize passes over it in an overlay that lacks the object.
func (c *component) patch(ref v1alpha1.ObjectRef, kind, reason string, patch, rollback any) {
	name := c.put(c.dir, sentence(reason), patch, ref.Namespace, ref.Kind, ref.Name)
	back := path.Join("rollback", c.put(path.Join(c.dir, "rollback"), "", rollback, ref.Namespace, ref.Kind, ref.Name))
	target := manifest.Object{"kind": ref.Kind, "namespace": regexp.QuoteMeta(ref.Namespace), "name": regexp.QuoteMeta(ref.Name)}
	c.patches = append(c.patches, manifest.Object{"path": name, "target": target})
	commands := func(file string) string {
		return c.rollingOut(ref, kubectl(ref, "patch", "--type="+kind, "--patch-file="+file))
	}
	c.run(commands(name), commands(back))
}

// rollingOut adds to a patch the wait for its rollout, and a pace that keeps that within its budget.
func (c *component) rollingOut(ref v1alpha1.ObjectRef, patch string) string {
	if manifest.TemplatePath(ref.Kind) == nil || ref.Kind == "CronJob" {
		return patch
	}
	wait := kubectl(ref, "rollout status", "--timeout=30m")
	// Such a one has no rollout to wait for. But an HPA's target must not go on to rise while the pods are the old ones.
	if ref.Kind != "Deployment" && ref != c.retargeted {
		wait += ` || [ "$(` + kubectl(ref, "get", "--output=jsonpath={.spec.updateStrategy.type}") + `)" = OnDelete ]`
	}
	pace := c.paces[ref]
	if pace.During == nil {
		return patch + "\n" + wait
	}
	strategy := func(update *appsv1.RollingUpdateDeployment) string {
		text, _ := json.Marshal(update) // it has only numbers and strings
		return kubectl(ref, "patch", `--patch={"spec":{"strategy":{"rollingUpdate":`+string(text)+"}}}")
	}
	return strings.Join([]string{strategy(pace.During), patch, wait, strategy(pace.Usual)}, "\n")
}

func (c *component) resize(w *v1alpha1.WorkloadPlan) {
	patch, rollback := manifest.Resize(w)
	retarget := func(early bool) {
		for _, t := range w.HPAs {
			if t.TargetPercent == t.PreviousTargetPercent {
				continue
			}
			if c.retargeted = w.ObjectRef; early == (t.TargetPercent < t.PreviousTargetPercent) {
				c.retarget(manifest.HPA(w.ObjectRef, t), t)
			}
		}
	}
	// While old and new pods mix, an HPA has the lower of its two targets, which errs towards more replicas.
	retarget(true)
	c.patch(w.ObjectRef, "strategic", "for the reasons, see this workload in "+PlanFile, patch, rollback)
	retarget(false)
}

// retarget has a second patch for a source in autoscaling/v1, whose one target is elsewhere.
func (c *component) retarget(hpa v1alpha1.ObjectRef, t v1alpha1.HPATarget) {
	patch, rollback := manifest.Retarget(t)
	c.patch(hpa, "json", "it scales at the same load as before, with the new requests", patch, rollback)
	target := c.patches[len(c.patches)-1].(manifest.Object)["target"].(manifest.Object)
	old := maps.Clone(target)
	if target["version"], old["version"] = "v2.*", "v1"; t.Resource == corev1.ResourceCPU && t.Container == "" {
		c.patches = append(c.patches, manifest.Object{"target": old, "patch": fmt.Sprintf(`[{"op": "add", "path": "/spec/targetCPUUtilizationPercentage", "value": %d}]`, t.TargetPercent)})
	}
}

// finish writes the kustomization and the scripts, and reports whether there is anything to do.
func (c *component) finish() bool {
	if len(c.do) == 0 {
		return false
	}
	if len(c.resources)+len(c.patches) > 0 {
		kustomization := manifest.Object{"apiVersion": "kustomize.config.k8s.io/v1alpha1", "kind": "Component"}
		for key, list := range map[string][]any{"resources": c.resources, "patches": c.patches} {
			if len(list) > 0 {
				kustomization[key] = list
			}
		}
		c.put(c.dir, "", kustomization, "kustomization")
	}
	head := []string{"#!/bin/sh", "set -eu", `cd "$(dirname "$0")"`}
	if id := c.plan.Cluster.ID; id != "" {
		head = append(head, `[ "$(kubectl get namespace kube-system -o 'jsonpath={.metadata.uid}')" = `+command(id)+` ] || { echo "The plan is for another cluster." >&2; exit 2; }`)
	}
	slices.Reverse(c.undo)
	for name, lines := range map[string][]string{"apply.sh": c.do, "rollback.sh": slices.Concat(c.undo...)} {
		c.files[path.Join(c.dir, name)] = []byte(strings.Join(slices.Concat(head, lines), "\n") + "\n")
	}
	return true
}

func sentence(text string) string {
	if text == "" {
		return ""
	}
	return strings.ToUpper(text[:1]) + text[1:] + "."
}
