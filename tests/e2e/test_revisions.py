"""`policy set` and `allow`: a revision is whole, acknowledged and on record, or it is not made."""

import os
from contextlib import closing

import pytest

from harness.cordon import eventually, read_line
from harness.records import database, limit_file_size, make_previous_release
from harness.servers import echo
from harness.state import (
    Provided,
    digest_of,
    error_of,
    hosts_policy,
    kill_node,
    reaches,
    receipts,
    stored,
    suspended,
)

MACHINE = "host.cordon.internal"


def revision(cordon, name="job"):
    """The revision on which the record, the supervisor, the file and the receipts all agree."""
    sandbox = cordon.inspect(name)
    policy, enforced, last = sandbox["policy"], sandbox["enforced"], receipts(cordon, name)[-1]
    assert sandbox["state"] == "running"
    assert policy["digest"] == enforced["digest"] == last["policy_digest"]
    assert policy["digest"] == digest_of(policy["file"])
    assert policy["revision"] == enforced["revision"] == last["revision"]
    return policy["revision"]


def test_policy_set_widens_and_narrows_a_running_process(cordon, website):
    first, second = website(), website()
    script = f"while read port; do curl -sf {MACHINE}:$port/hello || echo refused; done"
    flags = ["--name", "job", "--policy", hosts_policy(cordon, first.port)]
    run = cordon.start("run", *flags, "--", "sh", "-c", f"echo; {script}")
    read_line(run)

    def answers():
        run.stdin.write(f"{first.port}\n{second.port}\n".encode())
        return read_line(run).strip(), read_line(run).strip()

    assert answers() == ("hello", "refused")
    before = cordon.inspect("job")["policy"]["digest"]
    shown = cordon("policy", "set", "job", hosts_policy(cordon, second.port)).out.splitlines()
    assert answers() == ("refused", "hello")

    assert any(line.startswith("widens") and str(second.port) in line for line in shown)
    assert any(line.startswith("narrows") and str(first.port) in line for line in shown)
    assert revision(cordon) == 2
    assert cordon.inspect("job")["enforced"]["status"] == "loaded"
    last = receipts(cordon, "job")[-1]
    assert (last["kind"], last["previous_digest"]) == ("revision", before)
    assert last["cause"]["kind"] == "policy_set"
    assert "revision 2 has the policy" in cordon("audit", "job").out
    assert "revision 2" in cordon.finish(run).err
    cordon("receipts", "job", "--verify")


def test_a_narrowing_closes_what_is_open(cordon, serve):
    server = serve(echo)
    cordon.detach("job", "--policy", hosts_policy(cordon, server.port))
    script = f"exec 3<>/dev/tcp/{MACHINE}/{server.port}; echo open >&3; cat <&3; echo closed"
    talk = cordon.start("exec", "job", "--", "bash", "-c", script)
    assert read_line(talk) == "open\n"
    cordon("policy", "set", "job", hosts_policy(cordon))
    assert read_line(talk) == "closed\n"


def test_an_edit_to_the_authored_file_changes_nothing_until_it_is_set(cordon, website):
    site, file = website(), hosts_policy(cordon)
    cordon.detach("job", "--policy", file)
    os.replace(hosts_policy(cordon, site.port), file)
    cordon("allow", "job", "other.example.test")
    cordon("stop", "job")
    cordon("start", "job")
    assert not reaches(cordon, "job", site.port)
    cordon("policy", "set", "job", file)
    assert reaches(cordon, "job", site.port)


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("network_policies: [", "policy_invalid"),
        ("netwrok_policies: {}", "policy_invalid"),
        ("providers: [absent]", "provider_unknown"),
        ("profile: read-only", "relaunch_required"),
    ],
)
def test_an_invalid_update_leaves_the_old_policy(cordon, website, text, code):
    site = website()
    cordon.detach("job", "--policy", hosts_policy(cordon, site.port))
    assert error_of(cordon, "policy", "set", "job", cordon.policy(text)[1])["code"] == code
    assert revision(cordon) == 1
    assert reaches(cordon, "job", site.port)


