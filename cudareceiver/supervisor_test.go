// SPDX-License-Identifier: Apache-2.0

//go:build linux

package cudareceiver

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component/componentstatus"
	"go.opentelemetry.io/collector/consumer/consumertest"
	"go.uber.org/zap"
)

const failsOnce = "[ -e failed ] || { touch failed; echo early; echo the cause >&2; exit 2; }; "

func (r *rig) pausesInMilliseconds(count int) (pauses []int64) {
	r.waitUntil(func() bool { return r.logs.FilterFieldKey("pause").Len() >= count })
	for _, entry := range r.logs.FilterFieldKey("pause").All()[:count] {
		pauses = append(pauses, entry.ContextMap()["pause"].(time.Duration).Milliseconds())
	}
	return pauses
}

func setSteadyAfter(t *testing.T, value time.Duration) {
	usual := steadyAfter
	t.Cleanup(func() { steadyAfter = usual })
	steadyAfter = value
}

func TestPausesDoubleUpToTheLimit(t *testing.T) {
	r := newRig(t, "exit 0")
	r.config.Restart.MaxInterval = 6 * time.Millisecond
	r.start(r.traces(consumertest.NewNop()))
	require.Equal(t, []int64{1, 2, 4, 6, 6}, r.pausesInMilliseconds(5))
}

func TestASteadyRunResetsThePause(t *testing.T) {
	setSteadyAfter(t, 10*time.Millisecond)
	r := newRig(t, "sleep 0.02")
	r.start(r.traces(consumertest.NewNop()))
	require.Equal(t, []int64{1, 1, 1}, r.pausesInMilliseconds(3))
}

func TestEverySignalHearsOfAFailureAndOfTheRecovery(t *testing.T) {
	r := newRig(t, failsOnce+staysUp)
	traces, metrics := r.traces(consumertest.NewNop()), r.metrics(consumertest.NewNop())
	for _, host := range []*statusHost{r.start(traces), r.start(metrics)} {
		r.waitUntil(func() bool { return len(host.events()) == 2 })
		failure, recovery := host.events()[0], host.events()[1]
		require.Equal(t, componentstatus.StatusRecoverableError, failure.Status())
		require.EqualError(t, failure.Err(), "the agent ended (exit status 2): the cause")
		require.Equal(t, componentstatus.StatusOK, recovery.Status())
	}
}

func TestASilentAgentRecoversByStayingUp(t *testing.T) {
	setSteadyAfter(t, 200*time.Millisecond)
	r := newRig(t, failsOnce+"exec sleep 600")
	host := r.start(r.traces(consumertest.NewNop()))
	r.waitUntil(func() bool {
		events := host.events()
		return len(events) > 1 && events[len(events)-1].Status() == componentstatus.StatusOK
	})
}

func TestAKilledAgentsWorkersAreEnded(t *testing.T) {
	r := newRig(t, "sleep 600 & echo $! >worker; kill -9 $$")
	r.config.Restart = RestartConfig{InitialInterval: time.Hour, MaxInterval: time.Hour}
	host := r.start(r.traces(consumertest.NewNop()))
	r.waitUntil(func() bool { return len(host.events()) == 1 })
	require.EqualError(t, host.events()[0].Err(), "the agent ended (signal: killed)")
	r.waitUntil(func() bool { return !isRunning(r.read("worker")) })
}

func TestAnAgentThatWillNotExitIsKilled(t *testing.T) {
	r := newRig(t, neverEnds)
	r.config.ShutdownTimeout = 50 * time.Millisecond
	traces := r.traces(consumertest.NewNop())
	r.start(traces)
	r.waitForReady()
	require.NoError(t, traces.Shutdown(t.Context()))
	require.False(t, isRunning(r.read("pids")))
	require.Equal(t, 1, r.logs.FilterLevelExact(zap.WarnLevel).Len())
}

func TestTheCollectorsDeadlineCutsTheFlushShort(t *testing.T) {
	r := newRig(t, neverEnds)
	r.config.ShutdownTimeout = time.Hour
	traces := r.traces(consumertest.NewNop())
	r.start(traces)
	r.waitForReady()
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	require.ErrorIs(t, traces.Shutdown(ctx), context.DeadlineExceeded)
	require.False(t, isRunning(r.read("pids")))
}

func TestLongAndUnendedLinesAreRelayedWhole(t *testing.T) {
	long := strings.Repeat("x", 1<<20)
	var relayed strings.Builder
	relay(strings.NewReader(long+"\n\nlast\xff"), func(line string) { relayed.WriteString(line) })
	require.Equal(t, long+"last\uFFFD", relayed.String())
}
