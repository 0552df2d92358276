"""`inbound_policy` in front of an MCP server that checks nothing itself."""

import json
import socket
from contextlib import contextmanager, suppress
from http.client import parse_headers
from pathlib import Path

import pytest

from harness.cordon import PATIENCE, eventually, read_line
from harness.services import SANDBOXES

ORIGIN = "http://files.cordon.internal:8080"
POLICY = f"""
services:
  files: {{port: 8080}}
inbound_policy:
  - id: readers
    caller: {SANDBOXES}reader-*
    protocol: mcp
    allow:
      - operation: tools/call:read_file
        where: {{path: {{under: /data}}}}
      - prompts/get:greet
      - resources/read:file:///data/*
  - caller: {SANDBOXES}reader-admin
    protocol: mcp
    allow: ["*", roots/list, notifications/roots/list_changed]
"""
ROOTS = {"roots": [{"uri": "file:///"}]}


def call(method, **params):
    return {"jsonrpc": "2.0", "id": 0, "method": method, "params": params}


def tool(name, path="/data/a", **more):
    return call("tools/call", name=name, arguments={"path": path}, **more)


class Caller:
    def __init__(self, cordon, name):
        self.cordon, self.name = cordon, name
        cordon.detach(name, "--allow", "files.cordon.internal:8080")

    def curl(self, path, *words):
        return ["exec", self.name, "--", "curl", "-sSN", *words, ORIGIN + path]

    def send(self, message=None, *headers, path="/mcp", method=None):
        """Gives the status, and keeps the answer's headers and text."""
        words = [word for header in headers for word in ("-H", header)]
        if message is not None:
            words += ["--json", message if isinstance(message, str) else json.dumps(message)]
        if method:
            words += ["-X", method]
        out = self.cordon(*self.curl(path, "-i", *words)).out
        head, _, self.text = out.partition("\r\n\r\n")
        status, *lines = head.split("\r\n")
        self.headers = {k.lower(): v for k, _, v in (line.partition(": ") for line in lines)}
        return int(status.split()[1])

    def ask(self, message, *headers, **options):
        assert self.send(message, *headers, **options) == 200, self.text
        return json.loads(self.text.partition("data: ")[2] or self.text)

    def open_stream(self):
        stream = self.cordon.start(*self.curl("/sse", "-H", "Accept: text/event-stream"))
        return stream, next_data(stream)


def next_data(stream):
    for _ in range(10):
        if (line := read_line(stream)).startswith("data: "):
            return line[6:].strip()
    raise AssertionError("the stream has no event")


@pytest.fixture
def seen(cordon):
    """Starts the server. seen() gives what has reached it since the last time."""
    source = (Path(__file__).parent / "workloads/mcp_server.py").read_text()
    cordon.python(source, "-d", "--name", "files", *cordon.policy(POLICY))
    log = cordon.project / "seen"
    eventually(log.exists, "the server")
    with log.open() as lines:
        yield lambda: [json.loads(line) for line in lines.readlines()]


@pytest.fixture
def reader(cordon, seen):
    return Caller(cordon, "reader-1")


@pytest.fixture
def admin(cordon, seen):
    return Caller(cordon, "reader-admin")


def test_only_what_is_listed_reaches_the_server(cordon, seen, reader, admin):
    allowed = [
        tool("read_file"),
        call("prompts/get", name="greet"),
        call("resources/read", uri="file:///data/a"),
        call("ping"),
    ]
    assert all("result" in reader.ask(message) for message in allowed)
    assert [json.loads(one["body"]) for one in seen()] == allowed

    for message in (
        tool("delete_file"),
        tool("read_file", "/data/../etc/passwd"),
        tool("read_file", "/database"),
        tool("read_file", ["/data"]),
        call("prompts/get", name="hidden"),
        call("resources/read", uri="file:///etc/b"),
        call("logging/setLevel", level="debug"),
    ):
        answer = reader.ask(message)
        details = answer["error"]["data"]
        assert (answer["id"], details["rule"], details["revision"]) == (0, "readers", 1)
        assert seen() == []
        assert "result" in admin.ask(message)
        assert len(seen()) == 1

    stranger = Caller(cordon, "stranger")
    assert stranger.ask(call("ping"))["error"]["data"]["rule"] == "inbound_policy"
    assert seen() == []


