"""Asks, and a person's decisions on them. Every name is pinned to a server of the test's own."""

import json
import os
import signal
import time

import pytest

from harness.approvals import approvals, configure, decisions, pending, rules, visit
from harness.cordon import eventually, is_alive, read_line

ALLOWED, ASKED, OTHER = "api.example.test", "asked.example.test", "other.example.test"
HOSTS = [ALLOWED, ASKED, OTHER]
ASK = {"id": "careful", "ask": {"host": ASKED}}
HOSTILE = "\x1b]0;title\x07\x1b[2K\r\n\u202e\u200b$(touch pwned)`touch pwned`'\""


@pytest.fixture
def site(cordon, website):
    configure(cordon, HOSTS)
    return website()


def fetch(cordon, site, host=ASKED, name="job"):
    return cordon.start("exec", name, "--", "curl", "-sSf", f"{host}:{site.port}/hello")


def reached(cordon, child):
    return cordon.finish(child, code=None).out == "hello\n"


def propose(cordon, name="job", **body):
    status, approval = visit(cordon, name, "/v1/proposals", {"host": OTHER, "port": 443, **body})
    assert status == 202, approval
    return approval["id"]


def kill_node(cordon):
    pid = cordon.node_pid()
    os.kill(pid, signal.SIGKILL)
    eventually(lambda: not is_alive(pid), "the node to die")


def test_a_refused_process_reaches_the_host_after_a_person_approves(cordon, site):
    source = f"""
import json, urllib.request as web
def get(host):
    try:
        return web.urlopen(f"http://{{host}}:{site.port}/hello").read().decode().strip()
    except OSError:
        return "refused"
print(get("{ALLOWED}"), get("{OTHER}"), flush=True)
wish = json.dumps({{"host": "{OTHER}", "port": {site.port}, "reason": "to say hello"}}).encode()
print(json.load(web.urlopen("http://cordon.internal/v1/proposals?wait", wish))["state"])
print(get("{OTHER}"), get("{ASKED}"))
"""
    allow = ["--allow", f"{ALLOWED}:{site.port}"]
    run = cordon.start("run", "--name", "job", *allow, "--", "python3", "-c", source)
    assert read_line(run) == "hello refused\n"
    approval = pending(cordon)
    assert (approval["sandbox"], approval["kind"]) == ("job", "network")
    assert approval["subject"] == {"host": OTHER, "port": site.port}
    shown = cordon("approvals").out
    assert all(part in shown for part in (approval["id"], f"{OTHER}:{site.port}", "to say hello"))
    assert site.connections == 1

    cordon("approve", approval["id"])
    assert cordon.finish(run).out == "approved\nhello refused\n"
    assert cordon.inspect("job")["policy"]["revision"] == 2
    (_, (operation, actor, action)) = decisions(cordon, "job")
    assert (operation, action) == ("approve", "Allowed") and actor.startswith("person:")
    assert approval["id"] in cordon("receipts", "job", "--json").out


def test_once_lets_through_what_waits_and_nothing_later(cordon, site):
    cordon.detach("job", *rules(cordon, ASK))
    held = [fetch(cordon, site) for _ in range(5)]
    first = pending(cordon, waiting=5)
    assert first["rule"] == "careful" and site.connections == 0
    cordon("approve", first["id"], "--once")
    assert all(reached(cordon, child) for child in held)
    assert cordon.inspect("job")["policy"]["revision"] == 1

    later = fetch(cordon, site)
    second = pending(cordon, waiting=1)
    assert second["id"] != first["id"]
    assert "approval_settled" in cordon("approve", first["id"], "--once", code=125).err
    cordon("reject", second["id"], "--reason", "enough")
    assert not reached(cordon, later)
    assert site.connections == 5
    assert "approval_settled" in cordon("approve", second["id"], code=125).err
    assert [one["state"] for one in approvals(cordon, "-a")] == ["approved", "rejected"]
    assert "enough" in cordon("approvals", "job", "-a").out


