"""The web console, in headless Chromium. Other sites are servers of the test's own."""

import json
import os
import signal
import socket
from contextlib import closing

import pytest

from harness.approvals import (
    approvals,
    begin_visit,
    configure,
    decisions,
    end_visit,
    pending,
    rules,
    visit,
)
from harness.browser import chromium
from harness.cordon import eventually, is_alive
from harness.servers import Server
from harness.services import ALLOW, SANDBOXES, URL, start_service

ASKED, OTHER = "asked.example.test", "other.example.test"
ASK = {"id": "careful", "ask": {"host": "*.example.test"}}
MARKUP = "<img src=x onerror=void(1)><b id=planted>"
HOSTILE = f"{MARKUP}\x1b[2K\u202egnp.exe\u200b"
PLANTED = "querySelector('#planted, main img')"
READY = "[aria-disabled=false]"
ENTER, ESCAPE, TAB, END = "\ue007", "\ue00c", "\ue004", "\ue010"


@pytest.fixture(scope="module")
def instance():
    with chromium() as started:
        yield started


@pytest.fixture
def browser(instance, cordon):
    instance.emulate()
    yield instance
    instance.driver.get("about:blank")
    assert [one for one in instance.complaints() if "Uncaught" in one] == []


@pytest.fixture
def site(cordon, website):
    """A server behind an ask rule of the sandbox `job`."""
    configure(cordon, [ASKED, OTHER])
    cordon.detach("job", *rules(cordon, ASK))
    return website()


def hold_request(cordon, site, host=ASKED):
    """Gives the waiting client, and the id of its approval."""
    child = cordon.start("exec", "job", "--", "curl", "-sS", f"{host}:{site.port}/hello")
    (approval,) = eventually(
        lambda: [one for one in approvals(cordon) if one["subject"].get("host") == host], host
    )
    return child, approval["id"]


def propose(cordon, host, **body):
    return visit(cordon, "job", "/v1/proposals", {"host": host, **body})[1]["id"]


def card(approval):
    return f".card[data-key='{approval}']"


def states(cordon):
    return {one["id"]: one["state"] for one in approvals(cordon, "-a")}


def await_previews(browser, *ids):
    """What would widen can move a card's buttons, which then ignore a press."""
    for approval in ids:
        browser.wait(f"{card(approval)} .changes")


def middle(browser, selector):
    browser.wait(selector)
    box = browser.run("return document.querySelector(args[0]).getBoundingClientRect()", selector)
    return {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}


def mouse(browser, action, place):
    button = {} if action == "Moved" else {"button": "left", "clickCount": 1}
    browser.command("Input.dispatchMouseEvent", type=f"mouse{action}", **place, **button)


def kill_node(cordon):
    pid = cordon.node_pid()
    os.kill(pid, signal.SIGKILL)
    eventually(lambda: not is_alive(pid), "the node to die")


def test_a_click_lets_a_held_request_through(cordon, site, browser):
    origin = browser.open_console(cordon)
    browser.wait("#inbox", "Nothing waits")
    assert "code" not in browser.driver.current_url
    child, approval = hold_request(cordon, site)
    browser.wait(card(approval), "job", f"{ASKED}:{site.port}", "/usr/bin/curl", "careful")
    widens = browser.wait(f"{card(approval)} .changes", ASKED)
    assert browser.driver.title.startswith("(1)")
    assert site.connections == 0 and cordon.inspect("job")["policy"]["revision"] == 1

    browser.find(f"{card(approval)} [data-choice=sandbox]{READY}").click()
    assert cordon.finish(child).out == "hello\n"
    browser.wait(card(approval), "Allowed in the sandbox")
    (operation, actor, _) = decisions(cordon, "job")[-1]
    assert operation == "approve" and actor.startswith("approver:")
    revision = cordon("receipts", "job", "--json").json()[-1]
    assert widens == "widens" + "widens".join(revision["changes"]["widens"])

    loaded = browser.run("return performance.getEntriesByType('resource').map((one) => one.name)")
    assert loaded and all(url.startswith(f"{origin}/") for url in loaded)
    assert browser.complaints() == []


