"""How a library and its probed functions are described."""

import itertools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, StrEnum, auto

from otel_cuda.model.wait import Direction, SyncKind


class Family(StrEnum):
    """Functions that share their BPF programs, and are switched off together."""

    LAUNCH = auto()
    WAIT = auto()
    POLL = auto()
    CALLBACK = auto()
    COPY = auto()
    MEMORY = auto()
    GRAPH = auto()
    CAPTURE = auto()
    CAPTURE_JOIN = auto()
    NAMES = auto()
    CONTEXT_GETTER = auto()
    CONTEXT = auto()
    RUNTIME = auto()
    RUNTIME_WAIT = auto()
    RUNTIME_LAUNCH = auto()
    ERROR_TEXT = auto()
    COLLECTIVE = auto()


FREQUENT = (Family.WAIT, Family.COPY, Family.CAPTURE_JOIN, Family.RUNTIME_WAIT)
"""The overhead ceiling can sample each of their functions apart."""


class Action(Enum):
    """What a function does. Beside each: what its `subject`, `object` and `size` are."""

    REPORT_ERRORS = auto()
    LAUNCH = auto()
    LAUNCH_CONFIGURED = auto()
    LAUNCH_GRAPH = auto()
    LAUNCH_SHAPELESS = auto()
    LAUNCH_LISTED = auto()
    SYNCHRONIZE = auto()  # event
    SYNCHRONIZE_CONTEXT = auto()  # context
    QUERY = auto()  # event
    LAUNCH_HOST_FUNCTION = auto()  # function, its argument
    ADD_STREAM_CALLBACK = auto()  # function, its last argument
    COPY = auto()  # destination, source, bytes
    COPY_2D = auto()  # description
    COPY_3D = auto()  # description
    COPY_BATCH = auto()  # arrays of destinations, sources and bytes
    COPY_BOXES = auto()  # array of descriptions, -, their number if it can be more than one
    ALLOCATE = auto()  # address out, -, bytes
    ALLOCATE_PITCHED = auto()  # address out, pitch out, rows
    FREE = auto()  # address
    CREATE_PHYSICAL = auto()  # handle out, properties, bytes
    RETAIN_PHYSICAL = auto()  # handle out
    RELEASE_PHYSICAL = auto()  # handle
    MAP = auto()  # address, handle, bytes
    UNMAP = auto()  # address, -, bytes
    BEGIN_CAPTURE = auto()
    BEGIN_CAPTURE_TO_GRAPH = auto()
    END_CAPTURE = auto()  # graph out
    CREATE_GRAPH = auto()  # graph out
    COPY_GRAPH = auto()  # graph out, original
    UPDATE_GRAPH = auto()  # graph, original
    DESTROY_GRAPH = auto()  # graph
    ADD_NODE = auto()  # graph, node out, parameters
    READ_NODE = auto()  # -, node, parameters out
    SET_NODE = auto()  # executable graph, node, parameters
    ENABLE_NODE = auto()  # executable graph, node, whether to
    DESTROY_NODE = auto()  # -, node
    RECORD_EVENT = auto()  # event
    WAIT_EVENT = auto()  # event
    NAME_KERNEL = auto()  # kernel out, module or library
    ALIAS_KERNEL = auto()  # function out, kernel
    UNLOAD = auto()  # -, module or library
    CREATE_CONTEXT = auto()  # context out, ordinal
    RETAIN_CONTEXT = auto()  # context out, ordinal
    RELEASE_CONTEXT = auto()  # -, ordinal
    RESET_CONTEXT = auto()  # -, ordinal
    DESTROY_CONTEXT = auto()  # context
    SET_CONTEXT = auto()  # context
    PUSH_CONTEXT = auto()  # context
    POP_CONTEXT = auto()
    CREATE_STREAM = auto()  # stream out, green context
    GET_UUID = auto()  # UUID out, ordinal
    GET_WHOLE_GPU_UUID = auto()  # UUID out, ordinal
    GET_CAPACITY = auto()  # bytes out, ordinal
    GET_FREE_MEMORY = auto()  # total out, free out
    GET_CONTEXT = auto()  # context out
    GET_DEVICE = auto()  # ordinal out, context
    COLLECTIVE = auto()  # communicator, type of the elements, their number
    POINT_TO_POINT = auto()  # the same
    OPEN_COMMUNICATOR = auto()
    CLOSE_COMMUNICATOR = auto()  # communicator
    DESCRIBE_ERROR = auto()


class NodeForm(Enum):
    """How a graph node's parameters are given."""

    KERNEL = auto()
    CHILD = auto()
    ANY = auto()


Row = tuple[str, Action, str] | tuple[str, Action, str, SyncKind | Direction | NodeForm]
"""Symbols, what they do, and the arguments to decode, in order, with `_` for others."""


@dataclass(frozen=True, eq=False)
class Library:
    role: str
    stem: str
    """Of its file's name."""
    rows: Mapping[Family, list[Row]]
    """Every symbol is optional in a given file."""
    errors: Mapping[int, str]
    error_prefix: str
    """For a code that has no name."""
    most_files: int
    marker: str | None = None
    """If it can be linked into other files: a symbol that all of those have."""

    def is_named(self, file_name: str) -> bool:
        return bool(re.fullmatch(rf"{self.stem}(-[0-9a-f]+)?\.so(\.\d+)*", file_name))

    def __str__(self) -> str:
        return self.role


@dataclass(frozen=True, slots=True)
class Function:
    id: int
    library: Library
    symbol: str
    family: Family
    action: Action
    arguments: tuple[str, ...]
    kind: SyncKind | Direction | NodeForm | None

    @property
    def name(self) -> str:
        """Without the version and per-thread-stream suffixes."""
        return self.symbol.partition("_")[0]

    @property
    def name_in_errors(self) -> str:
        """An error that is known only from a request for its text is some other function's."""
        return "unknown" if self.action is Action.DESCRIBE_ERROR else self.name

    def position(self, argument: str) -> int:
        """Counted from 1, or 0 if it has no such argument."""
        return self.arguments.index(argument) + 1 if argument in self.arguments else 0

    def error_name(self, code: int) -> str:
        return self.library.errors.get(code) or f"{self.library.error_prefix}{code}"


def symbols(pattern: str) -> Iterator[str]:
    """Braces list alternatives. A trailing * adds the _ptsz variant, and + the _ptds one."""
    pattern = pattern.replace("*", "{,_ptsz}").replace("+", "{,_ptds}")
    choices = (part.split(",") for part in re.split(r"[{}]", pattern))
    return map("".join, itertools.product(*choices))
