package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/prometheus/procfs"

	"plimsoll.dev/plimsoll/test/lab"
)

// cost is a program's wall time, and its peak resident memory.
type cost struct{ seconds, mib float64 }

// measure runs a command. The kernel's own account of its peak would include that of this process, so it is watched.
func measure(cmd *exec.Cmd) (c cost, err error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	began := time.Now()
	if err := cmd.Start(); err != nil {
		return c, err
	}
	ended := make(chan error)
	go func() { ended <- cmd.Wait() }()
	process, _ := procfs.NewProc(cmd.Process.Pid) // The process may be gone at any time.
	for tick := time.Tick(20 * time.Millisecond); ; {
		select {
		case <-tick:
			status, _ := process.NewStatus()
			c.mib = max(c.mib, float64(status.VmHWM)/(1<<20))
		case err := <-ended:
			const checkFailed = 1 // Plimsoll exits with this code when a rehearsal is unsafe.
			c.seconds = time.Since(began).Seconds()
			if err != nil && (cmd.Path != binary() || cmd.ProcessState.ExitCode() != checkFailed) {
				return c, fmt.Errorf("%s: %w: %s", cmd, err, &stderr)
			}
			return c, nil
		}
	}
}

func binary() string { return filepath.Join(lab.Root(), "bin", "plimsoll") }

// command runs in the lab's folder, which is also its home.
func (b *bench) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Dir = b.Dir
	if args[0] == binary() {
		cmd.Env = []string{"HOME=" + b.Dir}
	}
	return cmd
}

// medians runs short commands in turn five times, and returns the median run of each.
func (b *bench) medians(ctx context.Context, commands ...[]string) ([]cost, error) {
	const rounds = 5
	runs := make([][]cost, len(commands))
	for range rounds {
		for i, args := range commands {
			c, err := measure(b.command(ctx, args...))
			if err != nil {
				return nil, err
			}
			runs[i] = append(runs[i], c)
		}
	}
	var middle []cost
	for _, costs := range runs {
		slices.SortFunc(costs, func(a, b cost) int { return cmp.Compare(a.seconds, b.seconds) })
		middle = append(middle, costs[rounds/2])
	}
	return middle, nil
}

func cpuSeconds(pid int) (float64, error) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return 0, err
	}
	stat, err := process.Stat()
	return stat.CPUTime(), err
}
