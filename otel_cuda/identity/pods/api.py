"""Lists and watches one node's pods.

The client supplies credentials and the connection. Its typed API stays unimported: the models
behind it take 80 MiB.
"""

import contextlib
import socket
from collections.abc import Iterator
from http import HTTPStatus
from pathlib import Path
from urllib.parse import urlencode

import msgspec
import urllib3
from kubernetes import client, config
from kubernetes.client.rest import RESTClientObject

from otel_cuda.identity.pods.objects import Event, Failure, PodList, PodObject
from otel_cuda.proxies import bypasses_proxy
from otel_cuda.text import inert

_PAGE = 100
_CONNECT_SECONDS = 5
_ANSWER_SECONDS = 30
# A watch is mostly silent, so only keep-alives notice a server that vanished without a word.
_SOCKET_OPTIONS = [
    (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
    (socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 15),
    (socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 5),
    (socket.IPPROTO_TCP, socket.TCP_KEEPCNT, 3),
]
_FIXES: dict[int, str] = {
    HTTPStatus.UNAUTHORIZED: "Check the agent's token or kubeconfig.",
    HTTPStatus.FORBIDDEN: "Grant the agent list and watch on pods in a ClusterRole.",
}


class ApiError(Exception):
    """The text names the cause and the fix. `status` is 0 if the server gave none."""

    def __init__(self, cause: str, status: int = 0, fix: str = "") -> None:
        fix = fix or _FIXES.get(status, "Check the API server and the route to it.")
        super().__init__(f"{inert(cause, 400).rstrip('.')}. {fix}")
        self.status = status


class PodApi:
    def __init__(self, node: str, kubeconfig: Path | None) -> None:
        """Raises ApiError if there are no usable credentials. Contacts nothing."""
        self._node = node
        self._kubeconfig = kubeconfig
        self.server: str = self._configuration().host

    def pages(self) -> Iterator[PodList]:
        # Version 0 is served from the API server's cache, which is indexed by node. Any other
        # list may make etcd read every pod in the cluster.
        position = {"resourceVersion": "0"}
        while True:
            with self._get(position | {"limit": str(_PAGE)}, _ANSWER_SECONDS) as response:
                page = msgspec.json.decode(response.read(), type=PodList)
            yield page
            if not page.metadata.next_page:
                return
            position = {"continue": page.metadata.next_page}

    def changes(self, version: str, seconds: int) -> Iterator[tuple[str, PodObject]]:
        """The kind and the object of each event after `version`, for this long."""
        query = {
            "watch": "true",
            "resourceVersion": version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": str(seconds),
        }
        with self._get(query, seconds + _ANSWER_SECONDS) as response:
            for line in response:
                event = msgspec.json.decode(line, type=Event)
                if event.type == "ERROR":
                    failure = msgspec.json.decode(event.object, type=Failure)
                    raise ApiError(failure.message, failure.code)
                yield event.type, msgspec.json.decode(event.object, type=PodObject)

    def _configuration(self) -> client.Configuration:
        configuration = client.Configuration()
        try:
            if self._kubeconfig:
                path = str(self._kubeconfig)
                config.load_kube_config(path, None, configuration, persist_config=False)
            else:
                config.load_incluster_config(configuration)
        # The loaders let through whatever a malformed file makes them raise.
        except Exception as error:
            source = self._kubeconfig or "the pod's service account"
            # A YAML error goes on to quote the file, which holds secrets.
            reason = str(error).partition("\n")[0]
            fix = "Mount a service-account token, or set kubeconfig to a working file."
            raise ApiError(f"No credentials in {source}: {reason}", fix=fix) from None
        if bypasses_proxy(configuration.host):
            configuration.proxy = None
        return configuration

    @contextlib.contextmanager
    def _get(self, query: dict[str, str], seconds: int) -> Iterator[urllib3.BaseHTTPResponse]:
        # Requests are minutes apart, so each reads the token and the CA afresh.
        configuration = self._configuration()
        bearer = configuration.auth_settings().get("BearerToken")
        headers = {"Authorization": str(bearer["value"])} if bearer else {}
        query = query | {"fieldSelector": f"spec.nodeName={self._node}"}
        try:
            with RESTClientObject(configuration).pool_manager as pool:
                pool.connection_pool_kw["socket_options"] = _SOCKET_OPTIONS
                with pool.request(
                    "GET",
                    f"{configuration.host}/api/v1/pods?{urlencode(query)}",
                    headers=headers | {"Accept": "application/json", "User-Agent": "otel-cuda"},
                    timeout=urllib3.Timeout(connect=_CONNECT_SECONDS, read=seconds),
                    retries=False,
                    preload_content=False,
                ) as response:
                    if response.status != HTTPStatus.OK:
                        cause = f"{self.server} answered {response.status} {response.reason}"
                        raise ApiError(cause, response.status)
                    yield response
        except (urllib3.exceptions.HTTPError, OSError, msgspec.DecodeError) as error:
            reason = getattr(error.__cause__, "strerror", None) or error
            raise ApiError(f"{self.server}: {reason}") from None
