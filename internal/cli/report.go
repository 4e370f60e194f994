package cli

import (
	"github.com/spf13/cobra"

	"plimsoll.dev/plimsoll/internal/engine/audit"
	"plimsoll.dev/plimsoll/internal/render"
)

func newReportCommand() *cobra.Command {
	var flags inputFlags
	var output render.Options
	cmd := &cobra.Command{
		Use:   "report",
		Short: "Show where a cluster's capacity goes, and what is risky today",
		Long: `Show what is requested, limited and used, for the cluster and for each pool,
node, namespace, workload and QoS class, with the largest waste in money.

Without a history, everything that needs none is still reported.`,
		Example: `  plimsoll report --demo
  kubectl get nodes,pods -A -o json | plimsoll report -f -
  plimsoll report -f cluster.json --usage usage.csv.gz -n shop -o csv`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return flags.with(cmd, func(in *input) error {
				report, err := audit.Report(in.cluster, in.usage, in.policy)
				if err != nil {
					return err
				}
				return render.Report(cmd.OutOrStdout(), report, output)
			})
		},
	}
	flags.register(cmd)
	registerOutput(cmd, &output, render.CSV)
	return cmd
}
