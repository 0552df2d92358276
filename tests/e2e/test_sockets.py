"""The host's Unix sockets are out of reach unless the policy names them."""

import socket

import pytest

pytestmark = pytest.mark.usefixtures("landlock_abi")

CLIENTS = {
    "stream": "peer = socket(AF_UNIX); peer.connect(path); peer.send(b'x')",
    "connected": "peer = socket(AF_UNIX, SOCK_DGRAM); peer.connect(path); peer.send(b'x')",
    "sendto": "socket(AF_UNIX, SOCK_DGRAM).sendto(b'x', path)",
    "sendmsg": "socket(AF_UNIX, SOCK_DGRAM).sendmsg([b'x'], [], 0, path)",
    "socketpair": "pair = socketpair(AF_UNIX, SOCK_DGRAM); pair[0].sendto(b'x', path)",
}


@pytest.fixture
def listen(cordon, cleanup):
    """listen(path, kind) makes a socket on the host, and gives a function: was it reached?"""

    def start(path, kind="stream"):
        stream = kind == "stream"
        server = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM if stream else socket.SOCK_DGRAM)
        cleanup.enter_context(server)
        server.setblocking(False)
        server.bind(str(path))
        if not str(path).startswith("\0"):
            path.chmod(0o600)
            cordon.account.give(path)
        if stream:
            server.listen()

        def reached():
            try:
                return server.accept()[0].close() is None if stream else bool(server.recv(1))
            except BlockingIOError:
                return False

        return reached

    return start


def source(path, kind="stream"):
    return f"from socket import *; path = {str(path)!r}; {CLIENTS[kind]}"


@pytest.mark.parametrize("kind", CLIENTS)
def test_a_socket_in_the_project_needs_its_own_grant(cordon, listen, kind, landlock_abi):
    """Before ABI 9 a datagram's recipient cannot be checked, so no grant admits one."""
    reached = listen(cordon.project / "host.sock", kind)
    attempt = "print('ran'); " + source("host.sock", kind)
    assert cordon.python(attempt, code=None).out == "ran\n"
    assert not reached()
    flags = cordon.policy("filesystem_policy: {read_write: [./host.sock]}")
    assert cordon.python(attempt, *flags, code=None).out == "ran\n"
    assert reached() == (kind == "stream" or landlock_abi >= 9)
    cordon.command(["python3", "-ISc", source("host.sock", kind)])
    assert reached()


def test_a_named_socket_does_not_bring_its_neighbours(cordon, listen):
    named, other = cordon.outside / "named.sock", cordon.outside / "other.sock"
    reached_named, reached_other = listen(named), listen(other)
    flags = cordon.policy(f"filesystem_policy: {{read_only: [{cordon.outside}, {named}]}}")
    cordon.python(source(named), *flags)
    assert str(other) in cordon.python(source(other), *flags, code=1).err
    assert (reached_named(), reached_other()) == (True, False)


def test_no_other_name_for_a_host_socket_helps(cordon, listen):
    cordon.detach("job")
    reached = listen(cordon.project / "late.sock")
    for alias in ("ln -s late.sock a", "ln late.sock a", "mv late.sock a"):
        script = f'rm -f a; {alias}; python3 -ISc "{source("a")}"'
        assert not cordon.succeeds("job", script)
        assert not reached(), alias
    cordon.host(f'test -e a || ln -s late.sock a; python3 -ISc "{source("a")}"')
    assert reached()


@pytest.mark.parametrize("kind", ["stream", "sendto"])
def test_the_hosts_abstract_sockets_are_out_of_reach(cordon, listen, kind):
    name = f"\0{cordon.root}"
    reached = listen(name, kind)
    cordon.python(source(name, kind), code=1)
    assert not reached()
    cordon.command(["python3", "-ISc", source(name, kind)])
    assert reached()


def test_a_socket_made_inside_serves_its_own_sandbox_only(cordon):
    server = "s = socket(AF_UNIX); s.bind('own.sock'); s.listen(); open('ready', 'w'); input()"
    cordon.detach("job", script=f'exec python3 -ISc "from socket import *; {server}"')
    cordon.exec(
        "job", f'until [ -e ready ]; do sleep 0.02; done; python3 -ISc "{source("own.sock")}"'
    )
    cordon.python(source("own.sock"), code=1)


@pytest.mark.parametrize("kind", ["stream", "connected"])
def test_only_a_socket_that_nobody_holds_looks_abandoned(cordon, listen, kind):
    """ECONNREFUSED is how a server knows to replace the file that its last run has left."""
    cordon.python("from socket import *; socket(AF_UNIX).bind('left.sock')")
    left = cordon.python(source("left.sock"), code=1).err
    assert "ConnectionRefusedError" in left and "host_socket" not in left

    reached = listen(cordon.project / "host.sock", kind)
    held = cordon.python(source("host.sock"), code=1).err
    assert "PermissionError" in held and "host_socket" in held
    assert not reached()
