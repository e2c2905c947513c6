"""Reads a YAML file that a person wrote, keeping each value's text and line."""

import codecs
import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from otel_cuda.errors import UserError
from otel_cuda.text import inert

MAX_BYTES = 1 << 20
MAX_DEPTH = 8
_TOO_DEEP = f"this is nested over {MAX_DEPTH} deep."
_QUOTE_STARS = "Put a pattern that starts with * in quotes."
_NULL = "tag:yaml.org,2002:null"


@dataclass(frozen=True)
class Entry:
    value: "str | list[Entry] | dict[str, Entry] | None"
    """Always text, so that YAML's guesses (`no` as false, 010 as 8) never reach a setting."""
    origin: str


def read_mapping(path: Path) -> dict[str, Entry]:
    import yaml

    text = _text(path)
    if found := re.search(r"^[^#\n]*\xa0", text, re.MULTILINE):
        line = text.count("\n", 0, found.end()) + 1
        raise UserError(f"{path}, line {line}: this has a no-break space. Type a plain one.")
    # Without libyaml, a file near the size limit takes seconds.
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    try:
        _check_shape(path, yaml.parse(text, loader))
        documents = [d for d in yaml.compose_all(text, loader) if not _is_null(d)]
    except yaml.MarkedYAMLError as error:
        raise UserError(_syntax_error(path, text, error)) from None
    except yaml.YAMLError:
        raise UserError(f"{path} holds control characters. Save it as plain text.") from None
    if len(documents) > 1:
        raise UserError(f"{_origin(path, documents[1])}: a second document begins. Keep one.")
    value = _value(path, documents[0]) if documents else {}
    if not isinstance(value, dict):
        raise UserError(f"{path} must hold lines such as `name: value`.")
    return value


def check_known(name: str, origin: str, known: Sequence[str], what: str) -> None:
    if name not in known:
        by_lower_case = {option.lower(): option for option in known}
        close = difflib.get_close_matches(name[:80].lower(), by_lower_case, n=1)
        fix = f"Did you mean {by_lower_case[close[0]]}?" if close else f"Use: {', '.join(known)}."
        raise UserError(f'{origin}: "{inert(name, 80)}" is not {what}. {fix}')


def _syntax_error(path: Path, text: str, error: Any) -> str:
    lines = text.splitlines() or [""]
    at = min(error.problem_mark.line if error.problem_mark else 0, len(lines) - 1)
    began = error.context_mark.line if error.context_mark else at
    # An open quote or bracket, or a missing colon, is noticed only some lines later.
    if began < at and "block" not in str(error.context) and "tab" not in str(error.problem):
        at = began
    if "nesting" in str(error.problem):  # libyaml's own limit, met while it looks ahead.
        return f"{path}, line {at + 1}: {_TOO_DEEP}"
    fix = ""
    if "alias" in str(error.context):
        fix = f" {_QUOTE_STARS}"
    elif lines[at].startswith("```"):
        fix = " Remove the lines of backticks."
    elif re.match(r"[ -]*\t", lines[at]):
        fix = " Indent with spaces, not tabs."
    return f"{path}, line {at + 1}: this is not valid YAML: {inert(str(error.problem))}.{fix}"


def _text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    if len(raw) > MAX_BYTES:
        raise UserError(f"{path} is over the limit of {MAX_BYTES >> 20} MiB. Check the path.")
    is_utf16 = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return raw.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise UserError(
            f"{path}, line {line}: this is not UTF-8. Save the file as UTF-8."
        ) from None


def _check_shape(path: Path, events: Any) -> None:
    # Checked on the stream, before nesting or aliases can make the tree costly.
    depth = 0
    for event in events:
        kind = type(event).__name__
        depth += kind in ("MappingStartEvent", "SequenceStartEvent")
        depth -= kind in ("MappingEndEvent", "SequenceEndEvent")
        if depth > MAX_DEPTH:
            raise UserError(f"{_origin(path, event)}: {_TOO_DEEP}")
        if kind == "AliasEvent":
            problem = f"{_origin(path, event)}: aliases are not read."
            raise UserError(f"{problem} Write the value out. {_QUOTE_STARS}")


def _origin(path: Path, node: Any) -> str:
    return f"{path}, line {node.start_mark.line + 1}"


def _is_null(node: Any) -> bool:
    return bool(node.tag == _NULL)


def _value(path: Path, node: Any) -> str | list[Entry] | dict[str, Entry] | None:
    if node.id == "scalar":
        return None if _is_null(node) else str(node.value)
    if node.id == "sequence":
        return [Entry(_item(path, item), _origin(path, item)) for item in node.value]
    entries: dict[str, Entry] = {}
    for key, value in node.value:
        if (name := _word(path, key)) in entries:
            raise UserError(f'{_origin(path, key)}: "{inert(name, 80)}" is set twice. Keep one.')
        entries[name] = Entry(_value(path, value), _origin(path, key))
    return entries


def _item(path: Path, node: Any) -> str | dict[str, Entry]:
    value = _value(path, node)
    return value if isinstance(value, dict) else _word(path, node)


def _word(path: Path, node: Any) -> str:
    if node.id != "scalar":
        raise UserError(f"{_origin(path, node)}: a single value belongs here.")
    return str(node.value)
