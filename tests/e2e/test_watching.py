"""What the console reads across sandboxes: the audit logs, who calls whom, and the doctor."""

import pytest

from harness.api import get
from harness.approvals import api
from harness.cordon import eventually
from harness.state import hosts_policy, reaches


def refused_writes(count):
    return f"for i in $(seq {count}); do ! touch .git/hooks/Try$i 2>/dev/null; done"


def search(cordon, query):
    """Every page of it."""
    page = get(cordon, f"/v1/audit?{query}")
    found = page["events"]
    while page["next"]:
        page = get(cordon, f"/v1/audit?{query}&before={page['next']}")
        found += page["events"]
    return found


def test_the_pages_of_a_search_hold_each_event_once_newest_first(cordon, website):
    site = website()
    fetch = f"curl -s -H 'Connection: close' host.cordon.internal:{site.port}/hello"
    cordon.sh(
        f"{fetch}; {refused_writes(5)}", "--name", "a", "--policy", hosts_policy(cordon, site.port)
    )
    cordon.sh(f"{fetch}?[1-300]", "--name", "b", "--policy", hosts_policy(cordon, site.port))
    logs = {name: cordon.audit(name) for name in "ab"}
    assert len(logs["b"]) >= 300
    found = search(cordon, "limit=70")
    assert [one["event"] for one in reversed(found)] == logs["a"] + logs["b"]

    for query, passes in [
        ("verdict=denied", lambda event: event["action"] == "Denied"),
        ("class=4001,4002", lambda event: event["class_uid"] in (4001, 4002)),
        ("text=hooks%2Ftry3", lambda event: "hooks/Try3" in str(event)),
    ]:
        found = [one["event"] for one in search(cordon, f"sandbox=A&limit=2&{query}")]
        assert found and found[::-1] == list(filter(passes, logs["a"])) != logs["a"]
    assert len(search(cordon, "sandbox=a,nobody,A")) == len(logs["a"])


def test_a_rare_event_is_found_wherever_it_is_in_a_long_log(cordon, website):
    site = website()
    fetch = f"curl -s -H 'Connection: close' host.cordon.internal:{site.port}/hello"
    runs = [0, 1, 254, 1, 1, 300, 0, 700, 0]
    script = "; ".join(
        f"{f'{fetch}?[1-{count}]' if count else 'true'}; ! touch .git/hooks/Rare{at} 2>/dev/null"
        for at, count in enumerate(runs)
    )
    cordon.sh(script, "--name", "a", "--policy", hosts_policy(cordon, site.port))
    log = cordon.audit("a")
    denied = [event for event in log if event["action"] == "Denied"]
    assert len(denied) >= len(runs) and len(log) > sum(runs)
    last = log[-1]["metadata"]["uid"]
    for query, expected in [
        ("verdict=denied", denied),
        ("verdict=denied&limit=2", denied),
        ("class=1001", denied),
        ("text=HOOKS%2FrARE&class=1001,4001", denied),
        ("text=hooks%2FRare5", [event for event in log if "hooks/Rare5" in str(event)]),
        (f"text=%22{last}%22%7D%7D", log[-1:]),
        (f"text=%22{last}%22%7D%5D", []),
        ("text=%7B", log),
        ("text=", log),
    ]:
        assert [one["event"] for one in reversed(search(cordon, query))] == expected, query


@pytest.mark.parametrize("account", ["user"], indirect=True)
def test_a_search_refuses_what_it_would_misread(cordon):
    cordon("node", "start")
    assert get(cordon, "/v1/audit") == {"events": [], "next": None}
    for query in (
        "limit=0",
        "limit=1001",
        "before=1",
        "verdict=deny",
        "class=file",
        "verdikt=denied",
    ):
        status, answer = api(cordon, "GET", f"/v1/audit?{query}", None)
        assert status == 400 and query.partition("=")[0] in answer["error"]["message"]


def test_calls_are_counted_between_sandboxes_and_to_hosts(cordon, website):
    site, other = website(), website()
    server = "exec python3 -m http.server 8080 --bind 127.0.0.1"
    inbound = "inbound_policy: [{caller: 'spiffe://openshell.local/openshell/sandbox/client'}]"
    cordon.detach("Server", "--expose", "8080", *cordon.policy(inbound), script=server)
    eventually(lambda: cordon.inspect("Server")["ports"]["listening"], "the server")
    flags = ["--policy", hosts_policy(cordon, site.port), "--allow", "server.cordon.internal:8080"]
    cordon.detach("client", *flags)
    assert get(cordon, "/v1/calls") == []
    assert reaches(cordon, "client", site.port) and not reaches(cordon, "client", other.port)
    cordon.exec("client", "curl -sf server.cordon.internal:8080")
    cordon.sh("! curl -sf server.cordon.internal:8080", "--name", "stranger")
    cordon.sh("! curl -sf server.cordon.internal:8080", "--name", "unwelcome", *flags)
    for name in ("client", "Server"):
        cordon("stop", name)

    def calls():
        return {
            (one["from"], one["to"], one["kind"], one["allowed"] > 0, one["denied"])
            for one in get(cordon, "/v1/calls")
        }

    expected = {
        ("client", f"host.cordon.internal:{site.port}", "host", True, 0),
        ("client", f"host.cordon.internal:{other.port}", "host", False, 1),
        ("client", "Server", "sandbox", True, 0),
        ("stranger", "Server", "sandbox", False, 1),
        ("unwelcome", "Server", "sandbox", False, 1),
    }
    assert calls() == expected
    cordon("rm", "stranger")
    assert "stranger" not in str(calls())


def test_the_doctor_says_what_the_command_does(cordon):
    said = cordon("doctor", "--json", code=None).json()
    cordon("node", "start")
    assert get(cordon, "/v1/doctor") == said
