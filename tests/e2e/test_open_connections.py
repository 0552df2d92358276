"""A revision applies to open connections, and to the requests under way on them."""

import json
import socket
import time

import pytest

from harness.cordon import read_line
from harness.servers import HOST, echo

ECHO = """
import socket, sys
peer = socket.create_connection(("{host}", {port}))
for line in sys.stdin:
    try:
        peer.sendall(line.encode())
        print(peer.recv(100).decode().strip() or "cut", flush=True)
    except OSError:
        print("cut", flush=True)
"""
REQUESTS = """
import http.client, sys
connection = http.client.HTTPConnection("{host}", {port})
for line in sys.stdin:
    connection.request("GET", line.strip())
    response = connection.getresponse()
    response.read()
    print(response.status, connection.sock.getsockname()[1], flush=True)
"""
# With a time-out, Python's connect() does not block, so it succeeds before the dial does.
CONNECT_FIRST = REQUESTS.replace(
    "for line in",
    "connection.timeout = 30; connection.connect(); input(); print('connected', flush=True)\n"
    "for line in",
)


def policy(cordon, port, rulings=(), **endpoint):
    endpoints = [{"host": HOST, "port": port, **endpoint}]
    document = {"network_policies": {"api": {"endpoints": endpoints}}, "rules": rulings}
    return cordon.policy(json.dumps(document))


def rest(*paths, method="GET"):
    return {"protocol": "rest", "rules": [{"allow": {"method": method, "path": p}} for p in paths]}


def converse(cordon, source, port):
    child = cordon.start(
        "exec", "job", "--", "python3", "-ISc", source.format(host=HOST, port=port)
    )

    def say(line):
        child.stdin.write(f"{line}\n".encode())
        return read_line(child).strip()

    return say


@pytest.fixture(autouse=True)
def pinned(cordon):
    cordon.pin({HOST: "127.0.0.1"})


@pytest.mark.parametrize("change", ["removed", "denied", "asked", "inspected"])
def test_a_tunnel_lasts_as_long_as_it_is_allowed(cordon, serve, change):
    port = serve(echo).port
    cordon.detach("job", *policy(cordon, port))
    say = converse(cordon, ECHO, port)
    assert say("one") == "one"
    cordon("allow", "job", "other.example.test")
    assert say("two") == "two"

    revised = {
        "removed": lambda: policy(cordon, port + 1),
        "denied": lambda: policy(cordon, port, [{"deny": {"host": HOST}}]),
        "asked": lambda: policy(cordon, port, [{"ask": {"host": HOST}}]),
        "inspected": lambda: policy(cordon, port, **rest("/")),
    }[change]()
    cordon("policy", "set", "job", revised[1])
    assert say("three") == "cut"
    assert any(event.get("activity_name") == "Refuse" for event in cordon.audit("job"))


def test_a_kept_connection_gets_the_new_rules(cordon, website):
    port = website().port
    cordon.detach("job", *policy(cordon, port, **rest("/other")))
    say = converse(cordon, REQUESTS, port)
    status, connection = say("/hello").split()
    assert status == "403"
    cordon("policy", "set", "job", policy(cordon, port, **rest("/hello"))[1])
    assert say("/hello") == f"200 {connection}"
    cordon("policy", "set", "job", policy(cordon, port, **rest("/other"))[1])
    assert say("/hello") == f"403 {connection}"


def test_a_connection_whose_first_dial_failed_late_gets_the_new_rules(cordon):
    # With its queue full the listener drops the dial, and refuses the retry once it has closed.
    with socket.create_server(("127.0.0.1", 0), backlog=0) as listener:
        port = listener.getsockname()[1]
        with socket.create_connection(("127.0.0.1", port)):
            cordon.detach("job", *policy(cordon, port, **rest("/hello")))
            say = converse(cordon, CONNECT_FIRST, port)
            assert say("") == "connected"
    status, connection = say("/hello").split()
    assert status == "502"
    cordon("policy", "set", "job", policy(cordon, port, **rest("/other"))[1])
    assert say("/hello") == f"403 {connection}"
    assert say("/other") == f"502 {connection}"


def test_a_response_under_way_is_cut_only_once_it_is_denied(cordon, serve):
    def drip(peer):
        peer.recv(4096)
        peer.sendall(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
        while not stop:
            peer.sendall(b"2\r\n%d\n\r\n" % revision)
            time.sleep(0.05)

    stop, revision = False, 1
    port = serve(drip).port
    cordon.detach("job", *policy(cordon, port, **rest("/feed")))
    feed = cordon.start("exec", "job", "--", "curl", "-sSN", f"http://{HOST}:{port}/feed")
    assert read_line(feed) == "1\n"
    cordon("policy", "set", "job", policy(cordon, port, **rest("/feed", "/more"))[1])
    revision = 2
    assert "2\n" in iter(lambda: read_line(feed), "")
    cordon("policy", "set", "job", policy(cordon, port, **rest("/more"))[1])
    assert cordon.finish(feed, code=None, timeout=20).code != 0
    stop = True
