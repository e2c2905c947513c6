"""OTLP over HTTP, as protobuf."""

import gzip
import ssl
import urllib.request
from urllib.parse import unquote

import urllib3
from google.protobuf.message import DecodeError
from google.rpc import status_pb2

from otel_cuda.export.messages import ADVICE, SERVICES, USER_AGENT
from otel_cuda.export.sender import SendError
from otel_cuda.export.settings import Endpoint, Signal
from otel_cuda.text import inert

_RETRYABLE = {429, 502, 503, 504}
_MAX_RESPONSE_BYTES = 1 << 16
_CONNECTIONS = 4
_PROTOBUF = "application/x-protobuf"


class HttpDestination:
    advice = ADVICE

    def __init__(self, endpoint: Endpoint, signal: Signal) -> None:
        self.name = endpoint.origin
        self._endpoint = endpoint
        self._service = SERVICES[signal]
        self._pool = _pool(endpoint)
        self._headers = {
            "user-agent": USER_AGENT,
            **endpoint.headers,
            "content-type": _PROTOBUF,
            **({"content-encoding": "gzip"} if endpoint.gzip else {}),
        }

    def send(self, payload: bytes) -> tuple[int, str]:
        try:
            response = self._pool.request(
                "POST",
                self._endpoint.origin + self._endpoint.path,
                body=gzip.compress(payload, compresslevel=1) if self._endpoint.gzip else payload,
                headers=self._headers,
                timeout=urllib3.Timeout(total=self._endpoint.timeout_seconds),
                retries=False,
                preload_content=False,
            )
            with response:
                body = response.read(_MAX_RESPONSE_BYTES)
        except (urllib3.exceptions.HTTPError, OSError) as error:
            cause = getattr(error.__cause__, "strerror", None) or str(error)
            raise SendError(inert(cause), retry_after=0) from None
        if response.status // 100 == 2:
            return self._service.partial_success(body)
        retry_after = _retry_delay(response) if response.status in _RETRYABLE else None
        cause = f"HTTP {response.status} {response.reason or ''}{_explanation(response, body)}"
        raise SendError(inert(cause), retry_after)


def _pool(endpoint: Endpoint) -> urllib3.PoolManager:
    context = None
    if endpoint.secure:
        context = ssl.create_default_context(cafile=endpoint.certificate)
        if endpoint.client_certificate:
            context.load_cert_chain(endpoint.client_certificate, endpoint.client_key)
    proxy = urllib.request.getproxies().get("https" if endpoint.secure else "http")
    if not proxy or urllib.request.proxy_bypass(endpoint.address):
        return urllib3.PoolManager(maxsize=_CONNECTIONS, ssl_context=context)
    url = urllib3.util.parse_url(proxy if "://" in proxy else f"http://{proxy}")
    login = urllib3.make_headers(proxy_basic_auth=unquote(url.auth or ""))
    return urllib3.ProxyManager(
        url.url, proxy_headers=login, maxsize=_CONNECTIONS, ssl_context=context
    )


def _retry_delay(response: urllib3.BaseHTTPResponse) -> float:
    try:
        return urllib3.Retry().get_retry_after(response) or 0
    except (urllib3.exceptions.InvalidHeader, ValueError, OverflowError):
        return 0


def _explanation(response: urllib3.BaseHTTPResponse, body: bytes) -> str:
    if response.headers.get("content-type") != _PROTOBUF:
        return ""
    try:
        message = status_pb2.Status.FromString(body).message
    except DecodeError:
        return ""
    return f", {message}" if message else ""
