package cgroup

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/version"
)

// This file acts on the processes and threads of a Group, which is the path of a cgroup. The agent uses it on batch pods,
// so that they give way to the node's other pods.

var errHidden = errors.New("a pod's processes are hidden from the agent, which needs hostPID")

// tasks returns the IDs in the file "cgroup.procs" or "cgroup.threads" of a group and of all groups under it.
func (g Group) tasks(name string) (ids []int, err error) {
	text, err := os.ReadFile(g.file(name))
	if err != nil && !errors.Is(err, unix.EOPNOTSUPP) { // A threaded group lists no processes.
		return nil, err
	}
	for word := range strings.FieldsSeq(string(text)) {
		id, err := strconv.Atoi(word)
		if err != nil || id < 0 {
			return nil, fmt.Errorf("reading %s: %q is not a process ID", g.file(name), word)
		}
		if id == 0 { // The process is in another PID namespace. A system call would take 0 to mean the agent itself.
			return nil, errHidden
		}
		ids = append(ids, id)
	}
	children, err := g.Children()
	for _, child := range children {
		more, err := child.tasks(name)
		if err != nil && !Gone(err) {
			return nil, err
		}
		ids = append(ids, more...)
	}
	return ids, err
}

// Release returns the kernel's release, as uname -r prints it.
func Release() string {
	var name unix.Utsname
	_ = unix.Uname(&name) // It fails only for a bad pointer.
	return unix.ByteSliceToString(name.Release[:])
}

// idleSlice returns the scheduler time slice for batch's threads on a kernel release, or zero for the kernel's default.
//
// A recent kernel compares another pod's thread with the cgroup of all BestEffort pods, which is not marked idle, and runs
// whichever has the earlier deadline. The longest slice gives that cgroup the latest deadline. That is safe only on a
// kernel that limits the running thread's turn to the shortest slice among the waiting threads.
func idleSlice(release string) time.Duration {
	if v, err := version.ParseGeneric(release); err == nil && v.AtLeast(version.MajorMinor(6, 18)) {
		return 100 * time.Millisecond
	}
	return 0
}

// Yield puts every thread in the group under SCHED_IDLE. Any other thread that
// wakes then takes the CPU at once, and the scheduler counts a CPU that runs
// only such threads as free. Children inherit the policy; what the container
// runtime starts later does not.
func (g Group) Yield() error {
	threads, err := g.tasks("cgroup.threads")
	slice := uint64(idleSlice(Release()))
	for _, thread := range threads {
		if err := yield(thread, slice); err != nil && !Gone(err) {
			return fmt.Errorf("setting SCHED_IDLE on thread %d: %w", thread, err)
		}
	}
	return err
}

// yield puts one thread under SCHED_IDLE. slice is its time slice in nanoseconds, or zero for the kernel's default.
func yield(thread int, slice uint64) error {
	now, err := unix.SchedGetAttr(thread, 0)
	if err != nil || (now.Policy == unix.SCHED_IDLE && now.Runtime >= slice) {
		return err
	}
	if slice > 0 { // A change to SCHED_IDLE keeps the slice but cannot set it, so it is set under SCHED_BATCH first.
		err = unix.SchedSetAttr(thread, &unix.SchedAttr{Policy: unix.SCHED_BATCH, Nice: now.Nice, Runtime: slice}, 0)
	}
	return errors.Join(err, unix.SchedSetAttr(thread, &unix.SchedAttr{Policy: unix.SCHED_IDLE, Nice: now.Nice}, 0))
}

// Kill ends every process in the group.
func (g Group) Kill() error {
	pids, err := g.tasks("cgroup.procs")
	var handles []int
	for _, pid := range pids {
		if handle, err := unix.PidfdOpen(pid, 0); err == nil {
			handles = append(handles, handle)
		}
	}
	if writeErr := g.write("cgroup.kill", "1"); writeErr == nil { // The file exists from Linux 5.14.
		err = nil
	} else {
		for _, pid := range pids {
			if killErr := unix.Kill(pid, unix.SIGKILL); !Gone(killErr) {
				err = errors.Join(err, killErr)
			}
		}
	}
	// A SCHED_IDLE thread may wait long for the CPU time that it needs to exit, so the agent frees its memory for it.
	go func() {
		for _, handle := range handles {
			_, _, _ = unix.Syscall(unix.SYS_PROCESS_MRELEASE, uintptr(handle), 0, 0) // This needs Linux 5.15.
			_ = unix.Close(handle)
		}
	}()
	return err
}
