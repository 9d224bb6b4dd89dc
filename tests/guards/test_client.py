import datetime
import socket
import ssl

import httpx2
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from hubtune.errors import Refusal
from hubtune.guards.client import guarded_client
from hubtune.guards.hosts import HostPolicy
from tests.support.web import WebServer, keep_to_loopback, redirect


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    keep_to_loopback(monkeypatch)


@pytest.fixture
def web():
    with WebServer() as server:
        server.add_file("/a", b"content")
        yield server


def get(url, *allowed):
    with guarded_client(HostPolicy(allowed, {}), 30) as client:
        return client.get(url, follow_redirects=True)


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "files.test", "[::ffff:127.0.0.1]"])
def test_loopback_is_refused_however_it_is_spelled(web, host):
    with pytest.raises(Refusal) as refusal:
        get(f"http://{host}:{web.port}/a")
    assert refusal.value.code == "host_not_allowed"
    assert web.requests == []


def test_every_redirect_is_checked(web):
    with WebServer() as front:
        url = front.add_reply("/go", redirect(f"{web.url}/a"))
        with pytest.raises(Refusal):
            get(url, front.host)
        assert web.requests == []
        assert get(url, front.host, web.host).content == b"content"


def test_the_name_is_looked_up_once_and_still_sent_as_the_host(web, monkeypatch):
    names, look_up = [], socket.getaddrinfo

    def recording(host, *rest, **options):
        names.append(host)
        return look_up(host, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", recording)
    assert get(f"http://files.test:{web.port}/a", "127.0.0.1").content == b"content"
    assert names.count("files.test") == 1
    assert web.requests[0].headers["Host"] == f"files.test:{web.port}"


def test_a_private_proxy_carries_requests_but_not_to_private_hosts(web, monkeypatch):
    monkeypatch.setenv("http_proxy", web.url)
    assert get("http://unresolvable.invalid/a").content == b"content"
    for host in ("127.0.0.1", "127.0.0.1.", "localhost.", "a.localhost"):
        with pytest.raises(Refusal):
            get(f"http://{host}:{web.port}/a")
    assert [seen.headers["Host"] for seen in web.requests] == ["unresolvable.invalid"]


def test_the_certificate_is_checked_against_the_name(tmp_path, monkeypatch):
    pem = tmp_path / "server.pem"
    pem.write_bytes(self_signed("files.test"))
    monkeypatch.setenv("SSL_CERT_FILE", str(pem))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem)
    with WebServer(tls) as web:
        web.add_file("/a", b"content")
        assert get(f"https://files.test:{web.port}/a", web.host).content == b"content"
        with pytest.raises(httpx2.ConnectError, match="CERTIFICATE_VERIFY_FAILED"):
            get(f"https://other.test:{web.port}/a", web.host)


def self_signed(host):
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string(f"CN={host}")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(host)]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return certificate.public_bytes(pem) + secret
