// SPDX-License-Identifier: Apache-2.0

package cudareceiver

import (
	"os"
	"os/exec"
	"syscall"
)

// startTied starts a command that cannot outlive the calling thread. It gets a process group of its
// own, so that Ctrl-C reaches the Collector alone, which then stops things in the right order.
func startTied(command *exec.Cmd) error {
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
	return command.Start()
}

// killGroup ends any workers that the process left behind.
func killGroup(leader *os.Process) {
	_ = syscall.Kill(-leader.Pid, syscall.SIGKILL)
}
