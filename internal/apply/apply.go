// Package apply carries a plan out on a cluster. It reads the cluster, asks
// package rollout for the next step, records it in a journal, and only then writes.
//
// Every step can be repeated, so a run that fails, is interrupted or is killed can be resumed.
// What is left to do is read from the cluster. The journal has what it takes to undo.
package apply

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"k8s.io/client-go/dynamic"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/policy"
	"plimsoll.dev/plimsoll/internal/engine/rollout"
)

// Options are what a run needs.
type Options struct {
	Config *rest.Config
	// Read returns the cluster as it is now.
	Read func(context.Context) (*cluster.Objects, error)
	// Check describes a breach of the user's own check, or returns "". It may be nil.
	Check func(context.Context) (string, error)
	// Journal is its file.
	Journal string
	// Confirm is false for a dry run.
	Confirm bool
	// InPlace resizes pods without replacing them where that is possible. KeepNodes stops before any is cordoned.
	InPlace, KeepNodes bool
	// WaveSize is the most workloads that roll out at once, and EvictAtOnce the most pods that move.
	WaveSize, EvictAtOnce int
	// Soak is how long each wave is watched once it is ready. Patience is how long
	// a pod may be Pending, and Timeout how long anything else is waited for.
	Soak, Patience, Timeout time.Duration
	// Out gets what is changed, and Progress what is being waited for.
	Out, Progress io.Writer
}

// StoppedError says that the cluster showed trouble, as opposed to Plimsoll having failed.
type StoppedError struct{ Cause string }

func (e *StoppedError) Error() string { return "stopped, as " + e.Cause }

func isStopped(err error) bool {
	_, stopped := errors.AsType[*StoppedError](err)
	return stopped
}

// run is one invocation.
type run struct {
	Options
	editor
	core    typedcorev1.CoreV1Interface
	cluster *cluster.Cluster
	// plan is set only by Apply.
	plan   *v1alpha1.Plan
	policy *policy.Policy
	watch  *rollout.Watch
	// handled marks the workloads that this run has resized or passed over.
	handled map[cluster.Ref]bool
	// unfinished names the workloads and the nodes that it was to change, and could not.
	unfinished []string
	// rest is how long to leave the API server alone between two readings.
	rest time.Duration
	// refusedSince is when the Eviction API began to refuse everything, or zero.
	refusedSince time.Time
}

func begin(ctx context.Context, o Options) (*run, error) {
	o.Config = rest.CopyConfig(o.Config)
	o.Config.UserAgent, o.Config.WarningHandler = "plimsoll", rest.NewWarningWriter(o.Progress, rest.WarningWriterOptions{Deduplicate: true})
	r := &run{Options: o, editor: editor{dryRun: !o.Confirm, out: o.Out}, handled: map[cluster.Ref]bool{}}
	var coreErr, err error
	r.core, coreErr = typedcorev1.NewForConfig(o.Config)
	r.client, err = dynamic.NewForConfig(o.Config)
	if err := errors.Join(coreErr, err); err != nil {
		return nil, err
	}
	if err := r.read(ctx); err != nil {
		return nil, err
	}
	if kinds := r.cluster.Info.Forbidden; len(kinds) > 0 {
		return nil, fmt.Errorf("listing %v is forbidden, and what is safe to do depends on them; grant what deploy/rbac.yaml does", kinds)
	}
	r.watch = rollout.NewWatch(r.cluster, o.Patience)
	r.journal, err = openJournal(o.Journal, r.cluster.Info.ID, o.Confirm)
	return r, err
}

