package runbook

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
	"plimsoll.dev/plimsoll/internal/render"
	"plimsoll.dev/plimsoll/internal/render/wording"
)

// component is the folder of one step of the runbook, which is the list of instructions that plan --out writes. It holds the
// step's changes twice: as a Kustomize component, and as the scripts apply.sh and rollback.sh for those who do not use
// Kustomize. The embedded folder is the whole output, and dir is the step's path in it.
type component struct {
	*folder
	dir string
	// resources and patches are the entries of the kustomization.
	resources []string
	patches   []manifest.Object
	// apply and rollback have the shell commands of each change. The rollback script runs them last to first.
	apply, rollback []string
	// retargeted is the workload that was resized last among those whose HPA gets a new target.
	retargeted v1alpha1.ObjectRef
}

// addCommands adds the shell commands of one change to the two scripts.
func (c *component) addCommands(apply, rollback string) {
	c.apply = append(c.apply, apply)
	c.rollback = append(c.rollback, rollback)
}

// addChanges adds the changes that create or patch an object.
func (c *component) addChanges(changes ...v1alpha1.Change) {
	for _, change := range changes {
		switch ref := change.Object; change.Action {
		case v1alpha1.ChangeCreate:
			name := c.addYAML(c.dir, sentence(change.Reason), change.Manifest, ref.Namespace, ref.Kind, ref.Name)
			c.resources = append(c.resources, name)
			// kubectl create never replaces an object. The diff lets a second run of the script pass over the object that the
			// first created.
			c.addCommands(fmt.Sprintf("kubectl diff -f %s >/dev/null || kubectl create --save-config -f %[1]s", name),
				command("kubectl", "delete", "--ignore-not-found", "-f", name))
		case v1alpha1.ChangePatch:
			c.addPatch(ref, "strategic", change.Reason, change.Manifest, change.Rollback)
		default:
		}
	}
}

// addPatch adds a patch and its rollback. The patch type is one that kubectl patch --type takes.
// The entry in the kustomization names its target, so that Kustomize skips it in an overlay that lacks the object.
// That target is returned, and may still be narrowed.
func (c *component) addPatch(ref v1alpha1.ObjectRef, patchType, reason string, patch, rollback any) manifest.Object {
	name := c.addYAML(c.dir, sentence(reason), patch, ref.Namespace, ref.Kind, ref.Name)
	rollbackName := path.Join("rollback", c.addYAML(path.Join(c.dir, "rollback"), "", rollback, ref.Namespace, ref.Kind, ref.Name))
	target := manifest.Object{"kind": ref.Kind, "namespace": regexp.QuoteMeta(ref.Namespace), "name": regexp.QuoteMeta(ref.Name)}
	c.patches = append(c.patches, manifest.Object{"path": name, "target": target})
	commands := func(file string) string {
		return c.withRollout(ref, kubectl(ref, "patch", "--type="+patchType, "--patch-file="+file))
	}
	c.addCommands(commands(name), commands(rollbackName))
	return target
}

// withRollout adds to a patch command the wait for the rollout that it causes. If the usual rolling
// update would break the workload's disruption budget, the commands also slow it down meanwhile.
func (c *component) withRollout(ref v1alpha1.ObjectRef, patch string) string {
	if manifest.TemplatePath(ref.Kind) == nil || ref.Kind == "CronJob" {
		return patch
	}
	wait := kubectl(ref, "rollout status", "--timeout=30m")
	// With the OnDelete strategy, kubectl rollout status fails, because there is no rollout. The script accepts that,
	// unless an HPA's target is to change, because a target must not rise while the pods still have their old requests.
	if ref.Kind != "Deployment" && ref != c.retargeted {
		wait += ` || [ "$(` + kubectl(ref, "get", "--output=jsonpath={.spec.updateStrategy.type}") + `)" = OnDelete ]`
	}
	// A pace has the rollingUpdate settings to use during the rollout, and the usual ones to restore afterwards.
	pace := c.paces[ref]
	if pace.During == nil {
		return patch + "\n" + wait
	}
	strategy := func(update *appsv1.RollingUpdateDeployment) string {
		text, _ := json.Marshal(update) // Numbers and strings cannot fail to encode.
		return kubectl(ref, "patch", `--patch={"spec":{"strategy":{"rollingUpdate":`+string(text)+"}}}")
	}
	return strings.Join([]string{strategy(pace.During), patch, wait, strategy(pace.Usual)}, "\n")
}

