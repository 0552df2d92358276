"""A real OPA server as the second opinion on calls between sandboxes."""

import json
import os
import signal
import socket
from pathlib import Path

import pytest

from harness.cordon import eventually
from harness.manual import example
from harness.servers import free_port
from harness.services import ALLOW, SANDBOXES, URL, calls, reached, rpc, start_service

OPA = Path(__file__).parents[2] / ".cache/opa/bin/opa"
POLICY = f"""
    services: {{tools: {{port: 8080, protocol: mcp}}}}
    inbound_policy:
      - caller: "{SANDBOXES}*"
        protocol: mcp
        allow: ["tools/call:*"]
        deny: ["tools/call:wipe"]
"""
REGO = f"""
    package cordon
    import rego.v1
    allow if {{
        input.caller == "{SANDBOXES}a"
        input.protocol == "mcp"
        input.operation == "tools/call"
        input.target in {{"read", "wipe"}}
    }}
    allow if input.operation == "GET"
    explained := {{"allow": false, "reason": "not on Fridays"}}
"""


class Opa:
    def __init__(self, cordon, unix):
        self.cordon = cordon
        self.place = str(cordon.outside / "opa.sock") if unix else ("127.0.0.1", free_port())
        self.address = f"unix://{self.place}" if unix else "{}:{}".format(*self.place)
        self.program = cordon.write(cordon.outside / "opa", OPA.read_bytes(), 0o755)
        self.configure()
        self.start()

    def configure(self, **more):
        setting = {"address": self.address, "timeout": "20s", **more}
        self.cordon.write(self.cordon.config / "node.yaml", json.dumps({"opa": setting}))

    def is_up(self):
        with socket.socket(
            socket.AF_UNIX if isinstance(self.place, str) else socket.AF_INET
        ) as probe:
            return probe.connect_ex(self.place) == 0

    def start(self, rules=REGO):
        rego = self.cordon.write(self.cordon.outside / "cordon.rego", rules)
        options = ["--server", "--skip-version-check", "--log-level=error", "--addr", self.address]
        self.child = self.cordon.spawn([self.program, "run", *options, rego])
        eventually(self.is_up, "OPA")

    def stop(self):
        self.child.kill()
        self.cordon.finish(self.child, code=None)


@pytest.fixture(params=["unix", "loopback"])
def opa(request, cordon):
    if not OPA.exists():
        pytest.skip("`./dev test interop` installs OPA only where micromamba is")
    return Opa(cordon, request.param == "unix")


def outcome(cordon, tool, caller="a"):
    answer = json.loads(cordon.exec(caller, rpc("tools/call", name=tool)).out)
    return answer["error"]["data"]["code"] if "error" in answer else "served"


def test_it_can_only_narrow(cordon, opa):
    start_service(cordon, *cordon.policy(POLICY))
    cordon.detach("a", *ALLOW)
    cordon.detach("z", *ALLOW)
    assert outcome(cordon, "read") == "served"
    assert outcome(cordon, "write") == outcome(cordon, "read", "z") == "opa_denied"
    assert calls(cordon)[-1]["firewall_rule"]["name"] == "opa"
    assert outcome(cordon, "wipe") == "request_denied"

    for tools, code in [(["read", "read"], '"path"'), (["read", "write"], "opa_denied")]:
        batch = [
            {"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": {"name": tool}}
            for id, tool in enumerate(tools)
        ]
        curl = f"curl -sS -H 'Content-Type: application/json' -d '{json.dumps(batch)}' {URL}"
        assert code in cordon.exec("a", curl).out
    assert len(reached(cordon)) == 2
    many = cordon.exec("a", rpc("tools/call", name="read") + "'[1-100]' -Z --parallel-immediate")
    assert many.out.count('"path"') == 100


def test_the_manuals_rules(cordon, opa):
    opa.stop()
    opa.start(example("services.md", "package cordon"))
    start_service(cordon, *cordon.policy(POLICY))
    cordon.detach("a", *ALLOW)
    assert (outcome(cordon, "read_file"), outcome(cordon, "write")) == ("served", "opa_denied")


def test_a_call_is_refused_while_it_is_down_or_slow(cordon, opa):
    opa.configure(timeout="2s")
    start_service(cordon, *cordon.policy(POLICY))
    cordon.detach("a", *ALLOW)
    assert outcome(cordon, "read") == "served"
    os.kill(opa.child.pid, signal.SIGSTOP)
    assert outcome(cordon, "read") == "opa_failed"
    os.kill(opa.child.pid, signal.SIGCONT)
    assert outcome(cordon, "write") == "opa_denied"  # not the late yes
    opa.stop()
    assert outcome(cordon, "read") == "opa_failed"
    opa.start()
    assert outcome(cordon, "read") == "served"
    assert len(reached(cordon)) == 2


def test_it_is_asked_without_an_inbound_policy_too(cordon, opa):
    start_service(cordon, *cordon.policy("services: {tools: {port: 8080, protocol: mcp}}"))
    cordon.detach("a", *ALLOW)
    assert (outcome(cordon, "read"), outcome(cordon, "write")) == ("served", "opa_denied")

    cordon("rm", "-f", "b")
    start_service(cordon, "--expose", "8080")
    assert cordon.succeeds("a", f"curl -sf {URL}") and not cordon.succeeds(
        "a", f"curl -sf -d x {URL}"
    )
    assert not cordon.succeeds("a", f"curl -sf -X post {URL}")  # which does not look like HTTP
    assert calls(cordon)[-1]["api"]["operation"] == "connect" and len(reached(cordon)) == 1

    cordon("rm", "-f", "b")
    opa.configure(decision="cordon/explained")
    start_service(cordon, "--expose", "8080")
    assert "not on Fridays" in cordon.exec("a", f"curl -s {URL}").out


def test_it_must_be_on_this_machine(cordon):
    for address, code in [("localhost:8181", 0), ("opa.example.test:8181", 125), ("unix://x", 125)]:
        cordon.write(cordon.config / "node.yaml", f"opa: {{address: '{address}'}}")
        cordon("policy", "compile", code=code)
