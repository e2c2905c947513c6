// SPDX-License-Identifier: Apache-2.0

package cudareceiver

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"go.opentelemetry.io/collector/pipeline"
)

// agent is how to run `otel-cuda run` so that it exports to the receiver.
type agent struct {
	path        string
	arguments   []string
	environment []string
	flushTime   time.Duration
}

func prepareAgent(config *Config, folder, socket string, signals []pipeline.Signal) (agent, error) {
	path, err := exec.LookPath(config.Executable)
	if err != nil {
		return agent{}, fmt.Errorf("install otel-cuda, or set `executable` to its path: %w", err)
	}
	arguments := []string{"run"}
	if len(config.Settings) > 0 {
		// JSON is YAML.
		content, err := json.MarshalIndent(config.Settings, "", " ")
		if err != nil {
			return agent{}, fmt.Errorf("settings must be text, numbers, lists and sections: %w", err)
		}
		file := filepath.Join(folder, "settings")
		if err := os.WriteFile(file, content, 0o600); err != nil {
			return agent{}, err
		}
		arguments = append(arguments, "--config", file)
	}
	return agent{path, arguments, environment(socket, signals), config.ShutdownTimeout}, nil
}

func environment(socket string, signals []pipeline.Signal) []string {
	// The standard variables describe the Collector: its name, its pod, where it exports to.
	variables := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "OTEL_") && !strings.HasPrefix(variable, "OTEL_CUDA_")
	})
	all := []pipeline.Signal{pipeline.SignalTraces, pipeline.SignalMetrics, pipeline.SignalLogs}
	for _, signal := range all {
		name, exporter := strings.ToUpper(signal.String()), "none"
		if slices.Contains(signals, signal) {
			exporter = "otlp"
		}
		variables = append(variables,
			"OTEL_"+name+"_EXPORTER="+exporter,
			"OTEL_EXPORTER_OTLP_"+name+"_ENDPOINT=unix://"+socket,
			"OTEL_EXPORTER_OTLP_"+name+"_PROTOCOL=grpc",
			"OTEL_EXPORTER_OTLP_"+name+"_COMPRESSION=none",
		)
	}
	return variables
}

// run returns how the agent ended, once it has. The end of `running` asks it to flush and exit,
// and the end of `flushing` kills it.
func (a agent) run(running, flushing context.Context, onLine func(string)) (*os.ProcessState, error) {
	// The kernel ties a child to the thread that started it, and Go may end a thread at any time.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	output, input, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer output.Close()
	command := exec.CommandContext(running, a.path, a.arguments...)
	command.Env, command.Stdout, command.Stderr = a.environment, input, input
	command.Cancel = func() error { return command.Process.Signal(syscall.SIGTERM) }
	command.WaitDelay = a.flushTime
	err = startTied(command)
	input.Close()
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(flushing, func() { _ = command.Process.Kill() })()

	relayed := make(chan struct{})
	go func() {
		defer close(relayed)
		relay(output, onLine)
	}()
	err = command.Wait()
	killGroup(command.Process)
	// In case something outside the group holds the pipe open.
	_ = output.SetReadDeadline(time.Now().Add(time.Second))
	<-relayed
	if command.ProcessState == nil {
		return nil, err
	}
	return command.ProcessState, nil
}

// relay passes a long line on in parts, and so never stops reading, which would block the agent.
func relay(output io.Reader, onLine func(string)) {
	lines := bufio.NewReader(output)
	for {
		line, _, err := lines.ReadLine()
		if err != nil {
			return
		}
		if len(line) > 0 {
			onLine(strings.ToValidUTF8(string(line), "\uFFFD"))
		}
	}
}
