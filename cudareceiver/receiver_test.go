// SPDX-License-Identifier: Apache-2.0

//go:build linux

package cudareceiver

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/consumer/consumertest"
	"go.opentelemetry.io/collector/pdata/plog/plogotlp"
	"go.opentelemetry.io/collector/pdata/pmetric/pmetricotlp"
	"go.opentelemetry.io/collector/pdata/ptrace/ptraceotlp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

func sendSpan(r *rig, connection *grpc.ClientConn, name string) error {
	request := ptraceotlp.NewExportRequest()
	scope := request.Traces().ResourceSpans().AppendEmpty().ScopeSpans().AppendEmpty()
	scope.Spans().AppendEmpty().SetName(name)
	_, err := ptraceotlp.NewGRPCClient(connection).Export(r.Context(), request)
	return err
}

func TestOneAgentFeedsThreeSignals(t *testing.T) {
	r := newRig(t, staysUp)
	var spans consumertest.TracesSink
	var points consumertest.MetricsSink
	var records consumertest.LogsSink
	traces, metrics, events := r.traces(&spans), r.metrics(&points), r.events(&records)
	r.start(traces)
	r.start(metrics)
	require.Nil(t, traces.(*cudaReceiver).supervisor, "a pipeline is not running yet")
	r.start(events)

	connection := r.connect()
	require.NoError(t, sendSpan(r, connection, strings.Repeat("over gRPC's default size", 1<<18)))
	metric := pmetricotlp.NewExportRequest()
	metric.Metrics().ResourceMetrics().AppendEmpty().ScopeMetrics().AppendEmpty().
		Metrics().AppendEmpty().SetEmptyGauge().DataPoints().AppendEmpty()
	_, err := pmetricotlp.NewGRPCClient(connection).Export(t.Context(), metric)
	require.NoError(t, err)
	event := plogotlp.NewExportRequest()
	event.Logs().ResourceLogs().AppendEmpty().ScopeLogs().AppendEmpty().LogRecords().AppendEmpty()
	_, err = plogotlp.NewGRPCClient(connection).Export(t.Context(), event)
	require.NoError(t, err)

	require.Equal(t, []int{1, 1, 1},
		[]int{spans.SpanCount(), points.DataPointCount(), records.LogRecordCount()})
	require.Len(t, strings.Fields(r.read("pids")), 1)
}

func TestTheAgentIsToldWhetherToRetry(t *testing.T) {
	for code, err := range map[codes.Code]error{
		codes.Unavailable: errors.New("the queue is full"),
		codes.Internal:    consumererror.NewPermanent(errors.New("malformed")),
	} {
		r := newRig(t, staysUp)
		r.start(r.traces(consumertest.NewErr(err)))
		require.Equal(t, code, status.Code(sendSpan(r, r.connect(), "refused")))
	}
}

func TestSettingsPassThrough(t *testing.T) {
	r := newRig(t, `echo "$1 $2" >arguments; cp "$3" settings; `+staysUp)
	r.config.Settings = map[string]any{
		"libraries": []any{"/a b", "$(c)"},
		"otel":      map[string]any{"OTEL_METRIC_EXPORT_INTERVAL": 15000},
	}
	r.start(r.traces(consumertest.NewNop()))
	r.waitForReady()
	require.Equal(t, "run --config\n", r.read("arguments"))
	require.JSONEq(t, `{"libraries": ["/a b", "$(c)"], "otel": {"OTEL_METRIC_EXPORT_INTERVAL": 15000}}`,
		r.read("settings"))
}

func TestTheAgentGetsItsOwnVariablesAndNotTheCollectors(t *testing.T) {
	t.Setenv("OTEL_RESOURCE_ATTRIBUTES", "k8s.pod.name=collector")
	t.Setenv("OTEL_CUDA_NODE_NAME", "node-1")
	t.Setenv("KUBERNETES_SERVICE_PORT", "443")
	r := newRig(t, `echo "$@" >arguments; `+staysUp)
	r.start(r.metrics(consumertest.NewNop()))
	r.waitForReady()
	for name, value := range map[string]string{
		"OTEL_RESOURCE_ATTRIBUTES": "",
		"OTEL_CUDA_NODE_NAME":      "node-1",
		"KUBERNETES_SERVICE_PORT":  "443",
		"OTEL_METRICS_EXPORTER":    "otlp",
		"OTEL_TRACES_EXPORTER":     "none",
		"OTEL_LOGS_EXPORTER":       "none",
	} {
		require.Equal(t, value, r.variable(name), name)
	}
	require.Equal(t, "run\n", r.read("arguments"), "--config would hide OTEL_CUDA_CONFIG")
}

func TestTheSocketIsPrivateAndGoesAway(t *testing.T) {
	r := newRig(t, staysUp)
	traces := r.traces(consumertest.NewNop())
	r.start(traces)
	r.waitForReady()
	endpoint := r.variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
	folder := filepath.Dir(strings.TrimPrefix(endpoint, "unix://"))
	info, err := os.Stat(folder)
	require.NoError(t, err)
	require.Equal(t, os.FileMode(0o700), info.Mode().Perm())
	require.NoError(t, traces.Shutdown(t.Context()))
	require.NoDirExists(t, folder)
}

func TestTheSocketIsServedWhileTheAgentFlushes(t *testing.T) {
	r := newRig(t, "trap 'echo flushing; until [ -e sent ]; do sleep 0.02; done; exit' TERM; "+staysUp)
	var spans consumertest.TracesSink
	traces := r.traces(&spans)
	r.start(traces)
	connection := r.connect()
	stopped := make(chan error, 1)
	go func() { stopped <- traces.Shutdown(t.Context()) }()
	r.waitUntil(func() bool { return r.logs.FilterMessage("flushing").Len() > 0 })
	require.NoError(t, sendSpan(r, connection, "last"))
	require.NoError(t, os.WriteFile(filepath.Join(r.folder, "sent"), nil, 0o600))
	require.NoError(t, <-stopped)
	require.Equal(t, 1, spans.SpanCount())
	require.False(t, isRunning(r.read("pids")))
}

func TestWhatPreventsAStartIsNamed(t *testing.T) {
	long := filepath.Join(t.TempDir(), strings.Repeat("long", 30))
	require.NoError(t, os.Mkdir(long, 0o700))
	for message, spoil := range map[string]func(*rig){
		"set `executable`":             func(r *rig) { r.config.Executable = "not-installed" },
		"set TMPDIR to a writable one": func(r *rig) { r.Setenv("TMPDIR", r.folder+"/absent") },
		"set TMPDIR to a short":        func(r *rig) { r.Setenv("TMPDIR", long) },
	} {
		t.Run("", func(t *testing.T) {
			r := newRig(t, staysUp)
			spoil(r)
			err := r.traces(consumertest.NewNop()).Start(t.Context(), componenttest.NewNopHost())
			require.ErrorContains(t, err, message)
		})
	}
}
