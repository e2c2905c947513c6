"""The agent: collect, analyse, export, and again."""

import errno
import gc
import logging
import math
import os
import select
import sys
import time
from typing import NoReturn

from otel_cuda.agent import invoker, sources, startup
from otel_cuda.agent.analysis import Analysis
from otel_cuda.agent.command import Command
from otel_cuda.agent.reporting import Reporter
from otel_cuda.agent.stopping import StopRequest
from otel_cuda.agent.top_rows import TopRows
from otel_cuda.agent.top_socket import serve_rows
from otel_cuda.agent.tracing import Tracing
from otel_cuda.bpf import requirements
from otel_cuda.bpf.readings import Reading
from otel_cuda.bpf.scope import check_targets
from otel_cuda.config.export import Signal
from otel_cuda.config.settings import Settings
from otel_cuda.export.agent_series import Health
from otel_cuda.export.exporters import Exporters
from otel_cuda.export.pipeline import Pipeline
from otel_cuda.export.spans import SpanBatches
from otel_cuda.host import linux
from otel_cuda.identity.resource import node_attributes
from otel_cuda.model.errors import UserError

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.25
_SETTLING_TICK_SECONDS = 0.02
_MAX_READING_SECONDS = 5.0
# A short run needs several readings to tell its start from its steps.
_SUMMARY_READING_SECONDS = 1.0
# The time to flush after a signal, and when the traced processes have ended by themselves.
_SIGNALLED_FLUSH_SECONDS = 2.0
_UNHURRIED_FLUSH_SECONDS = 10.0
_LEAST_SENDING_SECONDS = 1.0