def test_one_denial_refuses_a_batch(seen, reader):
    good, bad = tool("read_file"), {**tool("delete_file"), "id": "b"}
    answers = reader.ask([good, bad])
    assert [(one["id"], "error" in one) for one in answers] == [(0, True), ("b", True)]
    assert reader.send({key: value for key, value in bad.items() if key != "id"}) == 403
    assert seen() == []
    assert len(reader.ask([good, call("tools/list")])[1]["result"]["tools"]) == 1


def test_a_call_with_two_readings_is_refused_even_to_the_admin(seen, admin):
    text = json.dumps(tool("read_file"))
    assert admin.send(text, "Mcp-Name: delete_file") == 400
    assert json.loads(admin.text)["error"]["code"] == -32020
    assert admin.send(text, "Mcp-Method: ping") == 400
    assert admin.send(text.replace('"name"', '"name": "x", "name"')) == 400
    assert admin.send(text.replace('"arguments"', '"Arguments": {}, "arguments"')) == 400
    assert admin.send(text, "Content-Type: application/json; charset=utf-7") == 400
    for method in ("Tools/Call", "tools/call/", "tools/call ", "tool\u017f/call"):
        assert admin.send(call(method, name="delete_file")) == 400
    for uri in ("file:///data/../etc/b", "file://localhost/etc/b", "file:/etc/b", "http://a:80/"):
        assert admin.send(call("resources/read", uri=uri)) == 400
    for host in ("corp\u3002example", "corp%E3%80%82example"):
        assert admin.send(call("resources/read", uri=f"https://{host}/")) == 400
    assert admin.send(None, "Connection: Upgrade", "Upgrade: websocket") == 403
    assert seen() == []
    assert "result" in admin.ask(text, "Mcp-Method: tools/call", "Mcp-Name: read_file")


def test_lists_show_only_what_the_caller_may_use(seen, reader, admin):
    expected = {
        "tools/list": {"tools": [{"name": "read_file"}], "nextCursor": "n"},
        "prompts/list": {"prompts": [{"name": "greet"}], "cacheScope": "private"},
        "resources/list": {"resources": [{"uri": "file:///data/a"}]},
        "resources/templates/list": {"resourceTemplates": [{"uriTemplate": "file:///data/{x}"}]},
    }
    for path in ("/mcp", "/mcp?events"):
        for method, result in expected.items():
            assert reader.ask(call(method), "Accept-Encoding: gzip", path=path)["result"] == result
        assert len(admin.ask(call("tools/list"), path=path)["result"]["tools"]) == 2
    resumed = reader.ask(None, "Accept: text/event-stream", "Last-Event-ID: 0")
    assert resumed["result"] == expected["tools/list"]
    assert not any(one["gzip"] for one in seen())


@pytest.mark.parametrize("path", ["/mcp", "/mcp?events"])
def test_a_long_list_is_filtered_and_one_beyond_the_limit_is_withheld(cordon, reader, path):
    tools = reader.ask(call("tools/list", copies=2000), path=path)["result"]["tools"]
    assert [one["name"] for one in tools] == ["read_file"] * 2000
    too_long = json.dumps(call("tools/list", copies=17000))
    assert "_file" not in cordon(*reader.curl(path, "-f", "--json", too_long), code=None).out
    assert "result" in reader.ask(call("ping"))


