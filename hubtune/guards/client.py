"""An HTTP client that connects only to the addresses that a `HostPolicy` allows."""

import ipaddress
import socket
from contextlib import suppress
from urllib.request import getproxies, proxy_bypass

import httpx2

from hubtune.errors import ErrorCode, Refusal
from hubtune.guards.hosts import DEFAULT_PORTS, HostPolicy


def guarded_client(policy: HostPolicy, timeout_seconds: float) -> httpx2.Client:
    """Each request, a redirected one too, raises Refusal unless `policy` allows its address."""
    return httpx2.Client(
        transport=_GuardedTransport(policy),
        timeout=timeout_seconds,
        trust_env=False,  # Or the client would mount unguarded transports for the proxies.
        headers={"User-Agent": "hubtune"},
    )


def refuse_early(url: httpx2.URL, policy: HostPolicy) -> None:
    """Raise the Refusal that a request would, if it is clear without asking a name server."""
    host, port = _host_and_port(url)
    if host.rstrip(".").rpartition(".")[2] == "localhost":
        policy.allowed_among(host, port, ["127.0.0.1", "::1"])
        return
    with suppress(ValueError):  # A name, which is checked at each request.
        policy.allowed_among(host, port, [str(ipaddress.ip_address(host.rstrip(".")))])


def resolve(host: str, port: int) -> list[str]:
    found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(address[0]) for *_, address in found))


class _GuardedTransport(httpx2.BaseTransport):
    def __init__(self, policy: HostPolicy) -> None:
        self._policy = policy
        self._tls = httpx2.create_ssl_context()
        self._pools: dict[tuple[str, str | None], httpx2.HTTPTransport] = {}

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        url = request.url
        host, port = _host_and_port(url)
        proxy = _proxy_for(url.scheme, host, port)
        try:
            found = resolve(host, port)
        except OSError as error:
            if proxy is None:
                raise httpx2.ConnectError(f"{host} does not resolve: {error}") from error
            found = []  # Behind a proxy, often only the proxy can resolve outside names.
        pool = self._pool(host, proxy)
        if proxy:
            refuse_early(url, self._policy)  # It may resolve a spelling that this host does not.
            for address in found:  # The proxy may pick any of them.
                self._policy.allowed_among(host, port, [address])
            return pool.handle_request(request)
        addresses = self._policy.allowed_among(host, port, found)
        for address in addresses[:-1]:
            try:
                return pool.handle_request(_pinned(request, host, address))
            except (httpx2.ConnectError, httpx2.ConnectTimeout):
                continue
        return pool.handle_request(_pinned(request, host, addresses[-1]))

    def close(self) -> None:
        for pool in self._pools.values():
            pool.close()

    def _pool(self, host: str, proxy: str | None) -> httpx2.HTTPTransport:
        # A pool for each name: one for each address would reuse a connection whose certificate
        # was checked for another name.
        if (host, proxy) not in self._pools:
            self._pools[host, proxy] = httpx2.HTTPTransport(verify=self._tls, proxy=proxy)
        return self._pools[host, proxy]


def _host_and_port(url: httpx2.URL) -> tuple[str, int]:
    host = url.raw_host.decode("ascii")
    is_host = host and "%" not in host  # httpx2 escapes what cannot be in a name.
    if url.scheme not in DEFAULT_PORTS or not is_host or not 0 <= (url.port or 0) < 2**16:
        raise _invalid_url(url)
    try:
        host.encode("idna")
    except UnicodeError as error:  # An empty or overlong label.
        raise _invalid_url(url) from error
    return host, url.port or DEFAULT_PORTS[url.scheme]


def _pinned(request: httpx2.Request, host: str, address: str) -> httpx2.Request:
    """The request aimed at the checked address, so that no second look-up can give another."""
    return httpx2.Request(
        request.method,
        request.url.copy_with(host=address),
        headers=request.headers,
        stream=request.stream,
        extensions={**request.extensions, "sni_hostname": host},
    )


def _proxy_for(scheme: str, host: str, port: int) -> str | None:
    proxies = getproxies()
    proxy = proxies.get(scheme) or proxies.get("all")
    if not proxy or proxy_bypass(f"{host}:{port}"):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _invalid_url(url: httpx2.URL) -> Refusal:
    return Refusal(
        ErrorCode.INVALID_URI,
        f"{url.scheme}://{url.netloc.decode('ascii')} is not a web address.",
        hint="A URL, and every redirect from it, needs http:// or https:// and a host.",
    )
