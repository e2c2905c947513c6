// SPDX-License-Identifier: Apache-2.0

//go:build !linux

package cudareceiver

import (
	"errors"
	"os"
	"os/exec"
)

func startTied(*exec.Cmd) error {
	return errors.New("otel-cuda runs only on Linux")
}

func killGroup(*os.Process) {}
