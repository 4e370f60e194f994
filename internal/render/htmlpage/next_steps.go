package htmlpage

import (
	"fmt"
	"strings"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/render"
	"plimsoll.dev/plimsoll/internal/render/section"
	"plimsoll.dev/plimsoll/internal/render/wording"
)

// This file chooses the suggestions that the HTML page's summary gives, from the report and the plan that a Page holds.

// shownSteps is how many next steps the summary has, unless carrying the plan out takes more.
const shownSteps = 3

// nextStep is a suggestion in the summary. It has either a command to run, or a link to a section of the page.
type nextStep struct {
	Title, Text    string
	Command        string
	Link, LinkText string
}

// Words returns the words of the command, so that the page can keep each on one line.
func (s nextStep) Words() []string { return strings.SplitAfter(s.Command, " ") }

// victimSteps points to the first victim of a rehearsal, if it has one. A rehearsal simulates the planned cluster, and its
// first victim is the first harm, such as an OOM kill, that today's cluster does not have. No remedy is offered, because
// none has been simulated.
func victimSteps(j v1alpha1.Judgement) []nextStep {
	if j.FirstVictim == nil {
		return nil
	}
	return []nextStep{{
		Title:    "Look at the first new incident",
		Text:     wording.Victim(j.FirstVictim),
		Link:     "#rehearsal",
		LinkText: "See the rehearsal",
	}}
}

// planSteps returns the steps that carry the plan out. For a plan that changes nothing, it points to the largest blocker:
// the one thing that keeps the most nodes from being drained.
func (p *Page) planSteps() (steps []nextStep) {
	plan := p.Plan
	if resize := wording.Resize(plan); resize != "" {
		steps = append(steps, nextStep{
			Title:   "Set the new sizes",
			Text:    resize + " With --keep-nodes, no node is drained. The command is a dry run until you add --confirm.",
			Command: "plimsoll apply --plan " + render.PlanFile + " --keep-nodes",
		})
	}
	if drain := section.DrainSteps(render.NewBuilder(render.Options{}), plan); section.NodesToDrain(plan) > 0 {
		builder := render.NewBuilder(render.Options{})
		drains := fmt.Sprintf("With --confirm, the command cordons and drains %s.", section.RetiredNodes(builder, plan))
		text := strings.Join(append(section.TypeChangeSteps(plan), drains), " ")
		title := "Retire " + wording.Count(section.NodesToDrain(plan), "node")
		if added := len(plan.NewNodes); added > 0 {
			title = fmt.Sprintf("Add %s, then retire %d", wording.Count(added, "node"), section.NodesToDrain(plan))
		}
		steps = append(steps, nextStep{
			Title:   title,
			Text:    text,
			Command: "plimsoll apply --plan " + render.PlanFile,
		}, nextStep{
			Title:    "Delete the drained nodes",
			Text:     "Once a few days have gone well, remove them with the tool that made them. " + section.DrainedNodesCost(plan),
			Link:     "#nodes",
			LinkText: "See the nodes",
		})
	} else if _, saves := wording.Saving(plan); saves && len(drain) > 0 {
		steps = append(steps, nextStep{
			Title: "Leave the nodes to " + plan.Cluster.Autoscaler, Text: strings.Join(drain, " "), Link: "#nodes", LinkText: "See the nodes",
		})
	}
	if len(steps) > 0 {
		return append(steps, nextStep{
			Title:   "Check a week later",
			Text:    "See what you really save, any incidents since, and the workloads whose sizes or use no longer match the plan.",
			Command: "plimsoll report --plan " + render.PlanFile,
		})
	}
	if len(plan.Blockers) > 0 {
		first := plan.Blockers[0]
		steps = append(steps, nextStep{
			Title:    "Fix what keeps the most nodes",
			Link:     "#blockers",
			LinkText: "See the blockers",
			Text: fmt.Sprintf("It holds %s: %s.", wording.Count(len(first.Nodes), "node"),
				strings.TrimSpace(first.Object.Name+" "+first.Message)),
		})
	}
	return steps
}

// generalSteps returns the steps that are worth taking with or without a plan, the most urgent first. There are always at least shownSteps.
func (p *Page) generalSteps() (steps []nextStep) {
	if p.Report.Coverage == nil {
		steps = append(steps, nextStep{
			Title:   "Add a usage history",
			Text:    "Without one, no size can be chosen. This says what is missing.",
			Command: "plimsoll doctor",
		})
	}
	if findings := p.Report.Findings; len(findings) > 0 {
		steps = append(steps, nextStep{
			Title:    "Fix the worst finding",
			Text:     fmt.Sprintf("%s: %s.", findings[0].Object, findings[0].Message),
			Link:     "#findings",
			LinkText: "See the findings",
		})
	}
	if p.Report.Total.Nodes > 0 {
		steps = append(steps, nextStep{
			Title:   "Rehearse a failure",
			Text:    "See what losing the fullest node at the busiest moment would do.",
			Command: "plimsoll rehearse --lose-node fullest",
		})
	}
	return append(steps,
		nextStep{
			Title:   "Check every change",
			Text:    "In CI, this fails on a manifest that is risky.",
			Command: "plimsoll report -f DIR --fail-on error",
		},
		nextStep{
			Title:   "Keep the history",
			Text:    "A snapshot can be planned from again without asking the cluster.",
			Command: "plimsoll collect --out cluster.snapshot",
		},
		nextStep{Title: "Look again in a month", Text: "Workloads and their use change.", Command: "plimsoll plan"})
}