// Apply resizes a plan's workloads, and then cordons and drains its nodes.
func Apply(ctx context.Context, o Options, plan *v1alpha1.Plan) (err error) {
	p, err := policy.New(plan.Policy)
	if err != nil {
		return fmt.Errorf("the plan's policy: %w", err)
	}
	r, err := begin(ctx, o)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.journal.close()) }()
	r.plan, r.policy = plan, p
	if err := errors.Join(rollout.CheckCluster(r.cluster, plan), r.journal.adopt(plan)); err != nil {
		return err
	}
	// What an earlier run may have caused is not excused for having been there at the start of this one.
	for _, edit := range r.journal.Edits {
		r.watch.Touch(edit.Workload)
	}
	for _, moved := range r.journal.Moved {
		r.watch.Touch(moved)
	}
	if err := inTurn(func() error { return r.healthy(ctx) }, func() error { return r.resize(ctx) }); err != nil {
		if r.drainWasCutShort() {
			err = errors.Join(err, r.liftCordons(ctx))
		}
		return err
	}
	var emptied []string
	if !r.KeepNodes {
		if emptied, err = r.retire(ctx); err != nil {
			return err
		}
	}
	if len(emptied) > 0 {
		say(r.Out, "These nodes are cordoned and empty, and are yours to delete: %s.", strings.Join(emptied, ", "))
	}
	return errors.Join(r.journal.save(), r.skipReverted(ctx), r.conclude(ctx))
}

// conclude says that the run is done only if Verify would agree.
func (r *run) conclude(ctx context.Context) error {
	if len(r.unfinished) > 0 {
		return &StoppedError{fmt.Sprintf("the plan was carried out except for %s, for the reasons above", strings.Join(r.unfinished, ", "))}
	}
	if !r.Confirm {
		say(r.Out, "This was a dry run, which the API server accepted. Nothing has changed; --confirm makes these changes.")
		return nil
	}
	resized := 0
	err := r.await(ctx, r.Patience, func() (string, error) {
		resized = 0
		for i := range r.plan.Workloads {
			own := &r.plan.Workloads[i]
			if _, changed, _ := cluster.PlannedSizes(own); !changed { // Resizing has checked the sizes.
				continue
			}
			problem := rollout.Problem(r.cluster.Workload(own.ObjectRef), r.plan, own)
			if problem == "" {
				resized++
			} else if own.Deferred == "" {
				return fmt.Sprintf("%s is %s", own.ObjectRef, problem), nil
			}
		}
		return "", nil
	})
	if err == nil {
		say(r.Out, "Done. Workloads resized: %d.", resized)
	}
	return err
}

func (r *run) read(ctx context.Context) error {
	const leastRest, restFactor = 200 * time.Millisecond, 2
	began := time.Now()
	objects, err := r.Read(ctx)
	if err == nil {
		r.cluster, r.rest = cluster.Build(objects), max(leastRest, restFactor*time.Since(began))
	}
	return err
}

// healthy judges the last reading.
func (r *run) healthy(ctx context.Context) error {
	if trouble := r.watch.Trouble(r.cluster, time.Now()); trouble != "" {
		return &StoppedError{trouble}
	}
	if r.Check == nil {
		return nil
	}
	breach, err := r.Check(ctx)
	if err != nil {
		return fmt.Errorf("running the check: %w", err)
	}
	if breach != "" {
		return &StoppedError{"the check has a result: " + breach}
	}
	return nil
}

// await reads the cluster until it is healthy and nothing is lacking. Lacking says what still is, or "".
func (r *run) await(ctx context.Context, timeout time.Duration, lacking func() (string, error)) error {
	const quietFor = 30 * time.Second
	began, said := time.Now(), time.Now()
	for {
		if err := r.read(ctx); err != nil {
			return err
		}
		if err := r.healthy(ctx); err != nil {
			return err
		}
		what, err := lacking()
		switch {
		case err != nil || what == "":
			return err
		case time.Since(began) > timeout:
			return &StoppedError{fmt.Sprintf("after %s, %s", timeout, what)}
		case time.Since(said) > quietFor:
			said = time.Now()
			say(r.Progress, "Waiting: %s", what)
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(r.rest):
		}
	}
}

// soak goes on watching what seems to be well.
func (r *run) soak(ctx context.Context) error {
	if r.Soak == 0 {
		return nil
	}
	until := time.Now().Add(r.Soak)
	say(r.Progress, "Watching for %s", r.Soak)
	return r.await(ctx, r.Soak+r.Timeout, func() (string, error) {
		if time.Now().Before(until) {
			return "the soak has not ended", nil
		}
		return "", nil
	})
}

// say ignores a failure: a closed pipe must not leave a rollout half done.
func say(w io.Writer, format string, args ...any) { _, _ = fmt.Fprintf(w, format+"\n", args...) }
