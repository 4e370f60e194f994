package main

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"plimsoll.dev/plimsoll/bench/groups"
	"plimsoll.dev/plimsoll/internal/agent/cgroup"
)

// node is a kubelet's cgroup tree for the agent to work on. Every file that the
// agent reads each second is the kernel's, in a group made for that pod. The
// limits that it writes are plain files, so no memory limit is ever set.
type node struct {
	cgroup.Tree
	unified, memory, pids *groups.Set
	sleepers              []*exec.Cmd
}

func newNode(view string) (*node, error) {
	n := &node{Tree: cgroup.Tree{Root: cgroup.Group(view), Pods: cgroup.Group(filepath.Join(view, "kubepods")), Driver: cgroup.Cgroupfs}}
	var err error
	for controller, set := range map[string]**groups.Set{"unified": &n.unified, "memory": &n.memory, "pids": &n.pids} {
		*set, err = groups.New(controller)
		if err != nil {
			return n, err
		}
	}
	for _, g := range []cgroup.Group{n.Root, n.Pods, n.Tier(corev1.PodQOSBurstable), n.Tier(corev1.PodQOSBestEffort)} {
		_, groupErr := n.add(g)
		err = errors.Join(err, groupErr)
	}
	return n, errors.Join(err, groups.Write(view, "cgroup.controllers", "cpu memory"))
}

// add returns the real group behind a folder.
func (n *node) add(g cgroup.Group) (string, error) {
	view, name := string(g), filepath.Join("root", strings.TrimPrefix(string(g), string(n.Root)))
	link := func(set *groups.Set, names map[string]string) (string, error) {
		group, err := set.Group(name)
		if err != nil {
			return "", err
		}
		return group, groups.Link(view, group, names)
	}
	same := map[string]string{}
	for _, file := range []string{"cpu.stat", "cpu.pressure", "memory.pressure", "cgroup.threads", "cgroup.events"} {
		same[file] = file
	}
	group, err := link(n.unified, same)
	_, memoryErr := link(n.memory, map[string]string{"memory.current": "memory.usage_in_bytes", "memory.stat": "memory.stat"})
	_, pidsErr := link(n.pids, map[string]string{"pids.current": "pids.current"})
	for _, file := range []string{"cpu.max", "cpu.idle", "memory.max"} {
		err = errors.Join(err, groups.Write(view, file, "max"))
	}
	return group, errors.Join(err, memoryErr, pidsErr)
}

// run gives a pod its group, and a container with a process in it.
func (n *node) run(ctx context.Context, pod *corev1.Pod) error {
	g := n.Pod(pod.Status.QOSClass, pod.UID)
	_, podErr := n.add(g)
	container, err := n.add(g + "/" + cgroup.Group(pod.UID))
	sleeper := exec.CommandContext(ctx, "sleep", "infinity")
	if err := errors.Join(podErr, err); err != nil {
		return err
	}
	if err := sleeper.Start(); err != nil {
		return err
	}
	n.sleepers = append(n.sleepers, sleeper)
	return groups.Write(container, "cgroup.procs", sleeper.Process.Pid)
}

func (n *node) close() (err error) {
	for _, sleeper := range n.sleepers {
		_, _ = sleeper.Process.Kill(), sleeper.Wait() // A killed process always ends with an error.
	}
	for _, set := range []*groups.Set{n.unified, n.memory, n.pids} {
		if set != nil {
			err = errors.Join(err, set.Remove())
		}
	}
	return errors.Join(err, os.RemoveAll(string(n.Root)))
}
