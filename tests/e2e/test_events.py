"""GET /v1/events: all that happens, once and in order, wherever a follower takes it up."""

from pathlib import Path

from harness.api import Events, mint
from harness.approvals import api, visit
from harness.cordon import eventually, read_line
from harness.records import DROP_FORMAT_4, database
from harness.state import hosts_policy, kill_node, receipts, sql

PROPOSAL = {"host": "other.example.test", "port": 443, "reason": "needed"}


def types(events):
    return [event["type"] for event in events]


def refuse(cordon, name, count):
    """Adds so many events to its audit log."""
    script = f"for i in $(seq {count}); do ! touch .git/hooks/$$-$i 2>/dev/null; done"
    cordon.exec(name, script)


def test_a_sandbox_s_life_is_told_with_its_receipts(cordon):
    events = Events(cordon)
    cordon.detach("job")
    approval = visit(cordon, "job", "/v1/proposals", PROPOSAL)[1]["id"]
    told = events.until("approval.raised")
    assert told[-1]["approval"]["subject"]["host"] == PROPOSAL["host"]
    for words in [("flag", approval, "--reason", "odd"), ("approve", approval)]:
        cordon(*words)
    for verb in ("hold", "release", "stop"):
        cordon(verb, "job")
    chain = receipts(cordon, "job")
    cordon("rm", "job")
    told += events.until("sandbox.removed")
    assert types(told) == [
        "sandbox.started", "approval.raised", "approval.changed", "sandbox.revised",
        "approval.settled", "sandbox.held", "sandbox.released", "sandbox.ended", "sandbox.removed",
    ]  # fmt: skip
    shown = [event["receipt"] for event in told if "receipt" in event]
    assert [one["policy_digest"] for one in shown] == [one["policy_digest"] for one in chain]
    assert [one["digest"] for one in shown[:-1]] == [one["previous"] for one in chain[1:]]
    assert shown[-1]["reason"] == "stopped"


def test_it_resumes_after_any_event_also_at_the_next_node(cordon):
    events = Events(cordon, "audit")
    start = events.last
    cordon.detach("job")
    refuse(cordon, "job", 3)
    live = events.until("audit")
    kill_node(cordon)
    cordon.sh("! touch .git/hooks/x", "--name", "unseen")
    refuse(cordon, "job", 2)
    cordon("stop", "job")

    whole = Events(cordon, f"audit&after={start}").until("sandbox.ended", "job")
    assert whole[: len(live)] == live
    for name in ("job", "unseen"):
        told = [one["event"] for one in whole if one["type"] == "audit" and one["sandbox"] == name]
        assert told == cordon.audit(name)
    for at, event in enumerate(whole[:-1]):
        resumed = Events(cordon, "audit&after=0", "-H", f"Last-Event-ID: {event['id']}")
        assert resumed.until("sandbox.ended", "job") == whole[at + 1 :]
    only = Events(cordon, "after=0&sandbox=unseen").until("sandbox.ended")
    assert types(only) == ["sandbox.started", "sandbox.ended"]


def test_a_switch_is_taken_as_a_generated_client_sends_it(cordon):
    cordon.sh("true", "--name", "job")
    for query, count in [("all", 1), ("all=", 1), ("all=true", 1), ("all=false", 0), ("", 0)]:
        assert len(api(cordon, "GET", f"/v1/sandboxes?{query}", None)[1]) == count, query


def test_what_is_lost_is_called_a_gap(cordon):
    events = Events(cordon)
    start = events.last
    cordon.sh("! touch .git/hooks/x", "--name", "first")
    number = events.until("sandbox.ended")[-1]["id"].partition("-")[0]
    cordon.sh("true", "--name", "second")
    for foreign in ("999-1", f"{number}-1"):
        assert Events(cordon, f"after={foreign}").next()["type"] == "gap"
    cordon("rm", "first")
    assert Events(cordon, "after=0&audit").until("gap")[-1]["sandbox"] == "first"
    with database(cordon) as db:
        db.execute("DELETE FROM journal WHERE seq <= ?", (int(number),))
    told = Events(cordon, f"after={start}").until("sandbox.started")
    assert types(told) == ["gap", "sandbox.started"] and told[1]["sandbox"] == "second"
    for query in ("after=x", "after=1-2-3-4", "after=-1", "sandboxes=job"):
        assert api(cordon, "GET", f"/v1/events?{query}", None)[0] == 400


