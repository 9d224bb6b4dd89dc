"""Which hosts a download or a webhook may reach. Nothing here touches the network."""

import ipaddress
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network
from typing import Self
from urllib.parse import urlsplit

from hubtune.errors import ErrorCode, HubtuneError, Refusal

# Company DNS often points these at a private mirror. Subdomains count.
KNOWN_HUBS = (
    "tfhub.dev",
    "tensorflow.google.cn",
    "kaggle.com",
    "huggingface.co",
    "hf.co",
    "storage.googleapis.com",
)
ENDPOINT_VARIABLES = (
    "HF_ENDPOINT",
    "KAGGLE_API_ENDPOINT",
    "AWS_ENDPOINT_URL",
    "AWS_ENDPOINT_URL_S3",
    "FSSPEC_S3_ENDPOINT_URL",
    "STORAGE_EMULATOR_HOST",
)
DEFAULT_PORTS = {"http": 80, "https": 443}

_NAT64 = IPv6Network("64:ff9b::/96")
_GLOBAL_UNICAST = IPv6Network("2000::/3")
# `is_global` takes these for public: Azure's host agent, and (before Python 3.11.10) most of the
# block where Oracle Cloud serves metadata.
_INTERNAL = (IPv4Network("168.63.129.16/32"), IPv4Network("192.0.0.0/24"))


def is_public(address: str) -> bool:
    ip = _parse_address(address)
    if isinstance(ip, IPv6Address):
        if ip in _NAT64:
            return is_public(str(IPv4Address(ip.packed[-4:])))
        if ip.sixtofour:
            return is_public(str(ip.sixtofour))
        return ip.is_global and ip in _GLOBAL_UNICAST
    return ip.is_global and not ip.is_multicast and not any(ip in net for net in _INTERNAL)


def is_known_hub(host: str) -> bool:
    return any(host == hub or host.endswith(f".{hub}") for hub in KNOWN_HUBS)


@dataclass(frozen=True)
class _Rule:
    target: str | IPv4Network | IPv6Network
    port: int | None = None

    @classmethod
    def parse(cls, entry: str) -> Self:
        """Read `name`, `*.name`, an address or a URL, each with or without a port; or a network."""
        if network := _parse_network(entry):
            return cls(network)
        url = urlsplit(entry if "://" in entry else f"//{entry}")
        if not url.hostname or (not url.scheme and url.path.strip("/")):
            raise ValueError("not a host")
        port = url.port or DEFAULT_PORTS.get(url.scheme)
        return cls(_parse_network(url.hostname) or url.hostname.rstrip("."), port)

    def allows(self, host: str, port: int, address: str) -> bool:
        if self.port not in (None, port):
            return False
        if not isinstance(self.target, str):
            return _parse_address(address) in self.target
        if self.target == "*" or self.target.startswith("*."):
            return host.endswith(self.target[1:])
        return host == self.target


class HostPolicy:
    """Allows public addresses, the known hubs, the operator's endpoints and `allow_hosts`."""

    def __init__(self, allow_hosts: Sequence[str], environ: Mapping[str, str] = os.environ) -> None:
        entries = [("HUBTUNE_ALLOW_HOSTS", entry) for entry in allow_hosts]
        entries += [(name, environ[name]) for name in ENDPOINT_VARIABLES if environ.get(name)]
        self._rules = [_read_setting(name, entry) for name, entry in entries]

    def allows(self, host: str, port: int, address: str) -> bool:
        """Whether `host` may be reached at `address`, one of those that it resolves to."""
        host = host.lower().rstrip(".")
        return (
            is_public(address)
            or (is_known_hub(host) and port in DEFAULT_PORTS.values())
            or any(rule.allows(host, port, address) for rule in self._rules)
        )

    def allowed_among(self, host: str, port: int, addresses: Sequence[str]) -> list[str]:
        """The addresses that may be tried. Raises Refusal when there is none."""
        if allowed := [address for address in addresses if self.allows(host, port, address)]:
            return allowed
        raise Refusal(
            ErrorCode.HOST_NOT_ALLOWED,
            f"The host {host} has a loopback or private address, which jobs may not reach.",
            hint=f"The operator can add {host} to HUBTUNE_ALLOW_HOSTS.",
        )


def _read_setting(name: str, entry: str) -> _Rule:
    try:
        return _Rule.parse(entry)
    except ValueError as error:
        raise HubtuneError(
            ErrorCode.INVALID_SETTING,
            f"{name} holds {entry.rpartition('@')[2]!r}, which is no host.",
            hint="Write a name, an address, either with :port, or a network such as 10.0.0.0/8.",
        ) from error


def _parse_address(address: str) -> IPv4Address | IPv6Address:
    ip = ipaddress.ip_address(address)
    return ip.ipv4_mapped or ip if isinstance(ip, IPv6Address) else ip


def _parse_network(text: str) -> IPv4Network | IPv6Network | None:
    try:
        return ipaddress.ip_network(text, strict=False)
    except ValueError:
        return None
