"""Servers inside a sandbox, and the ways in."""

import socket

import pytest

from harness.cordon import eventually
from harness.servers import echo, free_port, is_listening


def serve_project(cordon, name, *flags, port=3000, address="127.0.0.1"):
    cordon.detach(name, *flags, script=f"exec python3 -ISm http.server -b {address} {port}")
    eventually(lambda: port in cordon.inspect(name)["ports"]["listening"], "the server")


@pytest.mark.parametrize(
    ("bound", "dialled"),
    [("127.0.0.1", "localhost"), ("::1", "::1"), ("0.0.0.0", "127.0.0.2"), ("0.0.0.0", "0.0.0.0")],
)
def test_the_sandboxs_own_loopback_works_as_usual(cordon, bound, dialled):
    source = f"""
        import errno, socket
        family = socket.AF_INET6 if ":" in {bound!r} else socket.AF_INET
        server = socket.create_server(({bound!r}, 0), family=family)
        port = server.getsockname()[1]
        client = socket.create_connection(({dialled!r}, port))
        peer, address = server.accept()
        assert address == client.getsockname() and client.getpeername() == peer.getsockname()
        client.sendall(b"x")
        assert peer.recv(1) == b"x"
        server.close()
        assert socket.socket(family).connect_ex(({dialled!r}, port)) == errno.ECONNREFUSED

        server, client = (socket.socket(family, socket.SOCK_DGRAM) for _ in range(2))
        server.bind(({bound!r}, port))
        client.sendto(b"sent", ({dialled!r}, port))
        client.connect(({dialled!r}, port))
        client.send(b"connected")
        assert (server.recv(20), server.recv(20)) == (b"sent", b"connected")
    """
    assert cordon.python(source).err == ""


def test_listening_ports_are_listed_and_stay_inside(cordon):
    port = free_port()
    serve_project(cordon, "job", port=port, address="0.0.0.0")
    assert cordon.inspect("job")["ports"] == {"listening": [port], "published": []}
    assert cordon.exec("job", f"curl -sS localhost:{port}/README").out == "hello\n"
    assert not is_listening(port)
    cordon.sh(f"curl -s localhost:{port}/README", code=7)


@pytest.mark.parametrize("address", ["127.0.0.1", "::1", "0.0.0.0"])
def test_a_published_port_is_reached_from_the_host(cordon, address):
    port = free_port()
    serve_project(cordon, "job", "--publish", f"{port}:3000", address=address)
    assert cordon.host(f"curl -sS 127.0.0.1:{port}/README").out == "hello\n"
    assert cordon.inspect("job")["ports"]["published"] == [{"host_port": port, "port": 3000}]
    with pytest.raises(
        ConnectionRefusedError
    ):  # as it would not be, were it bound to every address
        socket.create_connection(("127.0.0.2", port))
    cordon("stop", "job")
    eventually(lambda: not is_listening(port), "the port to close")


def test_a_published_port_keeps_its_number_and_waits_for_its_server(cordon):
    port = free_port()
    server = f"until [ -e go ]; do sleep 0.02; done; exec python3 -ISm http.server {port}"
    cordon.detach("job", "--publish", str(port), script=server)
    fetch = f"curl -s 127.0.0.1:{port}/README"
    assert cordon.host(fetch, code=None).code in (7, 52, 55, 56)  # a reset, however early
    cordon.exec("job", "touch go")
    eventually(lambda: cordon.host(fetch, code=None).out == "hello\n", "the server")


def test_a_taken_port_stops_the_launch(cordon, serve):
    port = serve(echo).port
    result = cordon.sh("echo ran", "--publish", f"{port}:3000", code=125)
    assert str(port) in result.err
    assert result.out == ""
    assert cordon("ps", "--json").json() == []
