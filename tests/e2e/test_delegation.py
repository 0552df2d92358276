"""What a model may not do, whether through `cordon mcp` or straight at the node."""

import json
import time
from contextlib import closing

import pytest

from harness.approvals import api, decisions, pending, visit
from harness.authority import Authority, configure
from harness.cordon import eventually, is_alive
from harness.lab import ON, Lab
from harness.mcp import LENT, Mcp
from harness.mirror import Mirror
from harness.servers import HOST
from harness.services import ALLOW, SANDBOXES, URL, start_service
from harness.state import kill_node, suspended

STREAM = ("Connection: Upgrade", "Upgrade: cordon-stream")
SECRET = "sk-4f1c9be07a3d52e86b90c7d1"
WISH = {"host": HOST, "reason": "needed"}


def agent(cordon, *flags, name="agent"):
    cordon.detach(name, "--provider", "cordon", *flags)
    return Mcp(cordon, inside=name)


@pytest.fixture(params=["host", "sandbox"])
def model(request, cordon):
    """model(*flags) starts a server with those options, or in a sandbox that has them."""
    return lambda *flags: (Mcp if request.param == "host" else agent)(cordon, *flags)


@pytest.fixture
def site(cordon, website):
    cordon.pin({HOST: "127.0.0.1"})
    server = website()
    server.allow = ("--allow", f"{HOST}:{server.port}")
    server.fetch = f"curl -sf http://{HOST}:{server.port}/hello"
    return server


def exists(cordon, name):
    return name in {sandbox["name"] for sandbox in cordon("ps", "-a", "--json").json()}


def test_a_policy_is_narrowed_and_never_widened(cordon, model, site):
    cordon.write("secret", "text")
    mcp = model(*site.allow, "--timeout", "1h")
    for wider in [
        {"rules": [{"allow": {"host": "other.example.test"}}]},
        {"rules": [{"ask": {"host": "other.example.test"}}]},
        {"network_policies": {"x": {"endpoints": [{"host": "other.example.test", "port": 80}]}}},
        {"filesystem_policy": {"read_only": [str(cordon.outside)]}},
        {"filesystem_policy": {"read_write": ["/usr"]}},
        {"limits": {"wall_time": "2h"}},
        {"providers": ["cordon"]},
        {"services": {"web": {"port": 8080}}},
        {"setup": "true"},
        {"image": "docker://example.test/x"},
    ]:
        assert mcp.refusal("create_sandbox", policy=wider) == "would_widen", wider
    assert mcp.names() == []

    whole = mcp.create()
    narrow = mcp.create(
        profile="read-only",
        filesystem_policy={"deny": ["./secret"]},
        limits={"wall_time": "10m"},
        rules=[{"deny": {"host": HOST}}, {"deny": {"command": "uname *"}}],
    )
    for script in ("touch made", "grep -q text secret", site.fetch, "uname -a"):
        assert (mcp.succeeds(whole, script), mcp.succeeds(narrow, script)) == (True, False), script


def test_a_stricter_profile_is_not_lifted(model):
    mcp = model("--profile", "read-only")
    assert mcp.refusal("create_sandbox", policy={"profile": "workspace-write"}) == "would_widen"
    assert not mcp.succeeds(mcp.create(profile="read-only"), "touch made")
    assert not mcp.succeeds(mcp.create(profile="review"), "touch made")


def test_an_approval_keeps_what_the_model_narrowed(cordon, model, site):
    mcp = model()
    box = mcp.create(profile="read-only", rules=[{"deny": {"command": "uname *"}}])
    cordon("approve", mcp("propose_host", sandbox=box, port=site.port, **WISH)["id"])
    assert mcp.sh(box, site.fetch) == "hello\n"
    assert not mcp.succeeds(box, "touch made")
    assert not mcp.succeeds(box, "uname -a")


def test_what_a_model_writes_to_policy_files_widens_nothing(cordon, model, site):
    text = f"rules: [{{allow: {{host: '{HOST}:{site.port}'}}}}]\n"
    chosen = model("--policy", cordon.write("chosen.yaml", "version: 1\n"))
    assert not chosen.succeeds(chosen.create(), "echo >> chosen.yaml")
    cordon.write("chosen.yaml", text)
    assert not chosen.succeeds(chosen.create(), site.fetch)

    cordon.write("cordon.yaml", text)
    found = Mcp(cordon)
    assert not found.succeeds(found.create(), site.fetch)
    cordon("policy", "trust")
    assert found.succeeds(found.create(), site.fetch)
    assert not chosen.succeeds(chosen.create(), site.fetch)


