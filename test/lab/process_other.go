//go:build !linux

package lab

import "syscall"

// dieWithParent can do nothing here: only Linux has a parent-death signal.
func dieWithParent() *syscall.SysProcAttr { return nil }

// inNewNetwork is never reached: the real node is built only on Linux.
func inNewNetwork() *syscall.SysProcAttr { return nil }

// Pause does nothing here.
func (*Process) Pause() (resume func()) { return func() {} }
