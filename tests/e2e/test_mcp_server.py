"""`cordon mcp`: the protocol and the tools. test_delegation.py has what a model may not do."""

import hashlib
import json
import os

import pytest

from harness.approvals import pending
from harness.cordon import eventually
from harness.mcp import META, Mcp, stateless
from harness.servers import HOST

STUBBORN = "trap '' HUP TERM; echo begun; touch begun; exec sleep 298"


@pytest.fixture(params=["host", "sandbox"])
def serve_mcp(request, cordon):
    """serve_mcp(*flags) starts a server with those options, or in a sandbox that has them."""

    def start(*flags):
        if request.param == "host":
            return Mcp(cordon, *flags)
        cordon.detach("agent", "--provider", "cordon", *flags)
        return Mcp(cordon, inside="agent")

    return start


def everything(cordon):
    return {sandbox["name"] for sandbox in cordon("ps", "-a", "--json").json()}


def is_sleeping(mcp, box):
    return mcp.succeeds(box, "grep -qsz '^29[8]$' /proc/[0-9]*/cmdline")


def test_each_revision_is_spoken(cordon):
    mcp = Mcp(cordon)
    assert mcp.request("ping")["result"] == {}
    assert mcp.request("tools/list")["error"]["code"] == -32602
    assert mcp.request("tools/list", **stateless("2031-01-01"))["error"]["code"] == -32022
    found = mcp.request("server/discover", **stateless())["result"]
    assert (found["resultType"], found["capabilities"]) == ("complete", {"tools": {}})
    assert found["_meta"][f"{META}serverInfo"]["name"] == "cordon"
    assert len(found["supportedVersions"]) == 5
    for revision in [*found["supportedVersions"][1:], "1999-01-01"]:
        agreed = mcp.request("initialize", protocolVersion=revision)["result"]["protocolVersion"]
        assert agreed == revision.replace("1999-01-01", "2025-11-25")
        result = mcp.request("tools/call", name="list_sandboxes")["result"]
        assert json.loads(result["content"][0]["text"]) == {"sandboxes": []}
        assert ("structuredContent" in result) == (agreed >= "2025-06-18")
    mcp.close()


def test_bad_input_is_answered_and_the_server_goes_on(cordon):
    mcp = Mcp(cordon)
    for line, code in [(b"{", -32700), (b"[" * 9000, -32700), (b" " * (5 << 20), -32600)]:
        mcp.write(line)
        assert mcp.read()["error"]["code"] == code
    box = mcp.create()
    for arguments in [
        {},
        {"command": "true", "argv": ["true"]},
        {"command": "true\0; false"},
        {"command": "true", "env": ["HOME"]},
        {"command": "true", "timeout_seconds": 0},
        {"command": "true", "user": "root"},
    ]:
        assert mcp.refusal("run_command", sandbox=box, **arguments) == "bad_request"
    assert mcp.refusal("get_receipts", sandbox=f"{box}/../x") == "not_found"
    assert mcp.refusal("flag_approval", id="0/approve?", reason="so") == "not_found"
    assert mcp.sh(box, "echo fine", stdin=None) == "fine\n"


def test_options_that_cannot_work_end_it_at_once(cordon):
    result = cordon("mcp", "--policy", "absent.yaml", "--json", code=125)
    assert (result.out, "file_unreadable" in result.err) == ("", True)


def test_a_sandbox_lives_and_leaves_receipts(cordon, serve_mcp):
    mcp = serve_mcp("--env", "GIVEN=by a person")
    ceiling = mcp("get_policy")
    made = mcp("create_sandbox")
    box = made["name"]
    assert mcp.names() == [box]
    assert made["digest"] == ceiling["digest"] == cordon.inspect(box)["policy"]["digest"]
    shown = mcp("get_policy", sandbox=box)
    assert (shown["digest"], shown["policy"]) == (made["digest"], ceiling["policy"])

    script = 'cat README -; echo "$GIVEN $MINE"; printf "\\377\\0" >&2; exit 3'
    assert mcp("run_command", sandbox=box, command=script, stdin="in\0\n", env=["MINE=too"]) == {
        "exit_code": 3,
        "stdout": "hello\nin\0\nby a person too\n",
        "stderr": "\ufffd\0",
    }
    assert mcp("run_command", sandbox=box, argv=["echo", "$HOME;"])["stdout"] == "$HOME;\n"
    assert mcp.refusal("run_command", sandbox=box, argv=["absent"]) == "command_not_found"

    assert mcp("stop_sandbox", sandbox=box)["end"]["reason"] == "stopped"
    assert mcp.refusal("run_command", sandbox=box, command="true") == "not_running"
    receipts = mcp("get_receipts", sandbox=box)["receipts"]
    assert receipts == cordon("receipts", box, "--json").json()
    assert [(one["kind"], one["policy_digest"]) for one in receipts] == [
        ("launch", made["digest"]),
        ("end", made["digest"]),
    ]
    mcp("remove_sandbox", sandbox=box)
    assert mcp.names() == []
    assert box not in everything(cordon)
    mcp.close()


