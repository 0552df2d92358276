"""How requests to an inspected endpoint are carried: framing, versions, streams and failures."""

import hashlib
import json
import os
import queue
import random
import re
import socket
import struct
import subprocess
import textwrap
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from harness.authority import configure
from harness.cordon import eventually, read_line
from harness.nginx import start_nginx
from harness.records import limit_file_size
from harness.servers import HOST, Certificate, free_port, is_listening
from harness.stage import CHECKOUT

PEER = (Path(__file__).parent / "workloads/peer.py").read_text()
OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
READ_ONLY = {"access": "read-only"}
RPC = {"protocol": "json-rpc", "access": None, "rules": [{"allow": {"method": "ping"}}]}
PING = '{"jsonrpc":"2.0","id":1,"method":"ping"}'


@pytest.fixture(autouse=True)
def settings(cordon, certificate):
    root = cordon.write(cordon.outside / "root.pem", certificate.file.read_text())
    configure(cordon, extra_ca_certs=[str(root)])


@pytest.fixture(params=["plain", "tls"])
def secured(request, certificate):
    """Options for a server."""
    return {"certificate": certificate} if request.param == "tls" else {}


def inspected(cordon, port, **more):
    endpoint = {"host": HOST, "port": port, "protocol": "rest", "access": "full", **more}
    endpoint = {key: value for key, value in endpoint.items() if value is not None}
    policy = {"network_policies": {"api": {"endpoints": [endpoint]}}}
    return ["--name", "job", *cordon.policy(json.dumps(policy))]


def program(server, source):
    """Python with the helpers of workloads/peer.py, aimed at `server`."""
    aim = f"HOST, PORT, TLS = {HOST!r}, {server.port}, {server.secured}\n"
    return aim + PEER + textwrap.dedent(source)


def client(cordon, server, source, **endpoint):
    return cordon.python(program(server, source), *inspected(cordon, server.port, **endpoint))


def start_client(cordon, server, source, **endpoint):
    flags = inspected(cordon, server.port, **endpoint)
    return cordon.start("run", *flags, "--", "python3", "-ISuc", program(server, source))


def read_head(stream):
    head = b""
    while not head.endswith(b"\r\n\r\n") and (line := stream.readline()):
        head += line
    return head


def read_request(stream):
    """As it was on the wire. Empty at the connection's end."""
    request = read_head(stream)
    if length := re.search(rb"(?i)content-length: (\d+)", request):
        return request + stream.read(int(length[1]))
    if b"chunked" in request:
        while (line := stream.readline()) not in (b"0\r\n", b""):
            request += line + stream.read(int(line, 16) + 2)
        request += line
        while line not in (b"\r\n", b""):
            request += (line := stream.readline())
    return request


def reset(peer):
    peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    os.close(peer.detach())


@pytest.fixture
def scripted(serve):
    """scripted(*replies) answers in turn, then with OK. None closes. It keeps the `requests`."""

    def start(*replies, **options):
        pending, requests = list(replies), []

        def handle(peer):
            with peer.makefile("rb") as stream:
                while request := read_request(stream):
                    requests.append(request)
                    if (reply := pending.pop(0) if pending else OK) is None:
                        return
                    peer.sendall(reply)
                    if b"Connection: close" in reply:
                        return

        server = serve(handle, **options)
        server.requests = requests
        return server

    return start


def http_events(cordon):
    return [event for event in cordon.audit("job") if event["class_uid"] == 4002]


def supervisor_mib(cordon):
    status = Path(f"/proc/{cordon.inspect('job')['supervisor_pid']}/status").read_text()
    return int(re.search(r"RssAnon:\s+(\d+)", status)[1]) / 1024


# HTTP/1.1


def test_heads_are_written_afresh_without_their_hop_fields(cordon, scripted, secured):
    reply = b"HTTP/1.1 200 Fine\r\nKeep-Alive: timeout=9\r\nX-A:b\r\nContent-Length: 2\r\n\r\nok"
    server = scripted(reply, **secured)
    source = r"""
        peer = Peer()
        fields = "Connection: x-hop, Upgrade", "X-Hop: 1", "Upgrade: h2c", "X-Kept:  a b "
        peer.send(head("GET /a/./b/../c?q=1", *fields, "TE: gzip, trailers"))
        sys.stdout.buffer.write(peer.head() + peer.read(2))
    """
    result = client(cordon, server, source)
    assert result.stdout == b"HTTP/1.1 200 Fine\r\nX-A: b\r\nContent-Length: 2\r\n\r\nok"
    sent = f"GET /a/c?q=1 HTTP/1.1\r\nHost: {HOST}\r\nX-Kept: a b\r\nTE: trailers\r\n\r\n"
    assert server.requests == [sent.encode()]


