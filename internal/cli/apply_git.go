package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/apply"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/render"
	"plimsoll.dev/plimsoll/internal/repo"
)

// gitFlags are apply's for a cluster that something else deploys to.
type gitFlags struct {
	repo, namespace string
	helm            []string
	verify          bool
	wave            int
}

func (f *gitFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.repo, "repo", "", "edit the manifests in `DIR` instead of the cluster")
	flags.StringArrayVar(&f.helm, "helm", nil, "with --repo, a release's sources as `NAMESPACE/RELEASE=CHART,VALUES`; the last values file is edited; repeatable")
	flags.BoolVar(&f.verify, "verify", false, "only say whether the sizes are live and healthy, and exit with 1 if not")
	flags.IntVar(&f.wave, "wave", 0, "with --repo or --verify, take only the plan's wave `N`")
	flags.StringVarP(&f.namespace, "namespace", "n", "", "with --repo or --verify, take only this `NAMESPACE`")
}

func (f *gitFlags) check(cmd *cobra.Command) error {
	given := func(names ...string) int { return slices.IndexFunc(names, cmd.Flags().Changed) }
	acting := []string{"confirm", "undo", "journal", "in-place", "keep-nodes", "wave-size", "evict-at-once", "soak", "patience", "timeout"}
	switch inRepo := given("repo") >= 0; {
	case inRepo && f.repo == "":
		return errors.New("--repo is empty")
	case inRepo && given("verify", "check") >= 0:
		return errors.New("--repo reads no cluster; run --verify once its edits are deployed")
	case (inRepo || f.verify) && given(acting...) >= 0:
		return fmt.Errorf("--%s is for changing a cluster, and does not go with --repo or --verify", acting[given(acting...)])
	case !inRepo && given("helm") >= 0:
		return errors.New("--helm needs --repo")
	case !inRepo && !f.verify && given("wave", "namespace") >= 0:
		return errors.New("--wave and --namespace need --repo or --verify; on a cluster, plan with -n")
	case given("wave") >= 0 && f.wave < 1:
		return errors.New("--wave counts from 1")
	case given("namespace") >= 0 && f.namespace == "":
		return errors.New("--namespace is empty")
	default:
		return nil
	}
}

// pick returns the workloads in the wave and namespace that the plan changes, and all that are in them.
// A deferred workload counts as changed only if its wave is asked for, because deploying it restarts its pods.
func (f *gitFlags) pick(plan *v1alpha1.Plan) (changed, all []*v1alpha1.WorkloadPlan, err error) {
	waves := 0
	for i, w := range plan.Workloads {
		if waves = max(waves, w.Wave); (f.wave > 0 && w.Wave != f.wave) || (f.namespace != "" && w.Namespace != f.namespace) {
			continue
		}
		_, differs, err := cluster.PlannedSizes(&w)
		if err != nil {
			return nil, nil, err
		}
		if all = append(all, &plan.Workloads[i]); differs && (w.Deferred == "" || f.wave > 0) {
			changed = append(changed, &plan.Workloads[i])
		}
	}
	switch {
	case f.wave > waves:
		return nil, nil, fmt.Errorf("there is no wave %d; the plan has %d", f.wave, waves)
	case len(all) == 0 && f.namespace != "" && f.wave > 0:
		return nil, nil, fmt.Errorf("no workload of wave %d is in namespace %q", f.wave, f.namespace)
	case len(all) == 0 && f.namespace != "":
		return nil, nil, fmt.Errorf("no workload of the plan is in namespace %q", f.namespace)
	default:
		return changed, all, nil
	}
}

func (f *gitFlags) writeRepo(ctx context.Context, cmd *cobra.Command, plan *v1alpha1.Plan) error {
	changed, all, err := f.pick(plan)
	o := repo.Options{Dir: f.repo}
	for _, text := range f.helm {
		release, parseErr := repo.ParseRelease(text)
		o.Releases, err = append(o.Releases, release), errors.Join(err, parseErr)
	}
	if err != nil {
		return err
	}
	result, err := repo.Write(ctx, o, plan, changed)
	if err != nil {
		return err
	}
	for _, w := range all {
		if w.Deferred != "" && f.wave == 0 {
			result.Warnings = append(result.Warnings, fmt.Sprintf("%s is left out, because %s. Write it with --wave %d when its pods may restart.", w.ObjectRef, w.Deferred, w.Wave))
		}
	}
	return render.Repo(cmd.OutOrStdout(), result, all)
}

func (f *gitFlags) verifyLive(ctx context.Context, o apply.Options, plan *v1alpha1.Plan) error {
	changed, _, err := f.pick(plan)
	if err != nil {
		return err
	}
	well, err := apply.Verify(ctx, o, plan, changed)
	if err == nil && !well {
		return errCheckFailed
	}
	return err
}
