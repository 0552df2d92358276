"""Cordon's SDKs, installed from a Git URL whose repository has since gone, against the real node.

sdk/cases.py and sdk/cases.ts hold the same cases, which run as the account under test.
"""

import hashlib
import json
import random
import re
import struct
from contextlib import closing, suppress
from http.client import parse_headers
from pathlib import Path

import pytest

from harness import accounts, manual
from harness.clients import Python, TypeScript
from harness.cordon import Cordon
from harness.images import Image, base, file, layer, write_layout
from harness.servers import HOST

CASES = Path(__file__).parent / "sdk"
# Those that need nothing but a node and a site.
PLAIN = [
    "exec",
    "streams",
    "terminal",
    "files",
    "policy",
    "approvals",
    "events",
    "receipts",
    "errors",
    "cleanup",
    "lifecycle",
    "providers",
    "doctor",
    "loopback",
]


FIRST_EXAMPLES = {
    "Python": manual.example("sdk.md", "import cordon"),
    "TypeScript": manual.example("sdk.md", "await using"),
}


def first_example(language, site):
    """Turned to the test's own server."""
    text = FIRST_EXAMPLES[language]
    assert len(text.splitlines()) <= 10
    assert text.count("example.com") == 2
    return text.replace("https://example.com/", site).replace("example.com", HOST)


@pytest.fixture(scope="session", params=[Python, TypeScript], ids=["python", "typescript"])
def sdk(request, stage):
    return request.param(stage / f"{request.param.suffix}-project")


@pytest.fixture(scope="session")
def cases(sdk):
    return sdk.build("cases", (CASES / f"cases.{sdk.suffix}").read_text())


@pytest.fixture
def site(cordon, website):
    cordon.pin({HOST: "127.0.0.1"})
    cordon.env["SITE"] = f"http://{HOST}:{website().port}/hello"
    return cordon.env["SITE"]


@pytest.mark.parametrize("case", PLAIN)
def test_case(cordon, site, cases, case):
    assert cordon.command([*cases, case]).out == "passed\n"
    assert cordon("ps", "--json").json() == []


@pytest.mark.parametrize("sdk", [Python], indirect=True, ids=["python"])
def test_ctrl_c_during_a_setup_ends_the_sandbox(cordon, cases):
    assert cordon.command([*cases, "interrupted"]).out == "passed\n"


def test_dropping_the_projects_denials_is_reported_once(cordon, sdk):
    twice = {
        "Python": "import cordon\nc = cordon.Client()\nfor _ in 1, 2: c.run(['true'], policy={})\n",
        "TypeScript": 'import { Client } from "cordon-sdk";\nconst c = new Client();\n'
        + 'await c.run(["true"], { policy: {} });\n' * 2,
    }
    program = sdk.build("notices", twice[sdk.name])
    assert cordon.command(program).err == ""
    cordon.write("cordon.yaml", "filesystem_policy: {deny: [./.env]}")
    assert cordon.command(program).err.count("allows reading") == 1


def run_example(cordon, site, sdk):
    out = cordon.command(sdk.build("example", first_example(sdk.name, site))).out
    asked, answer = out.split("\n", 1)
    assert HOST in asked
    assert answer.strip() == "hello"
    assert cordon("ps", "--all", "--json").json() == []


def test_ten_lines_start_a_sandbox_and_approve_its_request(cordon, site, sdk):
    run_example(cordon, site, sdk)


AROUND_EXAMPLES = """
import cordon
client = cordon.Client()
with client.events() as first, client.create() as sandbox:
    saved_id = next(iter(first))["id"]
    exec({commands!r})

def handle(event):
    print(event["id"] != saved_id)
    raise SystemExit

exec({events!r})
"""


@pytest.mark.parametrize("sdk", [Python], indirect=True, ids=["python"])
def test_the_manuals_other_examples(cordon, sdk):
    cordon.write("Makefile", "test:\n\t@echo CI=$$CI\n")
    cordon.write("words", "b\na\n")
    source = AROUND_EXAMPLES.format(
        commands=manual.example("sdk.md", "result.refusals"),
        events=manual.example("sdk.md", "saved_id"),
    )
    lines = cordon.command(sdk.build("others", source)).out.splitlines()
    assert lines == [r"0 b'CI=1\n' b'' []", r"stdout b'a\nb\n'", "True"]


@pytest.mark.parametrize("account", ["user"], indirect=True)
def test_it_installs_from_a_path(cordon, site, sdk):
    pip, npm = manual.commands("sdk.md", "pip install")
    command = pip if isinstance(sdk, Python) else npm
    run_example(cordon, site, type(sdk)(cordon.outside / "fresh", command))


def test_an_image_is_unpacked_at_its_first_use(cordon, cases):
    layout = write_layout(cordon.outside / "image", Image([base(), layer(file("note", "inside"))]))
    assert cordon.command([*cases, "image", layout]).out == "passed\n"


