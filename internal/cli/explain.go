package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"plimsoll.dev/plimsoll/internal/engine/fit"
	"plimsoll.dev/plimsoll/internal/render"
	"plimsoll.dev/plimsoll/internal/render/terminal"
)

func newExplainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "explain",
		Short: "Show why a workload gets its size, a node stays or goes, or a pod is Pending",
		Example: `  plimsoll explain workload shop/checkout --demo
  plimsoll explain node node-01 --demo`,
		Args: cobra.ArbitraryArgs,
		RunE: func(*cobra.Command, []string) error {
			return errors.New("say what to explain: workload NAMESPACE/NAME, pod NAMESPACE/NAME, or node NAME")
		},
		FParseErrWhitelist: cobra.FParseErrWhitelist{UnknownFlags: true},
	}
	cmd.AddCommand(
		newExplainSubcommand(&cobra.Command{
			Use:   "workload [NAMESPACE/][KIND/]NAME",
			Short: "Show the samples, formula and constraints behind a workload's sizes",
			Example: `  plimsoll explain workload shop/checkout --demo
  plimsoll explain workload postgres -n data -f cluster.json --usage usage.csv`,
		}, explainWorkload, inputFlags{}),
		newExplainSubcommand(&cobra.Command{
			Use:   "node NAME",
			Short: "Show why a node stays or goes, and what becomes of its pods",
			Example: `  plimsoll explain node node-01 --demo
  plimsoll explain node worker-3 -f cluster.json --usage usage.csv --plan plan.json`,
		}, explainNode, inputFlags{needsNodes: true}),
		newExplainSubcommand(&cobra.Command{
			Use:   "pod [NAMESPACE/]NAME",
			Short: "Show why a pod is Pending and what would place it, or how each node scores for it",
			Example: `  plimsoll explain pod data/postgres-0 --demo
  plimsoll explain pod checkout-7d9f8b6c5-x2x4p -n shop`,
		}, explainPod, inputFlags{noHistory: true, needsNodes: true}),
	)
	return cmd
}

// explainFunc writes the explanation of the object that the user has named. in has the loaded cluster, its usage and the
// policy, and also the saved plan if --plan was given.
type explainFunc func(cmd *cobra.Command, in *engineInput, name string, output render.Options) error

// newExplainSubcommand gives a command, which has only its help so far, the flags and the single argument of explain.
func newExplainSubcommand(cmd *cobra.Command, explain explainFunc, flags inputFlags) *cobra.Command {
	var output render.Options
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) != 1 {
			return fmt.Errorf("give one name: %s", cmd.UseLine())
		}
		return nil
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if namespace, _, qualified := strings.Cut(args[0], "/"); qualified && flags.scope.Namespace == "" {
			flags.argNamespace = namespace
		}
		return flags.withInput(cmd, func(in *engineInput) error { return explain(cmd, in, args[0], output) })
	}
	flags.register(cmd)
	flags.registerPlan(cmd)
	registerOutput(cmd, &output)
	return cmd
}

func explainWorkload(cmd *cobra.Command, in *engineInput, name string, output render.Options) error {
	workload, err := findWorkload(in.cluster, name, cmd.Flag("namespace").Value.String())
	if err != nil {
		return err
	}
	made, err := in.remakePlan()
	if err != nil {
		return err
	}
	return terminal.Workload(cmd.OutOrStdout(), made.ExplainWorkload(workload, in.saved), output)
}

func explainNode(cmd *cobra.Command, in *engineInput, name string, output render.Options) error {
	node, err := findNode(in.cluster, name)
	if err != nil {
		return err
	}
	made, err := in.remakePlan()
	if err != nil {
		return err
	}
	explanation, err := made.ExplainNode(node, in.saved)
	if err != nil {
		return err
	}
	return terminal.Node(cmd.OutOrStdout(), explanation, output)
}

func explainPod(cmd *cobra.Command, in *engineInput, name string, output render.Options) error {
	pod, err := findPod(in.cluster, name, cmd.Flag("namespace").Value.String())
	if err != nil {
		return err
	}
	return terminal.Pod(cmd.OutOrStdout(), fit.ExplainPod(in.cluster, pod), output)
}