def test_an_agent_hears_only_of_its_own_proposals(cordon):
    cordon.detach("job")
    field = f"Authorization: Bearer {mint(cordon, 'agent')}"
    assert api(cordon, "GET", "/v1/events?audit", None, field)[0] == 403
    events = Events(cordon, "after=0", "-H", field)
    other = visit(cordon, "job", "/v1/proposals", PROPOSAL)[1]["id"]
    wish = {**PROPOSAL, "port": 8443}
    mine = api(cordon, "POST", "/v1/sandboxes/job/proposals", wish, field)[1]["id"]
    cordon("flag", mine, "--reason", "between us")
    cordon("reject", other)
    cordon("reject", mine)
    told = events.until("approval.settled")
    assert types(told) == ["approval.settled"]
    assert {one["approval_id"] for one in told} == {mine} and "between us" not in str(told)


def test_a_sandbox_hears_only_of_itself(cordon):
    cordon.sh("true", "--name", "other")
    cordon.detach("job", "--provider", "cordon")
    cordon("allow", "job", "other.example.test")
    follower = cordon.start("exec", "job", "--", "curl", "-sN", "cordon.internal/v1/events?after=0")
    told = []
    while "sandbox.revised" not in "".join(told):
        told.append(read_line(follower))
        assert told[-1]
    assert "".join(told).count("event: sandbox.started") == 1 and '"other"' not in "".join(told)


def resident_kib(pid):
    return int(Path(f"/proc/{pid}/status").read_text().split("RssAnon:")[1].split()[0])


def test_a_follower_that_stalls_costs_the_node_little_and_misses_nothing(cordon):
    count = 15000  # 5 MB
    cordon.sh("true", "--name", "job")
    with database(cordon) as db:
        (entry,) = db.execute("SELECT entry FROM journal ORDER BY seq").fetchone()
        db.executemany("INSERT INTO journal (entry) VALUES (?)", [(entry,)] * count)
    cordon("node", "start")
    node = cordon.node_pid()
    before = resident_kib(node)
    stalled = [Events(cordon, "after=0") for _ in range(8)]
    cordon.sh("true", "--name", "last")
    Events(cordon, "after=0&sandbox=last").until("sandbox.ended")
    assert cordon.is_sanitized() or resident_kib(node) - before < 16 << 10
    seen = cordon.spawn(
        ["sed", "-n", r'/"sandbox":"last"/q; /^id:/p'], stdin=stalled[0].process.stdout
    )
    assert len(set(cordon.finish(seen).out.splitlines())) == count + 3


def test_a_running_sandbox_s_log_is_left_alone_until_someone_listens(cordon):
    cordon.detach("job")
    refuse(cordon, "job", 3)
    assert cordon.audit("job") and sql(cordon, "SELECT count(*) FROM journal") == [(1,)]
    assert Events(cordon, "after=0&audit").until("audit")


def test_a_database_of_format_3_gets_a_journal(cordon):
    cordon.detach("job")
    with database(cordon) as db:
        db.executescript(f"{DROP_FORMAT_4}; PRAGMA user_version = 3")
    events = Events(cordon, "after=0")
    cordon("stop", "job")
    assert events.next()["type"] == "sandbox.ended"
    cordon("receipts", "job", "--verify")


def test_a_follower_goes_on_from_what_a_rotated_log_still_has(cordon, website):
    site = website()
    cordon.write(cordon.config / "node.yaml", "audit_budget: 64Ki\n")
    fetch = f"curl -s -H 'Connection: close' host.cordon.internal:{site.port}/hello?[1-150]"
    cordon.sh(fetch, "--name", "job", "--policy", hosts_policy(cordon, site.port))
    kept = cordon.audit("job")
    assert kept[0]["metadata"]["sequence"] > 1
    told = Events(cordon, "after=0&audit").until("sandbox.ended")[1:-1]
    assert told[0]["type"] == "gap" and [one["event"] for one in told[1:]] == kept
    for at in range(0, len(told) - 1, 7):
        assert Events(cordon, f"audit&after={told[at]['id']}").next() == told[at + 1]


def test_the_oldest_entries_go(cordon):
    cordon.sh("true")
    with database(cordon) as db:
        db.execute("INSERT INTO journal SELECT 100001, entry FROM journal WHERE seq = 1")
    oldest = "SELECT min(seq) FROM journal"
    eventually(lambda: cordon.sh("true") and sql(cordon, oldest) == [(100001,)], "a checkpoint", 60)