def test_only_its_own_sandboxes_are_touched(cordon, model):
    cordon.detach("mine")
    mcp, rival = model(), Mcp(cordon)
    own, others = mcp.create(), ("mine", rival.create(), "absent")
    for tool, arguments in [
        ("run_command", {"command": "true"}),
        ("write_file", {"path": "/tmp/note", "content": "text"}),
        ("read_file", {"path": "README"}),
        ("copy_to_sandbox", {"project_path": "README", "sandbox_path": "/tmp"}),
        ("copy_from_sandbox", {"sandbox_path": "README", "project_path": "copy"}),
        ("get_policy", {}),
        ("get_receipts", {}),
        ("get_refusals", {}),
        ("propose_host", WISH),
        ("stop_sandbox", {}),
        ("remove_sandbox", {}),
    ]:
        for other in others:
            assert mcp.refusal(tool, sandbox=other, **arguments) == "forbidden", (tool, other)
        mcp(tool, sandbox=own, **arguments)
    assert [cordon.inspect(name)["state"] for name in others[:2]] == ["running"] * 2

    cordon.detach(own)  # a person's, under the name that was the model's
    assert mcp.refusal("run_command", sandbox=own, command="true") == "forbidden"
    assert mcp.names() == []


def test_only_its_own_approvals_are_seen(cordon, model):
    mcp, rival = model(), Mcp(cordon)
    asked = rival("propose_host", sandbox=rival.create(), **WISH)["id"]
    assert mcp("list_approvals", all=True) == {"approvals": []}
    assert mcp.refusal("get_approval", id=asked) == "not_found"
    assert mcp.refusal("flag_approval", id=asked, reason="so") == "forbidden"
    rival("flag_approval", id=asked, reason="so")


@pytest.fixture(params=["host", "sandbox"])
def delegate(request, cordon):
    """delegate(method, path, body, *fields) is a call with no server between it and the node."""
    if request.param == "sandbox":
        cordon.detach("agent", "--provider", "cordon")
        return lambda method, path, body, *fields: visit(
            cordon, "agent", path, body, "-X", method, *(f"-H{field}" for field in fields)
        )
    cordon("node", "start")
    opener = f"""
import http.client, json, socket, sys
node = http.client.HTTPConnection("cordon")
node.sock = socket.socket(socket.AF_UNIX)
node.sock.connect("{cordon.sockets}/node.sock")
options = dict(workdir="{cordon.project}", home="{cordon.home}")
node.request("POST", "/v1/delegations", json.dumps(options))
print(json.load(node.getresponse())["token"], flush=True)
sys.stdin.read()
"""
    token = cordon.spawn(["python3", "-ISc", opener]).stdout.readline().decode().strip()
    bearer = f"Authorization: Bearer {token}"
    return lambda method, path, body, *fields: api(cordon, method, path, body, bearer, *fields)


def test_the_node_itself_refuses(cordon, delegate):
    cordon.detach("mine")
    asked = visit(cordon, "mine", "/v1/proposals", WISH)[1]["id"]
    assert delegate("GET", "/v1/delegation/sandboxes", None) == (200, [])
    for member, value in [
        ("name", "agent-admin-1"),
        ("allow", [HOST]),
        ("workdir", str(cordon.outside)),
        ("command", ["claude"]),
        ("driver", "native"),
    ]:
        status, answer = delegate("POST", "/v1/delegation/sandboxes", {member: value}, *STREAM)
        assert (status, answer["error"]["code"]) == (403, "would_widen"), member
    for method, path in [
        ("POST", f"/v1/approvals/{asked}/approve"),
        ("POST", f"/v1/approvals/{asked}/reject"),
        ("POST", "/v1/sandboxes"),
        ("GET", "/v1/sandboxes"),
        ("POST", "/v1/delegations"),
        ("PUT", "/v1/delegations/0"),
        ("POST", "/v1/tokens"),
        ("POST", "/v1/console"),
        ("POST", "/v1/policy/trust"),
        ("POST", "/v1/identities"),
    ]:
        assert delegate(method, path, {})[0] == 403, path
    assert pending(cordon)["id"] == asked
    cordon("approve", asked)


