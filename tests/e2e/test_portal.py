"""http://cordon.internal, as curl and Python see it from inside."""

import json
import os
import signal
import subprocess

import pytest

from harness.approvals import (
    approvals,
    begin_visit,
    decisions,
    end_visit,
    pending,
    rules,
    visit,
)
from harness.cordon import eventually, read_line

HOST = "other.example.test"
CURL_TIMED_OUT = 28
RULES = [
    {"id": "no-web", "deny": {"tool": "WebSearch"}},
    {"id": "edits", "ask": {"tool": "Edit"}},
    {"id": "patches", "ask": {"tool": "apply_patch"}},
    {"id": "no-rm", "deny": {"command": "rm -r *"}},
    {"id": "touching", "ask": {"command": "touch *"}},
]


def gate(cordon, **action):
    status, verdict = visit(cordon, "job", "/v1/gate", action)
    assert status == 200, verdict
    return verdict


def through_gate(cordon, action, *decision):
    """Asks the gate, and has a person decide. Gives what they saw, and the verdict."""
    hook = begin_visit(cordon, "job", "/v1/gate", action)
    approval = pending(cordon, waiting=1)
    shown = cordon("approvals").out
    cordon(decision[0], approval["id"], *decision[1:])
    return approval, shown, end_visit(cordon, hook)[1]


@pytest.fixture
def ruled(cordon):
    cordon.detach("job", *rules(cordon, *RULES))


def test_a_sandbox_reads_its_policy_and_refusals_while_the_node_is_down(cordon):
    cordon.pin({HOST: "127.0.0.1"})
    script = f"""
        echo up; read go; curl -s {HOST}:81 || true
        for path in v1/policy v1/refusals '' v1/sandboxes/job; do
            curl -s cordon.internal/$path | tr -d '\n'; echo
        done
    """
    run = cordon.start("run", "--name", "job", "--provider", "cordon", "--", "sh", "-ec", script)
    assert read_line(run) == "up\n"
    hashed = cordon.read(cordon.inspect("job")["policy"]["file"])
    os.kill(cordon.node_pid(), signal.SIGKILL)
    eventually(lambda: "cordond" not in cordon.processes().values(), "the node to die")
    policy, refusals, index, relayed = cordon.finish(run, input=b"\n").out.splitlines()
    assert policy == hashed
    assert [(one["host"], one["port"]) for one in json.loads(refusals)] == [(HOST, 81)]
    assert "POST /v1/proposals" in json.loads(index)["routes"]
    assert json.loads(relayed)["error"]["code"] == "node_unavailable"


def test_a_proposal_can_be_awaited_and_its_rejection_says_why(cordon):
    cordon.detach("job", "--allow", "api.example.test")
    assert (
        visit(cordon, "job", "/v1/proposals", {"host": "api.example.test"})[1]["state"] == "allowed"
    )
    chunked = ["-H", "Transfer-Encoding: chunked"]
    wish = b"\xef\xbb\xbf" + json.dumps({"host": f" {HOST} ", "port": "22"}).encode() + b"\r\n"
    status, made = visit(cordon, "job", "/v1/proposals", wish, *chunked)
    assert (status, made["subject"]) == (202, {"host": HOST, "port": 22})
    waiter = begin_visit(cordon, "job", f"/v1/proposals/{made['id']}?wait")
    assert visit(cordon, "job", "/v1/proposals")[1][0]["state"] == "pending"
    cordon("reject", made["id"], "--reason", "use the mirror")
    answer = end_visit(cordon, waiter)[1]
    assert (answer["state"], answer["decision"]["reason"]) == ("rejected", "use the mirror")


def test_bad_requests_get_typed_errors_and_raise_nothing(cordon):
    cordon.detach("job")
    deep = b'{"tool": "x", "input": ' + b"[" * 100 + b"]" * 100 + b"}"
    for path, body, status in [
        ("/v1/proposals", {}, 400),
        ("/v1/proposals", [HOST], 400),
        ("/v1/proposals", {"host": "*.example.test"}, 400),
        ("/v1/proposals", {"host": f"{HOST}\nevil.test"}, 400),
        ("/v1/proposals", {"host": HOST, "port": 65536}, 400),
        ("/v1/proposals", {"host": HOST, "port": -1}, 400),
        ("/v1/proposals", {"host": HOST, "reason": "x" * 5000}, 400),
        ("/v1/proposals", b'{"host": "a.test", "host": "b.test"}', 400),
        ("/v1/proposals", b'{"host": "a.test\\u0000"}', 400),
        ("/v1/proposals", b"\xff", 400),
        ("/v1/proposals", b" " * (3 << 20), 413),
        ("/v1/proposals/0000000000?wait", None, 404),
        ("/v1/gate", deep, 400),
        ("/v1/gate", {"tool": "x", "input": [{}] * 20000}, 413),
        ("/v1/gate", {}, 400),
        ("/v1/gate", {"tool": "Bash", "comand": "rm -r x"}, 400),
        ("/v1/gate", {"command": "true", "question": "which?"}, 400),
        ("/v1/gate", {"argv": ["a", 1]}, 400),
        ("/v1/sandboxes/job", None, 404),
    ]:
        got, answer = visit(cordon, "job", path, body)
        assert got == status and "doctor" not in answer["error"]["hint"], (path, answer)
    assert approvals(cordon, "-a") == []


