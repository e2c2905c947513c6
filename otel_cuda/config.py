"""The agent's settings: flags over environment over file over defaults."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import Field, dataclass, field, fields
from pathlib import Path
from typing import Any

from otel_cuda.cuda.functions import Family
from otel_cuda.errors import UserError
from otel_cuda.findings.thresholds import Thresholds
from otel_cuda.identity.pods.labels import LabelSelector
from otel_cuda.text import inert
from otel_cuda.units import parse_duration
from otel_cuda.yaml_file import Entry, check_known, read_mapping

VARIABLE_PREFIX = "OTEL_CUDA_"
CONFIG_VARIABLE = "OTEL_CUDA_CONFIG"
_OTEL_SECTION = "otel"
_BOOLEANS = {"true": True, "yes": True, "on": True, "1": True}
_BOOLEANS |= {"false": False, "no": False, "off": False, "0": False}


@dataclass(frozen=True)
class _Form:
    """How a setting is written. `parse` raises ValueError or LookupError on anything else."""

    expected: str
    parse: Callable[[str], object]
    repeats: bool = False


def _whole_number(least: int, most: int) -> _Form:
    def parse(text: str) -> int:
        if not least <= int(text) <= most:
            raise ValueError
        return int(text)

    return _Form(f"a whole number from {least} to {most}", parse)


def _one_of(options: Collection[str]) -> _Form:
    by_name = {str(option): option for option in options}
    return _Form(f"one of: {', '.join(options)}", lambda text: by_name[text.lower()])


def _list_of(form: _Form) -> _Form:
    return _Form(form.expected, form.parse, repeats=True)


def _parse_address(text: str) -> tuple[str, int]:
    if not (found := re.fullmatch(r"(?:\[(.+)\]|([\w.-]*)):(\d+)", text, re.ASCII)):
        raise ValueError
    if not 0 < int(found[3]) < 65536:
        raise ValueError
    return found[1] or found[2], int(found[3])


def _matching(pattern: str, expected: str, convert: Callable[[str], object]) -> _Form:
    def parse(text: str) -> object:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise ValueError
        return convert(text)

    return _Form(expected, parse)


def _parse_path(text: str) -> Path:
    if not text or "\0" in text:
        raise ValueError
    return Path(text)


def _parse_name(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?", text):
        raise ValueError
    return text


def _parse_percentage(text: str) -> float:
    if not re.fullmatch(r"\d{0,3}\.?\d+ ?%?", text, re.ASCII):
        raise ValueError
    if (percentage := float(text.removesuffix("%"))) > 100:
        raise ValueError
    return percentage


def _parse_switch(text: str) -> str:
    return "auto" if text.lower() == "auto" else "on" if _BOOLEANS[text.lower()] else "off"


_NAME = _Form("a Kubernetes name: lower-case letters, digits, dashes and dots", _parse_name)
_SELECTOR = _Form("a label selector, such as app=web,tier in (a,b),!debug", LabelSelector)
_PATH = _Form("a path", _parse_path)
_BOOLEAN = _Form("true or false", lambda text: _BOOLEANS[text.lower()])
_DURATION = _Form("a time with its unit, such as 100us, 20s or 10m", parse_duration)
_PRICE = _matching(r"\d{1,9}(\.\d+)?", "a number without a currency, such as 2.50", float)
_PERCENTAGE = _Form("a percentage up to 100, such as 2 or 0.5", _parse_percentage)
_SOCKET = _matching(r"[\w.-]{1,64}", "none, or up to 64 letters, digits, dots and dashes", str)
_ADDRESS = _Form("HOST:PORT, such as 127.0.0.1:9464", _parse_address)


def _setting(default: object, form: _Form, flag: str = "") -> Any:
    return field(default=default, metadata={"form": form, "flag": flag})


@dataclass(frozen=True)
class Settings:
    libraries: tuple[Path, ...] = _setting((), _list_of(_PATH), "--library")
    host_driver: bool = _setting(True, _BOOLEAN)
    pids: tuple[int, ...] = _setting((), _list_of(_whole_number(1, 1 << 22)), "--pid")
    cgroups: tuple[Path, ...] = _setting((), _list_of(_PATH), "--cgroup")
    max_spans_per_second: int = _setting(1000, _whole_number(0, 10**9), "--max-spans-per-second")
    launch_detail: str = _setting("full", _one_of(["full", "counts"]), "--launch-detail")
    max_overhead: float | None = _setting(None, _PERCENTAGE, "--max-overhead")
    loader: str = _setting("auto", _one_of(["auto", "libbpf", "bcc"]), "--loader")
    policy: Path | None = _setting(None, _PATH, "--policy")
    security: bool = _setting(True, _BOOLEAN)
    opt_out_exempts: bool = _setting(False, _BOOLEAN)
    export_kernel_lists: bool = _setting(False, _BOOLEAN)
    max_kernel_names: int = _setting(50, _whole_number(0, 10000))
    blocking_copy_threshold: int = _setting(100_000, _DURATION)
    record: Path | None = _setting(None, _PATH, "--record")
    export: bool = _setting(True, _BOOLEAN, "--no-export")
    listen: tuple[str, int] | None = _setting(None, _ADDRESS, "--listen")
    parent_from_traceparent: bool = _setting(False, _BOOLEAN)
    parent_from_obi: bool = _setting(False, _BOOLEAN)
    obi_map: Path = _setting(Path("/sys/fs/bpf/otel/traces_ctx_v1"), _PATH)
    disabled_probes: tuple[Family, ...] = _setting((), _list_of(_one_of(list(Family))))
    return_probes: bool = _setting(True, _BOOLEAN)
    multi_links: bool = _setting(True, _BOOLEAN)
    kubernetes: str = _setting("auto", _Form("auto, on or off", _parse_switch))
    node_name: str | None = _setting(None, _NAME)
    cluster_name: str | None = _setting(None, _Form("a name", inert))
    kubeconfig: Path | None = _setting(None, _PATH)
    namespaces: tuple[str, ...] = _setting((), _list_of(_NAME))
    exclude_namespaces: tuple[str, ...] = _setting((), _list_of(_NAME))
    pod_selector: LabelSelector | None = _setting(None, _SELECTOR)
    exclude_pod_selector: LabelSelector | None = _setting(None, _SELECTOR)
    nvml: bool = _setting(True, _BOOLEAN)
    pod_resources_socket: Path | None = _setting(None, _PATH)
    hang_after: int = _setting(int(Thresholds.hang_seconds * 1e9), _DURATION, "--hang-after")
    idle_after: int = _setting(int(Thresholds.idle_seconds * 1e9), _DURATION, "--idle-after")
    gpu_hour_price: float | None = _setting(None, _PRICE, "--gpu-hour-price")
    top_socket: str = _setting("otel-cuda", _SOCKET)
    log_level: str = _setting("info", _one_of(["debug", "info", "warning", "error"]))
    otel: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The standard OTEL_* variables: the environment's over the file's."""

    @property
    def thresholds(self) -> Thresholds:
        return Thresholds(self.hang_after / 1e9, self.idle_after / 1e9, self.gpu_hour_price)