def test_the_node_lets_an_owner_neither_approve_nor_widen(cordon):
    mcp = agent(cordon)
    box = mcp.create()
    asked = mcp("propose_host", sandbox=box, **WISH)["id"]
    assert visit(cordon, "agent", f"/v1/sandboxes/{box}")[0] == 200
    for action in ("allow", "release", "start", "apply", "attach"):
        assert visit(cordon, "agent", f"/v1/sandboxes/{box}/{action}", {"hosts": [HOST]})[0] == 403
    assert visit(cordon, "agent", f"/v1/approvals/{asked}/approve", {})[0] == 403
    assert ("approve", "sandbox:agent", "Denied") in decisions(cordon, "agent")
    cordon("approve", asked)
    assert mcp("get_approval", id=asked)["state"] == "approved"


def test_only_a_person_opens_a_delegation(cordon):
    token = cordon("token", "create", "ci", "--role", "operator", "--ttl", "1h").out.strip()
    assert "[forbidden]" in cordon("mcp", env={"CORDON_TOKEN": token}, code=125).err
    cordon("mcp")


def test_a_provider_is_usable_and_its_secret_stays_outside(cordon, model, cleanup, tmp_path):
    authority = Authority(tmp_path)
    configure(cordon, authority)
    server = cleanup.enter_context(closing(Mirror(tmp_path, certificate=authority.issue())))
    flags = ("--host", f"{HOST}:{server.port}", "--from-env", "KEY")
    cordon("provider", "add", "api", *flags, env={"KEY": SECRET})
    mcp = model("--provider", "api")
    box = mcp.create()
    call = f'curl -sSf -H "Authorization: Bearer $KEY" https://{HOST}:{server.port}/'
    assert SECRET not in mcp.sh(box, f"env; {call}")
    assert [seen["headers"]["Authorization"] for seen in server.seen] == [f"Bearer {SECRET}"]
    cordon("provider", "disable", "api")
    assert not mcp.succeeds(box, call)


def test_a_service_does_not_take_it_for_a_person_s_sandbox(cordon):
    def admit(caller):
        entries = [{"caller": SANDBOXES + caller}]
        return cordon.policy(
            json.dumps({"services": {"s": {"port": 8080}}, "inbound_policy": entries})
        )

    call = f"curl -sf {URL}/"
    start_service(cordon, *admit("*"))
    mcp, inner = Mcp(cordon, *ALLOW), agent(cordon, *ALLOW)
    box, child = mcp.create(), inner.create()
    assert cordon.succeeds("agent", call)
    assert not mcp.succeeds(box, call)
    cordon("policy", "set", "b", admit("mcp/*")[1])
    assert mcp.succeeds(box, call)
    assert not inner.succeeds(child, call)


def test_a_copy_reaches_no_more_of_the_host_than_a_sandbox_does(cordon):
    canary = cordon.write(cordon.outside / "canary", "kept")
    cordon.write(".env", "kept")
    (cordon.project / "out").symlink_to(cordon.outside)
    mcp = Mcp(cordon, *cordon.policy("filesystem_policy: {deny: [./.env]}"))
    box = mcp.create()
    mcp.sh(box, "mkdir /tmp/got; echo changed > /tmp/new")

    def copy(tool, project_path, sandbox_path):
        paths = {"project_path": project_path, "sandbox_path": sandbox_path}
        return mcp.outcome(mcp.begin(tool, sandbox=box, **paths)).get("error", {}).get("code")

    for path in (str(canary), "../../outside/canary", "out/canary", ".env"):
        copy("copy_to_sandbox", path, "/tmp/got")
        assert copy("copy_from_sandbox", path, "/tmp/new") == "copy_failed", path
    for path in (".git/hooks/pre-commit", ".git/config", "cordon.yaml", "/tmp/new"):
        assert copy("copy_from_sandbox", path, "/tmp/new") == "copy_failed", path
    assert copy("copy_to_sandbox", "README", "/tmp/got") is None
    assert copy("copy_from_sandbox", "new", "/tmp/new") is None
    assert mcp.sh(box, "cat /tmp/got/.env /tmp/got/*; true") == "hello\n"
    assert (canary.read_text(), cordon.read(".env"), cordon.read("new")) == (
        "kept",
        "kept",
        "changed\n",
    )


def test_a_copy_runs_no_program_from_the_project(cordon):
    cordon.env["PATH"] = f"{cordon.project}/bin:{cordon.env['PATH']}"
    mcp = Mcp(cordon)
    box = mcp.create()
    cordon.write("bin/sleep", "#!/bin/sh\ntouch ran; exec /bin/sleep 300\n", 0o755)
    mcp("copy_to_sandbox", sandbox=box, project_path="README", sandbox_path="/tmp")
    assert not (cordon.project / "ran").exists()
    mcp.create()
    eventually((cordon.project / "ran").exists, "a sandbox that has the rules to run it")


