// SPDX-License-Identifier: Apache-2.0

//go:build linux

package cudareceiver

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componentstatus"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/receiver"
	"go.opentelemetry.io/collector/receiver/receivertest"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"otel-cuda/cudareceiver/internal/metadata"
)

// The real agent is run by tests/collector. Here a shell script stands in, to misbehave on demand.
const (
	prelude   = "#!/bin/sh\ncd \"$(dirname \"$0\")\"; echo $$ >>pids; env >environment\n"
	staysUp   = "echo '" + readyLine + "' >&2; while :; do sleep 0.02; done"
	neverEnds = "trap '' TERM; " + staysUp
)

type rig struct {
	*testing.T
	folder   string
	config   *Config
	settings receiver.Settings
	logs     *observer.ObservedLogs
}

func newRig(t *testing.T, script string) *rig {
	core, logs := observer.New(zap.InfoLevel)
	r := &rig{t, t.TempDir(), load(t, nil), receivertest.NewNopSettings(metadata.Type), logs}
	r.settings.Logger = zap.New(core)
	r.config.Executable = filepath.Join(r.folder, "agent")
	r.config.Restart.InitialInterval = time.Millisecond
	require.NoError(t, os.WriteFile(r.config.Executable, []byte(prelude+script), 0o700))
	return r
}

func (r *rig) created(made component.Component, err error) component.Component {
	require.NoError(r, err)
	r.Cleanup(func() { require.NoError(r, made.Shutdown(context.Background())) })
	return made
}

func (r *rig) traces(next consumer.Traces) component.Component {
	return r.created(NewFactory().CreateTraces(r.Context(), r.settings, r.config, next))
}

func (r *rig) metrics(next consumer.Metrics) component.Component {
	return r.created(NewFactory().CreateMetrics(r.Context(), r.settings, r.config, next))
}

func (r *rig) events(next consumer.Logs) component.Component {
	return r.created(NewFactory().CreateLogs(r.Context(), r.settings, r.config, next))
}

func (r *rig) start(made component.Component) *statusHost {
	host := &statusHost{Host: componenttest.NewNopHost()}
	require.NoError(r, made.Start(r.Context(), host))
	return host
}

func (r *rig) waitUntil(condition func() bool) {
	r.Helper()
	require.Eventually(r, condition, time.Minute, 5*time.Millisecond)
}

func (r *rig) waitForReady() {
	r.waitUntil(func() bool { return r.logs.FilterMessage(readyLine).Len() > 0 })
}

func (r *rig) read(name string) string {
	content, _ := os.ReadFile(filepath.Join(r.folder, name))
	return string(content)
}

func (r *rig) variable(name string) string {
	_, rest, _ := strings.Cut("\n"+r.read("environment"), "\n"+name+"=")
	value, _, _ := strings.Cut(rest, "\n")
	return value
}

// connect opens the socket as the agent would.
func (r *rig) connect() *grpc.ClientConn {
	r.waitForReady()
	connection, err := grpc.NewClient(r.variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"),
		grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(r, err)
	r.Cleanup(func() { connection.Close() })
	return connection
}

func isRunning(pid string) bool {
	stat, err := os.ReadFile("/proc/" + strings.TrimSpace(pid) + "/stat")
	return err == nil && !strings.Contains(string(stat), ") Z ")
}

type statusHost struct {
	component.Host
	lock     sync.Mutex
	reported []*componentstatus.Event
}

func (h *statusHost) Report(event *componentstatus.Event) {
	h.lock.Lock()
	defer h.lock.Unlock()
	h.reported = append(h.reported, event)
}

func (h *statusHost) events() []*componentstatus.Event {
	h.lock.Lock()
	defer h.lock.Unlock()
	return slices.Clone(h.reported)
}