def test_a_lasting_approval_is_for_one_host_port_and_sandbox(cordon, site, website):
    policy = rules(cordon, {"ask": {"host": "*.example.test"}})
    cordon.detach("job", *policy)
    cordon.detach("twin", *policy)
    held = fetch(cordon, site)
    answer = cordon("approve", pending(cordon, waiting=1)["id"], "--sandbox", "--json").json()
    assert (answer["state"], answer["decision"]["scope"]) == ("approved", "sandbox")
    assert reached(cordon, held) and reached(cordon, fetch(cordon, site))

    for where in [(site, OTHER), (website(), ASKED), (site, ASKED, "twin")]:
        held = fetch(cordon, *where)
        cordon("reject", pending(cordon, waiting=1)["id"])
        assert not reached(cordon, held)


def test_a_saved_approval_serves_the_next_sandbox(cordon, site):
    cordon.detach("job")
    cordon("approve", propose(cordon, port=site.port), "--save")
    assert OTHER in cordon.read("cordon.yaml")
    assert approvals(cordon, "-a")[0]["decision"]["scope"] == "project"
    assert cordon.sh(f"curl -sSf {OTHER}:{site.port}/hello").out == "hello\n"


def test_the_answer_to_a_locked_ask_cannot_be_saved(cordon, site):
    cordon.write(cordon.config / "policy.yaml", json.dumps({"rules": [{**ASK, "locked": True}]}))
    cordon.detach("job")
    held = fetch(cordon, site)
    approval = pending(cordon, waiting=1)
    assert "rule_locked" in cordon("approve", approval["id"], "--save", code=125).err
    assert not (cordon.project / "cordon.yaml").exists() and site.connections == 0
    cordon("approve", approval["id"], "--sandbox")
    assert reached(cordon, held)


def test_a_time_out_denies(cordon, site):
    configure(cordon, HOSTS, approval_timeout="300ms")
    cordon.detach("job", *rules(cordon, ASK))
    assert not reached(cordon, fetch(cordon, site))
    (approval,) = approvals(cordon, "-a")
    assert approval["state"] == "expired"
    assert "expired" in cordon("approve", approval["id"], code=125).err
    assert site.connections == 0 and cordon.inspect("job")["policy"]["revision"] == 1


def test_a_client_that_gives_up_and_retries_finds_its_one_approval(cordon, site):
    cordon.detach("job", *rules(cordon, ASK))
    for _ in range(3):
        cordon.exec("job", f"curl -sm 0.2 {ASKED}:{site.port}/hello", code=28)
    eventually(lambda: [(a["asks"], a["waiting"]) for a in approvals(cordon)] == [(3, 0)], "quiet")
    cordon("approve", pending(cordon)["id"], "--once")
    assert reached(cordon, fetch(cordon, site))
    fetch(cordon, site)
    assert pending(cordon, waiting=1) and len(site.requests) == 1


def test_an_approval_never_overrides_a_deny(cordon, site):
    cordon.detach("job", *rules(cordon, ASK))
    held = fetch(cordon, site)
    approval = pending(cordon, waiting=1)
    cordon("policy", "set", "job", rules(cordon, ASK, {"deny": {"host": ASKED}})[1])
    assert "denied" in cordon("approve", approval["id"], "--once", code=125).err
    assert not reached(cordon, held) and site.connections == 0
    status, answer = visit(cordon, "job", "/v1/proposals", {"host": ASKED, "port": site.port})
    assert (status, answer["error"]["code"]) == (403, "rule_denied")


def test_allowing_a_host_settles_its_ask(cordon, site):
    cordon.detach("job", *rules(cordon, ASK))
    held = fetch(cordon, site)
    pending(cordon, waiting=1)
    cordon("allow", "job", f"{ASKED}:{site.port}")
    assert reached(cordon, held)
    assert [one["state"] for one in approvals(cordon, "-a")] == ["allowed"]