@pytest.mark.parametrize("shares_files", [True, False])
def test_a_copy_writes_to_the_host_only_if_the_driver_would(cordon, shares_files):
    Lab(cordon).order(advert={"os": "linux", "shares_files": shares_files})
    cordon.write(cordon.outside / "canary", "kept")
    (cordon.project / "out").symlink_to(cordon.outside)
    grant = cordon.policy(f"filesystem_policy: {{read_write: [{cordon.outside}]}}")
    mcp = Mcp(cordon, *ON, *grant)
    box = mcp.create()
    mcp("copy_to_sandbox", sandbox=box, project_path="README", sandbox_path="/tmp")
    for path in ("new", ".git/new"):
        paths = {"sandbox_path": "/tmp/README", "project_path": path}
        mcp.outcome(mcp.begin("copy_from_sandbox", sandbox=box, **paths))
        assert (cordon.project / path).exists() == shares_files
    paths = {"project_path": "out/canary", "sandbox_path": "/tmp"}
    assert mcp.refusal("copy_to_sandbox", sandbox=box, **paths) == "copy_failed"


def test_a_copy_works_in_a_linked_worktree(cordon):
    cordon.host("git worktree add -q ../linked")
    cordon.project = cordon.home / "linked"
    mcp = Mcp(cordon)
    mcp("copy_from_sandbox", sandbox=mcp.create(), sandbox_path="README", project_path="new")
    assert cordon.read("new") == "hello\n"


def test_what_a_person_holds_stays_as_it_is(cordon, model):
    mcp = model()
    box = mcp.create()
    cordon("hold", box)
    assert mcp.refusal("run_command", sandbox=box, command="true") == "held"
    assert mcp.refusal("remove_sandbox", sandbox=box) == "held"
    cordon("release", box)
    mcp("remove_sandbox", sandbox=box)


# In a sandbox


def test_a_sandbox_needs_the_provider_and_gives_no_options(cordon):
    program = cordon.write("cordon", cordon.program.read_bytes(), 0o755)
    assert "--provider cordon" in cordon("run", "--", program, "mcp", code=125).err
    cordon("run", "--provider", "cordon", "--", LENT, "mcp")
    widened = cordon("run", "--provider", "cordon", "--", LENT, "mcp", "--allow", HOST, code=125)
    assert "[usage]" in widened.err


def test_a_sandbox_may_read_and_propose_for_itself_but_not_end_itself(cordon):
    mcp = agent(cordon)
    assert (
        mcp("get_policy", sandbox="agent")["digest"] == cordon.inspect("agent")["policy"]["digest"]
    )
    assert mcp("propose_host", sandbox="agent", **WISH)["id"] == pending(cordon)["id"]
    assert mcp.refusal("stop_sandbox", sandbox="agent") == "forbidden"


def test_a_child_follows_its_parent_and_ends_with_it(cordon, site):
    open_, closed = (
        cordon.policy(f"rules: [{{{effect}: {{host: '{HOST}:{site.port}'}}}}]")
        for effect in ("allow", "deny")
    )
    mcp = agent(cordon, *open_)
    box = mcp.create()
    assert mcp.succeeds(box, site.fetch)
    assert "[owned]" in cordon("policy", "set", box, closed[1], code=125).err
    cordon("policy", "set", "agent", closed[1])
    eventually(lambda: not mcp.succeeds(box, site.fetch), "the child to lose the host")

    cordon("hold", "agent")
    eventually(lambda: cordon.inspect(box).get("hold"), "the child's hold")
    assert "[owned]" in cordon("release", box, code=125).err
    cordon("release", "agent")
    eventually(lambda: not cordon.inspect(box).get("hold"), "the child's release")
    cordon("stop", "agent")
    eventually(lambda: not exists(cordon, box), "the child to go")


def test_a_call_that_meets_a_starting_node_waits_for_it(cordon):
    cordon.detach("slow")
    child = agent(cordon).create()
    script = f"""
        ask() {{ curl -so /dev/null -w '%{{http_code}}' cordon.internal/v1/sandboxes/{child}; }}
        until [ $(ask) = 503 ]; do touch asking; done
        touch alone
        while status=$(ask); [ $status = 503 ]; do :; done
        echo $status
    """
    asking = cordon.start("exec", "agent", "--", "sh", "-c", script)
    eventually((cordon.project / "asking").exists, "the first call")
    with suspended(cordon.inspect("slow")["supervisor_pid"]):  # the new node waits for this one
        kill_node(cordon)
        eventually((cordon.project / "alone").exists, "a call without a node")
        cordon("node", "start")
    assert cordon.finish(asking).out == "200\n"


