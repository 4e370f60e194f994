package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"plimsoll.dev/plimsoll/bench/groups"
	"plimsoll.dev/plimsoll/internal/agent"
	"plimsoll.dev/plimsoll/internal/agent/cgroup"
	"plimsoll.dev/plimsoll/internal/engine/colocation"
)

// arm is one way to run batch beside the service.
type arm struct {
	name string
	// tier is where the batch pod goes, if there is one.
	tier string
	// busy is the share of the machine that a quota on batch holds it at, or zero for no quota.
	busy float64
	// serviceSlice is the time slice that the service asks for, or zero for the kernel's default.
	serviceSlice time.Duration
	// idleTier sets cpu.idle on the whole BestEffort tier, which the agent must not do.
	idleTier bool
	// hold does more to the batch pod's group. Its stop function is called when the run ends.
	hold func(ctx context.Context, group string) (stop func() error, err error)
}

func arms() []arm {
	return []arm{
		{name: "Service alone"},
		{name: "Batch as Burstable", tier: "burstable"},
		{name: "Batch as BestEffort", tier: "besteffort"},
		{name: "BestEffort under a 65% quota", tier: "besteffort", busy: 0.65},
		// These three tell where the tail comes from.
		{name: "Plimsoll, with a 90% quota", tier: "besteffort", hold: enforce, busy: 0.9},
		{name: "Plimsoll, with the tier idle", tier: "besteffort", hold: enforce, idleTier: true},
		{name: "Plimsoll, with a 10 ms slice for the service", tier: "besteffort", hold: enforce, serviceSlice: 10 * time.Millisecond},
		{name: "Batch under Plimsoll", tier: "besteffort", hold: enforce},
	}
}

// setQuota holds the whole machine at a share.
func setQuota(group string, busy float64) error {
	file := "cpu.cfs_quota_us"
	if groups.V2() {
		file = "cpu.max"
	}
	return groups.Write(group, file, int((busy-serviceLoad)*float64(runtime.NumCPU())*100_000))
}

// enforce gives the agent's Enforcer a calm node's orders for one batch pod, once a second.
func enforce(ctx context.Context, group string) (func() error, error) {
	view, err := os.MkdirTemp("", "plimsoll-bench-")
	if err != nil {
		return nil, err
	}
	tree := &cgroup.Tree{Root: cgroup.Group(view), Pods: cgroup.Group(view), Driver: cgroup.Cgroupfs}
	pod := &colocation.Pod{Batch: true, QoS: corev1.PodQOSBestEffort, CgroupUID: "batch"}
	err = groups.Link(string(tree.Pod(pod.QoS, pod.CgroupUID)), group, map[string]string{"cgroup.threads": "tasks", "cpu.idle": "cpu.idle"})

	ctx, cancel := context.WithCancel(ctx)
	enforcer := agent.NewEnforcer(tree, agent.Options{StateDir: view})
	apply := func() {
		enforcer.Apply(ctx, time.Now(), &colocation.Orders{Enforce: true, Batch: []colocation.PodAmounts{{Pod: pod}}})
	}
	apply()
	var loop sync.WaitGroup
	loop.Go(func() {
		for tick := time.Tick(time.Second); ; apply() {
			select {
			case <-ctx.Done():
				return
			case <-tick:
			}
		}
	})
	return func() (err error) {
		cancel()
		loop.Wait()
		enforcer.Close()
		if problem := enforcer.State().Problem; problem != "" {
			err = errors.New(problem)
		}
		return errors.Join(err, os.RemoveAll(view))
	}, err
}

// layOut makes groups as a kubelet does. A Burstable pod of one core weighs 39, and BestEffort the least.
func (a arm) layOut(set *groups.Set) (service, batch string, err error) {
	weigh := func(name string, weight int) string {
		group, groupErr := set.Group(name)
		switch {
		case groupErr != nil:
		case groups.V2():
			groupErr = groups.Write(group, "cpu.weight", weight)
		default:
			groupErr = groups.Write(group, "cpu.shares", 26*weight)
		}
		err = errors.Join(err, groupErr)
		return group
	}
	const core, least = 39, 1
	tier := weigh("besteffort", least)
	weigh("burstable", core)
	service, batch = weigh("burstable/service", core), weigh("besteffort/batch", least)
	if a.tier == "burstable" {
		weigh("burstable", 2*core)
		batch = weigh("burstable/batch", core)
	}
	if err == nil && a.busy > 0 {
		err = setQuota(batch, a.busy)
	}
	if err == nil && a.idleTier {
		err = groups.Write(tier, "cpu.idle", 1)
	}
	return service, batch, err
}

func (a arm) run(ctx context.Context, j job) (service, batch outcome, err error) {
	set, err := groups.New("cpu")
	if err != nil {
		return service, batch, err
	}
	defer func() { err = errors.Join(err, set.Remove()) }()
	serviceGroup, batchGroup, err := a.layOut(set)
	if err == nil && a.tier != "" {
		var finish func(*outcome) error
		finish, err = start(ctx, batchGroup, job{Steps: j.Steps})
		if err == nil {
			defer func() { err = errors.Join(err, finish(&batch)) }()
		}
	}
	if err == nil && a.hold != nil {
		var stop func() error
		stop, err = a.hold(ctx, batchGroup)
		if stop != nil {
			defer func() { err = errors.Join(err, stop()) }()
		}
	}
	if err != nil {
		return service, batch, err
	}
	j.Slice = a.serviceSlice
	finish, err := start(ctx, serviceGroup, j)
	if err == nil {
		err = finish(&service)
	}
	return service, batch, err
}

// start runs a job in a group. finish closes its input, and waits for its outcome.
func start(ctx context.Context, group string, j job) (finish func(*outcome) error, err error) {
	self, err := os.Executable()
	var output bytes.Buffer
	cmd := exec.CommandContext(ctx, self, "-child")
	cmd.Stdout, cmd.Stderr = &output, os.Stderr
	var input io.WriteCloser
	if err == nil {
		input, err = cmd.StdinPipe()
	}
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, err
	}
	finish = func(into *outcome) error {
		if err := errors.Join(input.Close(), cmd.Wait()); err != nil {
			return err
		}
		return json.Unmarshal(output.Bytes(), into)
	}
	if err := groups.Write(group, "cgroup.procs", cmd.Process.Pid); err != nil {
		return nil, errors.Join(err, finish(&outcome{}))
	}
	return finish, json.NewEncoder(input).Encode(j)
}
