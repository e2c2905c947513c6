"""Reads a policy file. Every refusal names the line and the fix."""

import math
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

from otel_cuda import units
from otel_cuda.errors import UserError
from otel_cuda.policy.globs import WILDCARDS, Globs
from otel_cuda.policy.model import (
    POD_KEYS,
    SELF_CHOSEN_KEYS,
    VERSION,
    Checkpoints,
    Limits,
    Policy,
    PolicyEntry,
    Terms,
)
from otel_cuda.text import inert
from otel_cuda.yaml_file import Entry, check_known, read_mapping

Value = TypeVar("Value")

POLICY_KEYS = ("version", "unlisted", "workloads")
_SELECTORS = (*POD_KEYS, *SELF_CHOSEN_KEYS)
ENTRY_KEYS = (*_SELECTORS, "gpu", "gpu_request", "kernels", "ignore", "device_to_host")
LIMIT_KEYS = ("max_rate", "max_per_hour", "checkpoints")
CHECKPOINT_KEYS = ("size", "every")
MAX_PATTERN_LENGTH = 1024
MAX_WILDCARD_PATTERNS = 2000
_ALLOWED = {"allow": True, "deny": False}
_REQUIRED = {"required": True, "optional": False}
_IGNORABLE = {name: name for name in ("crypto_mining", "data_exfiltration")}
_SIZE = "a size with its unit, such as 500MB or 20GiB"
_RATE = "a rate with its unit, such as 50MB/s"
_TIME = "a time with its unit, such as 90s, 30m or 2h"


def read_policy(path: Path) -> Policy:
    document = read_mapping(path)
    # A later version's keys are not mistakes, so the version is looked at first.
    if (version := document.get("version")) and version.value not in (str(VERSION), None):
        raise UserError(
            f"{version.origin}: this otel-cuda reads only `version: {VERSION}`. "
            "Write that, or upgrade otel-cuda."
        )
    top = _Section("the policy", Entry(document, f"{path}, line 1"), POLICY_KEYS)
    top.require("version", f"Begin the file with `version: {VERSION}`.")
    items = top.items("workloads")
    _check_cost(items)
    return Policy(tuple(map(_entry, items)), top.choice("unlisted", _ALLOWED, True))


class _Section:
    def __init__(self, name: str, entry: Entry, keys: tuple[str, ...]) -> None:
        if not isinstance(entry.value, dict):
            raise UserError(f"{entry.origin}: {name} must hold lines such as `{keys[0]}: ...`.")
        self.origin, self.entries = entry.origin, entry.value
        for key, each in self.entries.items():
            check_known(key, each.origin, keys, f"a key of {name}")
            # An empty `kernels:` could mean all or none.
            if each.value is None and key != "workloads":
                raise UserError(f"{each.origin}: {key} is empty. Give it a value, or remove it.")

    def require(self, key: str, fix: str) -> None:
        if key not in self.entries:
            raise UserError(f"{self.origin}: {key} is missing. {fix}")

    def parsed(self, key: str, parse: Callable[[str], Value], expected: str) -> Value | None:
        entry = self.entries.get(key)
        return _parsed(key, entry, parse, expected) if entry else None

    def choice(self, key: str, options: Mapping[str, bool], default: bool) -> bool:
        return _chosen(key, self.entries[key], options) if key in self.entries else default

    def items(self, key: str) -> list[Entry]:
        """A single value stands for a list of one."""
        entry = self.entries.get(key)
        if entry is None or entry.value is None:
            return []
        return entry.value if isinstance(entry.value, list) else [entry]

    def globs(self, key: str) -> Globs:
        expected = f"a name or pattern of 1 to {MAX_PATTERN_LENGTH} printable characters"
        return Globs(_parsed(key, item, _pattern, expected) for item in self.items(key))

    def section(self, key: str, keys: tuple[str, ...]) -> "_Section | None":
        return _Section(key, self.entries[key], keys) if key in self.entries else None


def _entry(item: Entry) -> PolicyEntry:
    entry = _Section("a workload", item, ENTRY_KEYS)
    selectors = {key: entry.globs(key) for key in _SELECTORS if key in entry.entries}
    if not selectors or selectors.keys() & POD_KEYS:
        fix = 'Pods need one, such as "*". Outside pods, give only service or executable.'
        entry.require("namespace", fix)
    if "namespace" in selectors and "executable" in selectors:
        origin = entry.entries["executable"].origin
        raise UserError(f"{origin}: executable selects only outside containers. Use image.")
    terms = Terms(
        entry.choice("gpu", _ALLOWED, True),
        entry.choice("gpu_request", _REQUIRED, True),
        entry.globs("kernels") if "kernels" in entry.entries else None,
        frozenset(_chosen("ignore", each, _IGNORABLE) for each in entry.items("ignore")),
        _limits(limits) if (limits := entry.section("device_to_host", LIMIT_KEYS)) else Limits(),
        item.origin,
    )
    return PolicyEntry(selectors, terms)


def _limits(limits: _Section) -> Limits:
    declared = None
    if section := limits.section("checkpoints", CHECKPOINT_KEYS):
        section.require("size", f"Give {_SIZE}.")
        section.require("every", f"Give {_TIME}.")
        size = _parsed("size", section.entries["size"], _size, _SIZE)
        every_ns = _parsed("every", section.entries["every"], units.parse_duration, _TIME)
        declared = Checkpoints(size, every_ns / 1e9)
    rate = limits.parsed("max_rate", _rate, _RATE)
    return Limits(rate, limits.parsed("max_per_hour", _size, _SIZE), declared)


def _check_cost(items: list[Entry]) -> None:
    """Each pattern with a wildcard is compiled, and tried on every new name."""
    count, pending = 0, items[::-1]
    while pending:
        entry = pending.pop()
        if isinstance(entry.value, dict | list):
            inner = entry.value.values() if isinstance(entry.value, dict) else entry.value
            pending += reversed(inner)
        elif (count := count + bool(WILDCARDS.search(entry.value or ""))) > MAX_WILDCARD_PATTERNS:
            raise UserError(
                f"{entry.origin}: a policy may have {MAX_WILDCARD_PATTERNS:,} patterns with * or "
                "?. Use fewer, wider ones, or whole names."
            )


def _chosen(key: str, entry: Entry, options: Mapping[str, Value]) -> Value:
    return _parsed(key, entry, lambda text: options[text.lower()], " or ".join(options))


def _parsed(key: str, entry: Entry, parse: Callable[[str], Value], expected: str) -> Value:
    if isinstance(entry.value, dict | list):
        raise UserError(f"{entry.origin}: {key} has a list or a section. Give it {expected}.")
    text = entry.value or ""
    try:
        return parse(text.strip())
    except (ValueError, LookupError):
        message = f'{entry.origin}: {key} is "{inert(text, 80)}". Set it to {expected}.'
        raise UserError(message) from None


def _pattern(text: str) -> str:
    if not 0 < len(text) <= MAX_PATTERN_LENGTH or not text.isprintable():
        raise ValueError
    return text


def _size(text: str) -> float:
    """Also as Kubernetes writes it: 500M, 20Gi. A small b could mean bits, and is refused."""
    if not (found := re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?) ?(?:([kKMGT])(i?)B?|B)", text)):
        raise ValueError
    power = "KMGT".index(found[2].upper()) + 1 if found[2] else 0
    return float(found[1]) * math.pow(1024 if found[3] else 1000, power)


def _rate(text: str) -> float:
    if not text.endswith("/s"):
        raise ValueError
    return _size(text.removesuffix("/s"))
