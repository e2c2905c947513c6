// SPDX-License-Identifier: Apache-2.0

package cudareceiver

import (
	"context"
	"sync"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/pipeline"
	"go.opentelemetry.io/collector/receiver"

	"otel-cuda/cudareceiver/internal/metadata"
)

// NewFactory returns the factory of the cuda receiver.
func NewFactory() receiver.Factory {
	return receiver.NewFactory(
		metadata.Type,
		createDefaultConfig,
		receiver.WithTraces(createTraces, metadata.TracesStability),
		receiver.WithMetrics(createMetrics, metadata.MetricsStability),
		receiver.WithLogs(createLogs, metadata.LogsStability),
	)
}

// The Collector asks for one receiver a signal, and passes the same *Config each time.
var receivers sync.Map

func sharedReceiver(settings receiver.Settings, config component.Config) *cudaReceiver {
	fresh := &cudaReceiver{
		config:   config.(*Config),
		settings: settings,
		services: map[pipeline.Signal]service{},
		forget:   func() { receivers.Delete(config) },
	}
	shared, _ := receivers.LoadOrStore(config, fresh)
	return shared.(*cudaReceiver)
}

func createTraces(
	_ context.Context, settings receiver.Settings, config component.Config, next consumer.Traces,
) (receiver.Traces, error) {
	return sharedReceiver(settings, config).feeding(pipeline.SignalTraces, tracesService(next)), nil
}

func createMetrics(
	_ context.Context, settings receiver.Settings, config component.Config, next consumer.Metrics,
) (receiver.Metrics, error) {
	return sharedReceiver(settings, config).feeding(pipeline.SignalMetrics, metricsService(next)), nil
}

func createLogs(
	_ context.Context, settings receiver.Settings, config component.Config, next consumer.Logs,
) (receiver.Logs, error) {
	return sharedReceiver(settings, config).feeding(pipeline.SignalLogs, logsService(next)), nil
}