def test_idle_and_bulky_visits_are_bounded_and_it_recovers(cordon):
    source = """
        import select, socket, urllib.request as web
        def stall():
            visit = socket.create_connection(("cordon.internal", 80))
            visit.sendall(b"POST /v1/gate HTTP/1.1\\r\\nContent-Length: 2000000\\r\\n\\r\\n")
            visit.sendall(b" " * 1999999)
            return visit
        visits = [stall() for _ in range(12)]
        print(select.select(visits, [], [], 30)[0][0].recv(12).decode())
        for visit in visits:
            visit.sendall(b" ")
            visit.recv(1)
            visit.close()
        print(web.urlopen("http://cordon.internal/v1/policy").status)
    """
    assert cordon.python(source).out == "HTTP/1.1 429\n200\n"


@pytest.mark.parametrize("flags", [[], ["--provider", "cordon"]], ids=["plain", "provider"])
def test_it_has_no_way_to_approve(cordon, flags):
    cordon.detach("job", *flags)
    made = visit(cordon, "job", "/v1/proposals", {"host": HOST, "state": "approved"})[1]["id"]
    for verb in ("approve", "reject"):
        assert visit(cordon, "job", f"/v1/approvals/{made}/{verb}", {})[0] == 403
    for path in [
        f"/v1/proposals/{made}/approve",
        f"/v1/sandboxes/job/proposals/../../../approvals/{made}/approve",
        "/v1/sandboxes/job/allow",
        "/v1/sandboxes",
    ]:
        assert visit(cordon, "job", path, {"hosts": [HOST]})[0] in (403, 404)
    assert pending(cordon)["id"] == made
    refused = [(verb, "sandbox:job", "Denied") for verb in ("approve", "reject")]
    assert decisions(cordon, "job")[1:3] == refused


def test_the_provider_reaches_the_node_for_this_sandbox_only(cordon):
    cordon.detach("job", "--provider", "cordon")
    cordon.detach("twin")
    theirs = visit(cordon, "twin", "/v1/proposals", {"host": HOST})[1]["id"]
    assert visit(cordon, "job", "/v1/sandboxes/job")[1]["state"] == "running"
    status, mine = visit(cordon, "job", "/v1/sandboxes/job/proposals", {"host": HOST})
    assert status == 200 and len(approvals(cordon)) == 2
    assert [one["id"] for one in visit(cordon, "job", "/v1/approvals?all")[1]] == [mine["id"]]
    assert visit(cordon, "job", f"/v1/approvals/{theirs}")[0] == 404
    for path, body in [
        ("/v1/sandboxes/twin", None),
        ("/v1/sandboxes/absent", None),
        ("/v1/sandboxes/twin/proposals", {"host": HOST}),
        ("/v1/sandboxes/job/stop", {}),
        ("/v1/providers", None),
        ("/v1/node", None),
    ]:
        assert visit(cordon, "job", path, body)[0] == 403, path
    assert "sandbox:job" not in cordon("audit", "twin", "--json").out

    reviewer = cordon("token", "create", "r", "--role", "reviewer").out.strip()
    borrowed = ["-H", f"Authorization: Bearer {reviewer}"]
    assert visit(cordon, "job", "/v1/sandboxes/twin", None, *borrowed)[0] == 403
    assert "cordon_" not in cordon.exec("job", "env").out


def test_the_built_in_provider_cannot_be_added_or_removed(cordon):
    flags = ["--host", HOST, "--from-env", "KEY"]
    env = {"KEY": "a-secret-long-enough"}
    assert "built in" in cordon("provider", "add", "cordon", *flags, env=env, code=125).err
    assert "built in" in cordon("provider", "rm", "cordon", code=125).err
    cordon("provider", "add", "cordoned", *flags, env=env)


def test_a_hold_revokes_the_provider_even_for_a_request_under_way(cordon):
    cordon.detach("job", "--provider", "cordon")
    follower = begin_visit(cordon, "job", "/v1/approvals?follow", None, "-N")
    first = visit(cordon, "job", "/v1/proposals", {"host": HOST})[1]["id"]
    assert first in read_line(follower)
    cordon("hold", "job")
    cordon("release", "job")
    assert cordon.finish(follower).out.strip() == "200"
    assert visit(cordon, "job", "/v1/sandboxes/job")[0] == 200


