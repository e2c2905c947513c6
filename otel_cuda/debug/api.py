"""The calls to the API server, for one pod, with the operator's own credentials.

The client supplies those and the connection. Its typed API would take seconds to import.
"""

import contextlib
from collections.abc import Iterator
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import quote

import msgspec
import urllib3
from kubernetes import client, config
from kubernetes.client.rest import RESTClientObject

from otel_cuda.debug import refusals
from otel_cuda.debug.pod import Pod
from otel_cuda.errors import UserError
from otel_cuda.proxies import bypasses_proxy
from otel_cuda.text import inert

_CONNECT_SECONDS, _ANSWER_SECONDS = 10, 30
# The agent writes at least every two minutes, so a longer silence is a dead connection.
_SILENCE_SECONDS = 180
_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
_CONTENT_TYPES = {"POST": "application/json", "PATCH": "application/strategic-merge-patch+json"}
_REFUSED = (HTTPStatus.BAD_REQUEST, HTTPStatus.FORBIDDEN, HTTPStatus.UNPROCESSABLE_ENTITY)


class Unavailable(UserError):
    """A failure that may pass."""


class PodApi:
    def __init__(
        self, name: str, namespace: str | None, kubeconfig: Path | None, context: str | None
    ) -> None:
        self._configuration, default_namespace = _load_credentials(kubeconfig, context)
        self._name, self._namespace = name, namespace or default_namespace
        self._path = f"/api/v1/namespaces/{quote(self._namespace, safe='')}/pods/{name}"
        self._pool = RESTClientObject(self._configuration).pool_manager

    def check_permissions(self) -> None:
        """All at once and beforehand, as a container that is added can never be removed."""
        if missing := [each for each in refusals.PERMISSIONS if not self._may(*each)]:
            raise refusals.by_rbac(self._namespace, missing)

    def _may(self, verb: str, path: str) -> bool:
        resource, _, subresource = path.partition("/")
        action = {"verb": verb, "resource": resource, "subresource": subresource}
        review = {"resourceAttributes": action | {"namespace": self._namespace, "name": self._name}}
        with self._call("POST", _REVIEWS, {"spec": review}) as answer:
            return bool(msgspec.json.decode(answer.data)["status"]["allowed"])

    def read(self) -> Pod:
        with self._call("GET", self._path) as answer:
            return msgspec.json.decode(answer.data, type=Pod)

    def add(self, container: dict[str, Any], uid: str) -> None:
        # With the uid, this fails if another pod has taken the name since it was read.
        patch = {"metadata": {"uid": uid}, "spec": {"ephemeralContainers": [container]}}
        with self._call("PATCH", f"{self._path}/ephemeralcontainers", patch) as answer:
            answer.drain_conn()

    def log(self, container: str) -> Iterator[bytes]:
        """Every line that the node still has, each led by its time, and then new ones."""
        path = f"{self._path}/log?container={container}&follow=true&timestamps=true"
        with self._call("GET", path, seconds=_SILENCE_SECONDS) as answer:
            yield from answer

    @contextlib.contextmanager
    def _call(
        self, method: str, path: str, body: object = None, seconds: int = _ANSWER_SECONDS
    ) -> Iterator[urllib3.BaseHTTPResponse]:
        server = self._configuration.host
        # Asking each time renews a token that a credential plugin gave.
        credentials: Any = self._configuration.auth_settings()
        headers = {each["key"]: each["value"] for each in credentials.values()}
        headers |= {"Content-Type": _CONTENT_TYPES[method]} if body else {}
        try:
            with self._pool.request(
                method,
                server + path,
                body=msgspec.json.encode(body) if body else None,
                headers=headers | {"User-Agent": "otel-cuda"},
                timeout=urllib3.Timeout(connect=_CONNECT_SECONDS, read=seconds),
                retries=False,
                preload_content=False,
            ) as answer:
                if answer.status >= HTTPStatus.MULTIPLE_CHOICES:
                    raise self._explain(method, path, answer)
                yield answer
        except (urllib3.exceptions.HTTPError, OSError, msgspec.DecodeError) as error:
            reason = getattr(error.__cause__, "strerror", None) or error
            raise Unavailable(
                f"Cannot talk to the API server at {server}: {inert(str(reason))}. "
                "Check that kubectl can, and --context.",
                1,
            ) from None

    def _explain(self, method: str, path: str, answer: urllib3.BaseHTTPResponse) -> UserError:
        server = self._configuration.host
        if answer.status == HTTPStatus.NOT_FOUND and path != _REVIEWS:
            return UserError(
                f"There is no pod {self._name} in namespace {inert(self._namespace)}. "
                "Check its name and -n."
            )
        if answer.status == HTTPStatus.UNAUTHORIZED:
            return UserError(f"{server} does not accept your credentials. Log in again.", 1)
        try:
            message = str(msgspec.json.decode(answer.data)["message"])
        except (msgspec.DecodeError, LookupError, TypeError):
            message = f"{answer.status} {answer.reason}"
        if method == "PATCH" and answer.status in _REFUSED:
            return refusals.by_admission(self._namespace, message)
        problem = f"{server} answered: {inert(message, 1000).rstrip('.')}."
        return Unavailable(f"{problem} Check that `kubectl logs` works on this pod.", 1)


def _load_credentials(file: Path | None, context: str | None) -> tuple[client.Configuration, str]:
    """As kubectl finds them, with the context's namespace."""
    configuration, path = client.Configuration(), file and str(file)
    loader: Any = config
    try:
        loader.load_kube_config(path, context, configuration)
        merged = loader.kube_config.KubeConfigMerger(path or config.KUBE_CONFIG_DEFAULT_LOCATION)
        chosen = loader.kube_config.KubeConfigLoader(merged.config, context).current_context
    # A malformed file can make the loader raise anything.
    except Exception as error:
        # The later lines of a YAML error quote the file, which holds secrets.
        reason = inert(str(error).partition("\n")[0]).rstrip(".")
        raise UserError(
            f"Cannot load credentials for a cluster: {reason}. "
            "Check KUBECONFIG, --kubeconfig and --context."
        ) from None
    if bypasses_proxy(configuration.host):
        configuration.proxy = None
    return configuration, chosen["context"].get("namespace") or "default"
