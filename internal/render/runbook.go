package render

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/manifest"
)

// runbook writes each step's folder and its section together, so that the two cannot differ.
type runbook struct {
	*folder
	page
	number int
	// proposing is set while a proposal that the plan does not count on is written.
	proposing bool
}

func (f *folder) runbook(allowUnsafe bool) {
	r, plan := &runbook{folder: f, page: page{Options: Options{Format: Markdown}}}, f.plan
	r.WriteString("# Runbook\n")
	r.opening(plan.Cluster, plan.Scope, plan.Coverage)
	r.planHeadline(plan)
	r.planVerdict(plan)
	if plan.Unsafe() && !allowUnsafe {
		r.prose("This runbook has no steps, because the plan is unsafe. To get them all the same, run `plimsoll plan` again with `--allow-unsafe`.")
		f.files[RunbookFile] = []byte(r.String())
		return
	}
	if plan.Unsafe() {
		r.prose("`plimsoll apply` refuses this plan unless you add `--allow-unsafe` to each command below.")
	}
	r.prose("Take the steps in order, and roll them back in reverse. Run the commands from this folder. Try `drill/README.md` on a staging cluster first.")
	r.prose("Each step's folder has `apply.sh` and `rollback.sh`, which use kubectl and its current context. Where it has a `kustomization.yaml` it is also a Kustomize " +
		"component. Copy it into your repository, list it under `components` in a kustomization whose `resources` are your overlays, and remove that line to roll back. " +
		"Its patches reach only objects that have their namespace, so check what renders. Kustomize does not keep a rollout within its disruption budget, and the scripts do.")

	split, kubelets := plan.Proposals.Split, plan.Proposals.Kubelets
	adoptsSplit, adoptsKubelets := split != nil && split.Adopted, kubelets != nil && kubelets.Adopted
	if adoptsSplit {
		r.pools(split)
	}
	r.guardrails("guardrails", "Add guardrails", false)
	r.sizes()
	if adoptsSplit {
		r.members(split)
	}
	if adoptsKubelets {
		r.kubelets(kubelets)
	}
	r.guardrails("quotas", "Hold the new sizes", true)
	r.retire()
	r.colocation(adoptsSplit)
	if r.number == 0 {
		r.prose("This plan has no step to take.")
	}
	r.heading("Afterwards")
	r.prose("See the saving realised, the incidents since, and the sizes that have drifted:")
	r.code("plimsoll report --plan " + PlanFile)

	r.proposing = true
	if split != nil && !adoptsSplit {
		r.pools(split)
		r.members(split)
		r.changesIn("mixed", "Run batch in pool mixed", "It needs Plimsoll's chart.", where(split.Changes, func(c v1alpha1.Change) bool { return c.Topic == v1alpha1.TopicColocation }))
	}
	if kubelets != nil && !adoptsKubelets {
		r.kubelets(kubelets)
	}
	r.leftAlone()
	f.files[RunbookFile] = []byte(r.String())
}

// prose is text of our own, which may have markup.
func (p *page) prose(text string) {
	p.gap()
	p.WriteString(text + "\n")
}

// code takes lines that command has quoted. Indenting them leaves no name a fence to close.
func (p *page) code(lines ...string) {
	p.gap()
	for line := range strings.Lines(strings.Join(lines, "\n") + "\n") {
		p.WriteString("    " + line)
	}
}

func where(changes []v1alpha1.Change, holds func(v1alpha1.Change) bool) []v1alpha1.Change {
	return slices.DeleteFunc(slices.Clone(changes), func(c v1alpha1.Change) bool { return c.Manifest == nil || !holds(c) })
}

// begin starts a section, and returns its folder.
func (r *runbook) begin(name, title string) *component {
	if r.proposing {
		r.heading("Proposal: %s", strings.ToLower(title[:1])+title[1:])
		return &component{folder: r.folder, dir: path.Join("proposals", name)}
	}
	r.number++
	r.heading("Step %d: %s", r.number, strings.ToLower(title[:1])+title[1:])
	return &component{folder: r.folder, dir: fmt.Sprintf("steps/%02d-%s", r.number, name)}
}

func (r *runbook) end(c *component) {
	if c.finish() {
		r.code("sh " + c.dir + "/apply.sh")
		r.prose("To roll back:")
		r.code("sh " + c.dir + "/rollback.sh")
	}
}

func (r *runbook) changesIn(name, title, text string, changes []v1alpha1.Change) {
	if len(changes) == 0 {
		return
	}
	c := r.begin(name, title)
	r.prose(text)
	r.changes(changes)
	c.add(changes...)
	r.end(c)
}

func (r *runbook) changes(changes []v1alpha1.Change) {
	r.gap()
	for _, c := range changes {
		r.bullets(fmt.Sprintf("%s %s: %s.", verdictWord(v1alpha1.Verdict(c.Action)), c.Object, c.Reason))
	}
}

