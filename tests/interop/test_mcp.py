"""MCP's official SDKs, as client and as server in separate sandboxes, and driving `cordon mcp`."""

import json
import shutil
from pathlib import Path

import pytest

from harness import sdks
from harness.approvals import pending
from harness.cordon import eventually
from harness.mcp import LENT
from harness.stage import CHECKOUT

EXAMPLE = CHECKOUT / "examples/mcp"
NPM = (
    *map("@".join, json.loads((EXAMPLE / "package.json").read_text())["dependencies"].items()),
    "@modelcontextprotocol/sdk@1.32.3",
)
PYPI = ("mcp==2.4.1",)
LANGUAGES = {"js": ("node", "mjs"), "python": ("python3", "py")}
POLICY = """
services:
  files: {port: 8080}
inbound_policy:
  - id: readers
    caller: spiffe://openshell.local/openshell/sandbox/*
    protocol: mcp
    allow:
      - {operation: "tools/call:read_file", where: {path: {under: /data}}}
      - tools/call:roots
  - caller: spiffe://openshell.local/openshell/sandbox/admin-*
    protocol: mcp
    allow: ["*", roots/list]
"""


@pytest.fixture(scope="session")
def sdk(stage):
    directory = sdks.install(stage, "mcp", NPM, PYPI)
    return shutil.copytree(Path(__file__).parent / "mcp", directory, dirs_exist_ok=True)


@pytest.mark.parametrize("server", LANGUAGES)
def test_clients_get_only_what_is_listed(cordon, sdk, server):
    def run(name, language, role, *flags):
        program, suffix = LANGUAGES[language]
        flags += (*cordon.policy(f"filesystem_policy: {{read_only: [{sdk}]}}"), "--name", name)
        argv = [program, sdk / f"{role}.{suffix}", "http://b.cordon.internal:8080"]
        return cordon("run", *flags, "--env", f"PYTHONPATH={sdk}/python", "--", *argv)

    def reports(name, language):
        found = run(f"{name}-{language}", language, "client", "--allow", "b.cordon.internal:8080")
        assert found.json().keys() == {"streamable", "sse", "newest"}
        return found.json().items()

    def ran():
        return {line for line in cordon("logs", "b").out.splitlines() if line.startswith("ran ")}

    run("b", server, "server", "-d", *cordon.policy(POLICY))
    eventually(lambda: "ready" in cordon("logs", "b").out, "the server", 60)

    for language in LANGUAGES:
        for transport, report in reports("reader", language):
            for refusal in (report.pop("delete"), report.pop("climb")):
                assert "readers" in refusal["message"], (language, transport)
                # There the JavaScript client reports the 403, with its body.
                assert (language, transport) == ("js", "sse") or refusal["code"] == -31403
            assert report == {"tools": ["read_file", "roots"], "read": "/data/a", "roots": "none"}
    assert ran() == {"ran read_file /data/a"}

    for language in LANGUAGES:
        for transport, report in reports("admin", language):
            assert report == {
                "tools": ["read_file", "delete_file", "roots"],
                "delete": "/data/a",
                "climb": "/data/../etc",
                "read": "/data/a",
                "roots": "none" if transport == "newest" else "file:///mine",
            }
    assert "ran delete_file /data/a" in ran()


def test_the_example_runs(cordon, sdk):
    example = cordon.project / "mcp"
    for file in filter(Path.is_file, EXAMPLE.iterdir()):
        cordon.write(example / file.name, file.read_bytes(), file.stat().st_mode & 0o777)
    shutil.copytree(sdk / "node_modules", example / "node_modules")
    client, audit = cordon.command([example / "run"]).out.split("== ")
    assert client.startswith("tools: read_file\n")
    assert client.count(": refused: ") == 3
    assert client.endswith("read_file /data/notes.txt: buy milk\n")
    assert "delete_file" in audit
    assert cordon("ps", "--json").json() == []


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.parametrize(("era", "inside"), [("older", False), ("newest", False), ("newest", True)])
def test_a_client_drives_cordon_mcp_and_cannot_approve(cordon, sdk, language, era, inside):
    program, suffix = LANGUAGES[language]
    argv = ["env", f"ERA={era}", f"PYTHONPATH={sdk}/python", program, sdk / f"drive.{suffix}"]
    if inside:
        flags = cordon.policy(f"{{providers: [cordon], filesystem_policy: {{read_only: [{sdk}]}}}}")
        client = cordon.start("run", *flags, "--", *argv, LENT, "mcp")
    else:
        client = cordon.spawn([*argv, "cordon", "mcp"])
    eventually(lambda: (cordon.project / "asked").exists() or client.poll(), "the client", 60)
    assert client.poll() is None, cordon.finish(client, code=None)
    cordon("approve", pending(cordon)["id"])
    assert cordon.finish(client).json() == {
        "tools": 17,
        "output": "hello\n",
        "receipt": True,
        "widen": "would_widen",
        "approve": -32602,
        "approve_inside": "forbidden",
        "state": "pending",
        "decided": "approved",
    }