def test_each_pipelined_request_is_judged_and_the_connection_survives(cordon, scripted, secured):
    server = scripted(**secured)
    source = r"""
        peer = Peer()
        inner = head("GET /smuggled")
        peer.send(head("GET /1") + post("/2", inner) + head("HEAD /%zz") + head("GET /3?key=hush"))
        for bodiless in (False, False, True, False):
            print(peer.response(bodiless)[0])
    """
    assert client(cordon, server, source, **READ_ONLY).out.split() == ["200", "403", "400", "200"]
    assert [request.split()[1] for request in server.requests] == [b"/1", b"/3?key=hush"]
    assert server.connections == 1
    events = http_events(cordon)
    assert [(e["activity_name"], e["action"]) for e in events] == [
        ("Get", "Allowed"),
        ("Post", "Denied"),
        ("Head", "Denied"),
        ("Get", "Allowed"),
    ]
    assert events[3]["http_request"]["url"] == {
        "scheme": "https" if secured else "http",
        "path": "/3",
    }
    assert events[3]["firewall_rule"]["name"] == "api"
    assert "hush" not in json.dumps(events)


def test_events_are_valid_ocsf(cordon, scripted):
    checker = CHECKOUT.parent / "shared/tools/ocsf-check"
    if not checker.exists():
        pytest.skip(f"there is no {checker}")
    source = rf"""
        for request in (post("/", b'{PING}'), post("/", b"{{}}"), head("PURGE /\xff"), b"?\r\n"):
            Peer().ask(request)
    """
    client(cordon, scripted(), source, **RPC, enforcement="audit")
    events = http_events(cordon)
    assert len(events) == 4
    assert events[0]["unmapped"] == {"protocol": "json-rpc", "operation": "ping"}
    assert {event["disposition"] for event in events} == {"Allowed", "Logged", "Blocked"}
    subprocess.run([checker], input=cordon("audit", "job", "--json").stdout, check=True)


def test_a_request_is_in_the_log_before_the_server_has_it(cordon, serve):
    seen = []

    def handle(peer):
        read_head(peer.makefile("rb"))
        seen.extend(log.read_text() for log in cordon.state.rglob("audit*"))
        peer.sendall(OK)

    client(cordon, serve(handle), 'Peer().ask(head("GET /early"))')
    assert '"path":"/early"' in "".join(seen)


def test_a_request_that_cannot_be_recorded_is_refused(cordon, scripted):
    server = scripted()
    cordon.detach("job", *inspected(cordon, server.port)[2:])
    (log,) = (path for path in cordon.state.rglob("audit.jsonl") if path.stat().st_size)
    limit_file_size(cordon.inspect("job")["supervisor_pid"], log.stat().st_size + 8000)
    answers = cordon.exec("job", f"curl -s '{HOST}:{server.port}/[1-20]'").out
    assert 0 < len(server.requests) < 20
    assert answers.startswith("ok" * len(server.requests))
    assert answers.count("audit_failed") == 20 - len(server.requests)


def test_chunks_and_trailers_pass_both_ways(cordon, scripted, secured):
    chunked = b"Transfer-Encoding: chunked\r\n\r\n"
    server = scripted(
        b"HTTP/1.1 200 OK\r\n" + chunked + b"2\r\nok\r\n0\r\nX-Sum: 2\r\n\r\n", **secured
    )
    source = r"""
        body = b"3;ext=1\r\nabc\r\n0\r\nX-Sum: 1\r\n\r\n"
        print(Peer().ask(head("POST /", "Transfer-Encoding: chunked") + body))
    """
    assert client(cordon, server, source).out == "(200, b'okX-Sum: 2\\r\\n')\n"
    assert server.requests[0].endswith(chunked + b"3\r\nabc\r\n0\r\nX-Sum: 1\r\n\r\n")


def test_responses_without_a_body_keep_the_connection_in_step(cordon, scripted):
    server = scripted(
        b"HTTP/1.1 200 OK\r\nContent-Length: 500\r\n\r\n",
        b"HTTP/1.1 304 Not Modified\r\nContent-Length: 500\r\n\r\n",
        b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 204 No Content\r\n\r\n",
    )
    source = r"""
        peer = Peer()
        peer.send(head("HEAD /") + head("GET /") * 3)
        heads = [peer.head() for _ in range(4)]
        assert [int(one.split()[1]) for one in heads] == [200, 304, 103, 204], heads
        assert b"Content-Length: 500" in heads[0] and b"Link" in heads[2]
        assert peer.response() == (200, b"ok")
    """
    client(cordon, server, source)
    assert server.connections == 1