class Agent:
    def __init__(self, settings: Settings, command: Command | None = None) -> None:
        """Raises UserError before it has touched any workload."""
        self._command = command
        if command and settings.duration:
            raise UserError("--duration goes with --pid or --cgroup. A command runs to its end.")
        self._seconds = settings.duration / 1e9 if settings.duration else math.inf
        is_named = bool(settings.pids or command or settings.duration)
        self._export = export = startup.chosen_export(settings, is_named=is_named)
        is_told = settings.summary or (is_named and not settings.quiet)
        self._reporter = Reporter(settings) if is_told else None
        if settings.record:
            invoker.created(settings.record, "--record")
        self._stop = StopRequest(command)
        self._whole_node = whole_node = not (settings.pids or settings.cgroups or command)
        self._analysis = Analysis(settings, whole_node=whole_node)
        startup.check_libraries(settings)
        check_targets(settings.pids, settings.cgroups)
        requirements.require(settings.loader)
        for limit in requirements.reach() if whole_node else ():
            log.warning("%s", limit.detail)
        pods = sources.watch_pods(settings, whole_node=whole_node)
        node = node_attributes(sources.cluster_attributes(settings) | dict(export.resource))
        console = sys.stderr if command else sys.stdout
        self._exporters = exporters = Exporters(export, settings.record, console.fileno())
        self._pipeline = Pipeline(exporters, export, settings, node)
        self._top = TopRows()
        serve_rows(settings.top_socket, self._top)
        longest = _SUMMARY_READING_SECONDS if self._reporter else _MAX_READING_SECONDS
        self._readings_per_export = math.ceil(export.metric_interval_seconds / longest)
        self._period = export.metric_interval_seconds / self._readings_per_export
        wants_spans = exporters.takes(Signal.TRACES)
        self._tracing = Tracing(
            settings,
            node,
            pods,
            whole_node=whole_node,
            tells_cost=bool(self._reporter),
            period=self._period,
            root_ratio=export.root_ratio if wants_spans else 0,
            child_ratio=export.child_ratio if wants_spans else 0,
        )
        self._spans = SpanBatches(
            export.span_batch_size, self._tracing.directory.resource, exporters
        )

    def run(self) -> int:
        """Trace until told to stop or the chosen processes end. Returns the exit status."""
        self._start()
        try:
            self._loop()
            self._finish()
            if self._reporter:
                self._reporter.finish()
        except Exception:
            if not self._command:
                raise
            log.exception("Tracing has failed. The command goes on without it.")
            self._tracing.tracker.stop()
        return self._command.status() if self._command else 0

    def _start(self) -> None:
        if self._analysis.policy_file:
            self._analysis.policy_file.follow()
        self._tracing.start(self._command)
        if listener := self._pipeline.listener:
            self._publish(*self._tracing.read(self._take_waits), export_due=False)
            listener.ready = True
        # What the start has built stays, and walking it would be half of the collector's time.
        gc.collect()
        gc.freeze()
        log.info("Ready.")
        if self._command and not self._stop.has_come:
            with self._tracing.scope.selecting_new_children():
                pid = self._command.start()
            # Its interpreter can be found while it starts up, long before its first wait.
            self._tracing.tracker.tell(pid)

    def _loop(self) -> None:
        tracing, period = self._tracing, self._period
        next_reading, readings = time.monotonic() + period, 0
        until = time.monotonic() + self._seconds
        with select.epoll() as events:
            for descriptor in (self._stop.wakeup, *tracing.readings.descriptors):
                events.register(descriptor, select.EPOLLIN | select.EPOLLET)
            while not self._is_over() and time.monotonic() < until:
                # A new process wakes the loop, so an idle node needs no ticks.
                is_busy = tracing.directory.groups or tracing.earlier.is_adopting
                tick = _TICK_SECONDS if is_busy or not self._whole_node else period
                events.poll(min(tick, max(next_reading - time.monotonic(), 0)))
                self._stop.clear_wakeup()
                self._take_waits()
                tracing.earlier.adopt()
                now = time.monotonic()
                self._spans.flush(now - self._export.span_delay_seconds)
                if now >= next_reading:
                    readings += 1
                    export_due = readings % self._readings_per_export == 0
                    self._publish(*tracing.read(self._take_waits), export_due=export_due)
                    next_reading = max(next_reading + period, now + period / 2)
                elif tracing.is_crowded:
                    self._publish(*tracing.read(self._take_waits), export_due=False)
                else:
                    tracing.keep_under_ceiling(self._take_waits)

    def _is_over(self) -> bool:
        if self._command and self._command.has_started():
            return self._command.has_exited()
        return self._stop.has_come or self._tracing.scope.has_ended()

    def _take_waits(self) -> None:
        self._spans.add(self._tracing.waits())

    def _publish(
        self, reading: Reading, exited: set[int], *, export_due: bool, is_final: bool = False
    ) -> None:
        tracing, policy = self._tracing, self._analysis.policy_file
        self._spans.flush(-math.inf, tracing.directory.workloads_ended_by(exited))
        snapshot = tracing.snapshot(reading, exited, *self._spans.outcomes())
        samples, events, active = self._analysis.analyse(snapshot, is_final=is_final)
        if self._reporter:
            self._reporter.add(samples, events, active)
        self._top.update(snapshot, samples, active)
        health = Health(
            tracing.attached,
            tracing.tracker.libraries.failures,
            policy.is_valid if policy else None,
            self._analysis.rate_limit.suppressed,
        )
        self._pipeline.export(snapshot, events, active, health, export_due=export_due)
        if export_due:
            linux.release_free_memory()

    def _finish(self) -> None:
        began, tracing = time.monotonic(), self._tracing

        def has_used(share: float) -> bool:
            # A signal can also come in the middle of an unhurried flush.
            hurried = max(began, self._stop.at) + share * _SIGNALLED_FLUSH_SECONDS
            return time.monotonic() >= min(hurried, began + share * _UNHURRIED_FLUSH_SECONDS)

        def close(share: float, *signals: Signal) -> None:
            # The agent's own backlog can use the time up, which is no fault of the backend's.
            least = time.monotonic() + share * _LEAST_SENDING_SECONDS
            for signal in signals:
                self._exporters.close(signal, lambda: has_used(share) and time.monotonic() > least)

        if self._pipeline.listener:
            self._pipeline.listener.ready = False
        tracing.stop()
        self._take_waits()
        reading, exited = tracing.read(self._take_waits)
        tracing.stop_holding(reading, lambda: has_used(0.25))
        self._take_waits()
        self._spans.flush(math.inf)
        close(0.5, Signal.TRACES)
        self._publish(reading, exited, export_due=True, is_final=True)
        close(1, Signal.METRICS, Signal.LOGS)
        while tracing.tracker.is_running() and not has_used(1):
            time.sleep(_SETTLING_TICK_SECONDS)


def run_agent(settings: Settings, command: Command | None) -> NoReturn:
    linux.keep_one_heap()
    try:
        try:
            agent = Agent(settings, command)
        except PermissionError as error:
            raise UserError(requirements.explain_refusal(error)) from None
        status = agent.run()
    except OSError as error:
        if error.errno != errno.EMFILE:
            raise
        raise UserError(requirements.TOO_FEW_FILES) from None
    # Python can crash as it shuts down while a thread starts, as those that remove probes do.
    logging.shutdown()
    os._exit(status)