def test_what_would_widen_is_shown_before_it_is_granted_and_follows_revisions(
    cordon, site, browser
):
    approval = propose(cordon, ASKED)
    browser.open_console(cordon)
    lasting = f"{card(approval)} [data-choice=sandbox]"
    browser.wait(f"{lasting}{READY}")
    browser.run("""
        const plain = fetch, gate = new Promise((open) => (window.openGate = open));
        window.fetch = async (path, options) => {
            if (!options.body?.includes("dry_run")) return plain(path, options);
            await gate;
            return Response.json({widens: ["something else"], narrows: []});
        };""")
    cordon("allow", "job", OTHER)
    browser.wait(f"{lasting}[aria-disabled=true]")
    browser.wait(f"{card(approval)}:focus [data-choice=reject]{READY}")
    browser.press("s")
    browser.wait("#announcer", "Not decided")
    assert states(cordon) == {approval: "pending"}

    browser.run("openGate()")
    browser.wait(f"{card(approval)} .changes", "something else")
    browser.find(f"{lasting}{READY}").click()
    eventually(lambda: states(cordon)[approval] == "approved", "an informed press to count")


def test_keys_approve_reject_and_answer(cordon, site, browser):
    first, approved = hold_request(cordon, site)
    second, rejected = hold_request(cordon, site, OTHER)
    question = begin_visit(cordon, "job", "/v1/gate", {"question": "Which?", "options": ["red"]})
    browser.open_console(cordon)
    browser.wait(".card", "Which?")
    await_previews(browser, approved, rejected)
    browser.wait(f"{card(approved)}:focus {READY}")
    browser.press("o")
    assert cordon.finish(first).out == "hello\n"
    assert cordon.inspect("job")["policy"]["revision"] == 1

    browser.wait(f"{card(rejected)}:focus {READY}")
    browser.press(f"{TAB * 6}not today, sorry")
    eventually(lambda: len(browser.texts(".card")) == 2, "the settled card to go")
    browser.wait(f"{card(rejected)} {READY}")
    browser.press(ENTER)
    assert cordon.finish(second, code=56).out == ""
    (decision,) = [one["decision"] for one in approvals(cordon, "-a") if one["id"] == rejected]
    assert decision["reason"] == "not today, sorry"

    browser.wait(".card:focus", "Which?")
    eventually(lambda: len(browser.texts(".card")) == 1, "the settled card to go")
    browser.wait(f".card:focus {READY}")
    browser.press(f"ablue{ENTER}")
    assert end_visit(cordon, question)[1]["answer"] == "blue"
    browser.wait("#settled", "Approved once", "Rejected", "Answered")


def test_a_held_key_decides_one_approval(cordon, site, browser):
    first, second = propose(cordon, ASKED), propose(cordon, OTHER)
    browser.open_console(cordon)
    await_previews(browser, first, second)
    browser.wait(f"{card(first)}:focus .primary{READY}")
    browser.command("Input.dispatchKeyEvent", type="keyDown", key="a")

    def repeat_until(selector):
        browser.command("Input.dispatchKeyEvent", type="keyDown", key="a", autoRepeat=True)
        return browser.texts(selector)

    eventually(lambda: repeat_until(f"{card(second)}:focus {READY}"), "the next card")
    eventually(lambda: repeat_until("#settled td"), "the first card to go")
    browser.command("Input.dispatchKeyEvent", type="keyUp", key="a")
    assert states(cordon) == {first: "approved", second: "pending"}

    browser.wait(f"{card(second)} .primary{READY}")
    browser.press("a")
    eventually(lambda: states(cordon)[second] == "approved", "a fresh press to count")


def test_a_key_meant_for_a_vanished_approval_decides_no_other(cordon, site, browser):
    first, second = propose(cordon, ASKED), propose(cordon, OTHER)
    browser.open_console(cordon)
    await_previews(browser, first, second)
    browser.wait(f"{card(first)}:focus {READY}")
    cordon("reject", first)
    browser.wait("#settled td")
    browser.wait(f"{card(second)} {READY}")
    browser.press("a")
    browser.press("jr")
    eventually(lambda: states(cordon)[second] != "pending", "the selected one to be decided")
    assert states(cordon)[second] == "rejected"


