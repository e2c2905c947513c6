"""Tells the operator about a failing destination, without flooding the log."""

import logging
import math
import threading
import time
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Protocol

log = logging.getLogger(__name__)

_QUIET_SECONDS = 60.0


class Named(Protocol):
    name: str
    advice: str


@dataclass
class _Record:
    failing: set[Named] = field(default_factory=set)
    """One for each signal."""
    is_reported: bool = False
    reported_at: float = -math.inf
    has_warned: bool = False


class Outages:
    """One line for an outage, however many signals and requests meet it, and one for its end."""

    def __init__(self) -> None:
        self._records: defaultdict[str, _Record] = defaultdict(_Record)
        self._lock = threading.Lock()

    def failed(self, destination: Named, cause: str) -> None:
        with self._lock:
            record, now = self._records[destination.name], time.monotonic()
            record.failing.add(destination)
            # A backend that throttles fails and recovers many times a second.
            if not record.is_reported and now >= record.reported_at + _QUIET_SECONDS:
                record.is_reported, record.reported_at = True, now
                log.warning(
                    "Cannot export to %s: %s. %s", destination.name, cause, destination.advice
                )

    def succeeded(self, destination: Named, warning: str) -> None:
        """OTLP lets a backend that accepts a whole request add a warning."""
        with self._lock:
            record = self._records[destination.name]
            record.failing.discard(destination)
            if record.is_reported and not record.failing:
                record.is_reported = False
                log.info("Export to %s works again.", destination.name)
            if warning and not record.has_warned:
                record.has_warned = True
                log.warning("%s accepts the data, with a warning: %s", destination.name, warning)
