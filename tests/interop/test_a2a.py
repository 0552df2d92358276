"""A2A's official SDKs, as client and as server in separate sandboxes, on all three bindings."""

import json
import shutil
from collections import Counter
from pathlib import Path

import pytest

from harness import sdks
from harness.cordon import eventually
from harness.services import ALLOW, SANDBOXES, URL, start_service
from harness.stage import CHECKOUT

EXAMPLE = CHECKOUT / "examples/a2a"
NPM = (
    *map("@".join, json.loads((EXAMPLE / "package.json").read_text())["dependencies"].items()),
    "@grpc/grpc-js@1.14.0",
    "@bufbuild/protobuf@2.10.2",
)
PYPI = ("a2a-sdk[http-server,grpc]==1.4.1", "uvicorn==0.38.0")
LANGUAGES = {"js": ("mjs", "node"), "python": ("py", "python3", "-S")}
BINDINGS = ("JSONRPC", "HTTP+JSON", "GRPC")

SERVICES = "services:\n  grpc: {port: 8081, protocol: a2a}\n"
OPEN = SERVICES + "  tasks: {port: 8080, protocol: a2a}\n"
GUARDED = (EXAMPLE / "worker.yaml").read_text().replace("services:\n", SERVICES)
REACH = "network_policies: {b: {endpoints: [{host: b.cordon.internal, ports: [8080, 8081]%s}]}}\n"

# What the clients report when nothing is refused.
FREE = {
    "send": "TASK_STATE_COMPLETED",
    "subscribe": "TASK_STATE_WORKING",
    "webhook": "TASK_STATE_COMPLETED",
    "stream": "TASK_STATE_WORKING",
    "cancel": "TASK_STATE_CANCELED",
    "get": "TASK_STATE_CANCELED",
    "card": [
        "http://b.cordon.internal:8080/rpc",
        "http://b.cordon.internal:8080/rest",
        "b.cordon.internal:8081",
    ],
}
REFUSED = {
    "webhook": "CreateTaskPushNotificationConfig",
    "stream": "SendStreamingMessage",
    "cancel": "CancelTask",
    "card": "GetExtendedAgentCard",
}


@pytest.fixture(scope="session")
def sdk(stage):
    directory = sdks.install(stage, "a2a", NPM, PYPI)
    return shutil.copytree(Path(__file__).parent / "a2a", directory, dirs_exist_ok=True)


@pytest.fixture
def agent(cordon, sdk):
    """agent(name, language, role, policy) runs the server `b`, or a client of it."""

    def run(name, language, role, policy, *more):
        suffix, *program = LANGUAGES[language]
        flags = [
            *more,
            *cordon.policy(f"{policy}filesystem_policy: {{read_only: [{sdk}]}}\n"),
            *("--name", name, "--env", f"PYTHONPATH={sdk}/python"),
        ]
        argv = ["--", *program, sdk / f"{role}.{suffix}"]
        if role == "client":
            return cordon("run", *flags, *argv, "http://b.cordon.internal:8080").json()
        cordon("run", "-d", *flags, *argv)
        return eventually(lambda: served(cordon)["ready"], "the server", 60)

    return run


def served(cordon):
    return Counter(cordon("logs", "b").out.splitlines())


def check_restricted(cordon, results, rule):
    assert tuple(results) == BINDINGS
    for outcomes in results.values():
        for step in REFUSED:
            error = outcomes.pop(step)["error"]
            assert f"(rule {rule}, layer project, revision 1)" in error
        working = "TASK_STATE_WORKING"
        assert outcomes == {"send": "TASK_STATE_COMPLETED", "subscribe": working, "get": working}
    assert served(cordon) == {"ready": 1, "SendMessage": 6, "SubscribeToTask": 3, "GetTask": 3}


@pytest.mark.parametrize("client", LANGUAGES)
@pytest.mark.parametrize("server", LANGUAGES)
def test_a_caller_may_send_and_only_the_admin_may_cancel(cordon, agent, server, client):
    agent("b", server, "server", GUARDED)
    rule = "inbound:spiffe://openshell.local/openshell/sandbox/*"
    check_restricted(cordon, agent("a", client, "client", REACH % ""), rule)
    denied = Counter(
        (event["actor"]["user"]["uid"].rpartition("/")[2], event["api"]["operation"])
        for event in cordon.audit("b")
        if event["class_uid"] == 6003 and event["action_id"] == 2
    )
    assert denied == {("a", operation): len(BINDINGS) for operation in REFUSED.values()}

    assert agent("agent-admin-1", client, "client", REACH % "") == dict.fromkeys(BINDINGS, FREE)
    assert served(cordon)["CancelTask"] == len(BINDINGS)


