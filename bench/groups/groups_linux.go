// Package groups makes the cgroups of a benchmark, on cgroup v1 or v2, and removes them.
// It changes no group that it has not made.
package groups

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const mount = "/sys/fs/cgroup"

// V2 reports whether the machine's controllers are on cgroup v2.
func V2() bool {
	_, err := os.Stat(filepath.Join(mount, "cgroup.controllers"))
	return err == nil
}

// Set is some groups under one of our own, in one hierarchy.
type Set struct {
	base string
	made []string
}

// New makes a Set for a controller. Beside v1, "unified" names the v2 hierarchy that has none.
func New(controller string) (*Set, error) {
	parent := mount
	if !V2() { // The groups go under this process's own, so that the machine's own limits still apply
		own, err := os.ReadFile("/proc/self/cgroup")
		if err != nil {
			return nil, err
		}
		parent = filepath.Join(mount, controller)
		for line := range strings.Lines(string(own)) {
			parts := strings.SplitN(strings.TrimSpace(line), ":", 3)
			if _, err := os.Stat(parent + parts[2]); err == nil && slices.Contains(strings.Split(parts[1], ","), controller) {
				parent += parts[2]
			}
		}
	}
	s := &Set{base: filepath.Join(parent, fmt.Sprint("plimsoll-bench-", controller, "-", os.Getpid()))}
	if _, err := s.Group("."); err != nil {
		return nil, fmt.Errorf("making a cgroup, which takes root: %w", err)
	}
	return s, nil
}

// Group returns the path of a group, and makes it and its parents if need be.
func (s *Set) Group(name string) (string, error) {
	path := filepath.Join(s.base, name)
	if slices.Contains(s.made, path) {
		return path, nil
	}
	if name != "." {
		parent, err := s.Group(filepath.Dir(name))
		if err == nil && V2() {
			err = Write(parent, "cgroup.subtree_control", "+cpu +memory +pids")
		}
		if err != nil {
			return "", err
		}
	}
	if err := os.Mkdir(path, 0o755); err != nil {
		return "", err
	}
	s.made = append(s.made, path)
	return path, nil
}

// Remove needs the groups' processes to have ended.
func (s *Set) Remove() (err error) {
	for _, path := range slices.Backward(s.made) {
		err = errors.Join(err, os.Remove(path))
	}
	return err
}

// Write sets one file of a group.
func Write(group, file string, value any) error {
	return os.WriteFile(filepath.Join(group, file), fmt.Append(nil, value), 0o644)
}

// Link shows a group's files in a plain folder, each under the name that it has on cgroup v2.
// That lets the agent's code, which knows only v2, work on real kernel files of either version.
func Link(view, group string, names map[string]string) error {
	err := os.MkdirAll(view, 0o755)
	for v2, v1 := range names {
		if V2() {
			v1 = v2
		}
		err = errors.Join(err, os.Symlink(filepath.Join(group, v1), filepath.Join(view, v2)))
	}
	return err
}
