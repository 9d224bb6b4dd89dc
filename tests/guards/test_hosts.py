"""The policy as a pure function: nothing here opens a socket."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hubtune.errors import HubtuneError, Refusal
from hubtune.guards.hosts import HostPolicy, is_public

INSIDE = (
    "127.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.169.254 100.100.100.200 "
    "168.63.129.16 192.0.0.192 224.0.0.1 255.255.255.255 :: ::1 fe80::1%eth0 fd00:ec2::254 "
    "fec0::1 ff02::1 ::127.0.0.1"
)


@pytest.mark.parametrize("address", INSIDE.split())
def test_inside_addresses_are_not_public(address):
    assert not is_public(address)


@pytest.mark.parametrize("address", ["8.8.8.8", "172.32.0.1", "2606:4700::1111"])
def test_outside_addresses_are_public(address):
    assert is_public(address)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.ip_addresses(v=4))
def test_an_address_wrapped_in_ipv6_counts_as_itself(address):
    high, low = address.packed[:2].hex(), address.packed[2:].hex()
    for wrapped in (f"::ffff:{address}", f"64:ff9b::{address}", f"2002:{high}:{low}::1"):
        assert is_public(wrapped) == is_public(str(address))


@pytest.mark.parametrize(
    ("entry", "host", "port", "address", "allowed"),
    [
        ("NAS.lan", "nas.lan.", 81, "10.0.0.5", True),
        ("nas.lan", "other-nas.lan", 80, "10.0.0.5", False),
        ("nas.lan:9000", "nas.lan", 9000, "10.0.0.5", True),
        ("nas.lan:9000", "nas.lan", 22, "10.0.0.5", False),
        ("http://nas.lan/files", "nas.lan", 80, "10.0.0.5", True),
        ("*.lan", "a.nas.lan", 80, "10.0.0.5", True),
        ("*.lan", "plan", 80, "10.0.0.5", False),
        ("10.0.0.0/24", "nas.lan", 80, "10.0.0.5", True),
        ("10.0.0.0/24", "10.0.0.5.example", 80, "10.0.1.5", False),
        ("127.0.0.1", "localhost", 80, "127.0.0.1", True),
        ("::1", "::1", 80, "::1", True),
        ("[::1]:80", "::1", 81, "::1", False),
        ("*", "anything", 1, "127.0.0.1", True),
    ],
)
def test_allowed_hosts(entry, host, port, address, allowed):
    assert HostPolicy([entry], {}).allows(host, port, address) is allowed


def test_hubs_and_the_operators_endpoints_may_be_private():
    policy = HostPolicy([], {"AWS_ENDPOINT_URL": "http://minio:9000"})
    assert policy.allows("cdn-lfs.huggingface.co", 443, "10.0.0.5")
    assert policy.allows("minio", 9000, "10.0.0.5")
    assert not policy.allows("minio", 9001, "10.0.0.5")
    assert not policy.allows("huggingface.co", 6379, "10.0.0.5")
    assert not policy.allows("nothuggingface.co", 443, "10.0.0.5")
    assert not policy.allows("huggingface.co.example", 443, "10.0.0.5")


def test_only_the_allowed_addresses_of_a_name_are_tried():
    policy = HostPolicy([], {})
    assert policy.allowed_among("a.example", 80, ["127.0.0.1", "8.8.8.8"]) == ["8.8.8.8"]
    with pytest.raises(Refusal, match="HUBTUNE_ALLOW_HOSTS"):
        policy.allowed_among("a.example", 80, ["127.0.0.1"])


@pytest.mark.parametrize("entry", ["nas:port", "10.0.0.0/33", ":80"])
def test_a_mistyped_entry_names_the_setting(entry):
    with pytest.raises(HubtuneError, match="HUBTUNE_ALLOW_HOSTS"):
        HostPolicy([entry], {})
