"""The real Claude Code and Codex sign in, share the login and refresh it, with made-up tokens."""

import re
import socket
import subprocess
from contextlib import closing
from urllib.parse import parse_qs, urlsplit

import pytest

from harness import agents
from harness.authority import Authority, configure
from harness.cordon import read_line
from harness.servers import free_port
from harness.subscription import CODE, Vendor


@pytest.fixture
def vendor(cordon, stage, tmp_path):
    authority = Authority(tmp_path)
    agents.use(cordon, agents.install(stage))
    with closing(Vendor(authority)) as server:
        configure(cordon, authority, upstream_proxy=f"http://127.0.0.1:{server.port}")
        yield server


def state_in_link(child):
    """The `state` of the link that the person is to open."""
    while not (
        link := re.search(r"https://\S+authorize\?[^\s\x07\x1b]+", line := read_line(child))
    ):
        assert line, "it printed no link"
    return parse_qs(urlsplit(link[0]).query)["state"][0]


def paste_code(cordon):
    cordon("run", "--login", "claude", "auth", "login", input=f"{CODE}#state\n".encode())


def device_code(cordon):
    cordon("run", "--login", "codex", "login", "--device-auth")


SIGN_IN = {"claude": paste_code, "codex": device_code}


@pytest.mark.parametrize("agent", SIGN_IN)
def test_two_projects_share_a_login_and_race_to_refresh_it(cordon, vendor, agent):
    turn = ("run", "--login", "--", *agents.ONE_TURN[agent])
    SIGN_IN[agent](cordon)
    assert vendor.issued == 1
    projects = [cordon.project, cordon.repository(cordon.home / "other")]
    vendor.expire(len(projects))
    racers = [cordon.start(*turn, cwd=project, stdin=subprocess.DEVNULL) for project in projects]
    for racer in racers:
        result = cordon.finish(racer)
        assert agents.DONE in result.out
        assert "cordon-login" not in result.err
    assert (vendor.issued, vendor.reused) == (2, 0)

    vendor.expire(1)
    assert agents.DONE in cordon(*turn).out
    assert (vendor.issued, vendor.reused) == (3, 0)
    holders = cordon.host(f"grep -rlD skip made-up-refresh {cordon.root}").out.split()
    assert [path.rpartition("/")[0] for path in holders] == [
        f"{cordon.state}/logins/{agent}/default"
    ]


def test_codex_is_called_back_on_a_published_port(cordon, vendor):
    port = free_port()
    command = ("--login", "--publish", f"{port}:1455", "codex", "login")
    child = cordon.start("run", *command, stderr=subprocess.STDOUT)
    state = state_in_link(child)
    for path in (f"/auth/callback?code={CODE}&state={state}", "/success"):
        with socket.create_connection(("127.0.0.1", port), timeout=30) as browser:
            browser.sendall(f"GET {path} HTTP/1.1\r\nHost: localhost:1455\r\n\r\n".encode())
            assert browser.recv(100).split()[1] in (b"302", b"200")
    cordon.finish(child)
    other = cordon.repository(cordon.home / "other")
    assert "Logged in" in cordon("run", "--login", "codex", "login", "status", cwd=other).err
    cordon("run", "--account", "work", "codex", "login", "status", code=1)


def test_the_vendors_own_certificate_is_seen_though_other_hosts_are_inspected(cordon, vendor):
    rule = "{host: other.example.test, port: 443, protocol: rest, access: read-only}"
    flags = cordon.policy(f"network_policies: {{api: {{endpoints: [{rule}]}}}}")
    source = "import ssl; print(ssl.get_server_certificate(('api.anthropic.com', 443)), end='')"
    seen = cordon.python(source, "--agent", "claude", "--login", *flags).out
    assert seen == vendor.certificates["api.anthropic.com"].file.read_text()
    cordon.python(source, "--agent", "codex", "--login", code=1)
