"""The way out. Every name is pinned to loopback, where a server of the test's own listens."""

import hashlib
import json
import random
import select
import socket
import struct
import threading
import time

import pytest

from harness.cordon import eventually, read_line
from harness.servers import echo

ALLOWED, OTHER, SIX = "api.example.test", "other.example.test", "six.example.test"
CURL_CANNOT_CONNECT = 7


@pytest.fixture(autouse=True)
def pins(cordon):
    names = [ALLOWED, OTHER, "a.b.example.test", "example.test", "xn--bcher-kva.example.test"]
    cordon.pin({**dict.fromkeys(names, "127.0.0.1"), SIX: "::1"})


def allow(server, host=ALLOWED):
    return ["--allow", f"{host}:{server.port}"]


def curl(server, host=ALLOWED):
    return f"curl -sSf {host}:{server.port}/hello"


def endpoint(cordon, server, host=ALLOWED, **more):
    rule = {"endpoints": [{"host": host, "port": server.port}], **more}
    return cordon.policy(json.dumps({"network_policies": {"mine": rule}}))


def client(cordon, server, source, **options):
    """Runs Python in a sandbox that may reach `server`, whose address is ADDRESS."""
    header = f"import errno, os, select, socket, sys\nADDRESS = {ALLOWED!r}, {server.port}\nif 1:"
    return cordon.python(header + source, *allow(server), **options)


def test_nothing_is_reachable_by_default(cordon, website):
    site = website()
    for host in (ALLOWED, "127.0.0.1", "localhost", "host.cordon.internal"):
        cordon.sh(curl(site, host), code=CURL_CANNOT_CONNECT)
    assert site.connections == 0
    assert cordon.sh(curl(site), *allow(site)).out == "hello\n"


def test_one_host_answers_and_a_second_is_refused_with_the_reason(cordon, website):
    site = website()
    script = f"{curl(site)}; {curl(site, OTHER)} 2>/dev/null"
    result = cordon.sh(script, "--name", "job", *allow(site), code=CURL_CANNOT_CONNECT)
    assert result.out == "hello\n"
    assert site.connections == 1

    assert f"--allow {OTHER}:{site.port}" in result.err
    assert "revision 1" in result.err
    assert ALLOWED not in result.err
    events = [e for e in cordon.audit("job") if "dst_endpoint" in e]
    assert [(e["dst_endpoint"]["hostname"], e["action"]) for e in events] == [
        (ALLOWED, "Allowed"),
        (OTHER, "Denied"),
    ]
    assert events[1]["status_detail"] in result.err
    assert events[1]["actor"]["process"]["file"]["path"] == "/usr/bin/curl"


def test_another_port_of_an_allowed_host_is_refused(cordon, website):
    site, other = website(), website()
    cordon.sh(f"{curl(site)}; {curl(other)}", *allow(site), code=CURL_CANNOT_CONNECT)
    assert (site.connections, other.connections) == (1, 0)


def test_an_empty_list_allows_nothing(cordon, website):
    site = website()
    cordon.sh(curl(site), *endpoint(cordon, site, binaries=[]), code=CURL_CANNOT_CONNECT)
    cordon.sh(curl(site), *endpoint(cordon, site))


def test_a_repeated_refusal_is_summarized_once(cordon, website):
    site = website()
    result = cordon.sh(f"for n in $(seq 20); do {curl(site)} 2>/dev/null || :; done")
    assert len(result.err.splitlines()) <= 3
    assert "20" in result.err.replace(str(site.port), "")


@pytest.mark.usefixtures("low_ports")
def test_a_bare_host_means_ports_80_and_443(cordon, website, certificate):
    website(port=80)
    website(port=443, certificate=certificate)
    cordon.write("ca.pem", certificate.file.read_bytes())
    script = f"curl -sSf --cacert ca.pem http://{ALLOWED}/hello https://{ALLOWED}/hello"
    assert cordon.sh(script, "--allow", ALLOWED).out == "hello\nhello\n"
    cordon.sh(curl(website()), "--allow", ALLOWED, code=CURL_CANNOT_CONNECT)


@pytest.mark.usefixtures("low_ports")
def test_a_refusal_on_port_80_is_a_403_that_explains(cordon, website):
    site = website(port=80)
    answer = cordon.sh(f"curl -si {OTHER}/hello", "--allow", ALLOWED).out
    assert answer.startswith("HTTP/1.1 403")
    assert f"--allow {OTHER}" in answer
    assert "revision" in answer
    assert site.connections == 0


