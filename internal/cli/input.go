package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/policy"
	"plimsoll.dev/plimsoll/internal/engine/usage"
	"plimsoll.dev/plimsoll/internal/source/files"
	"plimsoll.dev/plimsoll/internal/source/text"
)

// inputFlags are the flags that every reading command takes.
type inputFlags struct {
	sourceFlags
	policy string
	preset v1alpha1.Preset
	scope  v1alpha1.Scope
	// plan is only registered by the commands that take a saved plan.
	plan string

	// A command sets these itself. One that needs no history does not wait for it.
	noHistory     bool
	needsNodes    bool
	needsKubelets bool
	// home is the namespace that an argument names.
	home       string
	candidates []*cluster.Controller
}

// input is what those flags name, ready for the engine.
type input struct {
	cluster *cluster.Cluster
	// usage and saved may be nil.
	usage  *usage.Usage
	policy *policy.Policy
	saved  *v1alpha1.Plan
	places map[cluster.Ref]cluster.Place
	*ticker
}

func (f *inputFlags) register(cmd *cobra.Command) {
	f.sourceFlags.register(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.policy, "policy", "", "`FILE` of margins, classes, exclusions and prices")
	choice[v1alpha1.Preset]{&f.preset, policy.Presets()}.register(cmd, "preset", "", "appetite for risk, by default balanced")
	flags.StringVarP(&f.scope.Namespace, "namespace", "n", "", "show and resize only this `NAMESPACE`; all are still read")
	flags.StringVarP(&f.scope.Selector, "selector", "l", "", "show and resize only the workloads that match this label `SELECTOR`")
}

func (f *inputFlags) registerPlan(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.plan, "plan", "", "`FILE` of a saved plan: use its policy and scope, and say where it differs")
}

// with loads the input and calls use.
func (f *inputFlags) with(cmd *cobra.Command, use func(*input) error) error {
	if err := f.check(f.policy, f.plan); err != nil {
		return err
	}
	in := &input{ticker: startTicker(cmd)}
	defer in.stop()
	in.stage("Reading")
	if err := f.loadPolicy(cmd, in); err != nil {
		return err
	}
	if longer := in.policy.Sizing.History; longer > 0 && !cmd.Flags().Changed("history") {
		f.live.history = longer
	}
	return f.withSources(cmd, cmp.Or(f.home, f.scope.Namespace), func(s *sources) (err error) {
		if f.needsNodes && slices.Contains(s.objects.Forbidden, "Node") {
			return errors.New("listing nodes is forbidden, and the answer depends on them; grant what deploy/rbac.yaml does")
		}
		if !f.noHistory {
			if err := s.openHistory(); err != nil {
				return err
			}
		}
		if pools := in.policy.Pools; f.needsKubelets || pools.AdoptKubelets {
			s.readKubelets()
		}
		s.objects.Candidates = f.candidates
		in.cluster, in.places = cluster.Build(s.objects), s.objects.Places
		s.objects = nil // they are several times the size of the cluster that they give
		spareMemory(in.cluster)
		if s.history != nil && !f.noHistory {
			in.stage("Measuring usage")
			if in.usage, err = usage.Measure(in.cluster, followed{s.history, in.ticker}, time.Duration(in.policy.Sizing.History)); err != nil {
				return err
			}
		}
		return use(in)
	})
}

// spareMemory keeps the largest clusters within 2 GiB, for a few percent of the time. Go would let the heap double.
func spareMemory(c *cluster.Cluster) {
	const largePods, growthPercent = 50_000, 60
	if len(c.Pods) > largePods && os.Getenv("GOGC") == "" {
		debug.SetGCPercent(growthPercent)
	}
}

func (f *inputFlags) loadPolicy(cmd *cobra.Command, in *input) (err error) {
	var spec v1alpha1.Policy
	scope, source := f.scope, f.policy
	switch {
	case f.plan != "" && (f.policy != "" || f.preset != ""):
		return errors.New("--plan brings its own policy, so it cannot be used with --policy or --preset")
	case f.plan != "":
		if in.saved, err = files.ReadPlan(f.plan, cmd.InOrStdin()); err != nil {
			return err
		}
		if f.scope != (v1alpha1.Scope{}) && f.scope != in.saved.Scope {
			progress(cmd, "Warning: --plan brings its own scope, so -n and -l do not narrow what is shown.")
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
