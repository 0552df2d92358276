"""The API on loopback, and the console's sessions there."""

import hmac
import os
import socket
import time
from contextlib import ExitStack, closing

import pytest

from harness.api import ask, get, listen, mint, post
from harness.approvals import api, decisions, pending, visit
from harness.cordon import PATIENCE, eventually
from harness.state import error_of, hosts_policy, kill_node, reaches

SESSION = "/v1/console/session"
PROPOSAL = {"host": "other.example.test", "port": 443, "reason": "needed"}


def connect(port):
    return socket.create_connection(("127.0.0.1", port), timeout=PATIENCE)


def is_open(port):
    try:
        connect(port).close()
    except ConnectionRefusedError:
        return False
    return True


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def invite(cordon, **options):
    cordon("node", "start")
    made = post(cordon, "/v1/console", options)
    return made["port"], made["url"].partition("/#code=")[2]


def open_session(cordon, **options):
    port, code = invite(cordon, **options)
    return port, ask(port, SESSION, body={"code": code}).json()


def prove(port, session):
    message = b"proof\0" + ask(port, SESSION).json()["challenge"].encode()
    proof = hmac.digest(bytes.fromhex(session["key"]), message, "sha256").hex()
    return {"session": session["session"], "proof": proof}


def test_it_is_open_from_when_it_is_asked_for_until_it_is_closed(cordon):
    assert "url" not in cordon("node", "start", "--json").json()
    port, token = listen(cordon), mint(cordon, "reviewer")
    assert ask(port, "/v1/node", token).json()["url"] == f"http://127.0.0.1:{port}"
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.2", port))
    kill_node(cordon)
    cordon("node", "start")
    with connect(port) as follower:
        head = f"Host: localhost:{port}\r\nAuthorization: Bearer {token}"
        follower.sendall(f"GET /v1/events HTTP/1.1\r\n{head}\r\n\r\n".encode())
        assert follower.recv(12) == b"HTTP/1.1 200"
        assert api(cordon, "DELETE", "/v1/listener", None) == (200, {})
        assert b"event: ready" in follower.makefile("rb").read()
    cordon("node", "stop")
    cordon("node", "start")
    assert not is_open(port)


def test_node_yaml_opens_it_and_a_taken_port_stops_no_sandbox(cordon):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        cordon.write(cordon.config / "node.yaml", f"listen: {port}\n")
        cordon.sh("true")
        assert f"cannot listen on 127.0.0.1:{port}" in (cordon.state / "node.log").read_text()
        assert api(cordon, "POST", "/v1/listener", {"port": port})[0] == 409
        cordon("node", "stop")
    assert f"http://127.0.0.1:{port}" in cordon("node", "start").out
    assert ask(port, "/v1/sandboxes", mint(cordon, "reviewer")).status == 200
    for wrong, status in [(free_port(), 409), (65536, 400), (-1, 400), ("80", 400)]:
        assert api(cordon, "POST", "/v1/listener", {"port": wrong})[0] == status


def test_only_a_token_within_its_expiry_counts(cordon):
    port, brief = listen(cordon), mint(cordon, "reviewer", "1s", "brief")
    lasting = cordon("token", "create", "lasting", "--role", "reviewer").out.strip()
    good = mint(cordon, "reviewer")
    eventually(lambda: ask(port, "/v1/node", brief).status == 401, "the token to expire")
    audited = (cordon.state / "audit.jsonl").read_text()
    for token in (None, "cordon_0", lasting):
        for path, body in [("/v1/node", None), ("/v1/node/stop", {}), ("/v1/console", {})]:
            assert ask(port, path, token, body).code == "token_invalid"
    assert (cordon.state / "audit.jsonl").read_text() == audited
    assert ask(port, "/v1/node", good).status == 200
    cordon("token", "rm", "reviewer")
    assert ask(port, "/v1/node", good).status == 401
    for role in ("approver", "operator"):
        assert "expire" in error_of(cordon, "token", "create", "x", "--role", role)["message"]