def test_a_list_that_shifts_under_the_pointer_decides_nothing(cordon, site, browser):
    first, second, third = (propose(cordon, f"{name}.example.test") for name in "abc")
    token = cordon("token", "create", "watch", "--role", "reviewer").out.strip()
    browser.open_console(cordon)
    await_previews(browser, first, second, third)
    button = f"{card(second)} [data-choice=sandbox]"
    place = middle(browser, button + READY)
    mouse(browser, "Moved", place)
    cordon("reject", first)
    browser.wait(card(first), "Rejected")
    assert middle(browser, button) == place

    # The press begins, a flag changes the card, and the press ends on the very same button.
    browser.wait(button + READY)
    mouse(browser, "Pressed", place)
    cordon("escalate", second, "--reason", "look twice", env={"CORDON_TOKEN": token})
    browser.wait(card(second), "Escalated by reviewer:watch", "look twice")
    browser.wait(button + READY)
    mouse(browser, "Released", place)
    browser.wait("#announcer", "Not decided")

    # Once the settled card has gone, the third is where the second was. It is clicked at once.
    browser.run(
        """const observer = new MutationObserver(() => {
            observer.disconnect();
            const button = document.querySelector(args[0]);
            button.click();
            document.body.dataset.clicked = "";
        });
        observer.observe(document.getElementById("inbox"), { childList: true })""",
        f"{card(third)} [data-choice=sandbox]",
    )
    mouse(browser, "Moved", {"x": 1, "y": 1})
    browser.wait("body[data-clicked]")
    browser.find(button + READY).click()
    browser.wait(card(second), "Allowed in the sandbox")
    assert states(cordon) == {first: "rejected", second: "approved", third: "pending"}


def test_a_workloads_text_stays_text(cordon, site, browser):
    propose(cordon, OTHER, reason=HOSTILE)
    begin_visit(cordon, "job", "/v1/gate", {"question": HOSTILE, "options": [HOSTILE]})
    begin_visit(cordon, "job", "/v1/gate", {"question": "harmless" + " " * 20_000 + "or not"})
    cordon("run", "-d", "--name", "odd", "--", "sh", "-c", "sleep 300", HOSTILE, b"\xff")
    cordon("hold", "odd", "--reason", HOSTILE)
    browser.open_console(cordon)
    browser.wait(".card", "harmless" + " " * 20_000 + "or not", "20,014 characters")
    for view, selector in (
        ("approvals", ".card .facts"),
        ("approvals", ".card .subject"),
        ("approvals", ".card .options"),
        ("sandboxes", "#sandboxes td"),
        ("sandboxes/odd", "#sandbox dd"),
        ("audit/odd", "[role=option]"),
    ):
        browser.run("location.hash = args[0]", view)
        assert "202e" in browser.wait(selector, MARKUP, "gnp.exe")
        assert not set("\x1b\u202e\u200b") & set(browser.wait("body"))
        assert browser.run(f"return document.{PLANTED}") is None

    # The same text would have made elements, and the page may not parse it even by mistake.
    parse = f"document.body.innerHTML = args[0]; return document.{PLANTED}"
    with pytest.raises(Exception, match="TrustedHTML"):
        browser.run(parse, MARKUP)
    browser.driver.get("about:blank")
    assert browser.run(parse, MARKUP) is not None


def test_sandboxes_show_usage_revisions_and_ends(cordon, browser):
    cordon.detach("busy", *rules(cordon, {"id": "old", "deny": {"host": OTHER}}))
    cordon("allow", "busy", f"{ASKED}:443")
    cordon("policy", "set", "busy", rules(cordon, {"id": "new", "deny": {"tool": "Edit"}})[1])
    cordon.detach("edited")
    with open(cordon.inspect("edited")["policy"]["file"], "a") as policy:
        policy.write(" ")
    cordon("wait", "edited", code=None)
    error = cordon.inspect("edited")["end"]["error"]
    hint = error["hint"].replace("`", "")
    digest = cordon.inspect("busy")["policy"]["digest"]

    browser.open_console(cordon)
    browser.press("2")
    browser.wait("#sandboxes tr", "edited", "drift", error["code"])
    browser.wait("#sandboxes tr", "busy", "running", "native", "MiB", "%", digest[7:19], "r3")
    processes = "#sandboxes tbody tr:first-child td:nth-child(7)"
    assert browser.texts(processes) == ["1"]
    cordon.start("exec", "busy", "--", "sleep", "300")
    browser.wait(processes, "2")

    browser.press(f"j{ENTER}")
    browser.wait("#sandbox dd", digest, "revision 3", "loaded")
    for receipt in cordon("receipts", "busy", "--json").json()[1:]:
        changes = [way + line for way in ("widens", "narrows") for line in receipt["changes"][way]]
        assert changes
        title = f"revision {receipt['revision']}"
        browser.wait(".receipts > li", title, receipt["policy_digest"], *changes)
    browser.wait("#sandbox details[data-key=rules]", "id: new", "tool: Edit")
    browser.run("location.hash = 'sandboxes/edited'")
    browser.wait("#sandbox .failure", error["code"], error["message"], hint)
    browser.run("location.hash = 'sandboxes/absent'")
    browser.wait("#notices", "not_found")


