"""Each decision is an OCSF event."""

import json
import subprocess
import sys

import pytest

from harness.cordon import read_line
from harness.servers import free_port
from harness.stage import CHECKOUT

OCSF_CHECK = CHECKOUT.parent / "shared/tools/ocsf-check"


@pytest.fixture
def busy_sandbox(cordon, website):
    """A sandbox, `job`, that has caused an event of every kind."""
    site = website()
    cordon.pin({"api.example.test": "127.0.0.1", "other.example.test": "127.0.0.1"})
    cordon.write(".env", "secret")
    port = free_port()
    flags = ["--allow", f"api.example.test:{site.port}", "--publish", f"{port}:3000"]
    cordon.detach("job", *flags, *cordon.policy("filesystem_policy: {deny: [./.env]}"))
    script = f"""
        set +e
        curl -s api.example.test:{site.port}/hello
        curl -s api.example.test:{site.port}/hello -H 'Host: fronted.example.test'
        curl -s other.example.test:{site.port}/hello
        cat .env
        touch "$(printf '.git/hooks/"\\377\\n{{}}')"
        git config core.pager less
        :
    """
    cordon.exec("job", script)
    cordon.host(f"curl -s 127.0.0.1:{port}", code=None)
    cordon("stop", "job")


@pytest.mark.usefixtures("busy_sandbox")
def test_every_event_names_its_sandbox_and_policy(cordon):
    events, sandbox = cordon.audit("job"), cordon.inspect("job")
    for event in events:
        assert sandbox["policy"]["digest"] in json.dumps(event)
        assert sandbox["identity"] in json.dumps(event)
        assert sandbox["created"] <= event["time"]
    denied = json.dumps([event for event in events if event["action"] == "Denied"])
    for subject in ("fronted.example.test", "other.example.test", ".env", "hooks", "core.pager"):
        assert subject in denied


@pytest.mark.skipif(not OCSF_CHECK.exists(), reason="there is no ../shared/tools/ocsf-check")
@pytest.mark.usefixtures("busy_sandbox")
def test_events_conform_to_the_schema(cordon):
    log = cordon("audit", "job").stdout
    assert log.count(b"\n") >= 7
    check = subprocess.run([sys.executable, OCSF_CHECK], input=log, capture_output=True)
    assert check.returncode == 0, (check.stdout + check.stderr).decode()


def test_the_log_can_be_followed(cordon):
    cordon.detach("job")
    follower = cordon.start("audit", "-f", "job")
    assert "sleep" in read_line(follower)
    assert not cordon.succeeds("job", "touch .git/hooks/followed")
    assert any("hooks/followed" in read_line(follower) for _ in range(3))
    cordon("stop", "job")
    cordon.finish(follower)


def test_a_file_refusal_names_the_layer_of_its_path(cordon):
    cordon.write("secret", "text")
    flags = cordon.policy("filesystem_policy: {deny: [./secret]}")
    result = cordon.sh("! cat secret; ! touch .git/hooks/x", "--name", "job", *flags)
    assert "rule deny, layer project" in result.err
    layers = {
        e["firewall_rule"]["name"]: e["firewall_rule"]["category"] for e in cordon.audit("job")
    }
    assert layers["deny"] == "project" and set(layers.values()) == {"project", "default"}
