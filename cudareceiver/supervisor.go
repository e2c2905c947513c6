// SPDX-License-Identifier: Apache-2.0

package cudareceiver

import (
	"context"
	"fmt"
	"sync"
	"time"

	"go.opentelemetry.io/collector/component/componentstatus"
	"go.uber.org/zap"
)

const readyLine = "otel-cuda: Ready."

// An agent that has run for this long has recovered, though its log level may hide readyLine.
var steadyAfter = 30 * time.Second

// supervisor keeps one agent running, and reports how it is doing.
type supervisor struct {
	agent  agent
	logger *zap.Logger
	report func(*componentstatus.Event)

	running, flushing context.Context
	askToExit, kill   context.CancelFunc
	stopped           sync.WaitGroup
}

func supervise(
	agent agent, restart RestartConfig, logger *zap.Logger, report func(*componentstatus.Event),
) *supervisor {
	// The stack is the same every time, and says nothing of what went wrong in the agent.
	logger = logger.WithOptions(zap.AddStacktrace(zap.FatalLevel))
	s := &supervisor{agent: agent, logger: logger, report: report}
	s.running, s.askToExit = context.WithCancel(context.Background())
	s.flushing, s.kill = context.WithCancel(context.Background())
	s.stopped.Go(func() { s.keepRunning(restart) })
	return s
}

// stop returns when the agent is gone. If ctx ends first, the agent is killed.
func (s *supervisor) stop(ctx context.Context) error {
	defer s.kill()
	defer context.AfterFunc(ctx, s.kill)()
	s.askToExit()
	s.stopped.Wait()
	return ctx.Err()
}

func (s *supervisor) keepRunning(restart RestartConfig) {
	pause := restart.InitialInterval
	for {
		began := time.Now()
		err := s.runOnce()
		if s.running.Err() != nil {
			return
		}
		if time.Since(began) >= steadyAfter {
			pause = restart.InitialInterval
		}
		s.logger.Error("The agent will be restarted", zap.Error(err), zap.Duration("pause", pause))
		s.report(componentstatus.NewRecoverableErrorEvent(err))
		select {
		case <-s.running.Done():
			return
		case <-time.After(pause):
			pause = min(2*pause, restart.MaxInterval)
		}
	}
}

// runOnce returns why the agent is no longer running.
func (s *supervisor) runOnce() error {
	// Once, and never after the return, when it would hide the error.
	var recovery sync.Once
	defer recovery.Do(func() {})
	recovered := func() {
		recovery.Do(func() {
			if s.running.Err() == nil {
				s.report(componentstatus.NewEvent(componentstatus.StatusOK))
			}
		})
	}
	defer time.AfterFunc(steadyAfter, recovered).Stop()

	var lastLine string
	state, err := s.agent.run(s.running, s.flushing, func(line string) {
		s.logger.Info(line)
		if lastLine = line; line == readyLine {
			recovered()
		}
	})
	if err != nil {
		return fmt.Errorf("the agent did not start: %w", err)
	}
	if s.running.Err() != nil && !state.Success() {
		s.logger.Warn("The agent's last telemetry may be lost", zap.Stringer("ending", state))
	}
	// One that fails by itself ends on the cause. A signal's victim said something unrelated.
	if state.ExitCode() > 0 && lastLine != "" {
		return fmt.Errorf("the agent ended (%s): %s", state, lastLine)
	}
	return fmt.Errorf("the agent ended (%s)", state)
}
