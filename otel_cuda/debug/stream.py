"""Follows the ephemeral container from its start to its end, and decodes what it writes."""

import base64
import time
from collections.abc import Iterator
from typing import Any

import msgspec
from google.protobuf import json_format
from google.protobuf.message import Message
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from otel_cuda.debug.api import PodApi, Unavailable
from otel_cuda.debug.pod import Cause, State
from otel_cuda.errors import UserError
from otel_cuda.text import inert

_POLL_SECONDS = 0.5
_START_SECONDS = 300
_OUTAGE_SECONDS = 60
_UNDER_WAY = ("", "ContainerCreating", "PodInitializing")
_IDS = ("traceId", "spanId", "parentSpanId")


class Stream:
    def __init__(self, api: PodApi, container: str, pod_uid: str) -> None:
        self._api = api
        self._container = container
        self._pod_uid = pod_uid
        self._read_until = b""
        self.ending = Cause()

    def wait_for_start(self) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while (state := self._state()).running is None and state.terminated is None:
            cause = state.waiting or Cause()
            if cause.reason not in _UNDER_WAY or time.monotonic() > deadline:
                why = f"{cause.reason}: {cause.message}" if cause.message else "it is taking long"
                raise UserError(
                    f"The debug container has not started ({inert(why, 1000)}). Check --image, and "
                    "that this pod may pull it. If it starts later, it still ends by itself.",
                    1,
                )
            time.sleep(_POLL_SECONDS)

    def lines(self) -> Iterator[bytes]:
        """Each line once, across broken connections. Afterwards `ending` says how it ended."""
        failing_since = None
        while True:
            try:
                # Only a log that was opened after the end is sure to be complete.
                ending = self._state().terminated
                for line in self._new_lines():
                    failing_since = None
                    yield line
                if ending is not None:
                    self.ending = ending
                    return
            except Unavailable:
                failing_since = failing_since or time.monotonic()
                if time.monotonic() - failing_since > _OUTAGE_SECONDS:
                    raise
            time.sleep(_POLL_SECONDS)

    def _new_lines(self) -> Iterator[bytes]:
        already_read = self._read_until
        for stamped in self._api.log(self._container):
            stamp, _, line = stamped.partition(b" ")
            if line.endswith(b"\n") and stamp[:1].isdigit() and stamp > already_read:
                self._read_until = stamp
                yield line.rstrip()

    def _state(self) -> State:
        pod = self._api.read()
        if pod.metadata.uid != self._pod_uid:
            raise UserError("The pod has been replaced. Run this again to trace the new one.", 1)
        return pod.status_of(self._container).state


def decode(line: bytes) -> Message | None:
    """None if the line is not OTLP JSON."""
    try:
        document = msgspec.json.decode(line, type=dict)
        _ids_to_base64(document)
        if "resourceSpans" in document:
            return json_format.ParseDict(document, ExportTraceServiceRequest(), True)
        if "resourceMetrics" in document:
            return json_format.ParseDict(document, ExportMetricsServiceRequest(), True)
        if "resourceLogs" in document:
            return json_format.ParseDict(document, ExportLogsServiceRequest(), True)
    except (ValueError, TypeError, RecursionError, msgspec.DecodeError, json_format.ParseError):
        pass
    return None


def _ids_to_base64(value: Any) -> None:
    """OTLP writes ids in hex, where protobuf's parser expects base64."""
    if isinstance(value, dict):
        for key in value.keys() & _IDS:
            value[key] = base64.b64encode(bytes.fromhex(value[key])).decode()
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            _ids_to_base64(item)