@pytest.mark.usefixtures("low_ports")
def test_a_refusal_on_port_443_reaches_nobody(cordon, website, certificate):
    site = website(port=443, certificate=certificate)
    result = cordon.sh(f"! curl -skf https://{OTHER}/hello", "--allow", ALLOWED)
    assert f"--allow {OTHER}" in result.err
    assert site.connections == 0


def test_spellings_of_a_name_are_one_name(cordon, website):
    site = website()
    cordon.sh(curl(site, "API.Example.TEST."), *allow(site))
    cordon.sh(curl(site), *allow(site, "API.Example.TEST."))
    cordon.sh(curl(site, "bücher.example.test"), *allow(site, "xn--bcher-kva.example.test"))


@pytest.mark.parametrize(
    ("pattern", "reached"),
    [("*.example.test", [ALLOWED]), ("**.example.test", [ALLOWED, "a.b.example.test"])],
)
def test_wildcards(cordon, website, pattern, reached):
    site = website()
    cordon.detach("job", *endpoint(cordon, site, pattern))
    hosts = [ALLOWED, "a.b.example.test", "example.test"]
    assert [h for h in hosts if cordon.exec("job", curl(site, h), code=None).code == 0] == reached


def test_an_ipv6_upstream(cordon, website):
    site = website(address="::1")
    assert cordon.sh(curl(site, SIX), *allow(site, SIX)).out == "hello\n"


def test_a_dual_stack_socket_gets_out(cordon, serve):
    source = """
        peer = socket.socket(socket.AF_INET6)
        address = "::ffff:" + socket.gethostbyname(ADDRESS[0]), ADDRESS[1]
        peer.connect(address)
        assert peer.getpeername()[:2] == address
        peer.sendall(b"x")
        assert peer.recv(1) == b"x"
    """
    client(cordon, serve(echo), source)


@pytest.mark.parametrize("blocking", [True, False])
def test_a_socket_reports_the_address_that_was_dialled(cordon, serve, blocking):
    source = f"""
        address = socket.gethostbyname(ADDRESS[0]), ADDRESS[1]
        peer = socket.socket()
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        peer.setblocking({blocking})
        assert peer.connect_ex(address) in (0, errno.EINPROGRESS)
        select.select([], [peer], [])
        assert peer.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) == 0
        assert peer.getpeername() == address, peer.getpeername()
        assert os.get_blocking(peer.fileno()) == {blocking}
        assert peer.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
    """
    client(cordon, serve(echo), source)


def test_an_allowed_port_where_nothing_listens_refuses(cordon, serve):
    server = serve(echo)
    server.close()
    client(cordon, server, " assert socket.socket().connect_ex(ADDRESS) == errno.ECONNREFUSED")


def test_a_server_may_speak_first(cordon, serve):
    server = serve(lambda peer: peer.sendall(b"220 ready\r\n"))
    source = " sys.stdout.buffer.write(socket.create_connection(ADDRESS).makefile('rb').read())"
    assert client(cordon, server, source).stdout == b"220 ready\r\n"


def test_bulk_data_and_a_half_close_pass(cordon, serve):
    data = random.Random(2).randbytes(16 << 20)
    cordon.write("data", data)

    def reflect(peer):
        peer.sendall(peer.makefile("rb").read())

    source = """
        import hashlib
        peer = socket.create_connection(ADDRESS)
        peer.sendfile(open("data", "rb"))
        peer.shutdown(socket.SHUT_WR)
        print(hashlib.sha256(peer.makefile("rb").read()).hexdigest())
    """
    assert client(cordon, serve(reflect), source).out.strip() == hashlib.sha256(data).hexdigest()


def test_what_was_sent_just_before_the_end_arrives(cordon, serve):
    received = []
    server = serve(lambda peer: received.append(len(peer.makefile("rb").read())))
    client(cordon, server, " socket.create_connection(ADDRESS).sendall(bytes(1 << 20))")
    assert eventually(lambda: received, "the upload") == [1 << 20]


