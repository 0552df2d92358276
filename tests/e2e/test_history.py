"""More stopped sandboxes than one answer holds."""

import json
import os
import socket

import pytest

from harness.api import get
from harness.approvals import api
from harness.records import copy_original, database
from harness.state import suspended

PAGE = 1000


def names(sandboxes):
    return [sandbox["name"] for sandbox in sandboxes]


def make_history(cordon, size):
    """The oldest still runs."""
    cordon.detach("job")
    cordon.sh("true", "--name", "original")
    copy_original(cordon, range(size - 2))
    cordon("node", "start")
    return ["job", "original", *(f"past-{number}" for number in range(size - 2))]


@pytest.mark.parametrize("size", [PAGE - 1, PAGE, PAGE + 1])
def test_every_sandbox_is_listed_once_and_in_order(cordon, size):
    made = make_history(cordon, size)
    listed = cordon("ps", "-a", "--json").json()
    assert names(listed) == made
    assert listed[0]["usage"]["processes"] >= 1
    assert [row.split()[0] for row in cordon("ps", "-a").out.splitlines()] == ["NAME", *made]
    assert names(get(cordon, "/v1/sandboxes?all")) == made


def test_a_page_goes_on_from_a_sandbox_that_has_been_removed(cordon):
    made = make_history(cordon, PAGE + 5)
    first = get(cordon, "/v1/history")
    assert names(first["sandboxes"]) == made[:PAGE]
    cordon("rm", made[PAGE - 1])
    second = get(cordon, f"/v1/history?after={first['next']}")
    assert (names(second["sandboxes"]), second["next"]) == (made[PAGE:], None)


def test_the_recent_are_the_newest_and_all_that_run(cordon):
    made = make_history(cordon, PAGE + 5)
    assert names(get(cordon, "/v1/sandboxes?recent")) == ["job", *made[-PAGE:]]


def test_rm_stopped_reaches_past_the_first_page(cordon):
    make_history(cordon, PAGE + 5)
    cordon("rm", "--stopped", timeout=300)
    assert names(cordon("ps", "-a", "--json").json()) == ["job"]


def test_a_listed_record_is_the_inspected_one_without_its_ports(cordon):
    cordon.sh("true", "--name", "plain")
    cordon.sh("echo ',\"ports\":{}' é", "--name", "prepared", *cordon.policy("setup: 'true'"))
    cordon.sh("true", "--name", "edited")
    with database(cordon) as db:
        (text,) = db.execute("SELECT record FROM sandboxes WHERE name = 'edited'").fetchone()
        text = json.dumps(json.loads(text), indent=1, sort_keys=True)
        db.execute("UPDATE sandboxes SET record = ? WHERE name = 'edited'", (text,))
    expected = [cordon.inspect(name) for name in ("plain", "prepared", "edited")]
    assert expected[1]["setup"]["attempts"] == 1
    for record in expected:
        del record["ports"]
    assert cordon("ps", "-a", "--json").json() == get(cordon, "/v1/sandboxes?all") == expected
    some = get(cordon, "/v1/history?members=end,nam,name,ports")["sandboxes"]
    assert some == [{"name": each["name"], "end": each["end"]} for each in expected]


def test_the_table_of_all_has_every_cell_of_one_that_runs(cordon):
    cordon.detach("job")
    cordon("hold", "job")
    running, every = (cordon("ps", *flags).out.splitlines()[1].split() for flags in ([], ["-a"]))
    assert running[:3] == every[:3] == ["job", "held", "1"]
    assert running[-8:] == every[-8:] and "-" not in every


@pytest.mark.parametrize("path", ["/v1/sandboxes?all", "/v1/history", "/v1/audit", "/metrics"])
def test_a_damaged_record_is_named_as_such(cordon, path):
    cordon.sh("true")
    with database(cordon) as db:
        db.execute("UPDATE sandboxes SET record = substr(record, 1, length(record) - 1)")
    cordon("node", "start")
    assert api(cordon, "GET", path, None)[1]["error"]["code"] == "store_damaged"


def send(cordon, method, path):
    peer = socket.socket(socket.AF_UNIX)
    os.seteuid(cordon.account.uid)  # the node serves nobody else, not even root
    try:
        peer.connect(str(cordon.sockets / "node.sock"))
    finally:
        os.seteuid(os.getuid())
    peer.sendall(f"{method} {path} HTTP/1.1\r\nHost: cordon\r\n\r\n".encode())
    return peer


def body_of(peer):
    with peer, peer.makefile("rb") as answer:
        return answer.read().partition(b"\r\n\r\n")[2].decode()


def test_others_are_served_between_the_pages_of_a_long_answer(cordon):
    """So a removal that is asked for after them is done before they get to its record."""
    made = make_history(cordon, 6 * PAGE)
    with suspended(cordon.node_pid()):
        paths = ("/v1/sandboxes?all", "/metrics", "/v1/audit?text=true&limit=1000")
        listing, metrics, audit, leaver = (send(cordon, "GET", path) for path in (*paths, paths[0]))
        removal = send(cordon, "DELETE", f"/v1/sandboxes/{made.pop()}")
    leaver.close()
    assert body_of(removal) == "{}"
    assert names(json.loads(body_of(listing))) == made
    assert f'cordon_sandboxes{{state="stopped"}} {len(made) - 1}\n' in body_of(metrics)
    found = [one["sandbox"] for one in json.loads(body_of(audit))["events"]]
    assert [name for name in found if name != "original"][:900] == made[:-901:-1]


@pytest.mark.parametrize("query", ["after=soon", "after=-1", "before=3"])
def test_a_slip_in_the_query_is_refused(cordon, query):
    cordon("node", "start")
    assert get(cordon, "/v1/history?after=3") == {"sandboxes": [], "next": None}
    status, answer = api(cordon, "GET", f"/v1/history?{query}", None)
    assert (status, answer["error"]["code"]) == (400, "bad_request")