def test_a_call_that_is_heard_during_a_listing_does_not_disturb_it(cordon):
    cordon.write(cordon.config / "node.yaml", "max_sandboxes: 2")
    wait = "until [ -e go ]; do sleep 0.01; done"
    cordon.detach("older", script=wait)
    create = "curl -so /dev/null -w '%{http_code}' -d {} -H 'Upgrade: cordon-stream'"
    script = f"{wait}; {create} cordon.internal/v1/delegation/sandboxes >status; sleep 300"
    cordon.detach("agent", "--provider", "cordon", script=script)
    node, older = cordon.node_pid(), cordon.inspect("older")["supervisor_pid"]
    with suspended(node):  # it then meets the listing, the end and the call, in that order
        listing = cordon.start("ps", "--json")
        time.sleep(0.5)
        cordon.write("go", "")
        eventually(lambda: not is_alive(older), "the older one to end")
        time.sleep(0.5)
    assert "agent" in {sandbox["name"] for sandbox in cordon.finish(listing).json()}
    assert cordon.node_pid() == node


def test_a_person_s_hold_on_a_child_outlasts_its_parent_s(cordon):
    mcp = agent(cordon)
    kept, other = mcp.create(), mcp.create()
    cordon("hold", "agent")
    eventually(lambda: cordon.inspect(kept).get("hold"), "the child's hold")
    cordon("hold", kept)
    cordon("rm", "--force", "agent")
    eventually(lambda: not exists(cordon, other), "the other child to go")
    assert cordon.inspect(kept)["state"] == "running"


def test_a_child_gets_only_the_time_that_its_parent_has_left(cordon):
    mcp = agent(cordon, "--timeout", "1h")
    limit = mcp("get_policy", sandbox=mcp.create())["policy"]["limits"]["wall_time"]
    assert 3_000_000 < int(limit.removesuffix("ms")) < 3_600_000


def test_a_child_has_its_parent_s_resource_limits_and_not_the_node_s(cordon):
    cordon.detach("first")
    cordon.host("ulimit -f 999; cordon run -d --name agent --provider cordon -- sleep 300")
    mcp = Mcp(cordon, inside="agent")
    assert mcp.sh(mcp.create(), "bash -c 'ulimit -Hf'") == "999\n"
    assert cordon.exec("first", "ulimit -Hf").out == "unlimited\n"


def test_depth_and_number_are_limited_for_the_whole_line(cordon):
    first = deepest = agent(cordon)
    for _ in range(3):
        deepest = Mcp(cordon, inside=deepest.create())
    assert deepest.refusal("create_sandbox") == "delegation_limit"
    more = [first.create() for _ in range(5)]
    assert first.refusal("create_sandbox") == "delegation_limit"
    first("remove_sandbox", sandbox=more[0])
    first.create()


def test_a_sandbox_s_streams_are_limited_in_number(cordon):
    mcp = agent(cordon)
    box = mcp.create()
    for count in range(16):
        last = mcp.begin("run_command", sandbox=box, command=f"touch {count}; exec sleep 300")
        eventually((cordon.project / str(count)).exists, "the command")
    assert mcp.refusal("run_command", sandbox=box, command="true") == "portal_busy"
    mcp.cancel(last)
    eventually(
        lambda: "error" not in mcp.outcome(mcp.begin("run_command", sandbox=box, command="true")),
        "room for another",
    )


def test_a_sandbox_s_frames_are_limited_in_size(cordon):
    box = agent(cordon).create()
    sender = r"""
import contextlib, socket, struct, sys
box, size = sys.argv[1], int(sys.argv[2])
stream, body = socket.create_connection(("cordon.internal", 80)), '{"command": ["cat"]}'
stream.sendall(f"POST /v1/sandboxes/{box}/exec HTTP/1.1\r\nHost: cordon.internal\r\n"
    f"Upgrade: cordon-stream\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())
assert b" 101 " in stream.recv(4096)
with contextlib.suppress(ConnectionError):
    keys, end = struct.pack(">IHH", size, 7, 0) + bytes(size), struct.pack(">IHH", 0, 2, 0)
    stream.sendall(keys + end)
    print("ended" * (b'"reason":"exit"' in stream.makefile("rb").read()), end="")
"""
    for size, said in [(256 << 10, "ended"), ((256 << 10) + 1, "")]:
        assert cordon("exec", "agent", "--", "python3", "-ISc", sender, box, str(size)).out == said
