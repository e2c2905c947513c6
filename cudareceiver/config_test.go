// SPDX-License-Identifier: Apache-2.0

package cudareceiver

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/confmap"
)

func load(t *testing.T, section map[string]any) *Config {
	config := NewFactory().CreateDefaultConfig().(*Config)
	require.NoError(t, confmap.NewFromStringMap(section).Unmarshal(config))
	return config
}

func TestAnEmptySectionIsValid(t *testing.T) {
	config := load(t, nil)
	require.NoError(t, config.Validate())
	require.Equal(t, "otel-cuda", config.Executable)
}

func TestOneIntervalCanBeSetAlone(t *testing.T) {
	config := load(t, map[string]any{"restart::max_interval": "5m"})
	require.Equal(t,
		RestartConfig{InitialInterval: time.Second, MaxInterval: 5 * time.Minute}, config.Restart)
}

func TestMistakesAreNamed(t *testing.T) {
	for key, value := range map[string]any{
		"executable":                "",
		"shutdown_timeout":          5,
		"restart::initial_interval": "-1s",
		"restart::max_interval":     "10ms",

		"settings::otel::OTEL_EXPORTER_OTLP_ENDPOINT":        "http://elsewhere",
		"settings::otel::OTEL_EXPORTER_OTLP_TRACES_PROTOCOL": "grpc",
		"settings::otel::OTEL_METRICS_EXPORTER":              "none",
		"settings::otel::OTEL_SDK_DISABLED":                  true,
	} {
		require.ErrorContains(t, load(t, map[string]any{key: value}).Validate(), key)
	}
}

func TestOtherSettingsAreLeftToTheAgent(t *testing.T) {
	require.NoError(t, load(t, map[string]any{
		"settings::not_invented_yet":                                        true,
		"settings::otel::OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE": "delta",
	}).Validate())
}