def test_a_stream_passes_at_once_and_an_abort_stays_an_abort(cordon, serve):
    proceed = threading.Event()

    def stream(peer):
        peer.recv(4096)
        peer.sendall(b"HTTP/1.0 200 OK\r\n\r\nfirst\n")
        proceed.wait(30)
        time.sleep(0.3)
        peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        peer.close()

    server = serve(stream)
    run = cordon.start("run", *allow(server), "--", "curl", "-sN", f"{ALLOWED}:{server.port}")
    assert read_line(run) == "first\n"
    proceed.set()
    cordon.finish(run, code=56)  # a failure to receive, where a clean end would give 0


def test_many_connections_at_once(cordon, serve):
    source = """
        peers = [socket.create_connection(ADDRESS) for _ in range(200)]
        for number, peer in enumerate(peers):
            peer.sendall(b"%03d" % number)
        assert [int(peer.recv(3)) for peer in peers] == list(range(200))
    """
    client(cordon, serve(echo), source)


def test_the_server_name_must_be_the_destination(cordon, website, certificate):
    site = website(certificate=certificate)
    cordon.write("ca.pem", certificate.file.read_bytes())
    fetch = f"curl -sSf --cacert ca.pem --connect-to ::{ALLOWED}: https://{{}}:{site.port}/hello"
    cordon.sh(fetch.format(ALLOWED), *allow(site))
    assert OTHER in cordon.sh(f"! {fetch.format(OTHER)} 2>/dev/null", *allow(site)).err
    assert len(site.requests) == 1


def test_the_host_header_must_be_the_destination(cordon, website):
    site = website()
    cordon.sh(f"{curl(site)} -H 'Host: {ALLOWED.upper()}'", *allow(site))
    assert OTHER in cordon.sh(f"! {curl(site)} -H 'Host: {OTHER}' 2>/dev/null", *allow(site)).err
    assert len(site.requests) == 1


@pytest.mark.parametrize(
    "pieces",
    [
        ["G", "ET /bad HTTP/1.1\r\nHo", f"st: {OTHER}\r\n\r\n"],
        [f"GET /bad HTTP/1.1\r\nHost: {ALLOWED}\r\nHost: {OTHER}\r\n\r\n"],
        [f"GET http://{OTHER}/bad HTTP/1.1\r\nHost: {ALLOWED}\r\n\r\n"],
        [
            f"GET /hello HTTP/1.1\r\nHost: {ALLOWED}\r\n\r\n"
            f"GET /bad HTTP/1.1\r\nHost: {OTHER}\r\n\r\n"
        ],
        [
            f"POST /bad HTTP/1.1\r\nHost: {ALLOWED}\r\nContent-Length: 5\r\n"
            "Transfer-Encoding: chunked\r\n\r\n0\r\n\r\n"
        ],
    ],
    ids=["in pieces", "two hosts", "absolute target", "pipelined", "ambiguous framing"],
)
def test_no_shape_of_request_hides_another_host(cordon, website, pieces):
    site = website()
    source = f"""
        import time
        peer = socket.create_connection(ADDRESS)
        for piece in {pieces!r}:
            peer.sendall(piece.encode())
            time.sleep(0.05)
        try:
            peer.shutdown(socket.SHUT_WR)
            peer.makefile("rb").read()
        except OSError:
            pass
    """
    client(cordon, site, source)
    assert not [path for _, path in site.requests if path.endswith("/bad")]
    direct = f"import socket\nADDRESS = '127.0.0.1', {site.port}\nif 1:{source}"
    cordon.command(["python3", "-Ic", direct])
    assert [path for _, path in site.requests if path.endswith("/bad")]


def test_binaries_limit_who_may_connect(cordon, website):
    site = website()
    cordon.detach("job", *endpoint(cordon, site, binaries=[{"path": "/usr/bin/curl"}]))
    assert cordon.exec("job", curl(site)).out == "hello\n"
    cordon.exec("job", "cp /usr/bin/curl /tmp/curl")
    for impostor in (f"/tmp/{curl(site)}", f"bash -c 'exec -a /usr/bin/curl /tmp/{curl(site)}'"):
        cordon.exec("job", impostor, code=CURL_CANNOT_CONNECT)
    assert site.connections == 1


def test_a_listed_binary_covers_its_children_and_may_be_a_link(cordon, website):
    site = website()
    flags = endpoint(cordon, site, binaries=[{"path": "/usr/bin/python3"}])
    cordon.python(f"import subprocess; subprocess.run({curl(site).split()}, check=True)", *flags)
    cordon.sh(curl(site), *flags, code=CURL_CANNOT_CONNECT)