SETTINGS: dict[str, Field[Any]] = {f.name: f for f in fields(Settings) if f.metadata}


def load_settings(
    flags: Mapping[str, str | tuple[str, ...] | None],
    environment: Mapping[str, str],
    file: Path | None,
) -> Settings:
    """`flags` are by the name of their setting, and None or empty when they were not given."""
    if file is None and environment.get(CONFIG_VARIABLE):
        file = Path(environment[CONFIG_VARIABLE])
    written = read_mapping(file) if file else {}
    otel = _otel_section(written.pop(_OTEL_SECTION, None))
    otel |= {name: text for name, text in environment.items() if name.startswith("OTEL_") and text}

    entries = {}
    for name, entry in written.items():
        check_known(name, entry.origin, [*SETTINGS, _OTEL_SECTION], "a setting")
        entries[name] = Entry(entry.value, f"{entry.origin}: {name}")
    entries |= _from_environment(environment)
    for name, given in flags.items():
        if given:
            flag = SETTINGS[name].metadata["flag"]
            flag_value = given if isinstance(given, str) else [Entry(each, flag) for each in given]
            entries[name] = Entry(flag_value, flag)
    values = {name: _parse(name, e) for name, e in entries.items() if e.value is not None}
    return Settings(**values, otel=otel)


def _from_environment(environment: Mapping[str, str]) -> dict[str, Entry]:
    names = {VARIABLE_PREFIX + name.upper(): name for name in SETTINGS}
    entries = {}
    for variable, text in environment.items():
        # Kubernetes adds OTEL_CUDA_PORT and the like to every pod beside a Service of that name.
        is_service_link = re.search(r"_(PORT(_\w+)?|SERVICE_HOST)$", variable)
        if not variable.startswith(VARIABLE_PREFIX) or is_service_link:
            continue
        check_known(variable, "The environment", [*names, CONFIG_VARIABLE], "a setting")
        if variable in names and text.strip():
            repeats = SETTINGS[names[variable]].metadata["form"].repeats
            parts = [Entry(part, variable) for part in text.split(",") if part.strip()]
            entries[names[variable]] = Entry(parts if repeats else text, variable)
    return entries


def _otel_section(section: Entry | None) -> dict[str, str]:
    if section is None or section.value is None:
        return {}
    if not isinstance(section.value, dict):
        raise UserError(f"{section.origin}: otel must hold lines such as `OTEL_NAME: value`.")
    variables = {}
    for name, entry in section.value.items():
        is_standard = name.startswith("OTEL_") and not name.startswith(VARIABLE_PREFIX)
        if not is_standard or not isinstance(entry.value, str | None):
            raise UserError(
                f"{entry.origin}: {inert(name, 80)} does not belong under otel. "
                "Put only standard OTEL_* variables there, each with one value."
            )
        variables[name] = entry.value or ""
    return variables


def _parse(name: str, entry: Entry) -> Any:
    form: _Form = SETTINGS[name].metadata["form"]
    values = []
    for item in entry.value if isinstance(entry.value, list) and form.repeats else [entry]:
        if not isinstance(text := item.value, str):
            raise UserError(f"{entry.origin} has a list or a section. Give it {form.expected}.")
        try:
            values.append(form.parse(text.strip()))
        except (ValueError, LookupError):
            message = f'{entry.origin} is "{inert(text, 80)}". Set it to {form.expected}.'
            raise UserError(message) from None
    return tuple(values) if form.repeats else values[0]
