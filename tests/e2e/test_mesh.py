"""Calls between sandboxes whose supervisors run in different places."""

import base64
import json
import os
import signal
import socket
import ssl
import struct
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.serialization import load_der_private_key

from harness.cordon import PATIENCE, eventually, read_line
from harness.services import ALLOW, SANDBOXES, URL, calls, reached, rpc, start_service
from harness.spiffe import Certified, Domain
from harness.state import kill, kill_node, sql
from harness.station import ON, Stations

EXPOSE = (*ON, "--expose", "8080")
MAX_STRANGERS = 512
ONLY_SEND = f"""
    services: {{api: {{port: 8080, protocol: a2a}}}}
    inbound_policy: [{{caller: "{SANDBOXES}a", protocol: a2a, allow: [SendMessage]}}]
"""

# Each SIGUSR1 has it run the file `step`, so that it can act with no link.
ON_SIGNAL = """
import signal, subprocess
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
print("ready", flush=True)
while signal.sigwait([signal.SIGUSR1]):
    subprocess.call(["sh", "step"])
"""

# The client's first line says what to do.
SERVER = """
import socket, struct, time
for peer, _ in iter(socket.create_server(("127.0.0.1", 8080)).accept, None):
    with peer, peer.makefile("rb") as incoming:
        order = incoming.readline()
        if order == b"\\0reset\\n":
            peer.sendall(b"last words")
            incoming.read(1)
            peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        elif order == b"\\0echo\\n":
            peer.sendall(incoming.read())
        elif order == b"\\0listen\\n":
            peer.sendall(b"go")
            peer.shutdown(socket.SHUT_WR)
            print("heard", incoming.read(), flush=True)
        elif order == b"\\0wait\\n":
            peer.sendall(b"go")
            try:
                print("heard", incoming.read(), flush=True)
            except ConnectionResetError:
                print("reset", flush=True)
"""

CLIENT = """
import os, socket, struct
def call(order):
    peer = socket.create_connection(("b.cordon.internal", 8080))
    peer.sendall(b"\\0%s\\n" % order)
    return peer
"""


@pytest.fixture
def stations(cordon):
    return Stations(cordon)


def address_of(stations, name):
    host, _, port = stations.record(name)["place"]["details"]["address"].partition(":")
    return host, int(port)


def workload_of(stations, name):
    pid = stations.pid(name, "outpost")
    while children := Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
        pid = int(children[-1])
    return pid


def why_refused(cordon):
    """The last event of `a`, after a call that failed."""
    return "" if cordon.succeeds("a", f"curl -sf {URL}") else json.dumps(cordon.audit("a")[-1])


def mint(cordon, name, **options):
    """What a station of that name holds, signed with the keys of this test's node."""
    ((stored,),) = sql(cordon, "SELECT item FROM items WHERE key = 'openshell.local'")
    (generation,) = json.loads(stored)["generations"]
    authority = Certified([], ca=True)
    authority.key = load_der_private_key(base64.b64decode(generation["key"]), None)
    der = base64.b64decode(generation["certificate"])
    authority.subject = x509.load_der_x509_certificate(der).subject
    return Certified([SANDBOXES + name], authority, **options).pem()