def test_a_session_is_its_callers_alone(seen, reader, admin):
    reader.ask(call("initialize"))
    session = f"Mcp-Session-Id: {reader.headers['mcp-session-id']}"
    seen()
    assert admin.send(call("ping"), session) == 403
    assert admin.send(call("ping"), session.replace("-", "_")) == 403
    assert admin.send(None, session, "Accept: text/event-stream") == 403
    assert admin.send(None, session, method="DELETE") == 403
    assert reader.send(call("ping"), "Mcp-Session-Id: guessed") == 404
    assert reader.send(None, session, method="DELETE", path="/files/1") == 404
    assert seen() == []
    assert "result" in reader.ask(call("ping"), session)
    assert reader.send(None, session, method="DELETE") == 200
    assert reader.send(call("ping"), session) == 404


def test_an_endpoint_is_its_callers_alone(cordon, seen, reader, admin):
    stream, endpoint = reader.open_stream()
    assert endpoint.startswith("/messages?sessionId=")
    seen()
    assert admin.send(call("ping"), path=endpoint) == 403
    for spelling in (endpoint + "&x", endpoint.replace("sessionId", "%73essionId")):
        assert admin.send(call("ping"), path=spelling) == 404
    assert reader.send(tool("delete_file"), path=endpoint) == 403
    assert seen() == []
    assert reader.send(call("tools/list"), path=endpoint) == 202
    assert json.loads(next_data(stream))["result"]["tools"] == [{"name": "read_file"}]

    assert reader.send(tool("delete_file"), "User-Agent: python-httpx/1", path=endpoint) == 202
    assert json.loads(next_data(stream))["error"]["data"]["rule"] == "readers"
    assert [json.loads(one["body"])["method"] for one in seen()] == ["tools/list", "ping"]


def test_a_new_revision_holds_on_an_open_stream(cordon, reader):
    stream, endpoint = reader.open_stream()
    cordon("policy", "set", "files", cordon.policy(POLICY.replace("read_file", "delete_file"))[1])
    assert reader.send(tool("read_file"), path=endpoint) == 403
    assert reader.send(call("tools/list"), path=endpoint) == 202
    assert json.loads(next_data(stream))["result"]["tools"] == [{"name": "delete_file"}]


def test_roots_are_handed_over_only_where_named(seen, reader, admin):
    offer = call("initialize", capabilities={"roots": {"listChanged": True}, "sampling": {}})
    answer = {"jsonrpc": "2.0", "id": "r", "result": ROOTS}
    changed = {"jsonrpc": "2.0", "method": "notifications/roots/list_changed"}
    repeated = tool("read_file", inputResponses={"k": ROOTS})
    messages = [offer, answer, changed, repeated]
    assert [admin.send(message) for message in messages] == [200, 202, 202, 200]
    assert [json.loads(one["body"]) for one in seen()] == messages

    assert [reader.send(message) for message in messages] == [200, 202, 202, 200]
    assert "roots/list" in json.loads(reader.text)["error"]["message"]
    assert reader.send([answer]) == 403
    greeting, error = (json.loads(one["body"]) for one in seen())
    assert greeting["params"]["capabilities"] == {"sampling": {}}
    assert (error["id"], error["error"]["code"], "result" in error) == ("r", -32601, False)

    other = {**answer, "result": {"action": "accept"}}
    assert reader.send(other) == 202
    assert json.loads(seen()[0]["body"]) == other


def test_the_handshake_opens_no_other_page_of_the_server(cordon, seen, reader, admin):
    assert reader.send(path="/page") == 403
    assert reader.send(method="DELETE", path="/page") == 403
    assert seen() == []
    assert reader.send(None, "Accept: text/event-stream", path="/page") == 502
    assert "private" not in reader.text
    assert (admin.send(path="/page"), admin.text) == (200, "private")

    assert "result" in reader.ask(call("ping"), path="/page")
    placed = POLICY.replace("8080", "8080, path: /mcp")
    cordon("policy", "set", "files", cordon.policy(placed)[1])
    assert reader.send(call("ping"), path="/page") == 403
    assert reader.send(None, "Accept: text/event-stream", path="/page") == 403
    assert "result" in reader.ask(call("ping"))


