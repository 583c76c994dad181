"""These tests use real peers. `make test-all` runs them where only loopback exists."""

import socket

import pytest


@pytest.fixture(scope="session")
def only_loopback():
    """Ray, TFDS and the cloud clients may look for a metadata service, whatever they are told."""
    interfaces = {name for _, name in socket.if_nameindex()}
    routes = open("/proc/self/net/route").read().splitlines()[1:]  # noqa: SIM115
    if routes or "lo" not in interfaces:
        pytest.fail("Run this inside `unshare -n`, as `make test-all` does.")
