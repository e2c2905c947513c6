"""What both observers of a run report, in terms that can be compared."""

from collections import Counter
from enum import Enum


class Measure(Enum):
    LAUNCHES = "kernel launches"
    LAUNCHES_BY_NAME = "launches of"
    COPIES = "copies"
    COPIED_BYTES = "bytes copied"
    WAITS = "waits"
    WAIT_SPANS = "wait spans"


TOTAL = "total"
# The agent cuts longer names, and ends them in a digest.
COMPARED_NAME_LENGTH = 1000

# Whether an asynchronous copy counts as a wait depends on how long it took, which the profiler
# measures differently. Copies are compared as copies instead.
SYNCHRONIZE_KINDS = ("stream", "event", "context")

# The text is a kernel's name, a `cuda.memcpy.kind`, a `cuda.sync.kind` or TOTAL.
Key = tuple[Measure, str]
Counts = Counter[Key]


class CheckError(Exception):
    """The comparison could not be made. The message says why."""