class Opinions:
    """Stands in for OPA, so that a test says when a call stops waiting for it."""

    def __init__(self, listener):
        self.listener = listener

    @contextmanager
    def asked(self, verdict):
        """Waits for a question, and answers it after the block."""
        with self.listener.accept()[0] as line:
            line.settimeout(PATIENCE)
            with line.makefile("rb") as question:
                question.readline()
                question.read(int(parse_headers(question)["content-length"]))
            yield
            body = json.dumps({"result": verdict})
            answer = f"HTTP/1.1 200 OK\r\nContent-Length: {len(body)}\r\n\r\n{body}"
            with suppress(ConnectionError):
                line.sendall(answer.encode())
                line.shutdown(socket.SHUT_WR)
                line.recv(1)  # until it hangs up too, so that the next question has a new line

    def say(self, verdict):
        with self.asked(verdict):
            pass


@pytest.fixture
def opinions(cordon):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(PATIENCE)
        opa = {"address": f"127.0.0.1:{listener.getsockname()[1]}", "timeout": "60s"}
        cordon.write(cordon.config / "node.yaml", json.dumps({"opa": opa}))
        yield Opinions(listener)


def python_session(cordon, opinions, caller):
    """An HTTP+SSE stream, and what starts a call on it as the Python SDK."""
    stream = cordon.start(*caller.curl("/sse", "-H", "Accept: text/event-stream"))
    opinions.say(True)
    endpoint = next_data(stream)
    words = ("-A", "python-httpx/1", "-w", "%{http_code}", "--json")
    return stream, lambda message: cordon.start(*caller.curl(endpoint, *words, json.dumps(message)))


def methods(requests):
    return [json.loads(one["body"]).get("method") for one in requests if one["body"]]


@pytest.mark.parametrize(
    ("message", "allowance"),
    [(tool("read_file"), '"*", '), ({"jsonrpc": "2.0", "id": 0, "result": ROOTS}, "roots/list, ")],
    ids=["call", "roots"],
)
def test_a_revision_stops_a_waiting_call_that_would_have_had_a_stand_in(
    cordon, opinions, seen, admin, message, allowance
):
    _, post = python_session(cordon, opinions, admin)
    posted = post(message)
    opinions.say(True)
    assert cordon.finish(posted).out == "202"
    assert json.loads(seen()[-1]["body"]) == message

    posted = post(message)
    with opinions.asked(True):
        cordon("policy", "set", "files", cordon.policy(POLICY.replace(allowance, ""))[1])
    assert cordon.finish(posted).out.endswith("403")
    assert seen() == []


def test_opas_refusal_reaches_a_python_client_by_its_stream(cordon, opinions, seen, reader):
    stream, post = python_session(cordon, opinions, reader)
    for verdict in (True, False):
        posted = post(tool("read_file"))
        opinions.say(verdict)
        assert cordon.finish(posted).out == "202"
    assert "result" in json.loads(next_data(stream))
    refusal = json.loads(next_data(stream))
    assert refusal["id"] == 0
    assert refusal["error"]["message"].endswith("(rule opa, layer default, revision 1)")
    assert refusal["error"]["data"]["code"] == "opa_denied"
    assert methods(seen()) == ["tools/call", "ping"]


def test_a_denied_resource_has_no_other_spelling(cordon, seen, admin):
    denied = ["file:///secret/*", "file:///my%20keys/*", "file:///\u00e9/*", "https://a.test/x/*"]
    deny = json.dumps([f"resources/read:{uri}" for uri in denied])
    cordon("policy", "set", "files", cordon.policy(f"{POLICY}    deny: {deny}\n")[1])
    for uri in (
        "file:////secret/a",
        "file:///secret%2Fa",
        "file://any/secret/a",
        "file:///my keys/a",
        "file:///%c3%a9/a",
        "https://user@a.test/x/a",
        "https://a.test.//x/a",
    ):
        assert "is denied" in admin.ask(call("resources/read", uri=uri))["error"]["message"], uri
    assert seen() == []
    for uri in ("file:////data%2Fsecret/a", "file://documents/a", "https://a.test@b.test/x/a"):
        assert "result" in admin.ask(call("resources/read", uri=uri))
