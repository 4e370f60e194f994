package cli

import (
	"github.com/spf13/cobra"

	"plimsoll.dev/plimsoll/internal/engine/plan"
	"plimsoll.dev/plimsoll/internal/render"
)

func newPlanCommand() *cobra.Command {
	var flags inputFlags
	var output render.Options
	var rehearse bool
	cmd := &cobra.Command{
		Use:   "plan",
		Short: "Right-size a cluster's workloads, and find the nodes that this frees",
		Long: `Choose requests and limits for every container, test them on the cluster's own
history, and find the nodes that can then be retired. Nothing is changed.

With no flags it reads the current kubeconfig context and the Prometheus in it.
Without a history, sizes stay as they are and today's requests are packed.`,
		Example: `  plimsoll plan --demo
  plimsoll plan
  plimsoll plan -f cluster.json --usage usage.csv --preset safe
  plimsoll plan -f dump/ --usage usage.csv --policy policy.yaml -o json > plan.json`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			flags.needsKubelets = rehearse
			return flags.with(cmd, func(in *input) error {
				made, err := plan.Make(in.cluster, in.usage, in.policy)
				if err == nil && rehearse {
					err = made.Rehearse()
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
	registerOutput(cmd, &output, render.CSV)
	return cmd
}