def knock(cordon, address, svid, port=8080):
    """Calls as a station would. Gives the refusal, or what the service says to a request."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.load_verify_locations(cadata=cordon("identity", "bundle", "--format", "pem").out)
    if svid:
        context.load_cert_chain(cordon.write(cordon.outside / "svid.pem", svid))
    with context.wrap_socket(socket.create_connection(address, PATIENCE)) as peer:
        assert ("URI", SANDBOXES + "b") in peer.getpeercert()["subjectAltName"]
        peer.sendall(struct.pack("!I", port))
        with peer.makefile("rb") as incoming:
            length, error = struct.unpack("!II", incoming.read(8))
            if error:
                return incoming.read(length - 4).decode()
            peer.sendall(b"GET / HTTP/1.1\r\nHost: b.cordon.internal:8080\r\n\r\n")
            return incoming.readline().decode().strip()


def test_an_a2a_service_is_judged_and_audited_with_no_node_and_no_link(cordon, stations):
    start_service(cordon, *ON, *cordon.policy(ONLY_SEND))
    message = {"messageId": "m", "role": "ROLE_USER", "parts": [{"text": "hi"}]}
    both = f"{rpc('SendMessage', message=message)}; echo; {rpc('CancelTask', id='t')}; echo"
    cordon.write("step", f'said=$({both}); echo "$said"; echo done')
    cordon.write("on_signal.py", ON_SIGNAL)
    stations.detach("a", *ALLOW, script="exec python3 -IS on_signal.py")
    eventually(lambda: "ready" in cordon("logs", "a").out, "the caller")
    workload, output = workload_of(stations, "a"), stations.place("a") / "station/output"
    streams = [stations.pid(name, "stream") for name in "ab"]
    kill_node(cordon)
    for stream in streams:
        with suppress(ProcessLookupError):
            kill(stream)
    eventually(lambda: "cordon-envoy" not in cordon.processes().values(), "the links to end")

    os.kill(workload, signal.SIGUSR1)
    eventually(lambda: b"done\n" in output.read_bytes(), "the calls")
    assert "cordond" not in cordon.processes().values()

    eventually(lambda: "done" in cordon("logs", "a").out and len(calls(cordon)) == 2, "the links")
    sent, cancelled = map(json.loads, cordon("logs", "a").out.splitlines()[1:3])
    assert ["Cordon-Caller", SANDBOXES + "a"] in sent["headers"]
    assert "CancelTask" in cancelled["error"]["message"]
    assert [
        (event["actor"]["user"]["uid"], event["api"]["operation"], event["action"])
        for event in calls(cordon)
    ] == [(SANDBOXES + "a", "SendMessage", "Allowed"), (SANDBOXES + "a", "CancelTask", "Denied")]
    assert len(reached(cordon)) == 1
    assert "Cordon-Caller" in cordon.exec("a", rpc("SendMessage", message=message)).out


def test_only_a_caller_that_the_node_named_gets_in(cordon, stations):
    start_service(cordon, *EXPOSE)
    stations.detach("a", *ALLOW)
    stations.detach("c")
    address, svid = address_of(stations, "b"), mint(cordon, "a")
    assert knock(cordon, address, svid) == "HTTP/1.1 200 OK"
    for offered, said in [
        (None, "no certificate"),
        (mint(cordon, "c"), f"has not named {SANDBOXES}c"),
        (mint(cordon, "a", seconds=(-60, -30)), "has expired"),
        (Domain("openshell.local").svid(SANDBOXES + "a"), "does not vouch"),
    ]:
        assert said in knock(cordon, address, offered)
    assert "does not expose port 9" in knock(cordon, address, svid, port=9)
    assert "for Cordon's stations" in knock(cordon, address, svid, port=1 << 16)

    with ExitStack() as stack:
        oldest, *_ = [
            stack.enter_context(socket.create_connection(address, PATIENCE))
            for _ in range(MAX_STRANGERS)
        ]
        assert knock(cordon, address, svid) == "HTTP/1.1 200 OK"
        oldest.setblocking(False)
        with pytest.raises(ConnectionResetError):
            oldest.recv(1)
    cordon.exec("b", "true")  # its output is ahead of this on its link
    assert len(reached(cordon)) == 2

    cordon("rm", "-f", "a")
    cordon.exec("b", "true")  # the news is ahead of this on its link
    assert f"has not named {SANDBOXES}a" in knock(cordon, address, svid)


def test_the_caller_checks_who_answers(cordon, stations):
    stations.detach("a", "--allow", "*.cordon.internal:8080")
    start_service(cordon, *EXPOSE)
    start_service(cordon, *EXPOSE, name="c")
    assert cordon.succeeds("a", f"curl -sf {URL}")
    (stations.place("b") / "address").write_text((stations.place("c") / "address").read_text())
    kill_node(cordon)  # a new one asks the driver at once
    said = f"what answers for b is {SANDBOXES}c"
    eventually(lambda: said in why_refused(cordon), "the new address", 60)
    assert cordon("logs", "c").out == ""

    cordon("rm", "-f", "b")
    assert "no running sandbox" in why_refused(cordon)
    start_service(cordon, *EXPOSE)
    assert cordon.succeeds("a", f"curl -sf {URL}")


def test_calls_go_on_under_a_new_node_that_has_lost_the_callee(cordon, stations):
    start_service(cordon, *EXPOSE)
    stations.detach("a", *ALLOW)
    place = stations.place("b")
    (place / "address").unlink()
    (place / "station/link.sock").unlink()
    kill_node(cordon)
    stations.await_link("a", "up")
    known = stations.record("b")["place"]
    assert (known["link"], known.get("details")) == ("down", None)
    assert cordon.succeeds("a", f"curl -sfm 10 {URL}")


def test_half_closes_and_resets_arrive_as_such(cordon, stations):
    cordon.write("server.py", SERVER)
    stations.detach("b", "--expose", "8080", script="exec python3 -IS server.py")
    eventually(lambda: 8080 in cordon.inspect("b")["ports"]["listening"], "the service")
    stations.detach("a", *ALLOW)

    def start(*lines):
        return cordon.start("exec", "a", "--", "python3", "-ISuc", CLIENT + "\n".join(lines))

    def await_server(said):
        eventually(lambda: cordon("logs", "b").out.endswith(said), said)

    echo = start(
        "peer, data = call(b'echo'), os.urandom(24 << 20)",
        "peer.sendall(data); peer.shutdown(socket.SHUT_WR)",
        "assert peer.makefile('rb').read() == data",
        "peer = call(b'listen'); assert peer.makefile('rb').read() == b'go'; peer.send(b'late')",
    )
    cordon.finish(echo)
    await_server("heard b'late'\n")
    reset = start("peer = call(b'reset'); print(peer.recv(99)); peer.send(b'!'); peer.recv(1)")
    result = cordon.finish(reset, code=1)
    assert "last words" in result.out and "ConnectionResetError" in result.err
    linger = "peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack('ii', 1, 0))"
    cordon.finish(start("peer = call(b'wait'); peer.recv(2)", linger))
    await_server("reset\n")

    # A station that dies closes its sockets in good order, but says no close_notify.
    waiting = start("peer = call(b'wait'); print(peer.recv(2)); peer.recv(1)")
    assert read_line(waiting) == "b'go'\n"
    kill(stations.pid("a", "station"))
    await_server("reset\nreset\n")


@pytest.mark.parametrize("revised", ["a", "b"])
def test_revisions_open_the_way_and_end_a_connection(cordon, stations, revised):
    opened = {
        "a": "network_policies: {out: {endpoints: [{host: b.cordon.internal, port: 8080}]}}",
        "b": "services: {api: {port: 8080}}",
    }
    start_service(cordon, *ON)
    stations.detach("a")
    for name, policy in opened.items():
        assert not cordon.succeeds("a", f"curl -sf {URL}")
        cordon("policy", "set", name, cordon.policy(policy)[1])
    stream = cordon.start("exec", "a", "--", "curl", "-sSN", f"{URL}/stream")
    assert read_line(stream) == "data: 0\n"
    cordon("policy", "set", revised, cordon.policy("{}")[1])
    assert cordon.finish(stream, code=None, timeout=20).code != 0
    assert not cordon.succeeds("a", f"curl -sf {URL}")


def test_svids_are_renewed(cordon):
    stations = Stations(cordon, {"identity": {"lifetimes": {"sandbox": "4s"}}})
    stations.detach("a", *ALLOW)
    start_service(cordon, *EXPOSE)
    address, shown = address_of(stations, "b"), set()

    def has_outlived_the_first():
        shown.add(ssl.get_server_certificate(address, timeout=PATIENCE))
        time.sleep(0.2)
        return len(shown) > 3

    eventually(has_outlived_the_first, "three renewals", 60)
    eventually(lambda: cordon.succeeds("a", f"curl -sf {URL}"), "a call")