@pytest.mark.parametrize("node", ["stays", "dies"])
def test_a_revision_that_cannot_be_loaded_is_undone(cordon, website, node):
    """A sandbox with neither a name nor a terminal has no authority to inspect HTTPS with."""
    site, other = website(), website()
    flags = ["--policy", hosts_policy(cordon, site.port)]
    read_line(cordon.start("run", *flags, "--", "sh", "-c", "echo; exec cat"))
    name = cordon("ps", "--json").json()[0]["name"]
    endpoint = f"{{host: {MACHINE}, port: {other.port}, protocol: rest, access: read-only}}"
    inspected = cordon.policy(f"network_policies: {{api: {{endpoints: [{endpoint}]}}}}")[1]
    if node == "stays":
        assert "authority" in error_of(cordon, "policy", "set", name, inspected)["message"]
    else:
        with suspended(cordon.inspect(name)["supervisor_pid"]):
            cordon.start("policy", "set", name, inspected)
            eventually(lambda: stored(cordon, name)["policy"]["revision"] == 2, "the commit")
            kill_node(cordon)
    eventually(lambda: cordon.inspect(name)["enforced"]["status"] == "failed", "the refusal")
    assert revision(cordon, name) == 1
    assert receipts(cordon, name)[-1]["failed"]["revision"] == 2
    assert reaches(cordon, name, site.port)
    assert not reaches(cordon, name, other.port)

    cordon("policy", "set", name, hosts_policy(cordon, other.port))
    assert cordon.inspect(name)["enforced"]["status"] == "loaded"
    assert reaches(cordon, name, other.port)
    cordon("receipts", name, "--verify")


def test_a_file_that_the_workload_can_write_is_pointed_out_and_then_protected(cordon):
    cordon.detach("job")
    cordon.write("wider.yaml", "rules: [{allow: {host: api.example.test}}]")
    assert "can write to" in cordon("policy", "set", "job", "wider.yaml").err
    assert cordon.succeeds("job", "echo >> wider.yaml")
    cordon("stop", "job")
    cordon("start", "job")
    assert not cordon.succeeds("job", "echo >> wider.yaml")


def test_a_revision_that_cannot_be_stored_is_not_made(cordon, website):
    site = website()
    cordon.detach("job")
    for room in (0, 20_000):  # for nothing; and for the policy, but not for the database's log
        limit_file_size(cordon.node_pid(), room)
        assert "room" in error_of(cordon, "allow", "job", f"{MACHINE}:{site.port}")["hint"]
    limit_file_size(cordon.node_pid(), "unlimited")
    assert revision(cordon) == 1
    assert not reaches(cordon, "job", site.port)
    cordon("allow", "job", f"{MACHINE}:{site.port}")
    assert revision(cordon) == 2


def test_a_dry_run_and_the_same_policy_make_no_revision(cordon, website):
    site, file = website(), hosts_policy(cordon)
    cordon.detach("job", "--policy", file)
    wider = hosts_policy(cordon, site.port, more="profile: read-only")
    answer = cordon("policy", "set", "job", wider, "--dry-run", "--json").json()
    assert answer["widens"]
    assert answer["relaunch"]
    assert not cordon("policy", "set", "job", file, "--json").json()["changed"]
    assert revision(cordon) == 1
    assert not reaches(cordon, "job", site.port)


def test_it_is_pending_until_the_supervisor_has_loaded_it(cordon, website):
    site = website()
    cordon.detach("job")
    with suspended(cordon.inspect("job")["supervisor_pid"]):
        change = cordon.start("allow", "job", f"{MACHINE}:{site.port}")
        eventually(lambda: stored(cordon, "job")["policy"]["revision"] == 2, "the commit")
        enforced = cordon("ps", "--json").json()[0]["enforced"]
        assert (enforced["revision"], enforced["status"]) == (1, "pending")
        assert change.poll() is None
    cordon.finish(change)
    assert revision(cordon) == 2


def test_concurrent_updates_take_turns(cordon):
    cordon.detach("job")
    hosts = [f"h{n}.example.test" for n in range(12)]
    changes = [cordon.start("allow", "job", host, "--json") for host in hosts]
    made = sorted(cordon.finish(change).json()["revision"] for change in changes)
    assert made == list(range(2, 14))
    shown = cordon("policy", "show", "job").out
    assert all(host in shown for host in hosts)
    chain = receipts(cordon, "job")
    assert [r["previous_digest"] for r in chain[1:]] == [r["policy_digest"] for r in chain[:-1]]
    assert revision(cordon) == 13


def test_allow_is_one_revision_and_outlasts_policy_set(cordon, website):
    first, second, third = website(), website(), website()
    cordon.detach("job")
    hosts = [f"{MACHINE}:{site.port}" for site in (first, second)]
    assert error_of(cordon, "allow", "job", hosts[0], "no such host")["hint"]
    assert revision(cordon) == 1
    cordon("allow", "job", *hosts)
    assert revision(cordon) == 2
    cordon("policy", "set", "job", hosts_policy(cordon, 9))
    reached = [reaches(cordon, "job", site.port) for site in (first, second, third)]
    assert reached == [True, True, False]


def test_allow_does_not_override_a_deny(cordon):
    cordon.detach("job", *cordon.policy("rules: [{id: never, deny: {host: bad.example.test}}]"))
    refused = error_of(cordon, "allow", "job", "good.example.test", "bad.example.test")
    assert "never" in refused["message"]
    assert revision(cordon) == 1
    cordon("allow", "job", "good.example.test")


