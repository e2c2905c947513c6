// SPDX-License-Identifier: Apache-2.0

package cudareceiver

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"time"

	"go.opentelemetry.io/collector/component"
)

// Config is the receiver's section of the Collector's configuration.
type Config struct {
	// Executable is the agent's program: a path, or a name to look for in PATH.
	Executable string `mapstructure:"executable"`
	// Settings is what the agent's own configuration file would hold. The agent checks it.
	Settings map[string]any `mapstructure:"settings"`
	// Restart sets the pauses before an agent that has exited is started again.
	Restart RestartConfig `mapstructure:"restart"`
	// ShutdownTimeout is how long the agent has to flush before it is killed.
	ShutdownTimeout time.Duration `mapstructure:"shutdown_timeout"`

	_ struct{}
}

// RestartConfig is a pause that doubles with each exit, until an agent keeps running.
type RestartConfig struct {
	InitialInterval time.Duration `mapstructure:"initial_interval"`
	MaxInterval     time.Duration `mapstructure:"max_interval"`

	_ struct{}
}

// A number without a unit is read as nanoseconds, which nobody means.
const shortestDuration = time.Millisecond

var destinationVariable = regexp.MustCompile(
	`^OTEL_(SDK_DISABLED|[A-Z]+_EXPORTER|EXPORTER_OTLP_([A-Z]+_)?` +
		`(ENDPOINT|PROTOCOL|HEADERS|COMPRESSION|INSECURE|CERTIFICATE|CLIENT_KEY|CLIENT_CERTIFICATE))$`)

func createDefaultConfig() component.Config {
	return &Config{
		Executable: "otel-cuda",
		Restart:    RestartConfig{InitialInterval: time.Second, MaxInterval: time.Minute},
		// The agent takes up to 3 s.
		ShutdownTimeout: 10 * time.Second,
	}
}

// Validate reports every mistake that can be found without starting the agent.
func (c *Config) Validate() error {
	var problems []error
	if c.Executable == "" {
		problems = append(problems, errors.New("executable is empty: give the path of otel-cuda"))
	}
	if c.ShutdownTimeout < shortestDuration {
		problems = append(problems, tooShort("shutdown_timeout", c.ShutdownTimeout))
	}
	if c.Restart.InitialInterval < shortestDuration {
		problems = append(problems, tooShort("restart::initial_interval", c.Restart.InitialInterval))
	}
	if c.Restart.MaxInterval < c.Restart.InitialInterval {
		problems = append(problems, fmt.Errorf(
			"restart::max_interval is %s: make it at least initial_interval, which is %s",
			c.Restart.MaxInterval, c.Restart.InitialInterval))
	}
	variables, _ := c.Settings["otel"].(map[string]any)
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		if destinationVariable.MatchString(name) {
			problems = append(problems, fmt.Errorf(
				"settings::otel::%s cannot be set, as the agent exports to this Collector: "+
					"use the Collector's pipelines and exporters instead", name))
		}
	}
	return errors.Join(problems...)
}

func tooShort(name string, value time.Duration) error {
	return fmt.Errorf("%s is %s: give a time with its unit, such as 5s", name, value)
}