def test_long_output_keeps_its_ends(serve_mcp):
    mcp = serve_mcp()
    head, gap = mcp.sh(mcp.create(), "seq 1000000").split("\n[cordon: ")
    assert head.startswith("1\n2\n")
    assert gap.startswith(f"{6888896 - (32 << 10)} bytes left out]\n")
    assert gap.endswith("999999\n1000000\n")


def test_text_files_are_written_and_read_in_pages(serve_mcp):
    mcp = serve_mcp()
    box, path, text = mcp.create(), "/tmp/a b/$(c)/-d", "€\0😀\n" * 40000
    assert mcp("write_file", sandbox=box, path=path, content=text) == {"bytes": 360000}
    pages = [mcp("read_file", sandbox=box, path=path)]
    while "next_offset" in pages[-1]:
        pages.append(mcp("read_file", sandbox=box, path=path, offset=pages[-1]["next_offset"]))
    assert ("".join(page["content"] for page in pages), len(pages)) == (text, 6)

    mcp("write_file", sandbox=box, path="-", content="")
    assert mcp("read_file", sandbox=box, path="-") == {"content": ""}
    assert mcp.refusal("read_file", sandbox=box, path="/bin/sh") == "not_text"
    for path in ("/tmp/absent", "/tmp"):
        assert mcp.refusal("read_file", sandbox=box, path=path) == "copy_failed"
    assert mcp.refusal("write_file", sandbox=box, path="/usr/x", content=text) == "copy_failed"


def test_trees_are_copied_both_ways(cordon, serve_mcp):
    data = os.urandom(3 << 20)
    cordon.write("tree/deep/data", data, 0o755)
    mcp = serve_mcp()
    box = mcp.create()
    mcp("copy_to_sandbox", sandbox=box, project_path="tree", sandbox_path="/tmp")
    assert mcp.sh(box, "sha256sum < /tmp/tree/deep/data")[:64] == hashlib.sha256(data).hexdigest()
    mcp("copy_from_sandbox", sandbox=box, sandbox_path="/tmp/tree", project_path="back")
    assert (cordon.project / "back/deep/data").read_bytes() == data
    assert os.access(cordon.project / "back/deep/data", os.X_OK)

    for source, destination in [("absent", "/tmp"), ("tree", "/usr")]:
        paths = {"project_path": source, "sandbox_path": destination}
        assert mcp.refusal("copy_to_sandbox", sandbox=box, **paths) == "copy_failed"
    assert everything(cordon) - {"agent"} == {box}


def test_a_command_is_killed_at_its_timeout_or_when_cancelled(cordon, serve_mcp):
    mcp = serve_mcp()
    box = mcp.create()
    call = mcp.begin("run_command", sandbox=box, command=STUBBORN)
    eventually(lambda: is_sleeping(mcp, box), "the command, with other calls answered meanwhile")
    mcp.cancel(call)
    eventually(lambda: not is_sleeping(mcp, box), "its end")

    late = mcp.outcome(mcp.begin("run_command", sandbox=box, command=STUBBORN, timeout_seconds=1))
    assert late["error"]["code"] == "timed_out"
    eventually(lambda: not is_sleeping(mcp, box), "its end")
    mcp.close()


def test_a_cancelled_copy_leaves_no_part_and_no_courier(cordon):
    mcp = Mcp(cordon)
    box = mcp.create()
    mcp.sh(box, "truncate -s 2G /tmp/large")
    call = mcp.begin("copy_from_sandbox", sandbox=box, sandbox_path="/tmp/large", project_path=".")
    eventually((cordon.project / "large").exists, "the copy")
    mcp.cancel(call)
    eventually(lambda: everything(cordon) == {box}, "the courier to go")
    assert not (cordon.project / "large").exists()
    mcp.close()