def test_a_close_delimited_body_and_an_old_client(cordon, scripted, secured):
    server = scripted(*[b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nall of it"] * 2, **secured)
    source = r"""
        peer = Peer()
        assert peer.ask(head("GET /")) == (200, b"all of it")
        peer.send(b"GET / HTTP/1.0\r\n\r\n")
        assert peer.read().endswith(b"Connection: close\r\n\r\nall of it")
    """
    client(cordon, server, source)
    assert f"Host: {HOST}:{server.port}".encode() in server.requests[1]


def test_the_server_decides_on_100_continue_for_a_streamed_body(cordon, serve):
    def handle(peer):
        stream = peer.makefile("rb")
        while head := read_head(stream):
            if b"/no" in head:
                peer.sendall(b"HTTP/1.1 401 No\r\nContent-Length: 0\r\n\r\n")
            else:
                peer.sendall(b"HTTP/1.1 100 Continue\r\nX-From: server\r\n\r\n")
                peer.sendall(OK[:-2] + stream.read(2))

    source = r"""
        peer, fields = Peer(), ("Expect: 100-continue", "Content-Length: 2")
        peer.send(head("PUT /yes", *fields))
        assert b"X-From: server" in peer.head()
        assert peer.ask(b"hi") == (200, b"hi")
        peer.send(head("PUT /no", *fields))
        assert re.match(rb"(?s)HTTP/1.1 401.*Connection: close", peer.read())
    """
    client(cordon, serve(handle), source)


def test_a_body_that_rules_need_is_asked_for_and_sent_whole(cordon, scripted):
    server = scripted()
    source = rf"""
        peer, body = Peer(), b'{PING}'
        peer.send(head("POST /", "Expect: 100-continue", "Transfer-Encoding: chunked", JSON))
        assert peer.head().startswith(b"HTTP/1.1 100")
        chunks = b"".join(b"1\r\n%c\r\n" % byte for byte in body)
        assert peer.ask(chunks + b"0\r\n\r\n") == (200, b"ok")
        status, refusal = peer.ask(post("/", body.replace(b"ping", b"drop")))
        assert json.loads(refusal)["id"] == 1 and "error" in json.loads(refusal)
        assert peer.ask(post("/", body + b" " * (5 << 20)))[0] == 413
        assert peer.ask(post("/", body + b" " * (3 << 20))) == (200, b"ok")
    """
    client(cordon, server, source, **RPC)
    assert [len(request) >> 20 for request in server.requests] == [0, 3]
    assert server.requests[0].endswith(f"Content-Length: {len(PING)}\r\n\r\n{PING}".encode())
    assert b"Expect" not in server.requests[0]


def test_an_early_response_reaches_a_client_that_is_still_sending(cordon, serve, secured):
    def handle(peer):
        read_head(peer.makefile("rb"))
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or its own reset overtakes it
        peer.sendall(b"HTTP/1.1 413 No\r\nContent-Length: 2\r\nConnection: close\r\n\r\nno")

    source = r"""
        peer = Peer()
        for _ in range(2):
            assert peer.ask(post("/", bytes(32 << 20))) == (413, b"no")
    """
    client(cordon, serve(handle, **secured), source)


def test_an_upstream_that_closes_while_idle_is_dialled_again(cordon, serve, secured):
    def handle(peer):
        read_request(peer.makefile("rb"))
        peer.sendall(OK)

    source = r"""
        peer = Peer()
        for _ in range(3):
            assert peer.ask(post("/", b"x")) == (200, b"ok")
            time.sleep(0.3)
    """
    client(cordon, server := serve(handle, **secured), source)
    assert server.connections == 3


def test_only_an_idempotent_request_is_repeated_when_it_crosses_a_close(cordon, scripted):
    server = scripted(OK, None, OK, None)
    source = r"""
        peer = Peer()
        assert peer.ask(head("GET /1")) == peer.ask(head("GET /2")) == (200, b"ok")
        peer.send(post("/3", b"x"))
        assert peer.read() == b""
    """
    client(cordon, server, source)
    assert [request.split()[1] for request in server.requests] == [b"/1", b"/2", b"/2", b"/3"]


def test_a_half_close_reaches_the_server_and_the_answer_comes_back(cordon, serve):
    def handle(peer):
        peer.makefile("rb").read()
        peer.sendall(OK)

    source = r"""
        peer = Peer()
        peer.send(head("GET /"))
        peer.socket.shutdown(socket.SHUT_WR)
        assert peer.response() == (200, b"ok") and peer.read() == b""
    """
    client(cordon, serve(handle), source)


def test_a_request_sent_just_before_the_workload_ends_arrives(cordon, scripted):
    server = scripted()
    client(cordon, server, 'Peer().send(post("/last", bytes(300_000)))')
    assert eventually(lambda: server.requests, "the request")[0].endswith(bytes(300_000))


@pytest.mark.parametrize(
    ("request_", "status", "code"),
    [
        (
            'head("POST /", "Content-Length: 1", "Transfer-Encoding: chunked")',
            400,
            "http_malformed",
        ),
        ('head("GET /").replace(b"\\r\\n", b"\\n")', 400, "http_malformed"),
        ('head("GET /", "Connection: host")', 400, "http_malformed"),
        ('head("POST /", "Transfer-Encoding: chunked") + b"z\\r\\n"', 400, "http_malformed"),
        ('head("GET /", "X: " + "a" * 70000)', 431, "http_too_large"),
        ('head("GET /").replace(b"server", b"other")', 403, "host_mismatch"),
        ('head("GET http://other.example.test/")', 403, "host_mismatch"),
        ('head(f"CONNECT {HOST}:22")', 403, "upgrade_refused"),
        ('head("GET /", "Connection: upgrade", "Upgrade: SPDY/3.1")', 403, "upgrade_refused"),
    ],
)
def test_bad_input_is_refused_with_its_cause(cordon, scripted, request_, status, code):
    server = scripted()
    source = f"""
        status, body = Peer().ask({request_})
        print(status, json.loads(body)["error"]["code"], Peer().ask(head("GET /fine"))[0])
    """
    assert client(cordon, server, source).out == f"{status} {code} 200\n"
    assert [request.split()[1] for request in server.requests] == [b"/fine"]


def test_the_tls_server_name_must_agree(cordon, scripted, certificate):
    server = scripted(certificate=certificate)
    source = r"""
        status, body = Peer(name="other.example.test").ask(head("GET /"))
        assert status == 403 and b"host_mismatch" in body
        assert Peer(name=HOST.upper()).ask(head("GET /"))[0] == 200
    """
    client(cordon, server, source)
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (None, "without a response"),
        (b"SSH-2.0-OpenSSH\r\n", "malformed HTTP"),
        (b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n", "Content-Length"),
        (b"HTTP/1.1 101 OK\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n", "unasked"),
    ],
)
def test_an_upstream_failure_is_a_502_with_the_cause(cordon, scripted, reply, cause):
    source = r"""
        peer = Peer()
        print(*peer.ask(head("GET /")))
        assert peer.ask(head("GET /")) == (200, b"ok")
    """
    assert re.match(f"502 .*upstream_failed.*{cause}", client(cordon, scripted(reply), source).out)


def test_an_upstream_is_verified_whenever_the_client_spoke_tls(cordon, serve, scripted, tmp_path):
    untrusted = scripted(certificate=Certificate.create(tmp_path))
    plain = serve(lambda peer: (peer.recv(4096), peer.sendall(b"HTTP/1.1 400 No\r\n\r\n")))
    plain.secured = True  # as the client believes
    for server, code in ((untrusted, "upstream_untrusted"), (plain, "upstream_tls_failed")):
        out = client(cordon, server, 'print(*Peer().ask(head("GET /")))').out
        assert re.match(f"502 .*{code}", out)
        cordon("rm", "--force", "job", code=None)
    assert untrusted.requests == []


def test_a_refused_host_gets_a_403_over_tls_once_there_is_an_authority(cordon, low_ports):
    script = "curl -s -w '%{http_code}' $VERSION https://other.example.test/"
    for version in ("--http1.1", "--http2"):
        out = cordon.sh(script, "--env", f"VERSION={version}", *inspected(cordon, 8443)[2:]).out
        assert "--allow other.example.test" in out
        assert out.endswith("403")


# Streams, aborts and slow peers

EVENTS = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"


@pytest.mark.parametrize("version", ["--http1.1", "--http2"])
def test_events_pass_at_once_and_a_client_that_leaves_is_noticed(
    cordon, serve, certificate, version
):
    events, left = queue.Queue(), threading.Event()

    def handle(peer):
        read_head(peer.makefile("rb"))
        peer.sendall(EVENTS)
        while event := events.get(timeout=30):
            peer.sendall(b"%x\r\n%s\r\n" % (len(event), event))
        try:
            peer.recv(1)
        finally:
            left.set()

    server = serve(handle, certificate=certificate)
    cordon.detach("job", *inspected(cordon, server.port)[2:])
    script = f"echo $$; exec curl -sSN {version} https://{HOST}:{server.port}/"
    curl = cordon.start("exec", "job", "--", "sh", "-c", script)
    pid = int(read_line(curl))
    for event in ("data: 1\n", "data: 2\n"):
        events.put(event.encode())
        assert read_line(curl) == event
    events.put(None)
    assert not left.wait(0.2)
    cordon.exec("job", f"kill {pid}")
    assert left.wait(10)


@pytest.mark.parametrize("version", ["--http1.0 --no-alpn", "--http1.1", "--http2"])
@pytest.mark.parametrize(
    "start", [EVENTS + b"4\r\npart\r\n", b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\npart"]
)
def test_a_response_that_is_cut_short_stays_so(cordon, serve, certificate, version, start):
    server = serve(lambda peer: (peer.recv(4096), peer.sendall(start)), certificate=certificate)
    script = f"curl -sSN {version} https://{HOST}:{server.port}/"
    result = cordon.sh(script, *inspected(cordon, server.port), code=None)
    assert result.code in (18, 56, 92), result
    assert result.out == "part" or version == "--http2"  # curl drops what came with the reset


@pytest.mark.parametrize("allowed", [False, True])
@pytest.mark.parametrize("version", ["--http1.1", "--http2"])
def test_disabling_a_provider_ends_what_needed_it(cordon, serve, certificate, version, allowed):
    more = threading.Event()

    def handle(peer):
        read_head(peer.makefile("rb"))
        peer.sendall(EVENTS + b"2\r\n1\n\r\n")
        more.wait(30)
        peer.sendall(b"2\r\n2\n\r\n0\r\n\r\n")

    server = serve(handle, certificate=certificate)
    add = "provider", "add", "api", "--host", f"{HOST}:{server.port}", "--from-env", "KEY"
    cordon(*add, env={"KEY": "a-secret-of-some-length"})
    cordon.detach("job", "--provider", "api", *["--allow", f"{HOST}:{server.port}"] * allowed)
    curl = f"exec curl -sSN {version} https://{HOST}:{server.port}/"
    scripts = f'{curl} -H "X-Key: $KEY"', curl
    keyed, keyless = (cordon.start("exec", "job", "--", "sh", "-c", one) for one in scripts)
    assert read_line(keyed) == read_line(keyless) == "1\n"
    cordon("provider", "disable", "api")
    assert cordon.finish(keyed, code=None).code in (56, 92)
    more.set()
    assert cordon.finish(keyless, code=None).out == ("2\n" if allowed else "")


def test_a_plain_tunnel_refuses_a_placeholder(cordon, scripted):
    server = scripted()
    add = "provider", "add", "api", "--host", "other.example.test", "--from-env", "KEY"
    cordon(*add, env={"KEY": "a-secret-of-some-length"})
    curl = f"curl -s -o /dev/null -w '%{{http_code}} ' {HOST}:{server.port}"
    flags = "--provider", "api", "--allow", f"{HOST}:{server.port}"
    assert cordon.sh(f'{curl} -H "X-Key: $KEY"; {curl}', *flags).out == "403 200 "
    assert len(server.requests) == 1


def test_a_reset_within_a_close_delimited_body_is_no_end(cordon, serve):
    def handle(peer):
        peer.recv(4096)
        peer.sendall(b"HTTP/1.1 200 OK\r\n\r\npart")
        reset(peer)

    server = serve(handle)
    result = cordon.sh(f"curl -sSN {HOST}:{server.port}", *inspected(cordon, server.port), code=56)
    assert result.out == "part"


def test_an_upload_that_is_cut_short_stays_so(cordon, serve):
    endings = queue.Queue()

    def handle(peer):
        received = b""
        try:
            while data := peer.recv(4096):
                if (received := received + data).endswith(b"part\r\n"):
                    peer.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
            endings.put(received)
        except ConnectionResetError:
            endings.put("reset")

    source = r"""
        peer = Peer()
        peer.send(head("PUT /", "Transfer-Encoding: chunked") + b"4\r\npart\r\n")
        peer.head()
        peer.socket.shutdown(socket.SHUT_WR)
        try:  # If the sandbox ended first, the connection would just be closed with the rest.
            peer.read()
        except ConnectionResetError:
            pass
    """
    client(cordon, serve(handle), source)
    assert endings.get(timeout=10) == "reset"


@pytest.mark.parametrize("version", ["--http1.1", "--http2"])
def test_a_stalled_reader_holds_back_its_peer_and_nobody_else(cordon, serve, certificate, version):
    size, sent, go = 128 << 20, [0], threading.Event()

    def handle(peer):
        stream = peer.makefile("rb")
        head = read_head(stream)
        if b"/down" in head:
            peer.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % size)
            while sent[0] < size:
                peer.sendall(bytes(1 << 20))
                sent[0] += 1 << 20
            return
        if b"/up" in head:
            go.wait(30)
            assert len(stream.read(size)) == size
        peer.sendall(OK)

    server = serve(handle, certificate=certificate)
    os.truncate(cordon.write("bulk", b""), size)
    cordon.detach("job", *inspected(cordon, server.port)[2:])
    curl = f"curl -sS {version} -H Expect: https://{HOST}:{server.port}"
    down = cordon.start(
        "exec", "job", "--", "sh", "-c", f"exec 3<&0; {curl}/down | (read -r _ <&3; wc -c)"
    )
    up = cordon.start("exec", "job", "--", "sh", "-c", f"{curl}/up -T bulk")
    eventually(lambda: sent[0] > 0 and server.connections == 2, "both transfers to start")
    before = supervisor_mib(cordon)
    time.sleep(1)
    assert sent[0] < size * 3 / 4  # tcp_rmem may let each socket on the way take 32 MiB
    assert supervisor_mib(cordon) - before < 8 or cordon.is_sanitized()
    assert cordon.exec("job", f"{curl}/other").out == "ok"
    go.set()
    assert cordon.finish(up).out == "ok"
    assert int(cordon.finish(down, input=b"\n").out) == size


def test_stalled_requests_time_out_but_a_quiet_response_does_not(cordon, serve):
    if not cordon.account.is_root and os.getuid() == 0:
        pytest.skip("it takes half a minute, so once is enough")
    done = threading.Event()

    def handle(peer):
        stream = peer.makefile("rb")
        while read_request(stream):
            peer.sendall(OK[:-1])
            done.wait(50)
            peer.sendall(OK[-1:])

    source = rf"""
        quiet, idle, in_head, in_body = (Peer() for _ in range(4))
        ping = post("/", b'{PING}')
        quiet.send(ping)
        in_head.send(ping[:20])
        in_body.send(ping[:-1])
        print(in_head.response()[0], in_body.response()[0])
        print(quiet.response()[0], idle.ask(ping)[0])
    """
    child = start_client(cordon, serve(handle), source, **RPC)
    assert read_line(child) == "408 408\n"
    done.set()
    assert cordon.finish(child).out == "200 200\n"


# HTTP/2


@pytest.fixture
def nginx(cordon, certificate):
    """Ports by what they speak. Files in the project are served, and can be PUT."""
    ports = {name: free_port() for name in ("h1", "h2", "h2c")}
    listen = f"{ports['h1']} ssl", f"{ports['h2']} ssl http2", f"{ports['h2c']} http2"
    site = f"""
        root {cordon.project};
        dav_methods PUT;
        client_max_body_size 0;
        add_header X-Seen "$server_protocol $http_cookie" always;
    """
    start_nginx(cordon, listen, site, certificate)
    return ports


@pytest.mark.parametrize(
    ("option", "upstream", "versions"),
    [
        ("--http1.1", "h1", "1.1 HTTP/1.1"),
        ("--http1.1", "h2", "1.1 HTTP/2.0"),
        ("--http2", "h1", "2 HTTP/1.1"),
        ("--http2", "h2", "2 HTTP/2.0"),
        ("--http2-prior-knowledge", "h2c", "2 HTTP/2.0"),
    ],
)
def test_every_pairing_carries_bulk_and_many_requests(cordon, nginx, option, upstream, versions):
    bulk = random.Random(1).randbytes(12 << 20)
    cordon.write("bulk", bulk)
    url = f"{'http' if upstream == 'h2c' else 'https'}://{HOST}:{nginx[upstream]}"
    script = f"""
        curl="curl -sSf {option}"
        $curl -T bulk {url}/sized
        $curl -T - {url}/unsized < bulk
        for name in sized unsized; do $curl {url}/$name | sha256sum; done
        report='%{{http_version}} %header{{x-seen}} %header{{content-length}}'
        $curl -I -o /dev/null -w "$report" -H 'Cookie: a=1' {url}/bulk
    """
    lines = cordon.sh(script, *inspected(cordon, nginx[upstream])).out.splitlines()
    assert lines == [f"{hashlib.sha256(bulk).hexdigest()}  -"] * 2 + [f"{versions} a=1 {len(bulk)}"]

    cordon("rm", "--force", "job", code=None)
    load = f"h2load -n 2500 -c 2 -m 50 {'--h1' if option == '--http1.1' else ''} {url}/README"
    assert "2500 2xx" in cordon.sh(load, *inspected(cordon, nginx[upstream])).out
    assert len(http_events(cordon)) == 2500


def test_a_refused_stream_leaves_its_neighbours_alone(cordon, nginx):
    cordon.write("bulk", bytes(4 << 20))
    url = f"https://{HOST}:{nginx['h2']}"
    report = "-s -o /dev/null -w '%{http_code} %{num_connects}\\n'"
    script = f"curl {report} -T bulk {url}/new --next {report} {url}/README"
    flags = inspected(cordon, nginx["h2"], **READ_ONLY)
    assert cordon.sh(script, *flags).out == "403 1\n200 0\n"


def test_trailers_cross_between_the_versions(cordon, scripted, certificate):
    port = free_port()
    key = cordon.write(cordon.outside / "key.pem", certificate.key.read_text())
    root = cordon.outside / "root.pem"
    cordon.spawn(
        ["/usr/sbin/nghttpd", "-a127.0.0.1", "--trailer=grpc-status: 0", str(port), key, root]
    )
    eventually(lambda: is_listening(port), "nghttpd")
    script = f"""
        nghttp -v https://{HOST}:{port}/README | grep -c 'recv.*grpc-status: 0'
        curl -s --http1.1 --raw https://{HOST}:{port}/README
    """
    out = cordon.sh(script, *inspected(cordon, port)[2:]).out
    assert out == "1\n6\r\nhello\n\r\n0\r\ngrpc-status: 0\r\n\r\n"

    server = scripted(EVENTS + b"2\r\nok\r\n0\r\nX-Sum: 2\r\n\r\n", certificate=certificate)
    fields = "-H 'te: trailers' -H 'cookie: a=1' -H 'cookie: b=2' --trailer 'x-sum: 1'"
    script = f"nghttp -v --no-content-length -d README {fields} https://{HOST}:{server.port}/"
    assert re.search("recv.*x-sum: 2", cordon.sh(script, *inspected(cordon, server.port)).out)
    for part in (b"te: trailers\r\n", b"cookie: a=1; b=2\r\n", b"hello\n\r\n0\r\nx-sum: 1\r\n\r\n"):
        assert part in server.requests[0]


def test_a_body_of_no_stated_length_is_judged_in_http2_too(cordon, scripted, certificate):
    server = scripted(certificate=certificate)
    cordon.write("ping", PING)
    cordon.write("drop", PING.replace("ping", "drop"))
    url = f"https://{HOST}:{server.port}"
    send = f"nghttp --no-content-length -H 'content-type: application/json' {url}"
    script = f"{send} -d drop; {send} -d ping -H ':method: GET'; {send} -d ping"
    assert cordon.sh(script, *inspected(cordon, server.port, **RPC)).out.endswith("ok")
    assert [request[:4] + request[-len(PING) :] for request in server.requests] == [
        b"POST" + PING.encode()
    ]


def test_a_grpc_call_is_refused_in_its_own_terms(cordon, nginx):
    script = f"nghttp -v -d README -H 'content-type: application/grpc' https://{HOST}:{nginx['h2']}/a.B/C"
    out = cordon.sh(script, *inspected(cordon, nginx["h2"], **READ_ONLY)).out
    assert re.search("grpc-status: 7\n.*grpc-message: cordon: .*revision 1", out)
    assert "recv DATA" not in out


def test_http2_floods_hold_little_memory_and_nobody_else_up(cordon, nginx):
    server = SimpleNamespace(port=nginx["h2c"], secured=False)
    source = r"""
        def frame(kind, flags, stream, payload=b""):
            return struct.pack(">IBI", len(payload) << 8 | kind, flags, stream) + payload

        get = b"\x82\x86\x84\x01%c%s" % (len(HOST), HOST.encode())
        ping = lambda n: frame(6, 0, 0, bytes(8))
        cancel = lambda n: frame(1, 5, n, get) + frame(3, 0, n, struct.pack(">I", 8))
        endless = lambda n: frame(1, 0, 1, get) if n == 1 else frame(9, 0, 1, b"\0\1x\1y" * 100)
        for flood in (ping, cancel, endless):
            peer = Peer()
            peer.socket.settimeout(2)
            with contextlib.suppress(OSError):
                peer.send(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(4, 0, 0))
                peer.send(b"".join(flood(n) for n in range(1, 40001, 2)))
            print("flooded")
            input()
    """
    child = start_client(cordon, server, source)
    sizes = []
    for _ in range(3):
        assert read_line(child) == "flooded\n"
        sizes.append(supervisor_mib(cordon))
        curl = f"curl -sS --http2-prior-knowledge {HOST}:{server.port}/README"
        assert cordon.exec("job", curl).out == "hello\n"
        child.stdin.write(b"\n")
    cordon.finish(child)
    assert max(sizes) < 16 or cordon.is_sanitized()


# WebSocket


def websocket_echo(received):
    def handle(peer):
        stream = peer.makefile("rb")
        received.append(read_head(stream))
        peer.sendall(
            b"HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n\x81\2hi"
        )
        while start := stream.read(2):
            extended = stream.read({126: 2, 127: 8}.get(start[1] & 127, 0))
            mask = stream.read(4)
            data = stream.read(int.from_bytes(extended, "big") or start[1] & 127)
            received.append((start[0], bytes(byte ^ mask[i % 4] for i, byte in enumerate(data))))
            peer.sendall(bytes([start[0], start[1] & 127]) + extended + received[-1][1])

    return handle


def test_a_websocket_carries_messages_both_ways(cordon, serve, secured):
    received = []
    source = r"""
        peer = Peer()
        peer.upgrade()
        assert peer.frame() == (0x81, b"hi")
        peer.send(masked(0x01, b"in ") + masked(0x89, b"ping") + masked(0x80, b"parts"))
        assert peer.frame() == (0x89, b"ping") and peer.frame() == (0x81, b"in parts")
        peer.send(masked(0x82, bytes(range(256)) * 1200))
        assert peer.frame() == (0x82, bytes(range(256)) * 1200)
        peer.send(masked(0x88, b"\x03\xe8"))
        assert peer.frame() == (0x88, b"\x03\xe8")
    """
    client(cordon, serve(websocket_echo(received), **secured), source, protocol="websocket")
    assert b"deflate" not in received[0]


@pytest.mark.parametrize(
    ("frame", "status"), [('masked(0x81, b"write")', 1008), ('b"\\x81\\5write"', 1002)]
)
def test_a_refused_or_malformed_message_closes_the_websocket(cordon, serve, frame, status):
    received = []
    source = f"""
        peer = Peer()
        peer.upgrade()
        peer.frame()
        peer.send({frame})
        kind, data = peer.frame()
        assert kind == 0x88 and b"cordon: " in data and peer.read() == b""
        print(int.from_bytes(data[:2], "big"))
    """
    server = serve(websocket_echo(received))
    assert int(client(cordon, server, source, protocol="websocket", **READ_ONLY).out) == status
    assert eventually(lambda: received[1:], "a Close") == [(0x88, status.to_bytes(2, "big"))]
    assert [event["action"] for event in http_events(cordon)] == ["Allowed", "Denied"]


@pytest.mark.parametrize(
    ("before", "after", "answer"),
    [
        ([], ["aside"], "0x81"),
        (["aside"], ["aside"], "0x81"),
        (["here"], ["here"], "0x88"),
        (["aside", "here"], ["here"], "0x88"),
    ],
)
def test_a_websocket_is_held_to_the_types_that_a_revision_leaves(
    cordon, serve, before, after, answer
):
    """Only a read-only type whose secret could go with the upgrade stops a message."""
    server = serve(websocket_echo([]))
    endpoint = {"host": HOST, "port": server.port, "protocol": "rest"}
    for name, path in ("aside", "/aside/**"), ("here", "/**"):
        endpoints = [endpoint | {"rules": [{"allow": {"method": "GET", "path": path}}]}]
        kind = {"secrets": [{"variables": [name.upper()]}], "endpoints": endpoints}
        cordon.write(cordon.config / f"providers/{name}.yaml", json.dumps(kind))
        cordon("provider", "add", name, "--type", name, "--from-stdin", input=name.encode() * 4)

    def policy(rule, providers):
        rules = {rule: {"endpoints": [endpoint | {"access": "full"}]}}
        return cordon.policy(json.dumps({"network_policies": rules, "providers": providers}))

    source = f"""
        peer = Peer()
        peer.upgrade()
        greeting = peer.frame()
        if {answer} == 0x81:
            peer.send(masked(0x81, b"early"))
            assert peer.frame() == (0x81, b"early")
        print(greeting)
        input()
        peer.send(masked(0x81, b"write"))
        print(hex(peer.frame()[0]))
    """
    cordon.detach("job", *policy("first", before))
    child = cordon.start("exec", "job", "--", "python3", "-ISuc", program(server, source))
    assert "hi" in read_line(child)
    cordon("policy", "set", "job", policy("second", after)[1])
    child.stdin.write(b"\n")
    assert read_line(child).strip() == answer


def test_the_summary_tells_a_closed_websocket_from_a_refused_upgrade(cordon, serve):
    source = """
        peer = Peer()
        peer.upgrade()
        peer.frame()
        peer.send(masked(0x81, b"write"))
        peer.frame()
        Peer().ask(head("GET /plain"))
    """
    summary = client(cordon, serve(websocket_echo([])), source, protocol="websocket", **READ_ONLY)
    assert summary.err.count("refused the rest of the WebSocket to ") == 1
    assert summary.err.count("refused GET ") == 1


@pytest.mark.parametrize(
    ("fields", "status"),
    [
        (["Upgrade: foo", "Connection: upgrade"], 403),
        (["Upgrade: foo"], 200),
        (["X-HTTP-Method-Override: DELETE"], 403),
        (["X-HTTP-Method-Override: DELETE", "Connection: x-http-method-override"], 200),
    ],
)
def test_explain_agrees_with_the_proxy(cordon, scripted, fields, status):
    server = scripted()
    source = f'print(Peer().ask(head("GET /", *{fields}))[0])'
    assert int(client(cordon, server, source, **READ_ONLY).out) == status
    flags = inspected(cordon, server.port, **READ_ONLY)[2:] + [f"--header={x}" for x in fields]
    said = cordon("policy", "explain", "--json", *flags, f"http://{HOST}:{server.port}/", code=None)
    assert said.json().get("status", 200) == status
