//go:build !linux

package cluster_test

import "os/exec"

func endWithTests(*exec.Cmd) {}

func (p *process) pause()  { p.t.Skip("pausing a node needs Linux") }
func (p *process) resume() { p.t.Skip("resuming a node needs Linux") }