def test_an_approver_decides_and_an_operator_lets_nobody_in(cordon):
    cordon.detach("job")
    approve = f"/v1/approvals/{visit(cordon, 'job', '/v1/proposals', PROPOSAL)[1]['id']}/approve"
    port, approver, operator = listen(cordon), mint(cordon, "approver"), mint(cordon, "operator")
    assert ask(port, approve, mint(cordon, "reviewer"), {}).code == "forbidden"
    for path in ("/v1/sandboxes", "/v1/sandboxes/job/exec", "/v1/sandboxes/job/allow"):
        assert ask(port, path, approver, {}).code == "forbidden"
    for path in ("/v1/tokens", "/v1/console", "/v1/listener", "/v1/node/stop"):
        assert ask(port, path, operator, {}).code == "forbidden"

    rehearsal = ask(port, approve, approver, {"dry_run": True}).json()
    assert "other.example.test" in rehearsal["widens"][0] and rehearsal["narrows"] == []
    assert pending(cordon) and cordon.inspect("job")["policy"]["revision"] == 1
    assert ask(port, approve, approver, {}).json()["state"] == "approved"
    assert decisions(cordon, "job")[-1] == ("approve", "approver:approver", "Allowed")


def test_the_command_works_through_it(cordon):
    port = listen(cordon)
    env = {"CORDON_URL": f"http://127.0.0.1:{port}", "CORDON_TOKEN": mint(cordon, "operator")}
    env["CORDON_HOME"] = str(cordon.outside / "no-node-here")
    assert cordon.sh("cat; exit 3", input=b"piped", env=env, code=3).out == "piped"
    cordon.sh("exec sleep 300", "-d", "--name", "job", env=env)
    cordon("cp", "README", "job:/tmp/copy", env=env)
    assert cordon.exec("job", "cat /tmp/copy", env=env).out == "hello\n"
    for change, code in [
        ({"CORDON_TOKEN": None}, "token_invalid"),
        ({"CORDON_URL": f"http://127.0.0.1:{free_port()}"}, "node_unreachable"),
        ({"CORDON_URL": f"http://127.0.0.1:{port}@localhost"}, "usage"),
        ({"CORDON_URL": f"https://127.0.0.1:{port}"}, "usage"),
    ]:
        assert cordon("ps", "--json", env=env | change, code=125).json()["error"]["code"] == code
    assert not (cordon.outside / "no-node-here/run").exists()


def test_another_site_is_refused_whatever_it_holds(cordon):
    port, token = listen(cordon), mint(cordon, "operator")
    own = {"Origin": f"http://127.0.0.1:{port}", "Sec-Fetch-Site": "same-origin"}
    for path in ("/", "/v1/node", SESSION):
        answer = ask(port, path, token, headers=own)
        assert answer.status == 200
        assert "frame-ancestors 'none'" in answer.headers["Content-Security-Policy"]
        assert not [name for name in answer.headers if name.lower().startswith("access-control")]
        for headers in [
            {"Host": f"rebound.example.test:{port}"},
            {"Host": f"127.0.0.1.example.test:{port}"},
            {"Host": "127.0.0.1"},
            {"Origin": "https://example.test"},
            {"Origin": f"http://127.0.0.1:{port + 1}"},
            {"Origin": "null"},
            {"Sec-Fetch-Site": "cross-site"},
            {"Sec-Fetch-Site": "same-site"},
        ]:
            assert ask(port, path, token, headers=headers).code == "origin_refused", headers


def test_no_sandbox_reaches_it_though_its_policy_names_the_port(cordon, website):
    port, site, token = listen(cordon), website(), mint(cordon, "operator")
    cordon.pin({"pinned.example.test": "127.0.0.1"})
    policy = hosts_policy(cordon, port, site.port)
    cordon.detach("job", "--policy", policy, "--allow", f"pinned.example.test:{port}")
    assert reaches(cordon, "job", site.port)
    fetch = f"curl -s -H 'Host: 127.0.0.1:{port}' -H 'Authorization: Bearer {token}'"
    assert cordon.host(f"{fetch} 127.0.0.1:{port}/v1/node").json()["pid"]
    for host in ("host.cordon.internal", "pinned.example.test"):
        for path in ("/", "/v1/node"):
            said = cordon.exec("job", f"{fetch} -i {host}:{port}{path}", code=None).out
            assert "Content-Security-Policy" not in said  # which every answer there has
    # With the host's own name, which nothing on the way objects to
    raw = f"GET / HTTP/1.1\\r\\nHost: host.cordon.internal:{port}\\r\\n\\r\\n"
    script = f"exec 3<>/dev/tcp/host.cordon.internal/{port}; printf '{raw}' >&3; cat <&3"
    assert "origin_refused" not in cordon("exec", "job", "--", "bash", "-c", script, code=None).out
    assert (
        "origin_refused" in cordon.host(script.replace("host.cordon.internal", "127.0.0.1", 1)).out
    )


