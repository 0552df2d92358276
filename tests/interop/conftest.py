"""Other people's clients, unchanged, against real servers on loopback."""

from contextlib import closing

import pytest

from harness import accounts
from harness.cordon import Cordon, eventually
from harness.servers import HOST, is_listening


@pytest.fixture
def reach(cordon, certificate):
    """reach(port) gives the flags that allow it. The project's ca.pem vouches for the server."""
    cordon.pin({HOST: "127.0.0.1"})
    cordon.write("ca.pem", certificate.file.read_bytes())
    return lambda port: ["--allow", f"{HOST}:{port}"]


@pytest.fixture
def remote(stage):
    """Where a server lives: a home of its own, under an ordinary account."""
    with closing(Cordon(stage, accounts.ordinary())) as place:
        yield place


@pytest.fixture
def daemon(remote):
    """daemon(port, *argv) starts a server there, and waits until it listens."""

    def start(port, *argv):
        with (remote.root / "daemon.log").open("wb") as log:
            process = remote.spawn(argv, stdout=log, stderr=log)
        eventually(lambda: process.poll() is not None or is_listening(port), argv[0])
        assert process.poll() is None, (remote.root / "daemon.log").read_text()
        return process

    return start
