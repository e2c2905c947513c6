// SPDX-License-Identifier: Apache-2.0

package cudareceiver

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componentstatus"
	"go.opentelemetry.io/collector/pipeline"
	"go.opentelemetry.io/collector/receiver"
	"google.golang.org/grpc"
)

// cudaReceiver is one agent and its socket, shared by the pipelines of all three signals.
type cudaReceiver struct {
	config   *Config
	settings receiver.Settings
	services map[pipeline.Signal]service
	forget   func()

	lifecycle  sync.Mutex
	hosts      []component.Host
	folder     string
	server     *grpc.Server
	supervisor *supervisor
	shutdown   sync.Once
}

func (r *cudaReceiver) feeding(signal pipeline.Signal, next service) *cudaReceiver {
	r.services[signal] = next
	return r
}

// Start is called once for each signal. Only at the last call are all the pipelines running.
func (r *cudaReceiver) Start(_ context.Context, host component.Host) error {
	r.lifecycle.Lock()
	defer r.lifecycle.Unlock()
	r.hosts = append(r.hosts, host)
	if len(r.hosts) != len(r.services) {
		return nil
	}

	var err error
	// Only the Collector's user can enter it, which is what keeps the socket private.
	if r.folder, err = os.MkdirTemp("", "otel-cuda-"); err != nil {
		return fmt.Errorf("no folder for the agent's socket, set TMPDIR to a writable one: %w", err)
	}
	socket := filepath.Join(r.folder, "otlp.sock")
	agent, err := prepareAgent(r.config, r.folder, socket, slices.Collect(maps.Keys(r.services)))
	if err != nil {
		return err
	}
	report := reporterTo(r.hosts)
	if r.server, err = serveOTLP(socket, r.services, r.settings, report); err != nil {
		return err
	}
	r.supervisor = supervise(agent, r.config.Restart, r.settings.Logger, report)
	return nil
}

// Shutdown is also called once for each signal. Only at the first are all the pipelines still
// running, to take what the agent flushes.
func (r *cudaReceiver) Shutdown(ctx context.Context) error {
	r.lifecycle.Lock()
	defer r.lifecycle.Unlock()
	var err error
	r.shutdown.Do(func() {
		r.forget()
		if r.supervisor != nil {
			err = r.supervisor.stop(ctx)
		}
		if r.server != nil {
			defer context.AfterFunc(ctx, r.server.Stop)()
			r.server.GracefulStop()
		}
		err = errors.Join(err, os.RemoveAll(r.folder))
	})
	return err
}

// The Collector keeps a status for each signal's receiver, through that signal's host.
func reporterTo(hosts []component.Host) func(*componentstatus.Event) {
	return func(event *componentstatus.Event) {
		for _, host := range hosts {
			componentstatus.ReportStatus(host, event)
		}
	}
}
