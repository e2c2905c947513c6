"""Runs the rules on each interval, and gives the outcome to OTLP and to `top`."""

from otel_cuda.export.board import Board
from otel_cuda.export.disclosure import Disclosure
from otel_cuda.export.events import event_request
from otel_cuda.export.kernel_lists import KernelLists
from otel_cuda.export.outlets import Outlets
from otel_cuda.export.security import SecurityWatch
from otel_cuda.export.sender import Request
from otel_cuda.export.settings import Signal
from otel_cuda.export.top_socket import serve_board
from otel_cuda.findings.engine import Engine
from otel_cuda.findings.finding import Event
from otel_cuda.findings.thresholds import Thresholds
from otel_cuda.identity.workload import Workload
from otel_cuda.signals.interval import Interval, WorkloadInterval
from otel_cuda.signals.sample import Key, samples_of
from otel_cuda.signals.subject import subject_of

# The queue counts events, and a list of kernels can be as large as a hundred of them.
_EVENT_BYTES = 4096


class FindingPublisher:
    def __init__(
        self,
        outlets: Outlets,
        thresholds: Thresholds,
        socket_name: str,
        security: SecurityWatch,
        *,
        export_kernel_lists: bool,
    ) -> None:
        self._outlets = outlets
        self._engine = Engine(thresholds)
        self._security = security
        self._disclosure = Disclosure()
        self._kernel_lists = KernelLists() if export_kernel_lists or outlets.records else None
        self._send_kernel_list = outlets.send if export_kernel_lists else outlets.record
        self._keys: dict[Workload, set[Key]] = {}
        self._board = Board()
        serve_board(socket_name, self._board)

    def publish(self, interval: Interval, *, is_final: bool) -> None:
        """Also notes the open findings in `interval`, and takes out of it what must not be
        exported, so call it before metrics are made."""
        now = interval.end_ns / 1e9
        by_workload = [(w, [*samples_of(w, subject_of(w.resource))]) for w in interval.workloads]
        events, alarming = self._security.judge(now, by_workload, is_final=is_final)
        withheld = self._disclosure.withhold(interval)
        shown = {each.workload for each in interval.workloads}
        by_workload = [pair for pair in by_workload if pair[0].workload in shown]

        observed = self._engine.observe(s for _, samples in by_workload for s in samples)
        events += observed
        current, findings = [], [finding for each in alarming.values() for finding in each]
        for workload, samples in by_workload:
            keys = self._keys.setdefault(workload.workload, set())
            keys.update(sample.key for sample in samples)
            if workload.last:
                last = [
                    e for key in self._keys.pop(workload.workload) for e in self._engine.end(key)
                ]
                events += last
                _note_opened(workload, [*observed, *last])
                continue
            for sample in samples:
                findings += (found := self._engine.open_findings(sample.key))
                workload.gpus[sample.gpu].findings = [
                    (each.type, each.confidence) for each in found
                ]
            current += samples
        self._board.update(now, current, findings)

        for payload in (
            self._kernel_lists.requests(interval.workloads) if self._kernel_lists else ()
        ):
            self._send_kernel_list(Signal.LOGS, Request(payload, 1 + len(payload) // _EVENT_BYTES))
        for event in events:
            self._outlets.send(Signal.LOGS, Request(event_request(event), 1))
        self._disclosure.add_findings(interval, withheld, alarming)


def _note_opened(workload: WorkloadInterval, events: list[Event]) -> None:
    """A finding that opens as its workload ends is never among the open ones."""
    for finding in (event.finding for event in events if event.state == "opened"):
        if finding.subject.instance == workload.instance:
            workload.gpus[finding.gpu].findings.append((finding.type, finding.confidence))