def test_a_command_waits_and_is_shown_whole(cordon):
    cordon.detach("job", *rules(cordon, {"ask": {"command": "touch *"}}))
    words = ["touch", *(f"made-{n}-{'x' * 100}" for n in range(40)), "two words"]
    held = cordon.start("exec", "job", "--", "env", *words)
    approval = pending(cordon, waiting=1)
    assert (approval["kind"], approval["subject"]["argv"]) == ("command", words)
    assert " ".join(words[:-1]) + ' "two words"' in cordon("approvals").out
    assert not cordon.succeeds("job", "test -e 'two words'")
    cordon("approve", approval["id"])
    cordon.finish(held)
    assert cordon.succeeds("job", "test -e 'two words'")

    held = cordon.start("exec", "job", "--", "env", *words)  # that was for once
    cordon("approve", pending(cordon, waiting=1)["id"], "--sandbox")
    cordon.finish(held)
    cordon("exec", "job", "--", "env", *words)
    held = cordon.start("exec", "job", "--", "env", "touch", "another")
    cordon("reject", pending(cordon, waiting=1)["id"])
    assert cordon.finish(held, code=None).code != 0
    assert not cordon.succeeds("job", "test -e another")


def test_the_workloads_text_is_escaped_and_the_first_reason_stays(cordon):
    cordon.detach("job")
    first = propose(cordon, reason=HOSTILE)
    assert propose(cordon, host=OTHER.upper() + ".", reason="something else") == first
    assert pending(cordon)["reason"] == HOSTILE
    outputs = [cordon("approvals"), cordon("approvals", "--json"), cordon("reject", first)]
    for result in [*outputs, cordon("audit", "job")]:
        assert not set(result.out) & set("\x1b\x07\r\u202e")
    assert "\\x1b]0;title\\x07\\x1b[2K\\x0d\\x0a\\u202e\\u{200b}$(touch" in outputs[0].out


def test_a_flood_is_bounded_and_harms_only_its_sandbox(cordon):
    cordon.detach("flood")
    cordon.detach("job")
    script = """for n in $(seq 70); do
        curl -so /dev/null -w '%{http_code} ' cordon.internal/v1/proposals -d "{\\"host\\":\\"h$n.test\\"}"
    done"""  # noqa: E501
    assert cordon.exec("flood", script).out.split() == ["202"] * 64 + ["429"] * 6
    assert len(approvals(cordon, "flood")) == 64
    cordon("approve", propose(cordon))


def test_settled_approvals_are_kept_within_a_bound_until_rm(cordon):
    configure(cordon, HOSTS, approval_timeout="1ms")
    source = """
        import json, urllib.request as web
        for n in range(300):
            wish = json.dumps({"host": f"h{n}.test"}).encode()
            web.urlopen("http://cordon.internal/v1/proposals?wait", wish).read()
    """
    cordon.python(source, "--name", "job")
    cordon("node", "stop")
    kept = approvals(cordon, "-a")
    assert {one["subject"]["host"] for one in kept} == {f"h{n}.test" for n in range(44, 300)}
    cordon("node", "stop")
    cordon("rm", "job")
    cordon("node", "stop")
    assert approvals(cordon, "-a") == []


def test_pending_approvals_survive_the_node_and_are_raised_without_it(cordon, site):
    script = f"""
        curl -sSf {ASKED}:{site.port}/hello &
        read go
        curl -so /dev/null cordon.internal/v1/proposals -d '{{"host": "{OTHER}"}}'
        echo proposed; wait; read go
    """
    run = cordon.start("run", "--name", "job", *rules(cordon, ASK), "--", "sh", "-ec", script)
    before = pending(cordon, waiting=1)
    kill_node(cordon)
    run.stdin.write(b"\n")
    assert read_line(run) == "proposed\n"
    assert "cordond" not in cordon.processes().values()
    held, proposed = approvals(cordon)
    assert held["id"] == before["id"] and proposed["subject"]["host"] == OTHER
    cordon("approve", held["id"], "--once")
    assert read_line(run) == "hello\n"

    kill_node(cordon)
    cordon.finish(run, input=b"\n")
    eventually(lambda: approvals(cordon) == [], "the end to be known")
    assert [one["state"] for one in approvals(cordon, "-a")] == ["approved", "cancelled"]


