package simulator

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"
	gocmp "github.com/google/go-cmp/cmp"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/fixture"
	"plimsoll.dev/plimsoll/internal/source/files"
	"plimsoll.dev/plimsoll/internal/source/text"
)

// TestScenarios runs the files in testdata. After a change, run it with -rewrite and read the diff.
//
// "cluster [step=1m] [length=1h]" starts afresh. Each line of its input is one of:
//
//	nodes COUNT size=CPU/MEMORY [pool=NAME] [type=NAME] [zone=NAME] [min=N] [max=N]
//	KIND NAME requests=CPU/MEMORY on=NODE,... [OPTION]...
//
// A workload's options are in the function applyOption. Its use is CPU/MEMORY and then
// any TIME:CPU/MEMORY, each the sample of every step that ends after that time.
//
// "rehearse [retire=NODE,...] [resize=NAME,REQUESTS,LIMITS] [move=POD,NODE] [hide=KIND,...]" plays the
// scenario in its input on the cluster with those changes, and prints what became of it.
// A new incident is marked "!".
func TestScenarios(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		t.Helper()
		var b *fixture.Builder
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			t.Helper()
			args := arguments{}
			for _, arg := range d.CmdArgs {
				args[arg.Key] = strings.Join(arg.Vals, ",")
			}
			if d.Cmd == "cluster" {
				b = buildCluster(args, d.Input)
				return ""
			}
			return rehearseCommand(t, b, args, d.Input)
		})
	})
}

// rehearseCommand runs the "rehearse" command of a test file, with and without the fast path.
func rehearseCommand(t *testing.T, b *fixture.Builder, args arguments, yaml string) string {
	t.Helper()
	in := newInput(t, b)
	if yaml != "" {
		var err error
		in.scenario, err = files.ReadScenario(text.Stdin, strings.NewReader(yaml))
		if err != nil {
			return "error: " + err.Error()
		}
	}
	plan := planFrom(args, in.cluster)
	checked, err := in.rehearse(plan, checkedOptions(t))
	if err != nil {
		return "error: " + err.Error()
	}
	fast := must(in.rehearse(plan, options{}))
	if diff := gocmp.Diff(checked.text(), fast.text()); diff != "" {
		t.Errorf("the fast path changes the result:\n%s", diff)
	}
	checkOutcome(t, &checked.Today)
	checkOutcome(t, &checked.Planned)
	return describeOutcome(&checked.Planned, args["hide"])
}

// planFrom returns the plan that the arguments of a "rehearse" command describe.
func planFrom(args arguments, c *cluster.Cluster) *v1alpha1.Plan {
	plan := &v1alpha1.Plan{}
	for _, node := range args.list("retire") {
		plan.Nodes = append(plan.Nodes, v1alpha1.NodePlan{Name: node, Action: v1alpha1.ActionRetire})
	}
	if move := args.list("move"); len(move) > 0 {
		plan.Moves = []v1alpha1.Move{{Namespace: fixture.Namespace, Pod: move[0], To: move[1]}}
	}
	for _, w := range c.Workloads {
		if resize := args.list("resize"); len(resize) > 0 && resize[0] == w.Name {
			size := cluster.Size{Requests: cluster.AmountsOf(fixture.List(resize[1])), Limits: cluster.AmountsOf(fixture.List(resize[2]))}
			container := v1alpha1.ContainerPlan{Name: "app", Size: size.Declared(), Previous: w.Shape.Containers[0].Declared()}
			plan.Workloads = append(plan.Workloads, v1alpha1.WorkloadPlan{ObjectRef: w.Ref, Containers: []v1alpha1.ContainerPlan{container}})
		}
	}
	return plan
}

// describeOutcome prints the timeline, without the kinds of event that hidden lists, and the totals.
func describeOutcome(o *v1alpha1.Outcome, hidden string) string {
	var out strings.Builder
	for _, e := range o.Timeline {
		kind, subject := string(e.Kind), e.Object.Name
		if strings.Contains(","+hidden+",", ","+kind+",") {
			continue
		}
		if e.New {
			kind += "!"
		}
		if e.Node != "" && e.Node != subject {
			subject += " on " + e.Node
		}
		fmt.Fprintf(&out, "%-8s %s: %s\n", time.Duration(e.After), strings.TrimSpace(kind+" "+subject), e.Cause)
	}
	t := o.Totals
	fmt.Fprintf(&out, "=> %s: %s\n", o.Verdict, o.Reason)
	fmt.Fprintf(&out, "   nodes %d -> %d; throttled %gs, starved %gs, Pending %gs",
		t.Nodes, t.FinalNodes, t.ThrottledSeconds, t.StarvedSeconds, t.PendingSeconds)
	if l := t.LowestReady; l != nil {
		fmt.Fprintf(&out, "; lowest ready %d of %d (%s), recovery %s, unrecovered %d",
			l.Ready, l.Wanted, l.Workload.Name, time.Duration(t.Recovery), t.Unrecovered)
	}
	if b := o.Batch; b != nil {
		fmt.Fprintf(&out, "\n   batch: %d finished, %d not, %d interrupted; %.2f core-hours done, %.2f lost; CPU %.0f%% -> %.0f%%",
			b.Finished, b.Unfinished, b.Interrupted, b.DoneCoreHours, b.LostCoreHours, 100**b.OnlineCPU, 100**b.TotalCPU)
		if b.Waiting != "" {
			out.WriteString("; " + b.Waiting)
		}
	}
	return out.String()
}