func (r *runbook) guardrails(name, title string, afterSizes bool) {
	text := "A patch restarts its workload's pods. To check, `plimsoll report` should list fewer findings."
	if afterSizes {
		text = "These fit only the new sizes, so the earlier steps must be live. To roll those back, first roll this back."
	}
	r.changesIn(name, title, text, where(r.folder.plan.Guardrails, func(c v1alpha1.Change) bool { return c.Topic != v1alpha1.TopicColocation && c.AfterSizes == afterSizes }))
}

func (r *runbook) colocation(adoptsSplit bool) {
	changes := r.folder.plan.Guardrails
	if adoptsSplit {
		changes = slices.Concat(changes, r.folder.plan.Proposals.Split.Changes)
	}
	r.changesIn("colocation", "Add ColocationPools",
		"This step is optional, and needs Plimsoll's chart. A pool starts in Observe mode, and `plimsoll status` shows what it would do. A node that an older pool selects stays in that one. "+
			"Once any pool leaves Observe mode, pods labelled as batch run only in a pool that is in Enforce mode.",
		where(changes, func(c v1alpha1.Change) bool { return c.Topic == v1alpha1.TopicColocation }))
}

func (r *runbook) sizes() {
	waves := map[int][]*v1alpha1.WorkloadPlan{}
	var byHand, deferred []string
	for i, w := range r.folder.plan.Workloads {
		switch pace, paced := r.paces[w.ObjectRef]; {
		case !w.Changed:
		case w.Deferred != "":
			deferred = append(deferred, fmt.Sprintf("%s: %s.", w.ObjectRef, w.Deferred))
		case manifest.TemplatePath(w.Kind) == nil || (paced && pace.During == nil):
			byHand = append(byHand, w.String())
		default:
			waves[w.Wave] = append(waves[w.Wave], &r.folder.plan.Workloads[i])
		}
	}
	if len(waves)+len(byHand)+len(deferred) == 0 {
		return
	}
	dir := r.begin("sizes", "Set the new sizes").dir
	if len(byHand) > 0 {
		r.paragraph("No patch can resize these, or none within its disruption budget, so set what the plan gives for them by hand: %s.", strings.Join(byHand, ", "))
	}
	if len(deferred) > 0 {
		r.paragraph("The pods of these must not be restarted, so set their sizes with their next release. The plan does not count on their room.")
		r.gap()
		r.bullets(deferred...)
	}
	if len(waves) == 0 {
		return
	}
	r.prose("Finish each wave before the next. With Git, write a wave into your checkout, merge it, and wait until it is verified. To roll back, revert the commit.")
	r.code("plimsoll apply --plan "+PlanFile+" --repo CHECKOUT --wave 1", "plimsoll apply --plan "+PlanFile+" --verify --wave 1")
	r.prose("Without Git, `apply` keeps each rollout within its disruption budget and stops on trouble. The second line rolls back.")
	r.code("plimsoll apply --plan "+PlanFile+" --keep-nodes --confirm", "plimsoll apply --plan "+PlanFile+" --undo --confirm")
	r.prose("Or use each wave's folder, whose scripts stop only if a rollout does not finish. Either way an HPA's target rises after its rollout, so it may add replicas meanwhile.")
	var rows [][]string
	for number := 1; len(rows) < len(waves); number++ {
		c := &component{folder: r.folder, dir: fmt.Sprintf("%s/wave-%02d", dir, number)}
		var names []string
		for _, w := range waves[number] {
			c.resize(w)
			names = append(names, name(w.ObjectRef))
		}
		if c.finish() {
			rows = append(rows, []string{fmt.Sprint(number), c.dir, r.list(names, 5)})
		}
	}
	r.table(">Wave|Folder|Workloads", rows)
}

func (r *runbook) retire() {
	plan := r.folder.plan
	if plan.Saving.Nodes == 0 {
		return
	}
	r.begin("retire", "Retire nodes")
	if autoscaler := plan.Cluster.Autoscaler; autoscaler != "" {
		r.paragraph("%s removes the nodes that the new sizes free, about %d, and adds them again if the sizes are rolled back. For any that it does not own:", autoscaler, plan.Saving.Nodes)
	} else {
		r.paragraph("This cordons and drains %s. Leave them so for a few days, and then delete them.", r.nodesWhere(plan, func(n v1alpha1.NodePlan) bool { return n.Action == v1alpha1.ActionRetire }))
	}
	r.code("plimsoll apply --plan " + PlanFile + " --confirm")
	r.prose("To roll back, while the nodes exist, this uncordons them. It also restores the sizes, if `apply` set those.")
	r.code("plimsoll apply --plan " + PlanFile + " --undo --confirm")
}

func (r *runbook) leftAlone() {
	changes := slices.Clone(r.folder.plan.Guardrails)
	if split := r.folder.plan.Proposals.Split; split != nil {
		changes = append(changes, split.Changes...)
	}
	if changes = slices.DeleteFunc(changes, func(c v1alpha1.Change) bool { return c.Manifest != nil }); len(changes) > 0 {
		r.heading("What is left as it is")
		r.changes(changes)
	}
}
