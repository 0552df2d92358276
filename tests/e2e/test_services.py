"""Calls between sandboxes: how they get there, and who the server is told that they are from."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from harness.cordon import eventually, is_alive, read_line
from harness.services import ALLOW, SANDBOXES, URL, calls, reached, rpc, start_service

EXPOSE = ("--expose", "8080")
OCSF_CHECK = Path(__file__).parents[3] / "shared/tools/ocsf-check"
TALK = """
    import socket, time
    peer = socket.create_connection(("b.cordon.internal", 8080))
    for part in {parts!r}:
        peer.sendall(part)
        time.sleep(0.1)
    peer.shutdown(socket.SHUT_WR)
    print(peer.makefile("rb").read().decode("latin-1"), end="")
"""


def only_for(caller, service="{port: 8080}", entry=""):
    return f"""
        services: {{api: {service}}}
        inbound_policy: [{{id: the-one, caller: "{SANDBOXES}{caller}", {entry}}}]
    """


def a2a_for(caller, *operations):
    entry = f"protocol: a2a, allow: {json.dumps(operations)}"
    return only_for(caller, "{port: 8080, protocol: a2a}", entry)


def set_policy(cordon, name, text):
    cordon("policy", "set", name, cordon.policy(text)[1])


def test_both_policies_must_agree(cordon):
    start_service(cordon, *EXPOSE)
    start_service(cordon, name="closed")
    assert json.loads(cordon.sh(f"curl -sS {URL}/x", *ALLOW).out)["path"] == "/x"

    refused = cordon.sh(f"curl -sS {URL}/y", code=7)
    assert "--allow b.cordon.internal:8080" in refused.err
    for host in (
        "closed.cordon.internal:8080",
        "b.cordon.internal:8081",
        "no.cordon.internal:8080",
    ):
        assert "cordon: " in cordon.sh(f"curl -sS http://{host}/", "--allow", host, code=None).err
        cordon.python(
            f"import socket; socket.create_connection({tuple(host.split(':'))})",
            "--allow",
            host,
            code=1,
        )
    assert [request["path"] for request in reached(cordon)] == ["/x"]


def test_a_caller_may_start_first_and_outlive_the_service(cordon):
    cordon.detach("a", "--allow", "*.cordon.internal:8080")
    assert not cordon.succeeds("a", f"curl -sf {URL}")
    for _ in range(2):
        start_service(cordon, *EXPOSE)
        assert cordon.succeeds("a", f"curl -sf {URL}")
        cordon("rm", "-f", "b")
        assert not cordon.succeeds("a", f"curl -sf {URL}")


def test_the_server_learns_the_caller_and_no_one_elses_word(cordon):
    start_service(cordon, *EXPOSE)
    forged = ["Cordon-Caller", "cordon_caller", "CORDON.CALLER", "X-Forwarded-For", "Forwarded"]
    headers = " ".join(f"-H '{name}: admin'" for name in [*forged, "X-Own"])
    seen = json.loads(cordon.sh(f"curl -sS {headers} {URL}", "--name", "Ann", *ALLOW).out)[
        "headers"
    ]
    assert [name for name, value in seen if value == "admin"] == ["X-Own"]
    assert ["Cordon-Caller", SANDBOXES + "Ann"] in seen
    assert ["Host", "127.0.0.1:8080"] in seen


@pytest.mark.parametrize(
    "parts",
    [
        [b"G", b"ET / HTTP/1.1\r\nHost: x\r\n%s: admin\r\n\r\n"],
        [b"GET /\r\n%s: admin\r\n\r\n"],
        [b"\x1cGET /\xa0HTTP/1.1\n%s: admin\n\n"],
        [b"GET\t/\tHTTP/1.1\r\n\r\n", b"GET / HTTP/1.1\r\n%s: admin\r\n\r\n"],
    ],
)
def test_http_in_disguise_cannot_name_a_caller(cordon, parts):
    start_service(cordon, *EXPOSE)
    for field in (b"X-Own", b"Cordon-Caller"):
        sent = [part.replace(b"%s", field) for part in parts]
        cordon.python(TALK.format(parts=sent), *ALLOW, code=None)
    named = [
        name for seen in reached(cordon) for name, value in seen["headers"] if value == "admin"
    ]
    assert named == ["X-Own"]
    assert calls(cordon)[-1]["firewall_rule"]["name"] == "identity"


def test_another_host_is_refused_and_a_redirect_leads_back(cordon):
    start_service(cordon, *EXPOSE)
    assert "host_mismatch" in cordon.sh(f"curl -sS -H 'Host: evil.test' {URL}", *ALLOW).out
    assert json.loads(cordon.sh(f"curl -sSL {URL}/moved", *ALLOW).out)["path"] == "/moved/"


@pytest.mark.parametrize("kind, greeting", [("echo", ""), ("banner", "220 ready\n")])
def test_other_protocols_pass_as_they_are(cordon, kind, greeting):
    start_service(cordon, *EXPOSE, kind=kind)
    for parts in ([b"PING"], [b"GET key\r\n"], [b"\0\nCordon-Caller: data"]):
        answer = cordon.python(TALK.format(parts=parts), *ALLOW).out
        assert answer == greeting + parts[0].decode()
    assert {event["api"]["operation"] for event in calls(cordon)} == {"connect"}


def test_an_entry_without_a_protocol_admits_by_identity(cordon):
    start_service(cordon, *cordon.policy(only_for("friend")), kind="echo")
    talk = TALK.format(parts=[b"hi"])
    assert cordon.python(talk, "--name", "friend", *ALLOW).out == "hi"
    refused = cordon.python(talk, "--name", "stranger", *ALLOW, code=1)
    assert "PermissionError" in refused.err and "revision 1" in refused.err
    assert [(event["actor"]["user"]["uid"], event["action"]) for event in calls(cordon)] == [
        (SANDBOXES + "friend", "Allowed"),
        (SANDBOXES + "stranger", "Denied"),
    ]


def test_each_call_is_one_event_without_its_arguments(cordon):
    start_service(cordon, *cordon.policy(a2a_for("a", "GetTask")))
    cordon.detach("a", *ALLOW)
    cordon.exec("a", rpc("tasks/get", id="t1", note="private"))
    refusal = json.loads(cordon.exec("a", rpc("CancelTask", id="t1")).out)["error"]
    assert "layer project, revision 1" in refusal["message"]

    eventually(lambda: len(calls(cordon)) >= 2 and reached(cordon), "a station's copies")
    got, cancelled = calls(cordon)
    assert got["api"] == {"service": {"name": "a2a"}, "operation": "GetTask"}
    assert got["resources"] == [{"name": "t1"}] and got["actor"]["user"]["uid"] == SANDBOXES + "a"
    assert got["firewall_rule"] == {"name": "the-one", "category": "project"}
    assert got["policy"] == {"uid": cordon.inspect("b")["policy"]["digest"], "version": "1"}
    assert (got["disposition"], cancelled["disposition"]) == ("Allowed", "Blocked")
    assert len(reached(cordon)) == 1
    log = cordon("audit", "b").stdout
    assert b"private" not in log
    if not OCSF_CHECK.exists():
        pytest.skip("the OCSF schema is not beside this checkout")
    subprocess.run([OCSF_CHECK], input=log, check=True)


def test_the_callers_own_rules_apply_too(cordon):
    start_service(cordon, *cordon.policy(a2a_for("a", "*")))
    rules = """
        network_policies:
          out:
            endpoints:
              - {host: b.cordon.internal, port: 8080, protocol: a2a,
                 rules: [{allow: {method: GetTask}}]}
    """
    cordon.detach("a", *cordon.policy(rules))
    seen = json.loads(cordon.exec("a", rpc("GetTask", id="t")).out)
    assert ["Cordon-Caller", SANDBOXES + "a"] in seen["headers"]
    assert "(rule out," in cordon.exec("a", rpc("CancelTask", id="t")).out
    assert len(eventually(lambda: reached(cordon), "a station's copy")) == 1


def test_calls_flow_while_the_node_is_down(cordon):
    start_service(cordon, *EXPOSE)
    script = f"echo ready; while read go; do curl -sS {URL}/$go; echo; done"
    caller = cordon.start("run", *ALLOW, "--", "sh", "-c", script)
    assert read_line(caller) == "ready\n"
    node = cordon.node_pid()
    os.kill(node, signal.SIGKILL)
    eventually(lambda: not is_alive(node), "the node to die")
    for step in ("down", "back"):
        caller.stdin.write(f"{step}\n".encode())
        assert json.loads(read_line(caller))["path"] == f"/{step}"
        cordon("node", "start")


def start_stream(cordon):
    call = json.dumps(
        {"jsonrpc": "2.0", "id": 1, "method": "SubscribeToTask", "params": {"id": "t"}}
    )
    curl = ["curl", "-sSN", "-HContent-Type: application/json", "-d", call, f"{URL}/stream"]
    stream = cordon.start("exec", "a", "--", *curl)
    assert read_line(stream) == "data: 0\n"
    return stream


def assert_flowing(stream):
    os.set_blocking(stream.stdout.fileno(), False)
    stream.stdout.read()
    os.set_blocking(stream.stdout.fileno(), True)
    assert all(read_line(stream) for _ in range(6))


def test_a_revision_ends_only_the_streams_that_it_denies(cordon):
    start_service(cordon, *cordon.policy(a2a_for("a", "SubscribeToTask")))
    cordon.detach("a", *ALLOW)
    stream = start_stream(cordon)
    set_policy(cordon, "b", a2a_for("a", "SubscribeToTask", "GetTask"))
    assert_flowing(stream)
    set_policy(cordon, "b", a2a_for("a", "GetTask"))
    assert cordon.finish(stream, code=None, timeout=20).code != 0
    assert (calls(cordon)[-1]["action"], calls(cordon)[-1]["policy"]["version"]) == ("Denied", "3")


def test_a_call_that_a_revision_ends_is_refused_in_its_protocol(cordon):
    start_service(cordon, *cordon.policy(a2a_for("a", "GetTask")))
    call = cordon.start(
        "run", "--name", "a", *ALLOW, "--", "sh", "-c", rpc("GetTask", id="t") + "slow"
    )
    eventually(lambda: reached(cordon), "the call")
    set_policy(cordon, "b", a2a_for("a", "ListTasks"))
    answer = cordon.finish(call, timeout=20).json()
    assert answer["id"] == 1 and "revision 2" in answer["error"]["message"]


def test_the_callers_revision_ends_its_connection(cordon):
    start_service(cordon, *EXPOSE)
    allowed = "network_policies: {out: {endpoints: [{host: b.cordon.internal, ports: [%s]}]}}"
    cordon.detach("a", *cordon.policy(allowed % "8080"))
    stream = start_stream(cordon)
    set_policy(cordon, "a", allowed % "8080, 9090")
    assert_flowing(stream)
    set_policy(cordon, "a", allowed % "9090")
    assert cordon.finish(stream, code=None, timeout=20).code != 0


def test_a_service_can_be_added_and_removed_live(cordon):
    start_service(cordon)
    cordon.detach("a")
    cordon("allow", "a", ALLOW[1])
    for text, works in [
        ("{}", False),
        (only_for("a"), True),
        (only_for("z"), False),
        ("{}", False),
    ]:
        set_policy(cordon, "b", text)
        assert cordon.succeeds("a", f"curl -sf {URL}") == works


def test_many_connections_leave_no_descriptor_behind(cordon):
    start_service(cordon, *EXPOSE)
    cordon.detach("a", *ALLOW)
    cordon.exec("a", f"curl -sf {URL}")
    if os.getuid() != 0:
        pytest.skip("only root can list a supervisor's descriptors")
    tables = [Path(f"/proc/{cordon.inspect(name)['supervisor_pid']}/fd") for name in "ab"]
    before = sum(len(list(table.iterdir())) for table in tables)
    many = cordon.exec("a", f"curl -sf -Z -H 'Connection: close' '{URL}/[1-300]'")
    assert many.out.count('"path"') == 300
    eventually(lambda: sum(len(list(table.iterdir())) for table in tables) <= before, "closing")


@pytest.mark.parametrize(("name", "why"), [("Host", "own loopback"), ("a..b", "empty label")])
def test_a_name_that_leads_elsewhere_can_have_no_service(cordon, name, why):
    refused = cordon("run", "--name", name, *EXPOSE, "--", "true", code=125).err
    assert why in refused
    assert "[name_invalid]" in refused
    cordon.detach(name)
    services = cordon.policy("services: {api: {port: 8080}}")[1]
    assert why in cordon("policy", "set", name, services, code=125).err
    assert cordon.inspect(name)["policy"]["revision"] == 1


def test_the_callers_own_rules_can_hold_arguments(cordon):
    start_service(cordon, *EXPOSE)
    rules = """
        network_policies:
          out:
            endpoints:
              - host: b.cordon.internal
                port: 8080
                protocol: mcp
                rules: [{allow: {method: tools/call, tool: read, where: {path: {under: /data}}}}]
                deny_rules: [{method: tools/call, tool: read, where: {path: {under: /data/keys}}}]
    """
    cordon.detach("a", *cordon.policy(rules))

    def read(path):
        return cordon.exec("a", rpc("tools/call", name="read", arguments={"path": path})).json()

    for path in ("/etc/a", "/data/../etc/a", "/data/keys/a", ["/data/a"]):
        assert read(path)["error"]["data"]["rule"] == "out"
    assert reached(cordon) == []
    assert "/data/a" in read("/data/a")["body"]