// addResize adds a workload's new sizes, and the new targets of its HPAs.
// While old and new pods run together, an HPA has the lower of its two targets, which errs towards more replicas.
func (c *component) addResize(w *v1alpha1.WorkloadPlan) {
	var rising []v1alpha1.HPATarget
	for _, t := range w.HPAs {
		if t.TargetPercent == t.PreviousTargetPercent {
			continue
		}
		c.retargeted = w.ObjectRef
		if t.TargetPercent < t.PreviousTargetPercent {
			c.addHPATarget(w.ObjectRef, t)
		} else {
			rising = append(rising, t)
		}
	}
	patch, rollback := manifest.Resize(w)
	c.addPatch(w.ObjectRef, "strategic", "for the reasons, see this workload in "+render.PlanFile, patch, rollback)
	for _, t := range rising {
		c.addHPATarget(w.ObjectRef, t)
	}
}

// addHPATarget adds the patch of one target of a workload's HPA.
func (c *component) addHPATarget(workload v1alpha1.ObjectRef, t v1alpha1.HPATarget) {
	patch, rollback := manifest.Retarget(t)
	target := c.addPatch(manifest.HPA(workload, t), "json", "it scales at the same load as before, with the new requests", patch, rollback)
	target["version"] = "v2.*"
	if t.Resource != corev1.ResourceCPU || t.Container != "" {
		return
	}
	// The user's sources may have the HPA in autoscaling/v1, which keeps its only target in another field.
	v1Target := maps.Clone(target)
	v1Target["version"] = "v1"
	v1Patch := fmt.Sprintf(`[{"op": "add", "path": "/spec/targetCPUUtilizationPercentage", "value": %d}]`, t.TargetPercent)
	c.patches = append(c.patches, manifest.Object{"target": v1Target, "patch": v1Patch})
}

// finish adds the kustomization and the scripts to the folder. It adds nothing, and returns false, if the step has no changes.
func (c *component) finish() bool {
	if len(c.apply) == 0 {
		return false
	}
	if len(c.resources)+len(c.patches) > 0 {
		kustomization := manifest.Object{"apiVersion": "kustomize.config.k8s.io/v1alpha1", "kind": "Component"}
		if len(c.resources) > 0 {
			kustomization["resources"] = c.resources
		}
		if len(c.patches) > 0 {
			kustomization["patches"] = c.patches
		}
		c.addYAML(c.dir, "", kustomization, "kustomization")
	}
	head := []string{"#!/bin/sh", "set -eu", `cd "$(dirname "$0")"`}
	if id := c.plan.Cluster.ID; id != "" {
		// The UID of kube-system identifies a cluster.
		sameCluster := `[ "$(kubectl get namespace kube-system -o 'jsonpath={.metadata.uid}')" = ` + command(id) + ` ]`
		head = append(head, sameCluster+` || { echo "The plan is for another cluster." >&2; exit 2; }`)
	}
	slices.Reverse(c.rollback)
	for name, lines := range map[string][]string{"apply.sh": c.apply, "rollback.sh": c.rollback} {
		c.files[path.Join(c.dir, name)] = []byte(strings.Join(slices.Concat(head, lines), "\n") + "\n")
	}
	return true
}

// sentence turns a clause into a sentence. It keeps an empty text empty.
func sentence(text string) string {
	if text == "" {
		return ""
	}
	return wording.Capitalize(text) + "."
}