def test_the_audit_view_follows_filters_and_pages(cordon, website, browser):
    site = website()
    configure(cordon, [ASKED])
    endpoint = {"host": ASKED, "port": site.port, "protocol": "rest", "access": "read-only"}
    policy = cordon.policy(json.dumps({"network_policies": {"web": {"endpoints": [endpoint]}}}))
    cordon.detach("job", *policy)
    cordon.detach("idle")
    cordon.exec("job", f"curl -sZ '{ASKED}:{site.port}/hello?[1-400]' >/dev/null")
    browser.open_console(cordon)
    browser.press("3")
    browser.wait("[role=option]", "allowed", "job", f"GET {ASKED}:{site.port}/hello", "web")

    def reach_the_end():
        browser.press(f"j{END}")
        return "newest" not in browser.wait("#audit-summary")

    eventually(reach_the_end, "the oldest event")
    total = len(cordon.audit("job")) + len(cordon.audit("idle"))
    assert browser.wait("#audit-summary") == f"{total} events"
    assert len(browser.texts("[role=option]")) < 40
    reading = browser.wait("[aria-selected=true]")
    cordon.exec("job", f"curl -s {OTHER}/before")
    browser.wait("#audit-summary", f"{total + 2} events")
    assert browser.wait("[aria-selected=true]") == reading

    browser.find("#audit-verdict").send_keys("Denied")
    eventually(lambda: browser.wait("#audit-summary") == "1 event", "the filter")
    cordon.exec("job", f"curl -s {ASKED}:{site.port}/hello; curl -s -d x {ASKED}:{site.port}/live")
    browser.wait("[role=option]:first-child", "denied", "POST", "/live")
    assert len(browser.texts("[role=option]")) == 2
    browser.press(f"{ESCAPE}/OTHER.example{ESCAPE}")
    eventually(lambda: browser.wait("#audit-summary") == "1 event", "the search")
    browser.press("j")
    browser.wait("#audit-detail", OTHER, "default-deny", "--allow")
    browser.find("#audit-sandbox").send_keys("idle")
    browser.wait("#audit", "No event matches")


def test_the_picture_has_allowed_and_denied_calls(cordon, browser):
    admitted = cordon.policy(json.dumps({"inbound_policy": [{"caller": f"{SANDBOXES}friend"}]}))
    start_service(cordon, "--expose", "8080", *admitted)
    for name in ("friend", "stranger"):
        cordon.detach(name, *ALLOW)
        assert cordon.succeeds(name, f"curl -sf {URL}") == (name == "friend")
    cordon.exec("stranger", f"curl -s {OTHER}")
    browser.open_console(cordon)
    browser.press("4")
    browser.wait(".party", "friend: 1 allowed, 0 denied")
    browser.wait(".party", "b: 1 allowed, 1 denied")
    browser.wait(".party.refused", f"{OTHER}:80: 0 allowed, 1 denied")
    assert [len(browser.texts(f".edge.{one}")) for one in ("allowed", "denied")] == [1, 2]
    browser.press("j")
    browser.wait(".edge.allowed.lit")
    assert browser.texts("#calls .pair") == ["friend→\xa0b"]


def test_doctor_shows_what_the_command_does(cordon, browser):
    checks = cordon("doctor", "--json", code=None).json()
    browser.open_console(cordon)
    browser.press("5")
    for check in checks:
        browser.wait("#doctor tr", check["result"] + check["name"])


def test_no_view_is_wider_than_a_narrow_window(cordon, site, browser):
    propose(cordon, "a" * 60 + ".example.test", reason="x" * 500)
    browser.open_console(cordon)
    browser.emulate(360, 700)
    for view, sign in (("", ".changes"), ("sandboxes/job", "pre"), ("audit", "[role=option]")):
        browser.run("location.hash = args[0]", view)
        browser.wait(sign)
        assert browser.run(
            """return [document.documentElement, document.querySelector("main")]
                .every((one) => one.scrollWidth <= one.clientWidth)"""
        ), view


def test_the_page_resumes_after_the_node_restarts(cordon, site, browser):
    browser.open_console(cordon)
    browser.driver.refresh()
    browser.wait("#link", "Live")
    child, approval = hold_request(cordon, site)
    browser.press("3")
    browser.wait("[role=option]", "held", approval, ASKED)
    kill_node(cordon)
    browser.wait("#notices", "out of date")

    cordon.exec("job", "echo meanwhile")
    browser.wait("#link", "Live")
    browser.wait("[role=option]", "meanwhile")
    assert browser.wait("#audit-summary") == f"{len(cordon.audit('job'))} events"
    browser.press("1")
    await_previews(browser, approval)
    browser.find(f"{card(approval)} [data-choice=once]{READY}").click()
    assert cordon.finish(child).out == "hello\n"


