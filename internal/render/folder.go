package render

import (
	"bytes"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/manifest"
)

// The files by which a folder is known to be a plan's.
const (
	PlanFile    = "plan.json"
	RunbookFile = "runbook.md"
)

// folder is what plan --out writes. It remembers the first error.
type folder struct {
	plan  *v1alpha1.Plan
	files map[string][]byte
	err   error
}

// Folder returns the plan, its steps, its runbook and its drill, by slash-separated path.
func Folder(plan *v1alpha1.Plan) (map[string][]byte, error) {
	f := &folder{plan: plan, files: map[string][]byte{}}
	var document bytes.Buffer
	f.err = Plan(&document, plan, Options{Format: JSON})
	f.files[PlanFile] = document.Bytes()
	f.runbook()
	f.drill()
	return f.files, f.err
}

var unsafeInFileName = regexp.MustCompile(`[^a-z0-9.-]+|^\.`)

// put writes a value as YAML, under a name that no other file in the folder has, and returns that name.
func (f *folder) put(dir, comment string, value any, nameParts ...string) string {
	for i := range nameParts {
		nameParts[i] = unsafeInFileName.ReplaceAllString(strings.ToLower(nameParts[i]), "-")
	}
	stem := strings.Trim(strings.Join(nameParts, "_"), "_")
	stem = stem[:min(len(stem), 200)]
	name := stem + ".yaml"
	for n := 2; f.files[path.Join(dir, name)] != nil; n++ {
		name = fmt.Sprintf("%s_%d.yaml", stem, n)
	}
	content, err := yaml.Marshal(value)
	if f.err = errors.Join(f.err, err); comment != "" {
		content = append([]byte("# "+(&page{}).escape(strings.Join(strings.Fields(comment), " "))+"\n"), content...)
	}
	f.files[path.Join(dir, name)] = content
	return name
}

// component is a folder that is both a Kustomize component and a pair of scripts, for those who do without Kustomize.
type component struct {
	*folder
	dir                string
	resources, patches []any
	// undo holds the commands of each change, and is run last to first.
	do   []string
	undo [][]string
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
		text := kubectl(ref, "patch", "--type="+kind, "--patch-file="+file)
		if manifest.TemplatePath(ref.Kind) != nil && ref.Kind != "CronJob" {
			text += "\n" + kubectl(ref, "rollout status", "--timeout=30m")
		}
		if ref.Kind == "StatefulSet" || ref.Kind == "DaemonSet" { // such a one has no rollout to wait for
			text += ` || [ "$(` + kubectl(ref, "get", "--output=jsonpath={.spec.updateStrategy.type}") + `)" = OnDelete ]`
		}
		return text
	}
	c.run(commands(name), commands(back))
}

func (c *component) resize(w *v1alpha1.WorkloadPlan) {
	patch, rollback := manifest.Resize(w)
	retarget := func(early bool) {
		for _, t := range w.HPAs {
			if t.TargetPercent != t.PreviousTargetPercent && early == (t.TargetPercent < t.PreviousTargetPercent) {
				patch, rollback := manifest.Retarget(t)
				c.patch(manifest.HPA(w.ObjectRef, t), "json", "it scales at the same load as before, with the new requests", patch, rollback)
			}
		}
	}
	// While old and new pods mix, an HPA has the lower of its two targets, which errs towards more replicas.
	retarget(true)
	c.patch(w.ObjectRef, "strategic", "for the reasons, see this workload in "+PlanFile, patch, rollback)
	retarget(false)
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