def test_strangers_get_little_room(cordon, cleanup):
    port, token = listen(cordon), mint(cordon, "reviewer")
    silent = [cleanup.enter_context(closing(connect(port))) for _ in range(300)]
    assert ask(port, "/v1/node", token).status == 200
    assert silent[0].recv(1) == b""
    head = f"POST {SESSION} HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\nContent-Length: 4097\r\n\r\n"
    silent[-1].sendall(head.encode())
    assert silent[-1].recv(12) == b"HTTP/1.1 401"


def test_a_model_s_token_gets_only_a_share_of_the_node(cordon, cleanup):
    port, reviewer, operator = listen(cordon), mint(cordon, "reviewer"), mint(cordon, "operator")

    def begin(token, target, length=0):
        connection = cleanup.enter_context(closing(connect(port)))
        fields = f"Host: 127.0.0.1:{port}\r\nAuthorization: Bearer {token}\r\n"
        head = f"GET {target} HTTP/1.1\r\n{fields}Content-Length: {length}\r\n\r\n"
        connection.sendall(head.encode())
        return connection

    assert begin(reviewer, "/v1/node", (1 << 20) + 1).recv(12) == b"HTTP/1.1 413"
    for token, size in [(reviewer, 1 << 20), (operator, 2 << 20)]:
        assert ask(port, "/v1/node", token, ["x" * (size - 4)], method="GET").status == 200

    assert "JSON object" in ask(port, "/v1/node", reviewer, "x").json()["error"]["hint"]

    for _ in range(256):
        follower = begin(reviewer, "/v1/events")
        assert follower.recv(12) == b"HTTP/1.1 200"
    assert ask(port, "/v1/node", reviewer).code == "node_busy"
    assert ask(port, "/v1/node", operator).status == 200
    follower.close()
    eventually(lambda: ask(port, "/v1/node", reviewer).status == 200, "room for another")


def test_it_takes_connections_again_after_running_out_of_descriptors(cordon):
    port, token, node = listen(cordon), mint(cordon, "reviewer"), cordon.node_pid()
    cordon.command(["prlimit", f"--pid={node}", "--nofile=64:"])
    with ExitStack() as crowd:
        for _ in range(80):
            crowd.enter_context(connect(port))
        eventually(lambda: len(os.listdir(f"/proc/{node}/fd")) >= 64, "the node to run out")
    assert ask(port, "/v1/node", token).status == 200
    cordon("node", "stop")


def test_a_code_works_once_and_gives_an_approver(cordon):
    port, code = invite(cordon)
    page = ask(port, "/")
    assert page.headers.get_content_type() == "text/html" and b"<title>" in page.body
    assert ask(port, "/v1/node", code).status == ask(port, "/../node.key").status == 401
    for wrong in ({}, {"code": "0" * 64}, {"code": 1}, {"proof": code}, []):
        assert ask(port, SESSION, body=wrong).code == "token_invalid"
    session = ask(port, SESSION, body={"code": code}).json()
    assert ask(port, SESSION, body={"code": code}).code == "token_invalid"
    assert session["role"] == "approver" and 0 < session["expires"] / 1000 - time.time() <= 43200
    assert ask(port, "/v1/sandboxes", session["token"]).json() == []
    assert ask(port, "/v1/sandboxes", session["token"], {}).code == "forbidden"
    assert ask(port, SESSION, session["token"], {}).json() == session
    assert ask(port, SESSION, mint(cordon, "approver"), {}).code == "token_invalid"


def test_a_token_ends_with_its_node_and_the_key_gets_the_next(cordon):
    port, session = open_session(cordon)
    stale = prove(port, session)
    kill_node(cordon)
    cordon("node", "start")
    assert ask(port, "/v1/node", session["token"]).status == 401
    assert ask(port, SESSION, body=stale).status == 401
    renewed = ask(port, SESSION, body=prove(port, session)).json()
    assert renewed["expires"] == session["expires"]
    assert ask(port, "/v1/node", renewed["token"]).status == 200


def test_it_closes_with_the_last_session(cordon):
    port, _ = invite(cordon, ttl="1s")
    eventually(lambda: not is_open(port), "the port to close")
    assert "url" not in get(cordon, "/v1/node")


@pytest.mark.parametrize("account", ["user"], indirect=True)
def test_sessions_end_if_another_user_has_had_a_visitor_at_the_port(cordon, low_ports):
    port, session = open_session(cordon)
    cordon("node", "stop")
    with socket.create_server(("127.0.0.1", port)) as other, connect(port), other.accept()[0]:
        other.close()
        assert "url" not in cordon("node", "start", "--json").json()
    assert post(cordon, "/v1/listener", {"port": port})
    assert ask(port, SESSION, body=prove(port, session)).status == 401