def test_outgoing_rules_restrict_a_caller_of_an_open_service(cordon, agent):
    agent("b", "js", "server", OPEN)
    rules = ", protocol: a2a, rules: [{allow: {method: '{SendMessage,GetTask,Subscribe*}'}}]"
    check_restricted(cordon, agent("a", "js", "client", REACH % rules), "b")
    assert agent("c", "js", "client", REACH % "") == dict.fromkeys(BINDINGS, FREE)


def test_a_webhook_is_delivered_only_where_the_server_may_connect(cordon, agent):
    agent("b", "js", "server", GUARDED, "--env=DELIVER=1", "--allow=near.cordon.internal:8080")
    for name in ("far", "near"):
        start_service(cordon, "--expose", "8080", name=name)
        message = {"messageId": name, "role": "ROLE_USER", "parts": [{"text": "hello"}]}
        hook = {"taskPushNotificationConfig": {"url": f"http://{name}.cordon.internal:8080/hook"}}
        body = json.dumps({"message": message, "configuration": hook})
        send = f"curl -fsS -H 'A2A-Version: 1.0' --json '{body}' {URL}/rest/message:send"
        cordon.sh(send, "--name", f"agent-admin-{name}", *ALLOW)

    def delivered():
        lines = cordon("logs", "near").out.splitlines()
        return [json.loads(line) for line in lines if "TASK_STATE_COMPLETED" in line]

    assert ["Cordon-Caller", SANDBOXES + "b"] in eventually(delivered, "the webhook")[0]["headers"]
    refusals = (json.dumps(event) for event in cordon.audit("b") if event.get("action_id") == 2)
    assert any("far.cordon.internal" in event for event in refusals)
    assert cordon("logs", "far").out == ""


# Each of these makes the JavaScript server cancel. They go over one connection, between two calls.
DISGUISES = r"""
    import gzip, http.client, json
    connection = http.client.HTTPConnection("b.cordon.internal", 8080)
    connection.connect()
    connection.auto_open = False

    def post(path, body="", **headers):
        headers = {"Content-Type": "application/json", "A2A-Version": "1.0", **headers}
        connection.request("POST", path, body, headers)
        with connection.getresponse() as answer:
            return answer.status, answer.read()

    def call(method, more=""):
        return '{"jsonrpc":"2.0","id":1,"params":{"id":"t"},"method":"%s"%s}' % (method, more)

    hidden = ',"a":"+ACI-,+ACI-method+ACI-:+ACI-CancelTask"'
    print(json.dumps([status for status, _ in [
        post("/rpc", call("GetTask")),
        post("/rpc", '{"jsonrpc":"2.0","method":"CancelTask","params":{"id":"t"}}'),
        post("/rest/acme/tasks/t:cancel"),
        post("/rest/TASKS/t:CANCEL"),
        post("/rest/tasks/t:cancel/", call("GetTask")),
        post("/rpc", call("GetTask", ',"method":"CancelTask"')),
        post("/rpc", call("GetTask", hidden), **{"Content-Type": "application/json;charset=utf-7"}),
        post("/rpc", gzip.compress(call("CancelTask").encode()), **{"Content-Encoding": "gzip"}),
        post("/rpc", call("GetTask")),
    ]]))
"""
ALL_BUT_CANCEL = """\
inbound_policy:
  - {caller: "spiffe://openshell.local/openshell/sandbox/*", protocol: a2a,
     allow: ["*"], deny: [CancelTask]}
"""


@pytest.mark.parametrize("guarded", [True, False])
def test_no_disguise_gets_a_denied_call_through_or_ends_the_connection(cordon, agent, guarded):
    agent("b", "js", "server", OPEN + ALL_BUT_CANCEL * guarded)
    statuses = cordon.python(DISGUISES, "--allow", "b.cordon.internal:8080").json()
    if guarded:
        assert statuses == [200, 403, 403, 400, 400, 400, 415, 400, 200]
    assert (served(cordon)["GetTask"], served(cordon)["CancelTask"]) == (2, 0 if guarded else 7)


def test_the_example_runs(cordon, sdk):
    example = cordon.project / "a2a"
    for file in filter(Path.is_file, EXAMPLE.iterdir()):
        cordon.write(example / file.name, file.read_bytes(), file.stat().st_mode & 0o777)
    shutil.copytree(sdk / "node_modules", example / "node_modules")
    _, planner, admin, audit = cordon.command([example / "run"]).out.split("== ")
    assert "SendMessage: TASK_STATE_WORKING\nCancelTask refused: " in planner
    assert "CancelTask: TASK_STATE_CANCELED" in admin
    assert audit.count("CancelTask") >= 2
    assert cordon("ps", "--json").json() == []
