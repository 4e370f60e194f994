// Package lab runs real control planes, metrics stores and a real node for tests.
//
// Everything listens on loopback or in a network namespace of its own, keeps its files in
// one temporary folder, and ends when the Lab is closed or the process that started it dies.
package lab

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// patience is how long anything in the lab may take before it counts as broken.
const patience = 3 * time.Minute

// Lab is a set of running programs.
type Lab struct {
	Dir      string
	cleanups []func()
}

// New returns a lab with nothing running. The caller must close it.
func New() (*Lab, error) {
	dir, err := os.MkdirTemp("", "plimsoll-lab-")
	return &Lab{Dir: dir}, err
}

// ForTest returns a lab that is closed when the test ends. If one of the programs
// is missing the test is skipped, or with CI=true fails.
func ForTest(tb testing.TB, programs ...string) *Lab {
	tb.Helper()
	for _, program := range programs {
		if _, err := Find(program); err != nil && os.Getenv("CI") == "true" {
			tb.Fatal(err)
		} else if err != nil {
			tb.Skip(err)
		}
	}
	l, err := New()
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		if err := l.Close(); err != nil {
			tb.Error(err)
		}
	})
	return l
}

// Close ends every program, newest first, and removes their files.
func (l *Lab) Close() error {
	for _, cleanup := range slices.Backward(l.cleanups) {
		cleanup()
	}
	l.cleanups = nil
	return os.RemoveAll(l.Dir)
}

// Find looks for a program on PATH, and then where hack/install-lab puts programs.
func Find(program string) (string, error) {
	if path, err := exec.LookPath(program); err == nil {
		return path, nil
	}
	if cache, err := os.UserCacheDir(); err == nil {
		if path, err := exec.LookPath(filepath.Join(cache, "plimsoll", "lab", "bin", program)); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is not installed; run hack/install-lab", program)
}

// Output runs a program to its end, in a folder.
func (l *Lab) Output(ctx context.Context, dir, program string, args ...string) (string, error) {
	path, err := Find(program)
	if err != nil {
		return "", err
	}
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Dir, cmd.Env = dir, []string{"HOME=" + l.Dir}
	output, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s %v: %w\n%s", program, args, err, output)
	}
	return string(output), err
}

// Process is one running program.
type Process struct {
	// Log is the file that holds its output.
	Log string

	cmd  *exec.Cmd
	done chan struct{}
}

// start runs a program, and waits until ready returns no error.
func (l *Lab) start(ctx context.Context, program string, ready func(context.Context) error, args ...string) (*Process, error) {
	path, err := Find(program)
	if err != nil {
		return nil, err
	}
	log, err := os.CreateTemp(l.Dir, program+"-*.log")
	if err != nil {
		return nil, err
	}
	p := &Process{Log: log.Name(), cmd: exec.Command(path, args...), done: make(chan struct{})}
	// An empty environment keeps out ambient kubeconfigs, proxies and cloud credentials.
	p.cmd.Dir = l.Dir
	p.cmd.Env = []string{"HOME=" + l.Dir}
	if program == Etcd || program == APIServer {
		// These two take most of the tests' CPU time, and spend less of it on garbage collection with a larger heap.
		p.cmd.Env = append(p.cmd.Env, "GOGC=300")
	}
	p.cmd.Stdout = log
	p.cmd.Stderr = log
	p.cmd.SysProcAttr = dieWithParent()
	if err := errors.Join(p.cmd.Start(), log.Close()); err != nil {
		return nil, err
	}
	ctx, exited := context.WithCancelCause(ctx)
	go func() {
		exited(fmt.Errorf("it exited: %w", p.cmd.Wait()))
		close(p.done)
	}()
	l.cleanups = append(l.cleanups, p.Stop)
	if err := Eventually(ctx, ready); err != nil {
		return nil, fmt.Errorf("starting %s: %w\n%s", program, err, p.tail())
	}
	return p, nil
}

// PID returns its process ID.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Stop kills the process and waits until it is gone.
func (p *Process) Stop() {
	_ = p.cmd.Process.Kill() // Kill fails only if the process has already ended
	<-p.done
}

func (p *Process) tail() string {
	text, _ := os.ReadFile(p.Log) // A missing log is treated as an empty one.
	lines := strings.Split(string(text), "\n")
	return strings.Join(lines[max(0, len(lines)-15):], "\n")
}

// Eventually calls check until it returns no error.
func Eventually(ctx context.Context, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for pause := time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		err := check(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w; last: %w", context.Cause(ctx), err)
		case <-time.After(pause):
		}
	}
}

// FreePorts returns distinct loopback ports that nothing listens on now.
func FreePorts(count int) (ports []int, err error) {
	for range count {
		listener, listenErr := net.Listen("tcp", "127.0.0.1:0")
		if listenErr != nil {
			return nil, listenErr
		}
		defer func() { err = errors.Join(err, listener.Close()) }()
		ports = append(ports, listener.Addr().(*net.TCPAddr).Port)
	}
	return ports, nil
}

func (l *Lab) write(name, content string) (string, error) {
	path := filepath.Join(l.Dir, name)
	return path, os.WriteFile(path, []byte(content), 0o600)
}
