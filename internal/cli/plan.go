package cli

import (
	"errors"
	"path/filepath"

	"github.com/spf13/cobra"

	"plimsoll.dev/plimsoll/internal/engine/plan"
	"plimsoll.dev/plimsoll/internal/render"
)

func newPlanCommand() *cobra.Command {
	var flags inputFlags
	var output render.Options
	var rehearse, overwrite bool
	var out string
	cmd := &cobra.Command{
		Use:   "plan",
		Short: "Right-size a cluster's workloads, and find the nodes that this frees",
		Long: `Choose requests and limits for every container, test them on the cluster's own
history, and find the nodes that can then be retired. Nothing is changed.

With no flags it reads the current kubeconfig context and the Prometheus in it.
Without a history, sizes stay as they are and today's requests are packed.`,
		Example: `  plimsoll plan --demo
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
				made, err := plan.Make(in.cluster, in.usage, in.policy)
				if err == nil && rehearse {
					err = made.Rehearse()
				}
				if err == nil && out != "" {
					err = writePlan(cmd, made, out, overwrite)
				}
				if err != nil {
					return err
				}
				return render.Plan(cmd.OutOrStdout(), made.Document, output)
			})
		},
	}
	flags.register(cmd)
	cmd.Flags().BoolVar(&rehearse, "rehearse", true, "test the method by planning without the last quarter of the history, and replaying that")
	cmd.Flags().StringVar(&out, "out", "", "also write the plan, patches, guardrails, proposals, a runbook and a drill into `DIR`")
	cmd.Flags().BoolVar(&overwrite, "overwrite", false, "let --out replace another plan")
	registerOutput(cmd, &output, render.CSV)
	return cmd
}

func writePlan(cmd *cobra.Command, made *plan.Plan, dir string, overwrite bool) error {
	made.Propose()
	files, err := render.Folder(made.Document)
	if err == nil {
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
	progress(cmd, "Wrote %d files. Start with %s", len(files), filepath.Join(dir, render.RunbookFile))
	return nil
}
