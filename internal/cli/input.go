package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/policy"
	"plimsoll.dev/plimsoll/internal/engine/usage"
	"plimsoll.dev/plimsoll/internal/source/demo"
	"plimsoll.dev/plimsoll/internal/source/files"
	"plimsoll.dev/plimsoll/internal/source/text"
	"plimsoll.dev/plimsoll/internal/source/usagecsv"
)

// inputFlags are the flags that every reading command takes.
type inputFlags struct {
	files, usage []string
	demo         bool
	policy       string
	preset       v1alpha1.Preset
	scope        v1alpha1.Scope
	// plan is only registered by the commands that take a saved plan.
	plan string
}

// input is what those flags name, ready for the engine.
type input struct {
	cluster *cluster.Cluster
	// usage and saved may be nil.
	usage  *usage.Usage
	policy *policy.Policy
	saved  *v1alpha1.Plan
}

func (f *inputFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVarP(&f.files, "filename", "f", nil, "`PATH` of Kubernetes objects: a file, a folder, or - for stdin; repeatable")
	flags.StringArrayVar(&f.usage, "usage", nil, "`FILE` of usage history as CSV, or - for stdin; repeatable")
	flags.BoolVar(&f.demo, "demo", false, "use a built-in, synthetic cluster of 40 nodes")
	flags.StringVar(&f.policy, "policy", "", "`FILE` of margins, classes, exclusions and prices")
	choice[v1alpha1.Preset]{&f.preset, policy.Presets()}.register(cmd, "preset", "", "appetite for risk, by default balanced")
	flags.StringVarP(&f.scope.Namespace, "namespace", "n", "", "show and resize only this `NAMESPACE`; all are still read")
	flags.StringVarP(&f.scope.Selector, "selector", "l", "", "show and resize only the workloads that match this label `SELECTOR`")
}

func (f *inputFlags) check() error {
	fromStdin := slices.DeleteFunc(slices.Concat(f.files, f.usage, []string{f.policy, f.plan}), func(path string) bool { return path != text.Stdin })
	switch {
	case f.demo && len(f.files)+len(f.usage) > 0:
		return errors.New("--demo has its own cluster and history, so it cannot be used with -f or --usage")
	case !f.demo && len(f.files) == 0:
		return errors.New("no cluster was given: pass -f with the output of kubectl get -o json, or try --demo")
	case len(fromStdin) > 1:
		return errors.New("only one input can come from stdin")
	case f.plan != "" && (f.policy != "" || f.preset != ""):
		return errors.New("--plan brings its own policy, so it cannot be used with --policy or --preset")
	default:
		return nil
	}
}

// with loads the input, calls use, and then releases the history's temporary file.
func (f *inputFlags) with(cmd *cobra.Command, use func(*input) error) (err error) {
	if err := f.check(); err != nil {
		return err
	}
	in := &input{}
	if err := f.loadPolicy(cmd, in); err != nil {
		return err
	}

	var objects *cluster.Objects
	var history usage.History
	if f.demo {
		objects, history = demo.Generate()
	} else if objects, err = files.ReadObjects(f.files, cmd.InOrStdin()); err != nil {
		return err
	}
	in.cluster = cluster.Build(objects)
	if len(f.usage) > 0 {
		csv, readErr := usagecsv.Read(f.usage, cmd.InOrStdin())
		if readErr != nil {
			return readErr
		}
		defer func() { err = errors.Join(err, csv.Close()) }()
		history = csv
	}
	if history != nil {
		if in.usage, err = usage.Measure(in.cluster, history, time.Duration(in.policy.Sizing.History)); err != nil {
			return err
		}
	}
	return use(in)
}

func (f *inputFlags) loadPolicy(cmd *cobra.Command, in *input) (err error) {
	var spec v1alpha1.Policy
	scope, source := f.scope, f.policy
	switch {
	case f.plan != "":
		if in.saved, err = files.ReadPlan(f.plan, cmd.InOrStdin()); err != nil {
			return err
		}
		spec, scope, source = in.saved.Policy, in.saved.Scope, f.plan
	case f.policy != "":
		if spec, err = files.ReadPolicy(f.policy, cmd.InOrStdin()); err != nil {
			return err
		}
	}
	if f.preset != "" {
		spec.Preset = f.preset
	}
	if in.policy, err = policy.New(spec); err != nil {
		// Each line is a problem of its own.
		return fmt.Errorf("%s: %s", text.Name(source), strings.ReplaceAll(err.Error(), "\n", "\n  "))
	}
	in.policy, err = in.policy.Within(scope)
	return err
}