def test_an_agent_is_lent_its_key(cordon, cases):
    model = {"key": ["OPENAI_API_KEY"], "url": f"https://{HOST}/v1", "requests": ["POST /chat"]}
    agent = {"agent": {"models": {"openai": model}}}
    cordon.write(cordon.config / "agents/coder.yaml", json.dumps(agent))
    for program in "codex", "coder":
        cordon.write(program, "#!/bin/sh\nprintenv OPENAI_API_KEY\n", 0o755)
    assert cordon.command([*cases, "agents"]).out == "passed\n"


def test_a_wall_that_cannot_be_built_is_a_containment_error(cordon, cases):
    env = {"CORDON_LANDLOCK_ABI": "1"}
    assert cordon.command([*cases, "containment"], env=env).out == "passed\n"


@pytest.mark.parametrize("account", ["root"], indirect=True)
def test_another_users_node_is_sent_nothing(cordon, stage, cases):
    with closing(Cordon(stage, accounts.ordinary())) as other:
        other("node", "start")
        assert cordon.command([*cases, "foreign", other.env["CORDON_HOME"]]).out == "passed\n"


# Against a stand-in for the node

SANDBOX = {"name": "a", "id": "1"}
MAGIC = b"cordon archive 1\n"


def run_of(data):
    return len(data).to_bytes(4) + data


def split(data, rng):
    cuts = sorted(rng.randrange(len(data) + 1) for _ in range(rng.randrange(8)))
    return [data[a:b] for a, b in zip([0, *cuts], [*cuts, len(data)], strict=True) if a < b]


def frame(kind, body):
    return struct.pack(">IHH", len(body), kind, 0) + body


def sample(rng):
    """A stream in the pieces that it is sent in, and a pattern for what reading it gives."""
    content = rng.randbytes(rng.choice([0, 1, 100, 70_000]))
    head = MAGIC + b"f" + bytes(8)
    archive = head + b"".join(map(run_of, split(content, rng))) + bytes(4)
    outcome = hashlib.sha256(content).hexdigest()
    damage = rng.choice(["none", "none", "short", "long", "flipped", "hung up"])
    if damage == "short":
        archive, outcome = archive[: rng.randrange(len(archive))], "archive_truncated"
    elif damage == "long":
        archive, outcome = archive + rng.randbytes(3), "archive_invalid"
    elif damage == "flipped":
        at = rng.randrange(min(len(archive), len(head) + 8))
        archive = archive[:at] + rng.randbytes(1) + archive[at + 1 :]
        outcome = "[0-9a-f]{64}|archive_invalid|archive_truncated|copy_failed"
    frames = [frame(17, part) + frame(24, b"{}") * rng.randrange(2) for part in split(archive, rng)]
    stream = b"".join([frame(16, b"{}"), *frames, frame(22, b'{"code":0,"reason":"exit"}')])
    if damage == "hung up":
        stream, outcome = stream[: rng.randrange(len(stream))], "stream_lost"
    accepted = b"HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: cordon-stream\r\n\r\n"
    return split(accepted + stream, rng), outcome


@pytest.fixture
def stand_in(cordon, serve):
    """stand_in(answer) serves the pieces that answer(path, body) gives, at CORDON_URL."""

    def start(answer):
        def handle(peer):
            with peer.makefile("rb") as request, suppress(ConnectionError):
                path = request.readline().split()[1].decode()
                body = request.read(int(parse_headers(request)["Content-Length"] or 0))
                for piece in answer(path, body):
                    peer.sendall(piece)

        cordon.env["CORDON_URL"] = f"http://127.0.0.1:{serve(handle).port}"

    return start


def reply(status, value):
    body = json.dumps(value)
    return [f"HTTP/1.1 {status} -\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()]


@pytest.mark.parametrize("account", ["user"], indirect=True)
def test_a_file_is_read_whole_or_not_at_all(cordon, cases, stand_in):
    rng = random.Random(8)
    streams, outcomes = zip(*(sample(rng) for _ in range(600)), strict=True)
    found = reply(200, SANDBOX)
    stand_in(lambda _, body: streams[int(json.loads(body)["path"])] if body else found)
    *read, _ = cordon.command([*cases, "digests", str(len(streams))]).out.splitlines()
    for number, (outcome, expected) in enumerate(zip(read, outcomes, strict=True)):
        assert re.fullmatch(expected, outcome), f"sample {number}"


@pytest.mark.parametrize("account", ["user"], indirect=True)
def test_an_older_node_is_left_to_cordon_to_replace(cordon, cases, stand_in):
    asked = []

    def answer(path, _):
        asked.append(path)
        older = {"error": {"code": "not_found", "message": f"the node has no GET {path}"}}
        return reply(200, SANDBOX) if "/v1/node" in asked else reply(404, older)

    stand_in(answer)
    cordon.command([*cases, "digests", "0"], env={"CORDON_TOKEN": "any"})
    assert asked == ["/v1/sandboxes/a", "/v1/node", "/v1/sandboxes/a"]


@pytest.mark.parametrize("account", ["user"], indirect=True)
def test_a_request_that_may_have_been_acted_on_is_not_sent_again(cordon, cases, stand_in):
    bodies = []

    def answer(_, body):
        bodies.append(body)
        return [] if body else reply(200, SANDBOX)

    stand_in(answer)
    assert cordon.command([*cases, "digests", "1"]).out == "node_lost\npassed\n"
    assert len(bodies) == 2