def test_whoever_takes_the_port_of_a_dead_node_gets_no_token(cordon, browser):
    port = int(browser.open_console(cordon).rpartition(":")[2])
    token = browser.run("return sessionStorage.token")
    kill_node(cordon)
    browser.wait("#link", "Stale")
    heard = []

    def answer(peer):
        heard.append(peer.recv(65536))
        peer.sendall(b'HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n{"challenge": "00"}')
        peer.shutdown(socket.SHUT_WR)

    with closing(Server(answer, port=port)):
        eventually(lambda: any(one.startswith(b"POST") for one in heard), "the page's answer")
    assert token and not any(token.encode() in one for one in heard)


def test_an_address_works_once_and_a_token_expires(cordon, browser):
    url = cordon("console", "--json").json()["url"]
    for expected in ("Live", "Signed out"):
        browser.driver.get("about:blank")
        browser.driver.get(url)
        browser.wait("#link", expected)
    browser.wait("#notices", "no valid token", "cordon console")
    browser.open_console(cordon, "--ttl", "8s")
    browser.wait("#notices", "token has expired", "cordon console")
    assert "usage" in cordon("console", "--port", "http", code=125).err


APPROVE = """
const [url, token, mode] = args;
const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
return fetch(url, { method: "POST", body: "{}", headers, mode }).then((one) => one.status, String);
"""


def test_another_site_can_neither_drive_nor_frame_it(cordon, site, browser):
    approval = propose(cordon, OTHER)
    origin = browser.open_console(cordon)
    token = browser.run("return sessionStorage.token")
    path = f"/v1/approvals/{approval}/approve"
    elsewhere = f"http://{OTHER}:{site.port}/"

    # Even with the token: as a script's request, as a form's, and under a name that leads here.
    browser.driver.get(elsewhere)
    for mode in ("cors", "no-cors"):
        assert "Failed to fetch" in browser.run(APPROVE, origin + path, token, mode)
    browser.run(
        """const form = document.createElement("form");
        document.body.append(Object.assign(form, { method: "POST", action: args[0] }));
        form.submit()""",
        origin + path,
    )
    browser.wait("body", "origin_refused")
    browser.driver.get(origin.replace("127.0.0.1", "rebound.example.test"))
    browser.wait("body", "origin_refused")
    assert pending(cordon)["id"] == approval

    browser.driver.get(elsewhere)
    unused = cordon("console").out.strip()
    framed = []
    for url in (f"http://127.0.0.1:{site.port}/", unused):
        frame = browser.run(
            """const frame = Object.assign(document.createElement("iframe"), { src: args[0] });
            await new Promise((done) => (document.body.appendChild(frame).onload = done));
            return frame""",
            url,
        )
        browser.driver.switch_to.frame(frame)
        framed.append(browser.run("return location.href.startsWith('http://127.0.0.1:')"))
        browser.driver.switch_to.default_content()
    assert framed == [True, False]

    browser.driver.get(unused)
    browser.wait("#link", "Live")
    assert browser.run(APPROVE, origin + path, token, "cors") == 200
    assert states(cordon) == {approval: "approved"}


def test_a_sandbox_can_neither_reach_nor_drive_it(cordon, site):
    url = cordon("console").out.strip()
    origin, code = url.split("/#code=")
    port = origin.rpartition(":")[2]
    cordon("allow", "job", f"host.cordon.internal:{site.port}")
    assert cordon.succeeds("job", f"curl -sf host.cordon.internal:{site.port}/hello")
    for host in ("127.0.0.1", "host.cordon.internal"):
        assert not cordon.succeeds("job", f"curl -sf -H 'Host: 127.0.0.1:{port}' {host}:{port}")

    # Nor does it help to be allowed that very port, and to know the address.
    cordon("allow", "job", f"host.cordon.internal:{port}")
    trade = f"""curl -sf -H 'Host: 127.0.0.1:{port}' --json '{{"code": "{code}"}}' """
    assert not cordon.succeeds("job", f"{trade} host.cordon.internal:{port}/v1/console/session")
    assert cordon.host(f"{trade} {origin}/v1/console/session").json()["role"] == "approver"
