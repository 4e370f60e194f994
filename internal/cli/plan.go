package cli

import (
	"bytes"
	"errors"
	"path/filepath"

	"github.com/spf13/cobra"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/plan"
	"plimsoll.dev/plimsoll/internal/render"
)

func newPlanCommand() *cobra.Command {
	var flags inputFlags
	var output render.Options
	var rehearse, overwrite, allowUnsafe bool
	var out string
	cmd := &cobra.Command{
		Use:   "plan",
		Short: "Right-size a cluster's workloads, and find the nodes that this frees",
		Long: `Choose requests and limits for every container, test them on the cluster's own
history, and find the nodes that can then be retired. Nothing is changed.

With no flags it reads the current kubeconfig context and the Prometheus in it.
Without a history, sizes stay as they are and today's requests are packed.`,
		Example: `  plimsoll plan --demo
  plimsoll plan --demo -o html > plan.html
  plimsoll plan --out plan/
  plimsoll plan -f cluster.json --usage usage.csv --preset safe
  plimsoll plan -f dump/ --usage usage.csv --policy policy.yaml -o json > plan.json`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("out") && out == "" {
				return errors.New("--out is empty")
			}
			if err := checkFolder(out, overwrite, nil); out != "" && err != nil {
				return err
			}
			flags.needsKubelets = rehearse || out != ""
			return flags.with(cmd, func(in *input) error {
				made, err := in.plan(plan.Options{Rehearse: rehearse, Forecast: rehearse})
				if err != nil {
					return err
				}
				var page bytes.Buffer
				if out != "" {
					in.stage("Working out pools and guardrails")
					made.Propose()
				}
				if out != "" || output.Format == render.HTML {
					err = in.writeSheet(&page, &render.Sheet{Plan: made.Document, Own: made.Rehearsal})
				}
				if err == nil && out != "" {
					err = writePlan(cmd, made, page.Bytes(), out, overwrite, allowUnsafe)
				}
				switch {
				case err != nil:
				case output.Format == render.HTML:
					_, err = page.WriteTo(cmd.OutOrStdout())
				default:
					err = render.Plan(cmd.OutOrStdout(), made.Document, output)
				}
				if err == nil && out != "" && made.Document.Unsafe() && !allowUnsafe {
					return refuseUnsafe(cmd, made.Document, "its runbook has no steps")
				}
				return err
			})
		},
	}
	flags.register(cmd)
	cmd.Flags().BoolVar(&rehearse, "rehearse", true, "play the whole history on the plan, repair what that finds, and give a verdict and a forecast")
	cmd.Flags().BoolVar(&allowUnsafe, allowUnsafeFlag, false, "let --out write the steps of a plan whose verdict is unsafe")
	cmd.Flags().StringVar(&out, "out", "", "also write the plan, its page, patches, guardrails, proposals, a runbook and a drill into `DIR`")
	cmd.Flags().BoolVar(&overwrite, "overwrite", false, "let --out replace another plan")
	registerOutput(cmd, &output, render.CSV, render.HTML)
	return cmd
}

func (in *input) plan(options plan.Options) (*plan.Plan, error) {
	if options.Rehearse && in.usage != nil {
		in.stage("Choosing sizes and nodes, and rehearsing")
	} else {
		in.stage("Choosing sizes and nodes")
	}
	return plan.Make(in.cluster, in.usage, in.policy, options)
}

// planAgain makes the plan that the plan command gives, or gave for the saved plan, without its forecast.
func (in *input) planAgain() (*plan.Plan, error) {
	return in.plan(plan.Options{Rehearse: in.saved == nil || in.saved.Rehearsal != nil})
}

// allowUnsafeFlag is the flag without which an unsafe plan is not carried out.
const allowUnsafeFlag = "allow-unsafe"

// refuseUnsafe says why a plan is not carried out, and returns the error for that.
func refuseUnsafe(cmd *cobra.Command, plan *v1alpha1.Plan, consequence string) error {
	progress(cmd, "plimsoll: the plan is unsafe (%s), so %s. To go ahead all the same, add --%s.", render.Unsafety(plan), consequence, allowUnsafeFlag)
	return errCheckFailed
}

func writePlan(cmd *cobra.Command, made *plan.Plan, page []byte, dir string, overwrite, allowUnsafe bool) error {
	files, err := render.Folder(made.Document, allowUnsafe)
	if files[render.SheetFile] = page; err == nil {
		err = checkFolder(dir, overwrite, files[render.PlanFile])
	}
	if err != nil {
		return err
	}
	_, stop := interruptible(cmd) // Ctrl-C waits for the folder to be whole
	defer stop()
	if err := writeFolder(dir, files); err != nil {
		return err
	}
	progress(cmd, "Wrote %d files. Read %s, and then follow %s", len(files), filepath.Join(dir, render.SheetFile), filepath.Join(dir, render.RunbookFile))
	return nil
}