def test_allow_saves_to_the_project_only_when_asked(cordon, website):
    saved, unsaved = website(), website()
    cordon.detach("job")
    cordon("allow", "job", f"{MACHINE}:{unsaved.port}")
    cordon("allow", "job", f"{MACHINE}:{saved.port}", "--save")
    cordon.detach("next")
    assert reaches(cordon, "next", saved.port)
    assert not reaches(cordon, "next", unsaved.port)


def test_providers_come_and_go(cordon, cleanup):
    kept, added = (cleanup.enter_context(closing(Provided(cordon, n))) for n in ("kept", "added"))
    cordon.detach("job", "--provider", "kept")
    first = cordon.exec("job", "printf %s $KEPT").out
    both = cordon.policy("providers: [added]")[1]
    cordon("policy", "set", "job", both)
    second = cordon.exec("job", "printf %s $ADDED").out
    cordon.exec("job", f"{kept.call(first)}; {added.call()}")
    assert (kept.authorized, added.authorized) == (1, 1)

    cordon("policy", "set", "job", hosts_policy(cordon, added.port))
    assert cordon.exec("job", "printf %s ${ADDED-unset}").out == "unset"
    assert list(cordon.inspect("job")["providers"]) == ["kept"]
    cordon.exec("job", f"{kept.call()}; {added.call(second)} || true")
    assert (kept.authorized, added.authorized) == (2, 1)

    cordon("policy", "set", "job", both)
    cordon.exec("job", added.call())
    cordon("stop", "job")
    cordon("start", "job")
    cordon.exec("job", added.call())
    assert added.authorized == 3


def test_the_first_provider_can_come_and_the_last_can_go(cordon, cleanup):
    api = cleanup.enter_context(closing(Provided(cordon, "api")))
    cordon.detach("job")
    cordon("policy", "set", "job", cordon.policy("providers: [api]")[1])
    placeholder = cordon.exec("job", f"{api.call()}; printf %s $API").out
    cordon("policy", "set", "job", hosts_policy(cordon, api.port))
    cordon.exec("job", f"{api.call(placeholder)} || true")
    assert api.authorized == 1
    assert cordon.inspect("job")["enforced"]["provider_revision"] == 2


def test_a_stopped_sandbox_starts_under_its_latest_revision(cordon, website):
    site = website()
    cordon.detach("job")
    cordon("stop", "job")
    cordon("policy", "set", "job", hosts_policy(cordon, site.port, more="profile: read-only"))
    assert cordon.inspect("job")["state"] == "stopped"
    cordon("start", "job")
    assert revision(cordon) == 2
    assert reaches(cordon, "job", site.port)
    assert not cordon.succeeds("job", "touch new")
    cordon("receipts", "job", "--verify")


def test_a_sandbox_of_the_previous_release_takes_grants_but_no_new_file(cordon, website):
    site = website()
    cordon.detach("job")
    cordon("stop", "job")
    with database(cordon) as db:
        db.execute("UPDATE sandboxes SET recipe = json_remove(recipe, '$.inputs')")
    make_previous_release(cordon)
    cordon("start", "job")
    assert error_of(cordon, "policy", "set", "job", hosts_policy(cordon, site.port))["hint"]
    cordon("allow", "job", f"{MACHINE}:{site.port}")
    assert reaches(cordon, "job", site.port)
    assert revision(cordon) == 2


def test_relaunch_keeps_name_identity_and_home(cordon):
    cordon.env["PASSED"] = "along"
    cordon.detach("job", "--env", "PASSED")
    cordon.exec("job", "echo kept > ~/note; touch before")
    before = cordon.inspect("job")
    file = cordon.policy("profile: read-only")[1]
    assert cordon("policy", "set", "job", file, "--relaunch", "--json").json()["relaunch"]
    after = cordon.inspect("job")
    assert (after["id"], after["identity"]) == (before["id"], before["identity"])
    assert cordon.exec("job", "cat ~/note; echo $PASSED").out == "kept\nalong\n"
    assert not cordon.succeeds("job", "touch after")
    chain = receipts(cordon, "job")
    assert [r["kind"] for r in chain] == ["launch", "end", "revision", "launch"]
    assert chain[1]["reason"] == "relaunch"

    # What can change live does, even with the flag.
    file = hosts_policy(cordon, 9, more="profile: read-only")
    cordon("policy", "set", "job", file, "--relaunch")
    assert cordon.inspect("job")["supervisor_pid"] == after["supervisor_pid"]


def test_relaunch_does_not_throw_an_unkept_home_away(cordon):
    run = cordon.start("run", "--", "sh", "-c", "echo; exec cat")
    read_line(run)
    name = cordon("ps", "--json").json()[0]["name"]
    file = cordon.policy("profile: read-only")[1]
    refused = error_of(cordon, "policy", "set", name, file, "--relaunch")
    assert refused["code"] == "relaunch_impossible"
    cordon.finish(run)
