"""docs/openapi.yaml, held against the running node."""

import http.client
import json
import re
import socket
from contextlib import closing, contextmanager
from urllib.parse import parse_qs

import pytest
import yaml
from jsonschema import Draft202012Validator

from harness import accounts
from harness.api import get, mint
from harness.cordon import PATIENCE, Cordon
from harness.drivers import prepared, record_admission
from harness.stage import CHECKOUT

DOCUMENT = yaml.safe_load((CHECKOUT / "docs/openapi.yaml").read_text())
del DOCUMENT["x-shared"]
OPERATIONS = {
    (method.upper(), path): operation
    for path, item in DOCUMENT["paths"].items()
    for method, operation in item.items()
    if method not in ("parameters", "description")
}
SESSION = "/v1/console/session"
PROPOSAL = {"host": "other.example.test", "port": 443, "reason": "needed"}


@pytest.fixture
def cordon(stage):
    """As the account that runs the tests, which may then use the socket itself."""
    with closing(Cordon(stage, accounts.current())) as instance:
        yield instance


def resolved(part):
    """With every reference written out."""
    if isinstance(part, list):
        return [resolved(item) for item in part]
    if not isinstance(part, dict):
        return part
    if "$ref" not in part:
        return {key: resolved(value) for key, value in part.items()}
    _, _, kind, name = part["$ref"].split("/")
    return resolved(DOCUMENT["components"][kind][name])


