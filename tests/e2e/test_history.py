"""More stopped sandboxes than one answer holds."""

import pytest

from harness.api import get
from harness.approvals import api
from harness.records import copy_original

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


@pytest.mark.parametrize("query", ["after=soon", "after=-1", "before=3"])
def test_a_slip_in_the_query_is_refused(cordon, query):
    cordon("node", "start")
    assert get(cordon, "/v1/history?after=3") == {"sandboxes": [], "next": None}
    status, answer = api(cordon, "GET", f"/v1/history?{query}", None)
    assert (status, answer["error"]["code"]) == (400, "bad_request")