def test_an_approval_does_not_outlast_its_run(cordon):
    cordon.detach("job")
    old = propose(cordon)
    cordon("stop", "job")
    cordon("start", "job")
    assert propose(cordon) != old
    assert "cancelled" in cordon("approve", old, code=125).err
    assert cordon.inspect("job")["policy"]["revision"] == 1


def test_follow_shows_each_new_one(cordon):
    cordon.detach("job")
    cordon.detach("twin")
    first = propose(cordon)
    follower = cordon.start("approvals", "job", "-f", "--json")
    assert json.loads(read_line(follower))["id"] == first
    propose(cordon, "twin")
    second = propose(cordon, port=80)
    assert json.loads(read_line(follower))["id"] == second


def test_mistakes_decide_nothing(cordon):
    cordon.detach("job")
    known = propose(cordon)
    for code, words in [
        ("not_found", [known[:6]]),
        ("not_found", ["../node/stop"]),
        ("usage", [known, "--once", "--save"]),
        ("usage", [known, "--answer", "yes"]),
        ("scope_invalid", [known, "--once"]),
    ]:
        assert cordon("approve", *words, "--json", code=125).json()["error"]["code"] == code
    assert pending(cordon)["id"] == known
    cordon("approve", "0000000000", f" {known.upper()}\r", code=125)
    assert approvals(cordon, "-a")[0]["state"] == "approved"


def test_the_notify_command_gets_each_new_one_as_data(cordon):
    log = cordon.outside / "notified"
    command = f'cd {cordon.outside}; (echo "$CORDON_APPROVAL $CORDON_SUMMARY"; cat) > part'
    configure(cordon, HOSTS, notify_command=f"{command}; cat part >> {log}")
    cordon.detach("job")
    first = propose(cordon, reason=HOSTILE)
    propose(cordon)
    eventually(lambda: log.exists() and log.read_text().endswith("}\n"), "the notification")
    kill_node(cordon)
    cordon("reject", first)
    time.sleep(0.2)
    heading, document = log.read_text().rstrip("\n").split("\n")
    assert heading == f"{first} {OTHER}:443" and json.loads(document)["reason"] == HOSTILE
    assert not (cordon.outside / "pwned").exists()


def test_a_notify_command_that_hangs_stalls_nothing(cordon, cleanup):
    started, release = cordon.outside / "started", cordon.outside / "release"
    script = f"echo $CORDON_SANDBOX >> {started}; until [ -e {release} ]; do sleep 0.05; done"
    configure(cordon, HOSTS, notify_command=["sh", "-c", script])
    cleanup.callback(release.touch)

    def notified():
        return sorted(started.read_text().split()) if started.exists() else []

    cordon.detach("job")
    cordon.detach("twin")
    for port in range(1, 7):
        propose(cordon, port=port)
    cordon("approve", propose(cordon, "twin"))
    eventually(lambda: notified() == ["job"] * 4 + ["twin"], "the first turns")
    release.touch()
    eventually(lambda: notified() == ["job"] * 6 + ["twin"], "the later turns")


def test_an_ask_for_one_programs_host_outlasts_other_revisions(cordon, site):
    endpoints = [{"host": ASKED, "port": site.port}]
    only_curl = {"n": {"endpoints": endpoints, "binaries": [{"path": "/usr/bin/curl"}]}}
    workspace = {"locked": ["network_policies"], "network_policies": only_curl}
    cordon.write(cordon.config / "policy.yaml", json.dumps(workspace))
    cordon.detach("job", *rules(cordon, ASK))
    held = fetch(cordon, site)
    asked = pending(cordon, waiting=1)["id"]
    cordon("policy", "set", "job", rules(cordon, ASK, {"deny": {"tool": "Edit"}})[1])
    cordon("approve", asked)
    assert reached(cordon, held)
    assert [operation for operation, _, _ in decisions(cordon, "job")] == ["ask", "approve"]