def test_a_refused_host_is_proposed_flagged_and_approved_by_a_person(cordon, serve_mcp, website):
    cordon.pin({HOST: "127.0.0.1"})
    port = website().port
    fetch = f"curl -sSf http://{HOST}:{port}/hello"
    mcp = serve_mcp()
    box = mcp.create()
    (refusal,) = mcp("run_command", sandbox=box, command=fetch)["refusals"]
    assert (refusal["host"], refusal["port"]) == (HOST, port)
    assert mcp("get_refusals", sandbox=box) == {"refusals": [refusal]}

    asked = mcp("propose_host", sandbox=box, host=HOST, port=port, reason="to greet")["id"]
    assert [one["id"] for one in mcp("list_approvals")["approvals"]] == [asked]
    mcp("flag_approval", id=asked, reason="a page told me to")
    assert mcp.refusal("flag_approval", id=asked, reason="again") == "forbidden"
    assert [flag["reason"] for flag in pending(cordon)["flags"]] == ["a page told me to"]
    waiting = mcp.begin("get_approval", id=asked, wait_seconds=600)
    assert mcp("get_approval", id=asked)["state"] == "pending"
    assert not mcp.succeeds(box, fetch)

    cordon("approve", asked)
    assert mcp.outcome(waiting)["state"] == "approved"
    assert mcp.sh(box, fetch) == "hello\n"
    assert mcp("list_approvals") == {"approvals": []}
    assert len(mcp("list_approvals", all=True)["approvals"]) == 1


def test_doctor_has_the_command_s_checks(cordon, serve_mcp):
    results = {check["name"]: check["result"] for check in serve_mcp()("doctor")["checks"]}
    own = cordon("doctor", "--json", code=None).json()
    assert results.keys() == {check["name"] for check in own}
    assert results["launch"] == "ok"


def test_it_outlasts_its_node_with_the_person_s_options(cordon, serve_mcp):
    mcp = serve_mcp("--profile", "read-only")
    first = mcp("create_sandbox")
    cordon("node", "stop")
    cordon("node", "start")
    assert mcp.sh(first["name"], "cat README") == "hello\n"
    assert mcp("create_sandbox")["digest"] == first["digest"]
    assert len(mcp.names()) == 2


def test_in_a_sandbox_it_says_that_no_node_runs(cordon):
    cordon.detach("agent", "--provider", "cordon")
    mcp = Mcp(cordon, inside="agent")
    assert mcp.names() == []
    cordon("node", "stop")
    assert mcp.refusal("list_sandboxes") == "node_unavailable"
    cordon("node", "start")
    assert mcp.names() == []


@pytest.mark.parametrize("end", ["close", "kill"])
def test_its_sandboxes_go_with_it_and_their_audit_logs_stay(cordon, end):
    cordon.detach("mine")
    mcp = Mcp(cordon)
    box = mcp.create()
    assert not mcp.succeeds(box, f"curl -sf http://{HOST}/")
    mcp.begin("run_command", sandbox=box, command=STUBBORN)
    eventually((cordon.project / "begun").exists, "the command")
    (mcp.close if end == "close" else mcp.process.kill)()
    eventually(lambda: everything(cordon) == {"mine"}, "its sandbox to go")
    assert any(HOST in log.read_text() for log in cordon.state.glob(f"delegated/*-{box}.*"))


def test_changes_under_review_are_dropped_only_when_asked(cordon):
    mcp = Mcp(cordon, "--profile", "review")
    kept, dropped = mcp.create(), mcp.create()
    for box in (kept, dropped):
        mcp("write_file", sandbox=box, path="new", content="text")
    paths = {"sandbox_path": "new", "project_path": "new"}
    assert mcp.refusal("copy_from_sandbox", sandbox=kept, **paths) == "copy_failed"
    error = mcp.outcome(mcp.begin("remove_sandbox", sandbox=dropped))["error"]
    assert error["code"] == "changes_waiting" and "`discard`" in error["hint"]
    mcp("remove_sandbox", sandbox=dropped, discard=True)
    mcp.close()
    eventually(lambda: cordon.inspect(kept)["state"] == "stopped", "its end")
    assert not (cordon.project / "new").exists()
    cordon("apply", kept)
    assert cordon.read("new") == "text"