def test_a_call_whose_sandbox_ends_before_its_turn(cordon):
    """The node is stopped, so that it hears of the call and of the end together."""
    script = "echo; read go; curl -sm 0.5 cordon.internal/v1/sandboxes/job"
    flags = ["--name", "job", "--provider", "cordon"]
    run = cordon.start("run", *flags, "--", "sh", "-c", script, stdin=subprocess.PIPE)
    read_line(run)
    node = cordon.node_pid()
    os.kill(node, signal.SIGSTOP)
    try:
        os.write(run.stdin.fileno(), b"\n")
        cordon.finish(run, code=CURL_TIMED_OUT)
    finally:
        os.kill(node, signal.SIGCONT)
    cordon("wait", "job", code=CURL_TIMED_OUT)
    assert cordon.node_pid() == node


def test_the_gate_answers_by_the_rules(cordon, ruled):
    assert gate(cordon, tool="Read", input={"file_path": "x"})["decision"] == "allow"
    verdict = gate(cordon, tool="WebSearch")
    assert (verdict["decision"], verdict["rule"], verdict["revision"]) == ("deny", "no-web", 1)
    assert "layer project" in verdict["reason"]
    for line, decision in [
        ("ls; A=1 'rm' -r x 2>&1 | cat", "deny"),
        ("echo 'a; rm -r x' # ; rm -r x", "allow"),
        ("cat <<END\nrm -r x\nEND", "allow"),
    ]:
        assert gate(cordon, tool="Bash", command=line)["decision"] == decision, line
    log = cordon("audit", "job", "--json").out
    assert "no-web" in log and "no-rm" in log and approvals(cordon, "-a") == []


def test_a_tool_call_is_approved_for_its_input_or_for_the_sandbox(cordon, ruled):
    edit = {"tool": "Edit", "input": {"file_path": "a", "new_string": "x" * 5000 + "\x1b"}}
    approval, shown, verdict = through_gate(cordon, edit, "approve")
    assert (approval["kind"], verdict["decision"]) == ("tool", "allow")
    assert "x" * 5000 + "\\u001B" in shown and "every call of: Edit" in shown
    verdict = through_gate(cordon, edit, "reject", "--reason", "not that")[2]
    assert verdict["decision"] == "deny" and "not that" in verdict["reason"]
    assert through_gate(cordon, edit, "approve", "--sandbox")[2]["decision"] == "allow"
    assert gate(cordon, tool="Edit", input={})["decision"] == "allow"


def test_a_patch_is_shown_line_by_line_or_not_at_all(cordon, ruled):
    patch = "*** Begin Patch\n+\\x1b is not \x1b\n*** End Patch"
    approval, shown, verdict = through_gate(cordon, {"patch": patch}, "approve")
    assert (approval["kind"], approval["scopes"], verdict["decision"]) == (
        "patch",
        ["once"],
        "allow",
    )
    assert "\n    | +\\\\x1b is not \\x1b\n    | *** End Patch\n" in shown
    assert gate(cordon, patch="x" * (1 << 20))["code"] == "approval_too_large"


def test_a_question_gets_its_answer(cordon):
    cordon.detach("job")
    question = {"question": "Which database?", "options": ["sqlite", "the other one"]}
    approval, shown, verdict = through_gate(cordon, question, "approve", "--answer", "sqlite")
    assert approval["kind"] == "question" and 'sqlite "the other one"' in shown
    assert (verdict["decision"], verdict["answer"]) == ("allow", "sqlite")


@pytest.mark.parametrize("line", ["true && touch 'a b' > /dev/null", "touch c; touch 'a b'"])
def test_what_the_hook_and_the_sandbox_both_see_makes_one_approval(cordon, ruled, line):
    action = {"tool": "Bash", "command": line, "workdir": str(cordon.project)}
    assert through_gate(cordon, action, "approve")[2]["decision"] == "allow"
    for other in ["touch different", "cd /tmp; touch 'a b'"]:
        held = cordon.start("exec", "job", "--", "bash", "-c", other)
        cordon("reject", pending(cordon, waiting=1)["id"])
        assert cordon.finish(held, code=None).code != 0
    cordon("exec", "job", "--", "bash", "-ec", line)
    assert cordon.succeeds("job", "test -e 'a b'") and len(approvals(cordon, "-a")) == 3

    cordon.start("exec", "job", "--", "bash", "-ec", line)  # it was for once
    assert pending(cordon, waiting=1)


def test_a_command_that_cannot_be_foretold_is_left_to_the_sandbox(cordon, ruled):
    line = "touch $HOME/made"
    assert gate(cordon, command=line, workdir=str(cordon.project))["decision"] == "allow"
    held = cordon.start("exec", "job", "--", "bash", "-c", line)
    cordon("approve", pending(cordon, waiting=1)["id"])
    cordon.finish(held)
    assert len(approvals(cordon, "-a")) == 1