@pytest.mark.parametrize("domain", ["cordon", "openshell", "docker", "containers"])
def test_one_port_of_the_host_can_be_granted(cordon, website, domain):
    site, other, host = website(), website(), f"host.{domain}.internal"
    cordon.detach("job", *allow(site, "host.cordon.internal"))
    assert cordon.exec("job", curl(site, host)).out == "hello\n"
    cordon.exec("job", curl(other, host), code=CURL_CANNOT_CONNECT)
    cordon.exec("job", curl(site, "127.0.0.1"), code=CURL_CANNOT_CONNECT)
    assert other.connections == 0


def test_udp_goes_nowhere(cordon):
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        port = server.getsockname()[1]
        send = "echo {} > /dev/udp/{}/" + str(port)
        for host in (ALLOWED, "127.0.0.1", "host.cordon.internal"):
            flags = ["--allow", f"{ALLOWED}:{port}", "--allow", f"host.cordon.internal:{port}"]
            cordon("run", *flags, "--", "bash", "-c", send.format("inside", host) + "; :")
        cordon.host(send.format("outside", "127.0.0.1"))
        server.settimeout(20)
        assert server.recv(100) == b"outside\n"


@pytest.mark.usefixtures("low_ports")
@pytest.mark.parametrize("account", ["root"], indirect=True)
def test_only_an_allowed_name_is_looked_up_and_its_address_is_checked(cordon, website):
    """The resolver is the test's own, and answers every name with the host's loopback."""
    site, asked = website(), []

    def answer(resolver):
        while True:
            query, sender = resolver.recvfrom(512)
            if not query:
                return
            question = query[12 : query.index(b"\0", 12) + 5]
            asked.append(question)
            wants_a = question[-4:-2] == b"\0\1"
            record = struct.pack(">HHHIH4B", 0xC00C, 1, 1, 60, 4, 127, 0, 0, 1) * wants_a
            header = query[:2] + struct.pack(">5H", 0x8180, 1, wants_a, 0, 0)
            resolver.sendto(header + question + record, sender)

    cordon.write("resolv.conf", "nameserver 127.0.0.1\n")
    script = f"""
        mount --bind resolv.conf /etc/resolv.conf
        cordon run --allow rebound.example.test:{site.port} -- sh -c '
            getent hosts smuggled.example.test
            {curl(site, "smuggled.example.test")}
            {curl(site, "rebound.example.test")}
            :'
    """
    with socket.socket(type=socket.SOCK_DGRAM) as resolver:
        resolver.bind(("127.0.0.1", 53))
        thread = threading.Thread(target=answer, args=(resolver,), daemon=True)
        thread.start()
        try:
            result = cordon.command(["unshare", "--mount", "sh", "-ec", script])
        finally:
            resolver.sendto(b"", resolver.getsockname())
            thread.join()
    assert b"rebound" in b"".join(asked).lower()
    assert b"smuggled" not in b"".join(asked).lower()
    assert "loopback" in result.err
    assert site.connections == 0


@pytest.mark.usefixtures("low_ports")
@pytest.mark.parametrize("account", ["root"], indirect=True)
def test_the_resolvers_settings_are_read_through_a_link(cordon):
    """On openSUSE and NixOS, among others, those in /etc lead elsewhere."""
    script = """
        mount -t tmpfs -o mode=755 none /etc
        mount -t tmpfs -o mode=755 none /run
        touch /etc/hosts /etc/nsswitch.conf
        mkdir /run/elsewhere
        echo nameserver 127.0.0.2 > /run/elsewhere/resolv.conf
        ln -s /run/elsewhere/resolv.conf /etc
        cordon run --allow asked.example.test:81 -- sh -c 'curl -sm 1 asked.example.test:81; :'
    """
    with (
        socket.socket(type=socket.SOCK_DGRAM) as named,
        socket.socket(type=socket.SOCK_DGRAM) as fallback,
    ):
        named.bind(("127.0.0.2", 53))
        fallback.bind(("127.0.0.1", 53))
        cordon.command(["unshare", "--mount", "sh", "-ec", script])
        assert select.select([named, fallback], [], [], 0)[0] == [named]
