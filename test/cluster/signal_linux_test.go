package cluster_test

import (
	"os/exec"
	"syscall"
)

// endWithTests sees to it that not even a crash of the tests leaves a node behind.
func endWithTests(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }

// Signals fail only if the node has exited, which launch reports.
func (p *process) pause()  { _ = p.cmd.Process.Signal(syscall.SIGSTOP) }
func (p *process) resume() { _ = p.cmd.Process.Signal(syscall.SIGCONT) }
