package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/resource"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/source/files"
)

// scenarioFlags give a scenario: a file, events of their own, or both.
type scenarioFlags struct {
	file       string
	at, lasts  v1alpha1.Duration
	autoscaler v1alpha1.Autoscaler

	traffic                 float64
	leak, leakRate, rollout string
	loseNodes, loseZones    []string
	drain                   []string
	upgrade                 bool
	batch                   int
}

func (f *scenarioFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.file, "scenario", "", "`FILE` of events and assumptions")
	flags.Float64Var(&f.traffic, "traffic", 0, "multiply every service's load by this `FACTOR`")
	flags.StringVar(&f.leak, "leak", "", "make a `WORKLOAD` leak memory; NAMESPACE/NAME, or a glob")
	flags.StringVar(&f.leakRate, "leak-rate", "", "`AMOUNT` that each of its pods leaks in an hour (default 1Gi)")
	flags.StringSliceVar(&f.loseNodes, "lose-node", nil, "lose a `NODE`, or the one that is \""+v1alpha1.FullestNode+"\"; repeatable")
	flags.StringSliceVar(&f.loseZones, "lose-zone", nil, "lose a `ZONE`; repeatable")
	flags.StringSliceVar(&f.drain, "drain", nil, "drain a `NODE`; repeatable")
	flags.BoolVar(&f.upgrade, "upgrade", false, "drain and restart every node, one at a time")
	flags.StringVar(&f.rollout, "rollout", "", "replace the pods of a `WORKLOAD`; NAMESPACE/NAME, or a glob")
	flags.IntVar(&f.batch, "batch-flood", 0, "queue `N` batch jobs of one CPU, 2Gi and 30 minutes under colocation")
	flags.Func("at", "`DURATION` into the history at which those events begin", func(text string) error { return f.at.UnmarshalText([]byte(text)) })
	flags.Func("for", "`DURATION` that they last", func(text string) error { return f.lasts.UnmarshalText([]byte(text)) })
	choice[v1alpha1.Autoscaler]{&f.autoscaler, v1alpha1.Autoscalers()}.register(cmd, "autoscaler", "", "node autoscaler, by default the one that was found")
}

func (f *scenarioFlags) read(cmd *cobra.Command) (scenario v1alpha1.Scenario, err error) {
	if cmd.Flags().Changed("for") && f.lasts <= 0 {
		return scenario, errors.New("--for must be over zero")
	}
	if f.file != "" {
		if scenario, err = files.ReadScenario(f.file, cmd.InOrStdin()); err != nil {
			return scenario, err
		}
	}
	events, err := f.events(cmd)
	if changed := cmd.Flags().Changed; err == nil && len(events) == 0 && (changed("at") || changed("for")) {
		err = errors.New("--at and --for time the events that flags give, such as --lose-node, and there is none")
	}
	for _, e := range events {
		if cmd.Flags().Changed("at") {
			e.At = &f.at
		}
		if (e.Upgrade == nil && e.Rollout == "") || len(events) == 1 {
			e.For = f.lasts
		}
		scenario.Events = append(scenario.Events, e)
	}
	scenario.Assume.Autoscaler = cmp.Or(f.autoscaler, scenario.Assume.Autoscaler)
	return scenario, err
}

func (f *scenarioFlags) events(cmd *cobra.Command) (events []v1alpha1.ScenarioEvent, err error) {
	add := func(flag string, e v1alpha1.ScenarioEvent) {
		if cmd.Flags().Changed(flag) {
			events = append(events, e)
		}
	}
	leak := &v1alpha1.Leak{Workload: f.leak}
	if f.leakRate != "" {
		rate, err := resource.ParseQuantity(f.leakRate)
		if leak.PerHour = &rate; err != nil || f.leak == "" {
			return nil, fmt.Errorf("--leak-rate goes with --leak, and is an amount such as 500Mi; got %q", f.leakRate)
		}
	}
	add("traffic", v1alpha1.ScenarioEvent{Traffic: &v1alpha1.Traffic{Factor: f.traffic}})
	add("leak", v1alpha1.ScenarioEvent{Leak: leak})
	for _, node := range f.loseNodes {
		add("lose-node", v1alpha1.ScenarioEvent{LoseNode: node})
	}
	for _, zone := range f.loseZones {
		add("lose-zone", v1alpha1.ScenarioEvent{LoseZone: zone})
	}
	add("drain", v1alpha1.ScenarioEvent{Drain: f.drain})
	if f.upgrade {
		add("upgrade", v1alpha1.ScenarioEvent{Upgrade: &v1alpha1.Upgrade{}})
	}
	add("rollout", v1alpha1.ScenarioEvent{Rollout: f.rollout})
	add("batch-flood", v1alpha1.ScenarioEvent{Batch: &v1alpha1.BatchFlood{Pods: f.batch}})

	return events, nil
}

// checkEmpty keeps a script's unset variable from turning a failure into a quiet history.
func checkEmpty(cmd *cobra.Command) error {
	for _, name := range []string{"scenario", "plan", "leak", "rollout", "lose-node", "lose-zone", "drain"} {
		if flag := cmd.Flag(name); flag.Changed && strings.Trim(flag.Value.String(), "[]") == "" {
			return fmt.Errorf("--%s is empty", name)
		}
	}
	return nil
}