def closed(schema):
    """Clients must allow for new members. The node must have none that the document lacks."""
    if isinstance(schema, list):
        return [closed(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    more = {"additionalProperties": False} if "properties" in schema else {}
    return more | {key: closed(value) for key, value in schema.items()}


def faults_of(value, schema, where):
    Draft202012Validator.check_schema(schema)
    faults = Draft202012Validator(closed(schema)).iter_errors(value)
    return {f"{where} {fault.json_path}: {fault.message[-200:]}" for fault in faults}


def routes_in_source():
    row = re.compile(r'\{ "([A-Z]+)", "([^"]*)", (NO|ANY|RUNNING)_SANDBOX')
    for file in (CHECKOUT / "src/node").rglob("*.c"):
        for method, path, subject in row.findall(file.read_text()):
            yield method, path if subject == "NO" else f"/v1/sandboxes/*{path}"
    providers = (CHECKOUT / "src/node/providers.c").read_text()
    for method, path in re.findall(r'\{ "([A-Z]+)", "([^"]*)", \w+', providers):
        yield method, f"/v1/providers/*{path}"
    yield "GET", "/v1/providers"


class Caller:
    """Holds each request and answer against the document, and notes which operations succeeded."""

    def __init__(self, cordon):
        self.socket = str(cordon.sockets / "node.sock")
        self.succeeded, self.faults = set(), set()

    @contextmanager
    def send(self, method, target, body, headers, port):
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)
        if not port:
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.settimeout(PATIENCE)
            connection.sock.connect(self.socket)
        connection.request(method, target, None if body is None else json.dumps(body), headers)
        with closing(connection), connection.getresponse() as answer:
            yield answer

    def __call__(self, method, target, body=None, *, token=None, port=None, status=200, until=None):
        """`until` knows the last value to read of an answer that does not end."""
        path, _, query = target.partition("?")
        (key,) = [
            key
            for key in OPERATIONS
            if key[0] == method and re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", key[1]), path)
        ]
        operation = resolved(OPERATIONS[key])
        parameters = {one["name"]: one for one in operation.get("parameters", [])}
        assert parse_qs(query, keep_blank_values=True).keys() <= parameters.keys()
        if body is not None:
            schema = operation["requestBody"]["content"]["application/json"]["schema"]
            self.faults |= faults_of(body, schema, key)
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        if "Upgrade" in parameters:
            headers["Upgrade"] = parameters["Upgrade"]["schema"]["const"]
            status = 101 if status == 200 else status

        with self.send(method, target, body, headers, port) as answer:
            assert answer.status == status, (key, answer.read())
            described = operation["responses"][str(status) if status < 400 else "default"]
            if status < 400:
                self.succeeded.add(key)
            if status == 101:
                return answer.fp.read()
            return self.read(answer, described, until, key)

    def read(self, answer, described, until, where):
        kind = answer.headers.get_content_type()
        schema = described["content"][kind].get("schema")
        if not schema:
            return answer.read()
        values = []
        for line in [answer.read()] if kind == "application/json" else answer:
            if kind != "text/event-stream" or line.startswith(b"data: "):
                values.append(json.loads(line.removeprefix(b"data: ")))
                self.faults |= faults_of(values[-1], schema, where)
                if until and until(values[-1]):
                    break
        assert values, where
        return values[0] if kind == "application/json" else values


def test_it_is_served_and_has_exactly_the_node_s_routes(cordon):
    cordon("node", "start")
    assert get(cordon, "/v1/openapi.json") == DOCUMENT
    documented = {(method, re.sub(r"\{\w+\}", "*", path)) for method, path in OPERATIONS}
    assert documented == set(routes_in_source())
    assert len({one["operationId"] for one in OPERATIONS.values()}) == len(OPERATIONS)


@pytest.mark.parametrize("role", DOCUMENT["components"]["schemas"]["Role"]["enum"])
def test_each_role_may_call_what_it_says_and_no_more(cordon, role):
    cordon("node", "start")
    headers = {"Authorization": f"Bearer {mint(cordon, role)}"}
    for (method, path), operation in OPERATIONS.items():
        if path != SESSION:  # with no such sandbox, and a query that ends a stream at once
            target = re.sub(r"\{\w+\}", "none", path) + "?nothing"
            with Caller(cordon).send(method, target, {}, headers, None) as answer:
                assert (answer.status != 403) == (role in operation["x-roles"]), (method, path)


def test_a_body_may_have_the_members_that_it_says_and_no_more(cordon):
    def refuses(method, path, member):
        target = re.sub(r"\{\w+\}", "none", path)
        with Caller(cordon).send(method, target, {member: [[]]}, {}, None) as answer:
            return b"takes no member" in answer.read()

    cordon("node", "start")
    for (method, path), operation in OPERATIONS.items():
        if "requestBody" not in operation or path in (SESSION, "/v1/delegation/sandboxes"):
            continue
        schema = resolved(operation["requestBody"])["content"]["application/json"]["schema"]
        members = schema["properties"]
        if path.endswith(("/start", "/exec")):
            members = re.findall(r"`(\w+)`", operation["description"])
            assert all(refuses(method, path, x) for x in schema["properties"].keys() - members)
        assert refuses(method, path, "profil"), path
        assert [member for member in members if refuses(method, path, member)] == [], path


def tour_of_sandboxes(cordon, call, caller):
    job = "/v1/sandboxes/job"
    policy = "services: {web: {port: 8080, protocol: a2a}}\nsetup: 'true'\n"
    launch = caller | {
        "name": "job",
        "detach": True,
        "command": ["sh", "-c", "echo hi; exec sleep 300"],
    }
    launch |= {"providers": ["gh"], "policies": [{"file": "/job.yaml", "text": policy}]}
    call("POST", "/v1/sandboxes", launch | {"allow": ["peer.cordon.internal:80"]})
    call("POST", "/v1/sandboxes", launch, status=409)
    assert call("GET", "/v1/history")["sandboxes"]
    script = "touch .git/hooks/x; curl -s http://refused.example.test"
    call("POST", f"{job}/exec", {"command": ["sh", "-c", script]})
    call("POST", f"{job}/copy", {"direction": "out", "path": "README"})
    for path in ("", "/policy", "/layers", "/refusals", "/logs", "/audit"):
        assert call("GET", job + path)
    for question in (
        {"url": "https://api.github.com/user"},
        {"url": "https://a.example.test"},
        {"command": "ls"},
    ):
        call("POST", f"{job}/explain", {"question": question})
        call("POST", "/v1/policy/explain", caller | {"question": question})
    call("POST", f"{job}/allow", {"hosts": ["a.example.test"]})
    call(
        "PUT",
        f"{job}/policy",
        {"policies": [{"file": "/job.yaml", "text": policy}], "dry_run": True},
    )
    for subject in (job, "/v1/workspace"):
        call("POST", f"{subject}/hold", {"reason": "to look"})
        call("GET", "/v1/node")
        call("POST", f"{subject}/release")
    tour_of_approvals(call, job)
    for verb in ("disable", "enable"):
        call("POST", f"/v1/providers/gh/{verb}")
    call("POST", f"{job}/stop", {"grace_ms": 0})
    for path in ("/wait", "/receipts", "/export"):
        call("GET", job + path)
    call("POST", "/v1/policy/learn", {"sandboxes": ["job"]})
    call("POST", f"{job}/setup/reset")
    call("POST", "/v1/setup/reset", {"workdir": caller["workdir"]})
    call("POST", f"{job}/start", {"detach": True})

    script = "echo new > added; rm README; sleep 1"
    review = {
        "name": "review",
        "profile": "review",
        "detach": True,
        "command": ["sh", "-c", script],
    }
    call("POST", "/v1/sandboxes", caller | review)
    call("POST", "/v1/sandboxes/review/attach")
    call("GET", "/v1/sandboxes/review/wait")
    call("POST", "/v1/sandboxes/review/diff", {})
    call("POST", "/v1/sandboxes/review/apply", {})


def tour_of_approvals(call, sandbox):
    first, second = (
        "/v1/approvals/" + call("POST", f"{sandbox}/proposals", PROPOSAL | {"port": port})["id"]
        for port in (443, 8443)
    )
    for verb in ("flag", "escalate", "reject"):
        call("POST", f"{first}/{verb}", {"reason": "no"})
    call("GET", "/v1/approvals?follow", until=bool)
    call("POST", f"{second}/approve", {"dry_run": True})
    call("POST", f"{second}/approve", {"scope": "sandbox"})
    call("GET", f"{second}?wait")
    call("GET", "/v1/approvals?all")
    call("GET", f"{sandbox}/approvals?all")


def tour_of_access(call, caller):
    call("POST", "/v1/tokens", {"name": "bot", "role": "agent"})
    call("GET", "/v1/tokens")
    call("DELETE", "/v1/tokens/bot")
    port = call("POST", "/v1/listener", {})["port"]
    code = call("POST", "/v1/console", {"ttl": "1m"})["url"].partition("#code=")[2]
    call("GET", SESSION, port=port)
    call(
        "GET",
        "/v1/node",
        port=port,
        token=call("POST", SESSION, {"code": code}, port=port)["token"],
    )
    call("DELETE", "/v1/listener")
    call("POST", "/v1/identities", {"name": "ci", "ttl": "5m"})
    call("POST", "/v1/identities", {"name": "ci", "audience": ["job"]})

    delegation = call("POST", "/v1/delegations", caller)
    call("PUT", f"/v1/delegations/{delegation['id']}", caller)
    call(
        "POST",
        "/v1/delegation/sandboxes",
        {"policy": {"profile": "read-only"}},
        token=delegation["token"],
    )
    for path in ("sandboxes", "policy"):
        assert call("GET", f"/v1/delegation/{path}", token=delegation["token"])


def tour_of_drivers(cordon, call, caller, entry):
    cordon.write(cordon.config / "node.yaml", json.dumps({"drivers": {"lab": entry}}))
    call("POST", "/v1/drivers/lab/admit", until=bool)
    record_admission(cordon, "lab", entry)
    call("GET", "/v1/drivers")
    placed = {"name": "placed", "driver": "lab", "detach": True, "command": ["sleep", "300"]}
    call("POST", "/v1/sandboxes", caller | placed)
    assert call("GET", "/v1/sandboxes/placed")["place"]
    call("POST", "/v1/sandboxes/placed/stop", {"grace_ms": 0})
    call("GET", "/v1/sandboxes/placed/receipts")


def test_every_operation_answers_as_it_says(cordon, stage):
    cordon("node", "start")
    call = Caller(cordon)
    caller = {
        "workdir": str(cordon.project),
        "home": str(cordon.home),
        "env": ["PATH=/usr/bin:/bin"],
    }
    call("POST", "/v1/providers/gh/check", {"type": "github"})
    call("PUT", "/v1/providers/gh", {"type": "github", "secret": "ghp_" + "a" * 36})
    call("POST", "/v1/policy/compile", caller)
    for command in ("true", "claude"):
        call("POST", "/v1/agents/plan", caller | {"command": [command]})
    tour_of_sandboxes(cordon, call, caller)
    cordon.write("cordon.yaml", "rules: [{allow: {host: a.example.test}}]\n")
    call("POST", "/v1/policy/trust", {key: caller[key] for key in ("workdir", "home")})
    tour_of_access(call, caller)
    with prepared("example", stage) as entry:
        tour_of_drivers(cordon, call, caller, entry)
    for path in (
        "sandboxes?all",
        "providers",
        "identity/bundle",
        "variables",
        "audit",
        "calls",
        "doctor",
        "openapi.json",
    ):
        assert call("GET", f"/v1/{path}")
    call("GET", "/metrics")
    call("DELETE", "/v1/sandboxes/job?force")
    events = call(
        "GET", "/v1/events?after=0&audit", until=lambda one: one["type"] == "sandbox.removed"
    )
    assert len({event["type"] for event in events}) == 12
    call("DELETE", "/v1/providers/gh")
    call("POST", "/v1/node/stop")
    assert not call.faults, "\n".join(sorted(call.faults))
    assert call.succeeded == OPERATIONS.keys()
