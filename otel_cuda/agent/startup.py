"""From settings to loaded probes, and to the files that are probed before anything maps them."""

import contextlib
import dataclasses
import logging
import os
import socket
from pathlib import Path

from otel_cuda.agent.command import Command
from otel_cuda.bpf import abi, syscall
from otel_cuda.bpf.programs import ProbeOptions, Programs
from otel_cuda.config.export import ExportSettings, export_settings
from otel_cuda.config.settings import Settings
from otel_cuda.host import known_files
from otel_cuda.libraries.cuda import DRIVER
from otel_cuda.libraries.function import Library
from otel_cuda.libraries.table import library_named
from otel_cuda.model.errors import UserError
from otel_cuda.model.histogram import DURATIONS, SIZES

log = logging.getLogger(__name__)

_RECORDED_SECONDS = 2.0
_WHOLE_RANGE = 1 << 63
_OBI_MAP_SHAPE = (9, 8, 24)  # Kind, key size and value size, as in bpf/parent/obi.h.


def load_programs(
    settings: Settings, *, whole_node: bool, root_ratio: float, child_ratio: float
) -> Programs:
    budget = settings.max_spans_per_second
    config = abi.Config(
        span_interval_ns=10**9 // budget if budget else 0,
        blocking_ns=settings.blocking_copy_threshold,
        root_sampled_below=round(root_ratio * _WHOLE_RANGE),
        child_sampled_below=round(child_ratio * _WHOLE_RANGE),
        scope=abi.Scope.NODE if whole_node else abi.Scope.SELECTED,
        scope_has_cgroups=bool(settings.cgroups),
        stopped=False,
        launch_mode=abi.LaunchMode[settings.launch_detail.upper()],
        finds_sites=settings.call_sites,
        timed_launch_odds=0,
    )
    options = ProbeOptions(
        config,
        DURATIONS.bounds,
        SIZES.bounds,
        disabled=settings.disabled_probes,
        allow_multi_links=settings.multi_links,
        allow_return_probes=settings.return_probes,
        obi_contexts=_obi_contexts(settings.obi_map) if settings.parent_from_obi else None,
        loader=settings.loader,
        count_sends=settings.security,
    )
    return Programs(options)


def chosen_export(settings: Settings, *, is_named: bool) -> ExportSettings:
    """Someone who tries it on one program has often no collector, and wants no errors for that."""
    export = export_settings(
        settings.otel | ({} if settings.export else {"OTEL_SDK_DISABLED": "true"})
    )
    if not is_named:
        return export
    if not any(name.endswith("_ENDPOINT") for name in settings.otel):
        answering = {
            signal: each for signal, each in export.endpoints.items() if _answers(each.address)
        }
        export = dataclasses.replace(export, endpoints=answering)
    if (
        not export.endpoints
        and "OTEL_METRIC_EXPORT_INTERVAL" not in settings.otel
        and settings.record
    ):
        export = dataclasses.replace(export, metric_interval_seconds=_RECORDED_SECONDS)
    return export


def _answers(address: str) -> bool:
    host, _, port = address.rpartition(":")
    with contextlib.suppress(OSError), socket.create_connection((host, int(port)), 0.5):
        return True
    return False


def check_libraries(settings: Settings) -> None:
    for path in settings.libraries:
        if not os.access(path, os.R_OK) or not path.is_file():
            raise UserError(f"{path} is not a readable file. Give --library a libcuda.so.1.")


def files_known_ahead(settings: Settings, command: Command | None) -> list[tuple[Path, Library]]:
    files = [(path, library_named(path.name) or DRIVER) for path in settings.libraries]
    if command:
        files += known_files.command_files(command.words, command.environment)
    if settings.host_driver:
        files += ((path, DRIVER) for path in known_files.host_drivers())
    return files


def _obi_contexts(path: Path) -> syscall.Map | None:
    try:
        pinned = syscall.Map.pinned(path)
    except OSError as error:
        problem = f"it cannot be opened ({error.strerror})"
    else:
        if (pinned.kind, pinned.key_size, pinned.value_size) == _OBI_MAP_SHAPE:
            return pinned
        problem = "it is not a map of trace contexts"
    log.warning(
        "Not using OBI's map at %s: %s. Start OBI before the agent, or set obi_map.", path, problem
    )
    return None
