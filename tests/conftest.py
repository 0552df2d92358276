"""Fixtures for every suite that drives the built programs, which CORDON_BUILD locates."""

import os
import re
import signal
import zlib
from contextlib import ExitStack, closing

import pytest

from harness import accounts, drivers
from harness.cordon import Cordon
from harness.servers import Certificate, Server, Site, enter_private_network
from harness.stage import staged_build
from harness.terminal import Terminal


def pytest_addoption(parser):
    parser.addoption("--one-account", action="store_true", help="run each test as one account only")
    parser.addoption("--on", metavar="DRIVER", help="place the sandboxes on this driver")


def pytest_collection_modifyitems(config, items):
    """With --one-account, a test's name decides which, so that both get about half."""
    if not config.getoption("one_account") or os.getuid() != 0:
        return
    twins = {}
    for item in items:
        others = re.sub(r"(?<=[\[-])(root|user)(?=[\]-])", "", item.nodeid)
        twins.setdefault(others, []).append(item)
    items[:] = [group[zlib.crc32(key.encode()) % len(group)] for key, group in twins.items()]


def pytest_configure(config):
    accounts.ordinary()  # before parallel workers could race to create it


@pytest.fixture(scope="session", autouse=True)
def private_network():
    """Root gives each worker a network of its own, with nothing in it but the test's servers."""
    if os.getuid() == 0:
        enter_private_network()


@pytest.fixture(scope="session", autouse=True)
def heeded_signals():
    """A shell's `&` and nohup leave these ignored, which every program under test would inherit."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGQUIT, signal.SIG_DFL)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


@pytest.fixture
def low_ports():
    if os.getuid() != 0:
        pytest.skip("only root can give the test ports 53, 80 and 443 of its own")


@pytest.fixture(scope="session")
def stage():
    os.umask(0o022)
    with staged_build() as directory:
        yield directory


@pytest.fixture(params=["root", "user"])
def account(request):
    if request.param == "user":
        return accounts.ordinary()
    if os.getuid() != 0:
        pytest.skip("the tests are not running as root")
    return accounts.current()


@pytest.fixture(scope="session")
def placement(request, stage):
    """With --on, the driver's name and its entry for node.yaml."""
    if not (name := request.config.getoption("on")):
        yield None
        return
    with drivers.prepared(name, stage) as entry:
        yield name, entry


@pytest.fixture
def cordon(stage, account, placement):
    instance = (
        drivers.PlacedCordon(stage, account, *placement) if placement else Cordon(stage, account)
    )
    with closing(instance):
        yield instance


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def terminal(cordon, cleanup):
    """terminal(*argv) starts a program on a terminal of its own."""

    def start(*argv, **options):
        started = Terminal(cordon, argv, **options)
        cleanup.callback(started.hang_up)
        return started

    return start


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    return Certificate.create(tmp_path_factory.mktemp("tls"))


@pytest.fixture
def serve(cleanup):
    """serve(handle) starts a TCP server."""
    return lambda handle, **options: cleanup.enter_context(closing(Server(handle, **options)))


@pytest.fixture
def website(cleanup, tmp_path):
    """website() starts an HTTP server whose /hello says so."""
    (tmp_path / "hello").write_text("hello\n")
    return lambda **options: cleanup.enter_context(closing(Site(tmp_path, **options)))
