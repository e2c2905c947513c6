"""Wires the stages together and owns the loop."""

import errno
import functools
import logging
import math
import os
import select
import sys
import time
from collections.abc import Callable
from typing import NoReturn

from otel_cuda import sources, startup
from otel_cuda.ceiling.governor import Governor
from otel_cuda.command import Command
from otel_cuda.config import Settings
from otel_cuda.cuda.functions import blocking_symbols
from otel_cuda.discovery.parents import ParentInspector
from otel_cuda.discovery.sites import Role
from otel_cuda.errors import UserError
from otel_cuda.export.findings import FindingPublisher
from otel_cuda.export.health import Health
from otel_cuda.export.outlets import Outlets
from otel_cuda.export.publisher import OtlpPublisher, ScrapePublisher
from otel_cuda.export.security import SecurityWatch
from otel_cuda.export.settings import Signal, export_settings
from otel_cuda.export.spans import SpanBatches
from otel_cuda.identity.directory import Directory
from otel_cuda.identity.earlier import EarlierProcesses
from otel_cuda.identity.placing import Placing
from otel_cuda.identity.resource import node_attributes
from otel_cuda.probes import abi, links, requirements
from otel_cuda.probes.readings import Reading, Readings
from otel_cuda.probes.scope import Scope, check_targets
from otel_cuda.probes.stopwatch import measure_costs
from otel_cuda.probes.tracker import Tracker
from otel_cuda.signals.collector import Collector
from otel_cuda.signals.epochs import Epochs
from otel_cuda.signals.holdback import Holdback
from otel_cuda.signals.unprobed import Unprobed
from otel_cuda.signals.unprobed_waits import UnprobedWaits
from otel_cuda.signals.waits import Waits
from otel_cuda.stopping import StopRequest

log = logging.getLogger(__name__)

_NODE_CEILING_PERCENT = 2.0
_TICK_SECONDS = 0.25
_SETTLING_TICK_SECONDS = 0.02
_MAX_READING_SECONDS = 5.0
# The time to flush after a signal, and when the traced processes have ended by themselves.
_SIGNALLED_FLUSH_SECONDS = 2.0
_UNHURRIED_FLUSH_SECONDS = 10.0


