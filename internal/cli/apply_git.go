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
	"plimsoll.dev/plimsoll/internal/render/terminal"
	"plimsoll.dev/plimsoll/internal/repo"
)

// gitFlags are the flags of apply for a cluster that is deployed from Git.
type gitFlags struct {
	repo, namespace string
	// helm has the values of --helm, not yet parsed.
	helm   []string
	verify bool
	// wave selects one of the plan's waves, which are groups of workloads that can roll out together. It counts from 1, and
	// zero selects every wave.
	wave int
}

func (f *gitFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.repo, "repo", "", "edit the manifests in `DIR` instead of the cluster")
	flags.StringArrayVar(&f.helm, "helm", nil,
		"with --repo, a release's sources as `NAMESPACE/RELEASE=CHART,VALUES`; the last values file is edited; repeatable")
	flags.BoolVar(&f.verify, "verify", false, "only say whether the sizes are live and healthy, and exit with 1 if not")
	flags.IntVar(&f.wave, "wave", 0, "with --repo or --verify, take only the plan's wave `N`")
	flags.StringVarP(&f.namespace, "namespace", "n", "", "with --repo or --verify, take only this `NAMESPACE`")
}

// check refuses flags that do not go together.
func (f *gitFlags) check(cmd *cobra.Command) error {
	given := cmd.Flags().Changed
	// These flags are for changing a cluster.
	acting := []string{"confirm", "undo", "journal", "in-place", "keep-nodes", "wave-size", "evict-at-once", "soak", "patience", "timeout"}
	firstActing := slices.IndexFunc(acting, given)
	inRepo := given("repo")
	switch {
	case inRepo && f.repo == "":
		return errors.New("--repo is empty")
	case inRepo && (given("verify") || given("check")):
		return errors.New("--repo reads no cluster; run --verify once its edits are deployed")
	case (inRepo || f.verify) && firstActing >= 0:
		return fmt.Errorf("--%s is for changing a cluster, and does not go with --repo or --verify", acting[firstActing])
	case !inRepo && given("helm"):
		return errors.New("--helm needs --repo")
	case !inRepo && !f.verify && (given("wave") || given("namespace")):
		return errors.New("--wave and --namespace need --repo or --verify; on a cluster, plan with -n")
	case given("wave") && f.wave < 1:
		return errors.New("--wave counts from 1")
	case given("namespace") && f.namespace == "":
		return errors.New("--namespace is empty")
	default:
		return nil
	}
}

// selectWorkloads returns the plan's workloads that are in the chosen wave and namespace: first those that change, then all
// of them. A deferred workload is one that the plan says cannot be rolled out now. It counts as changed only if its wave is
// asked for, because deploying it restarts its pods.
func (f *gitFlags) selectWorkloads(plan *v1alpha1.Plan) (changed, all []*v1alpha1.WorkloadPlan, err error) {
	waves := 0
	for i, w := range plan.Workloads {
		waves = max(waves, w.Wave)
		if (f.wave > 0 && w.Wave != f.wave) || (f.namespace != "" && w.Namespace != f.namespace) {
			continue
		}
		_, differs, err := cluster.PlannedSizes(&w)
		if err != nil {
			return nil, nil, err
		}
		all = append(all, &plan.Workloads[i])
		if differs && (w.Deferred == "" || f.wave > 0) {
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

// writeRepo writes the planned sizes into the checkout, and says what was done.
func (f *gitFlags) writeRepo(ctx context.Context, cmd *cobra.Command, plan *v1alpha1.Plan) error {
	changed, all, selectErr := f.selectWorkloads(plan)
	releases, parseErr := f.releases()
	if err := errors.Join(selectErr, parseErr); err != nil {
		return err
	}
	result, err := repo.Write(ctx, repo.Options{Dir: f.repo, Releases: releases}, plan, changed)
	if err != nil {
		return err
	}
	edits := terminal.RepoEdits{
		Files:    result.Files,
		Edited:   result.Edited,
		Current:  result.Current,
		Selected: all,
		Warnings: result.Warnings,
	}
	for _, skipped := range result.ByHand {
		edits.ByHand = append(edits.ByHand, terminal.ManualEdit{Plan: skipped.Plan, Why: skipped.Why})
	}
	for _, w := range all {
		if w.Deferred != "" && f.wave == 0 {
			warning := fmt.Sprintf("%s is left out, because %s. Write it with --wave %d when its pods may restart.", w.ObjectRef,
				w.Deferred, w.Wave)
			edits.Warnings = append(edits.Warnings, warning)
		}
	}
	return terminal.Repo(cmd.OutOrStdout(), edits)
}

// releases parses every --helm, and reports all that are malformed.
func (f *gitFlags) releases() ([]repo.Release, error) {
	var releases []repo.Release
	var errs []error
	for _, value := range f.helm {
		release, err := repo.ParseRelease(value)
		releases = append(releases, release)
		errs = append(errs, err)
	}
	return releases, errors.Join(errs...)
}

// verifyLive returns errCheckFailed unless the planned sizes are live and healthy.
func (f *gitFlags) verifyLive(ctx context.Context, o apply.Options, plan *v1alpha1.Plan) error {
	changed, _, err := f.selectWorkloads(plan)
	if err != nil {
		return err
	}
	healthy, err := apply.Verify(ctx, o, plan, changed)
	if err == nil && !healthy {
		return errCheckFailed
	}
	return err
}
