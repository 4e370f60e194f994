package cli

import (
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/audit"
	"plimsoll.dev/plimsoll/internal/render"
)

func newReportCommand() *cobra.Command {
	flags := inputFlags{needsKubelets: true}
	var failOn v1alpha1.Severity
	var output render.Options
	cmd := &cobra.Command{
		Use:   "report",
		Short: "Show where a cluster's capacity goes, and what is risky today",
		Long: `Show what is requested, limited and used, for the cluster and for each pool,
node, namespace, workload and QoS class, with the largest waste in money. Then
list what is risky, on a cluster or in plain manifests.

Without a history, everything that needs none is still reported.`,
		Example: `  plimsoll report --demo
  kubectl get nodes,pods -A -o json | plimsoll report -f -
  plimsoll report -f cluster.json --usage usage.csv.gz -n shop -o csv
  plimsoll report -f manifests/ --fail-on error -o sarif
  plimsoll report --plan plan.json -o html > report.html`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return flags.with(cmd, func(in *input) error {
				if failOn != "" && in.policy.Scope != (v1alpha1.Scope{}) && !slices.ContainsFunc(in.cluster.Workloads, in.policy.Shows) {
					return errors.New("no workload is in the namespace and selector given, so --fail-on would check nothing")
				}
				if c := in.cluster; failOn != "" && len(c.Nodes)+len(c.Workloads)+len(c.KubeletConfigs) == 0 {
					return errors.New("the input has no node and no workload, so --fail-on would check nothing")
				}
				in.stage("Adding up")
				report, err := audit.Report(in.cluster, in.usage, in.policy)
				if err != nil {
					return err
				}
				if in.saved != nil {
					if report.Progress, err = audit.Progress(in.cluster, in.usage, in.policy, in.saved); err != nil {
						return err
					}
				}
				switch output.Format {
				case render.SARIF:
					err = render.Findings(cmd.OutOrStdout(), report, in.places)
				case render.HTML:
					err = in.writeSheet(cmd.OutOrStdout(), &render.Sheet{Report: report})
				default:
					err = render.Report(cmd.OutOrStdout(), report, output)
				}
				// The worst finding comes first.
				if f := report.Findings; err == nil && failOn != "" && len(f) > 0 && (f[0].Severity == failOn || f[0].Severity == v1alpha1.SeverityError) {
					return errCheckFailed
				}
				return err
			})
		},
	}
	flags.register(cmd)
	cmd.Flags().StringVar(&flags.plan, "plan", "", "`FILE` of a saved plan: show the saving realised, incidents since, and sizes that have drifted")
	choice[v1alpha1.Severity]{&failOn, []v1alpha1.Severity{v1alpha1.SeverityError, v1alpha1.SeverityWarning}}.
		register(cmd, "fail-on", "", "exit with 1 on a finding of this severity or a worse one")
	registerOutput(cmd, &output, render.CSV, render.HTML, render.SARIF)
	return cmd
}