class Agent:
    def __init__(self, settings: Settings, command: Command | None = None) -> None:
        """Raises UserError before it has touched any workload."""
        self._settings = settings
        self._command = command
        self._export = export = export_settings(
            {**settings.otel, **({} if settings.export else {"OTEL_SDK_DISABLED": "true"})}
        )
        self._stop = StopRequest(command)
        self._policy_file = sources.policy_file(settings)
        startup.check_libraries(settings)
        check_targets(settings.pids, settings.cgroups)
        requirements.require(settings.loader)
        self._whole_node = whole_node = not (settings.pids or settings.cgroups or command)
        for limit in requirements.reach() if whole_node else ():
            log.warning("%s", limit.detail)
        pods = sources.watch_pods(settings, whole_node=whole_node)

        node = node_attributes(sources.cluster_attributes(settings) | dict(export.resource))
        console = sys.stderr if command else sys.stdout
        self._outlets = Outlets(export, settings.record, console.fileno())
        self._otlp = OtlpPublisher(self._outlets, export, node, settings.max_kernel_names)
        self._security = SecurityWatch(self._policy_file, enabled=settings.security)
        self._findings = FindingPublisher(
            self._outlets,
            settings.thresholds,
            settings.top_socket,
            self._security,
            export_kernel_lists=settings.export_kernel_lists,
        )
        self._scrape = None
        if settings.listen:
            self._scrape = ScrapePublisher(*settings.listen, node, settings.max_kernel_names)

        wants_spans = self._outlets.takes(Signal.TRACES)
        self._programs = startup.load_programs(
            settings,
            whole_node=whole_node,
            root_ratio=export.root_ratio if wants_spans else 0,
            child_ratio=export.child_ratio if wants_spans else 0,
        )
        self._scope = Scope(self._programs, whole_node=whole_node)
        inspector = ParentInspector(
            traceparent=settings.parent_from_traceparent, obi=settings.parent_from_obi
        )
        self._tracker = Tracker(self._programs, self._scope, inspector)
        self._readings = Readings(self._programs.maps, self._programs.publish_change)
        placing = Placing(self._readings, pods, sources.pod_selection(settings))
        gpus = sources.gpu_sources(settings)
        self._directory = Directory(self._readings, node, self._tracker, placing, gpus)
        self._knows_pods = pods is not None
        self._unprobed = Unprobed(
            self._directory,
            EarlierProcesses(self._directory, gpus),
            UnprobedWaits(self._programs.registers(), blocking_symbols(self._programs.unprobed)),
        )
        self._readings_per_export = math.ceil(export.metric_interval_seconds / _MAX_READING_SECONDS)
        self._period = export.metric_interval_seconds / self._readings_per_export
        self._governor = None
        # A command or process that the user names stays exact.
        usual_ceiling = _NODE_CEILING_PERCENT if whole_node else 0
        if ceiling := usual_ceiling if settings.max_overhead is None else settings.max_overhead:
            costs = measure_costs(self._programs, self._scope, self._readings)
            launches = self._tracker.libraries.launches
            self._governor = Governor(
                ceiling,
                self._period,
                costs,
                launches,
                self._readings,
                self._directory,
            )
        self._holdback = Holdback(self._directory)
        self._collector = Collector(
            self._readings,
            self._directory,
            self._holdback,
            Epochs(self._readings, self._directory, self._programs.renew_epoch),
            self._unprobed,
            settings.blocking_copy_threshold,
        )
        self._waits = Waits(self._directory)
        self._spans = SpanBatches(
            export.span_batch_size,
            self._directory.resource,
            functools.partial(self._outlets.send, Signal.TRACES),
        )

    def run(self) -> int:
        """Trace until told to stop or the chosen processes end. Returns the exit status."""
        self._start()
        try:
            self._loop()
            self._finish()
        except Exception:
            if not self._command:
                raise
            log.exception("Tracing has failed. The command goes on without it.")
            self._tracker.stop()
        return self._command.status() if self._command else 0

    def _start(self) -> None:
        if self._policy_file:
            self._policy_file.follow()
        self._scope.select_pids(self._settings.pids)
        for directory in self._settings.cgroups:
            self._scope.select_cgroup(directory)
        earlier = self._tracker.start(startup.files_known_ahead(self._settings, self._command))
        self._unprobed.begin(earlier, may_look=not self._knows_pods)
        if self._scrape:
            self._publish(*self._read(), export_due=False)
            self._scrape.listener.ready = True
        log.info("Ready.")
        if self._command and not self._stop.has_come:
            with self._scope.selecting_new_children():
                pid = self._command.start()
            # Its interpreter can be found while it starts up, long before its first wait.
            self._tracker.tell(pid)

    def _loop(self) -> None:
        period, readings_per_export = self._period, self._readings_per_export
        next_reading, readings = time.monotonic() + period, 0
        with select.epoll() as events:
            for descriptor in (self._stop.wakeup, *self._readings.descriptors):
                events.register(descriptor, select.EPOLLIN | select.EPOLLET)
            while not self._is_over():
                # A new process wakes the loop, so an idle node needs no ticks.
                is_idle = self._whole_node and not (
                    self._directory.workloads or self._unprobed.is_adopting
                )
                tick = period if is_idle else _TICK_SECONDS
                events.poll(min(tick, max(next_reading - time.monotonic(), 0)))
                self._stop.clear_wakeup()
                self._drain()
                self._unprobed.adopt()
                now = time.monotonic()
                self._spans.flush(now - self._export.span_delay_seconds)
                if now >= next_reading:
                    readings += 1
                    self._publish(*self._read(), export_due=readings % readings_per_export == 0)
                    next_reading = max(next_reading + period, now + period / 2)
                elif self._governor and self._governor.is_overspent():
                    self._governor.act_early(self._read()[0])

    def _is_over(self) -> bool:
        if self._command and self._command.has_started():
            return self._command.has_exited()
        return self._stop.has_come or self._scope.has_ended()

    def _drain(self) -> None:
        notes, records = self._readings.records()
        self._directory.apply(notes)
        self._directory.refresh()
        for released in self._holdback.waits(records):
            self._spans.add(self._waits.of(self._without_opted_out(released)))

    def _without_opted_out(self, waits: list[abi.WaitRecord]) -> list[abi.WaitRecord]:
        owners = self._directory.owners
        hidden = {p for p in {wait.process for wait in waits} if owners[p].opted_out}
        return [wait for wait in waits if wait.process not in hidden] if hidden else waits

    def _read(self) -> tuple[Reading, set[int]]:
        """The kernel's counts, and the processes for which they are final."""
        known = set(self._directory.owners)
        reading = self._readings.read()
        self._drain()
        reading = self._unprobed.with_processes(self._directory.with_graph_kernels(reading))
        return reading, known - reading.processes.keys()

    def _publish(
        self, reading: Reading, ended: set[int], *, export_due: bool, is_final: bool = False
    ) -> None:
        deliveries, unfinished = self._spans.deliveries()
        if self._governor:
            reading = self._governor.complete(reading)
        interval = self._collector.interval(reading, ended, unfinished)
        if self._governor:
            self._governor.marks.apply(interval)
        for workload in interval.workloads:
            workload.launch_detail_shed |= not self._programs.has_launch_returns
            if delivery := deliveries.get(workload.workload):
                workload.exported_spans = delivery.exported
                workload.dropped_spans += delivery.dropped
                workload.exemplars = delivery.exemplars if self._export.exemplars else []
        self._findings.publish(interval, is_final=is_final)
        attached = self._tracker.libraries.count_by_role()
        health = Health(
            {role: attached[role] for role in Role},
            self._tracker.libraries.failures,
            {kind: self._outlets.failures(kind) for kind in Signal},
            {kind: self._outlets.dropped(kind) for kind in Signal},
            self._security.policy_is_valid,
            self._security.suppressed,
        )
        if self._outlets.takes(Signal.METRICS):
            self._otlp.publish(interval, health, export_due=export_due)
        if self._scrape:
            self._scrape.publish(interval, health)

    def _finish(self) -> None:
        began = time.monotonic()

        def has_used(share: float) -> bool:
            # A signal can also come in the middle of an unhurried flush.
            hurried = max(began, self._stop.at) + share * _SIGNALLED_FLUSH_SECONDS
            return time.monotonic() >= min(hurried, began + share * _UNHURRIED_FLUSH_SECONDS)

        if self._scrape:
            self._scrape.listener.ready = False
        # Counting stops at once, so that the last metrics and spans tell of the same waits.
        self._programs.stop_counting()
        self._tracker.stop()
        links.detach_soon([self._programs.tracepoints])
        self._drain()
        reading, ended = self._read()
        self._end_holding(reading, lambda: has_used(0.25))
        self._spans.flush(math.inf)
        self._outlets.close(Signal.TRACES, lambda: has_used(0.5))
        self._publish(reading, ended, export_due=True, is_final=True)
        self._outlets.close(Signal.METRICS, lambda: has_used(1))
        self._outlets.close(Signal.LOGS, lambda: has_used(1))
        while self._tracker.is_running() and not has_used(1):
            time.sleep(_SETTLING_TICK_SECONDS)

    def _end_holding(self, reading: Reading, is_late: Callable[[], bool]) -> None:
        while self._holdback.would_hold(reading) and not is_late():
            time.sleep(_SETTLING_TICK_SECONDS)
            self._drain()
        for process in list(self._directory.owners):
            self._directory.stop_holding(process)
        self._drain()


def run_agent(settings: Settings, command: Command | None) -> NoReturn:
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
