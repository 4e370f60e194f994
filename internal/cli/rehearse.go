package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/plan"
	"plimsoll.dev/plimsoll/internal/engine/rehearsal"
	"plimsoll.dev/plimsoll/internal/render"
	"plimsoll.dev/plimsoll/internal/source/text"
)

type rehearseFlags struct {
	inputFlags
	scenario scenarioFlags
	output   render.Options
	failOn   v1alpha1.Verdict
	sweep    bool
	ratios   [cluster.Resources][]float64
}

func newRehearseCommand() *cobra.Command {
	f := rehearseFlags{inputFlags: inputFlags{needsNodes: true, needsKubelets: true}}
	cmd := &cobra.Command{
		Use:   "rehearse",
		Short: "Replay the history, or a failure, on today's cluster and on the planned one",
		Long: `Replay the usage history in virtual time on today's cluster and on the planned
one, and say what would have been throttled, killed, evicted or left Pending.
Nothing is changed.

The plan is the one that --plan names, as it is written, or else a new one. The
scenario's flags add events to the history, at its busiest moment by default.
A verdict is unsafe if there is an incident that today's cluster does not have
under the history as it was.`,
		Example: `  plimsoll rehearse --demo
  plimsoll rehearse --demo --lose-zone zone-a
  plimsoll rehearse -f prod.snapshot --plan plan.json --traffic 1.5 --fail-on unsafe
  plimsoll rehearse -f prod.snapshot --scenario sale.yaml -o html > sale.html
  plimsoll rehearse --demo --sweep`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	f.register(cmd)
	f.scenario.register(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.plan, "plan", "", "`FILE` of a saved plan to rehearse, with its policy and scope")
	choice[v1alpha1.Verdict]{&f.failOn, []v1alpha1.Verdict{v1alpha1.VerdictUnsafe, v1alpha1.VerdictNotEnoughData}}.
		register(cmd, "fail-on", "", "exit with 1 on this verdict or a worse one")
	flags.BoolVar(&f.sweep, "sweep", false, "find how far the nodes can be overcommitted, with today's sizes or those of --plan")
	flags.Float64SliceVar(&f.ratios[cluster.CPU], "sweep-cpu", []float64{1, 1.25, 1.5, 2, 3, 4}, "CPU `RATIOS` to sweep; implies --sweep")
	flags.Float64SliceVar(&f.ratios[cluster.Memory], "sweep-memory", []float64{1, 1.1, 1.2, 1.3, 1.5, 1.8, 2.2}, "memory `RATIOS` to sweep; implies --sweep")
	for r, name := range []string{"sweep-cpu", "sweep-memory"} { // the flag would print six decimals
		flags.Lookup(name).DefValue = strings.ReplaceAll(strings.Trim(fmt.Sprint(f.ratios[r]), "[]"), " ", ",")
	}
	registerOutput(cmd, &f.output, render.HTML)
	return cmd
}

func (f *rehearseFlags) run(cmd *cobra.Command) error {
	if err := errors.Join(f.check(f.policy, f.plan, f.scenario.file), f.checkSweep(cmd), checkEmpty(cmd)); err != nil {
		return err
	}
	scenario, err := f.scenario.read(cmd)
	if err != nil {
		return err
	}
	return f.with(cmd, func(in *input) error {
		verdict, err := f.rehearse(cmd, in, rehearsal.Input{Cluster: in.cluster, Usage: in.usage, Policy: in.policy, Scenario: scenario})
		if _, bad := errors.AsType[*rehearsal.ScenarioError](err); bad && f.scenario.file != "" {
			// Each line is a problem of its own.
			return fmt.Errorf("%s: %s", text.Name(f.scenario.file), strings.ReplaceAll(err.Error(), "\n", "\n  "))
		}
		if err == nil && f.failOn != "" && (verdict == f.failOn || verdict == v1alpha1.VerdictUnsafe) {
			return errCheckFailed
		}
		return err
	})
}

func (f *rehearseFlags) checkSweep(cmd *cobra.Command) error {
	const highest = 100
	if slices.ContainsFunc(slices.Concat(f.ratios[:]...), func(ratio float64) bool { return !(ratio >= 1 && ratio <= highest) }) {
		return fmt.Errorf("a ratio to sweep must be between 1 and %d", highest)
	}
	f.sweep = f.sweep || cmd.Flags().Changed("sweep-cpu") || cmd.Flags().Changed("sweep-memory")
	return nil
}

// rehearse writes the result, and returns its verdict. A sweep's is that of its lowest ratios.
func (f *rehearseFlags) rehearse(cmd *cobra.Command, in *input, of rehearsal.Input) (v1alpha1.Verdict, error) {
	if f.sweep {
		in.stage("Sweeping")
		sweep, err := rehearsal.Sweep(of, in.saved, f.ratios)
		if err != nil {
			return "", err
		}
		if f.output.Format == render.HTML {
			return sweep.Points[0].Verdict, in.writeSheet(cmd.OutOrStdout(), &render.Sheet{Sweep: sweep, SweptPlan: in.saved != nil})
		}
		return sweep.Points[0].Verdict, render.Sweep(cmd.OutOrStdout(), sweep, f.output)
	}
	made := &plan.Plan{}
	if in.saved == nil {
		var err error
		if made, err = in.plan(plan.Options{Rehearse: true, Forecast: len(of.Scenario.Events) == 0}); err != nil {
			return "", err
		}
	}
	in.stage("Rehearsing")
	planned := cmp.Or(in.saved, made.Document)
	result, err := rehearsal.Run(of, planned)
	if err != nil {
		return "", err
	}
	if f.output.Format == render.HTML {
		return result.Verdict, in.writeSheet(cmd.OutOrStdout(), &render.Sheet{Plan: planned, Rehearsal: result})
	}
	return result.Verdict, render.Rehearsal(cmd.OutOrStdout(), result, f.output)
}
