package lab

import "syscall"

// dieWithParent ends a program even if the test is killed or times out.
func dieWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }

// inNewNetwork also gives a program a network namespace of its own.
func inNewNetwork() *syscall.SysProcAttr {
	attributes := dieWithParent()
	attributes.Cloneflags = syscall.CLONE_NEWNET
	return attributes
}

// Pause freezes the process until the function that it returns is called.
func (p *Process) Pause() (resume func()) {
	// A signal fails only if the process has already ended.
	_ = p.cmd.Process.Signal(syscall.SIGSTOP)
	return func() { _ = p.cmd.Process.Signal(syscall.SIGCONT) }
}
