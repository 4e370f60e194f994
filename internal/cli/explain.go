package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/fit"
	"plimsoll.dev/plimsoll/internal/render"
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
		explainer(&cobra.Command{
			Use:   "workload [NAMESPACE/][KIND/]NAME",
			Short: "Show the samples, formula and constraints behind a workload's sizes",
			Example: `  plimsoll explain workload shop/checkout --demo
  plimsoll explain workload postgres -n data -f cluster.json --usage usage.csv`,
		}, explainWorkload, inputFlags{}),
		explainer(&cobra.Command{
			Use:   "node NAME",
			Short: "Show why a node stays or goes, and what becomes of its pods",
			Example: `  plimsoll explain node node-01 --demo
  plimsoll explain node worker-3 -f cluster.json --usage usage.csv --plan plan.json`,
		}, explainNode, inputFlags{needsNodes: true}),
		explainer(&cobra.Command{
			Use:   "pod [NAMESPACE/]NAME",
			Short: "Show why a pod is Pending and what would place it, or how each node scores for it",
			Example: `  plimsoll explain pod data/postgres-0 --demo
  plimsoll explain pod checkout-7d9f8b6c5-x2x4p -n shop`,
		}, explainPod, inputFlags{noHistory: true, needsNodes: true}),
	)
	return cmd
}

type explainFunc func(cmd *cobra.Command, in *input, name string, output render.Options) error

func explainer(cmd *cobra.Command, explain explainFunc, flags inputFlags) *cobra.Command {
	var output render.Options
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) != 1 {
			return fmt.Errorf("give one name: %s", cmd.UseLine())
		}
		return nil
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if namespace, _, qualified := strings.Cut(args[0], "/"); qualified && flags.scope.Namespace == "" {
			flags.home = namespace
		}
		return flags.with(cmd, func(in *input) error { return explain(cmd, in, args[0], output) })
	}
	flags.register(cmd)
	flags.registerPlan(cmd)
	registerOutput(cmd, &output)
	return cmd
}

func explainWorkload(cmd *cobra.Command, in *input, name string, output render.Options) error {
	workload, err := findWorkload(in.cluster, name, cmd.Flag("namespace").Value.String())
	if err != nil {
		return err
	}
	made, err := in.planAgain()
	if err != nil {
		return err
	}
	return render.Workload(cmd.OutOrStdout(), made.ExplainWorkload(workload, in.saved), output)
}

func explainNode(cmd *cobra.Command, in *input, name string, output render.Options) error {
	node := in.cluster.Node(strings.TrimPrefix(name, "node/"))
	if node == nil {
		var names []string
		for _, node := range in.cluster.Nodes {
			names = append(names, node.Name)
		}
		return notFound(in.cluster, "node", name, names)
	}
	made, err := in.planAgain()
	if err != nil {
		return err
	}
	explanation, err := made.ExplainNode(node, in.saved)
	if err != nil {
		return err
	}
	return render.Node(cmd.OutOrStdout(), explanation, output)
}

func explainPod(cmd *cobra.Command, in *input, query string, output render.Options) error {
	namespace, name, qualified := strings.Cut(query, "/")
	if !qualified || namespace == "pod" {
		namespace, name = cmd.Flag("namespace").Value.String(), cmp.Or(name, query)
	}
	var found []*cluster.Pod
	var all []string
	for _, pod := range in.cluster.Pods {
		if all = append(all, pod.String()); pod.Name == name && (namespace == "" || namespace == pod.Namespace) {
			found = append(found, pod)
		}
	}
	switch len(found) {
	case 0:
		return notFound(in.cluster, "pod", query, all)
	case 1:
		return render.Pod(cmd.OutOrStdout(), fit.ExplainPod(in.cluster, found[0]), output)
	default:
		return fmt.Errorf("%q could be any of %v", query, found)
	}
}

// findWorkload takes its name or one of its pods', with its namespace, its kind or both before it.
func findWorkload(c *cluster.Cluster, query, namespace string) (*cluster.Workload, error) {
	parts := strings.Split(query, "/")
	name, qualifiers := parts[len(parts)-1], parts[:len(parts)-1]
	shortKinds := map[string]string{"deploy": "Deployment", "sts": "StatefulSet", "ds": "DaemonSet", "cj": "CronJob"}
	var found *cluster.Workload
	var matches, all []string
	for _, w := range c.Workloads {
		all = append(all, w.Namespace+"/"+w.Name)
		other := func(q string) bool {
			return q != w.Namespace && !strings.EqualFold(q, w.Kind) && shortKinds[q] != w.Kind
		}
		pod := c.Pod(w.Namespace, name)
		if (w.Name == name || (pod != nil && pod.Workload == w)) && !slices.ContainsFunc(qualifiers, other) && (namespace == "" || namespace == w.Namespace || slices.Contains(qualifiers, w.Namespace)) {
			found, matches = w, append(matches, w.Namespace+"/"+w.Kind+"/"+w.Name)
		}
	}
	switch len(matches) {
	case 0:
		return nil, notFound(c, "workload", query, all)
	case 1:
		return found, nil
	default:
		return nil, fmt.Errorf("%q could be any of %s", query, strings.Join(matches, ", "))
	}
}

// notFound offers the names that contain the one given, or else the first few.
func notFound(c *cluster.Cluster, kind, query string, names []string) error {
	const most = 5
	last := query[strings.LastIndexByte(query, '/')+1:]
	if i := slices.IndexFunc(c.SetAside, func(aside cluster.SetAside) bool { return aside.Object.Name == last }); i >= 0 {
		return fmt.Errorf("%s %q not found: %s could not be read: %s", kind, query, c.SetAside[i].Object, c.SetAside[i].Cause)
	}
	if len(names) == 0 {
		return fmt.Errorf("%s %q not found: the input has no %ss", kind, query, kind)
	}
	if similar := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !strings.Contains(name, last) }); len(similar) > 0 {
		names = similar
	}
	return fmt.Errorf("%s %q not found; the input has, for example, %s", kind, query, strings.Join(names[:min(len(names), most)], ", "))
}
