"""One use of `otel-cuda debug`, from the checks to the totals."""

import signal
from pathlib import Path

from otel_cuda.debug import container, tracer
from otel_cuda.debug.api import PodApi
from otel_cuda.debug.pod import Cause, choose_target
from otel_cuda.debug.stream import Stream, decode
from otel_cuda.debug.view import View
from otel_cuda.errors import UserError
from otel_cuda.export.json_lines import LineFile
from otel_cuda.signals.telemetry import Telemetry
from otel_cuda.text import inert

_KILLED = 128 + signal.SIGKILL


def debug_pod(
    api: PodApi,
    view: View,
    *,
    wanted_container: str | None,
    image: str,
    seconds: float,
    spans_per_second: int,
    record: Path | None,
) -> None:
    api.check_permissions()
    target = choose_target(api.read(), wanted_container)
    recording = LineFile.recording(record) if record else None
    name, uid = container.new_name(), target.pod.metadata.uid
    api.add(container.ephemeral_container(name, target, image, seconds, spans_per_second), uid)
    view.say(f"Added the ephemeral container {name} beside {target}.")
    stream, traced = Stream(api, name, uid), False
    try:
        stream.wait_for_start()
        for line in stream.lines():
            if line == tracer.READY:
                traced = True
                view.say(f"Tracing for {seconds:g} s.")
            else:
                _take(line, view, recording)
    except KeyboardInterrupt:
        raise UserError(
            f"Interrupted. {name} ends by itself after tracing for {seconds:g} s.",
            128 + signal.SIGINT,
        ) from None
    finally:
        if traced:
            view.show_totals()
    if stream.ending.exit_code or not traced:
        raise UserError(_explain(stream.ending), 1)


def _take(line: bytes, view: View, recording: LineFile | None) -> None:
    request = decode(line)
    if request is None:
        view.say(inert(line.removeprefix(b"otel-cuda: "), 1000), "dim")
        return
    if recording:
        try:
            recording.write(line)
        except OSError as error:
            problem = f"Cannot record to {recording.name}: {error.strerror}."
            raise UserError(f"{problem} Give --record a file you can write.", 1) from None
    news = Telemetry()
    news.add(request)
    view.add(news)


def _explain(ending: Cause) -> str:
    if ending.exit_code == tracer.NO_ROOM_STATUS or ending.reason == "OOMKilled":
        return (
            "The pod's memory limit left no room for the debug container. Raise the limit, or use "
            "the DaemonSet."
        )
    if ending.exit_code == _KILLED:
        return "The debug container was killed, as happens when its target ends or restarts."
    said = f": {inert(ending.message, 1000)}" if ending.message else ""
    return (
        f"The debug container ended with status {ending.exit_code}{said}. Check that --image is "
        "an otel-cuda image of this version."
    )
