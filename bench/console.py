"""The web console in Chromium, over a scene of 50 sandboxes and 100,000 audit events.

With CORDON_SCREENSHOTS=DIR it leaves a picture of each view there.
"""

import json
import os
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from bench.figure import Figure, percentile
from harness.approvals import approvals, begin_visit, configure, visit
from harness.browser import Browser, chromium
from harness.cordon import Cordon, eventually
from harness.nginx import start_nginx
from harness.servers import free_port
from harness.services import SANDBOXES, start_service

SERVICES = ["billing", "files", "memory", "search", "tasks"]
TEAMS = ["coder", "docs", "planner", "release", "research", "review", "support", "tester", "triage"]
HOSTS = [f"{name}.example.test" for name in ("api", "git", "models", "packages")]
LOAD_BUDGET_MS = 1000
FRAME_BUDGET_MS = 1000 / 60

# Each word is a method, a URL and a count.
WORKLOAD = """
import http.client, sys, urllib.parse
for word in sys.argv[1:]:
    method, url, count = word.split()
    url = urllib.parse.urlsplit(url)
    connection = http.client.HTTPConnection(url.netloc)
    for number in range(int(count)):
        try:
            connection.request(method, f"{url.path}/{number}")
            connection.getresponse().read()
        except OSError:
            connection.close()
"""

# Both time the page from within, so that the driver's own round trips do not count.
TIME_FILTER = """
const [field, list] = [args[0], "audit-scroll"].map((id) => document.getElementById(id));
const frame = () => new Promise(requestAnimationFrame);
const began = performance.now();
field.value = args[1];
field.dispatchEvent(new Event("input", { bubbles: true }));
await new Promise((done) => new MutationObserver(done).observe(list, { attributes: true }));
while (list.ariaBusy === "true") await frame();
return performance.now() - began;
"""
TIME_FRAMES = """
const list = document.getElementById("audit-scroll");
const times = [];
for (let step = 0; step < 200; step++) {
  list.scrollTop = (list.scrollHeight * step) / 250;
  await new Promise(requestAnimationFrame);
  times.push(performance.now());
}
return times.slice(1).map((time, index) => time - times[index]);
"""


def start_agent(cordon: Cordon, name: str, team: int, port: int, events: int) -> None:
    host, service = HOSTS[team % len(HOSTS)], SERVICES[team % len(SERVICES)]
    endpoints = [
        {"host": host, "port": port, "protocol": "rest", "access": "read-only"},
        {"host": "*.cordon.internal", "port": 8080},
    ]
    asks = [
        {"id": "cloud", "ask": {"host": "**.cloud.example.test"}},
        {"id": "push", "ask": {"command": "git push *"}},
    ]
    policy = {"network_policies": {"work": {"endpoints": endpoints}}, "rules": asks}
    work = [
        f"GET http://{host}:{port}/v1/items {events}",
        f"GET http://{service}.cordon.internal:8080/jobs 3",
    ]
    strays = {
        "coder-3": f"DELETE http://{host}:{port}/v1/items 2",
        "docs-4": "GET http://billing.cordon.internal:8080/invoices 4",
        "research-2": "POST http://paste.example.test/upload 6",
        "support-5": "GET http://billing.cordon.internal:8080/invoices 2",
        "triage-4": "POST http://telemetry.example.test/v2/batch 5",
    }
    cordon.detach(name, *cordon.policy(json.dumps(policy)), script="exec sleep 1h")
    words = [*work, *([strays[name]] if name in strays else [])]
    cordon("exec", name, "--", "python3", "-IS", "agent.py", *words)


def raise_approvals(cordon: Cordon) -> None:
    cordon.start("exec", "release-1", "--", "curl", "https://artifacts.cloud.example.test")
    eventually(lambda: len(approvals(cordon)) == 1, "the connection's approval")
    push = "mkdir /tmp/shop; cd /tmp/shop; git push origin main; exit"
    cordon.start("exec", "coder-2", "--", "bash", "-c", push)
    eventually(lambda: len(approvals(cordon)) == 2, "the command's approval")
    token = cordon("token", "create", "second-look", "--role", "reviewer").out.strip()
    reason = "Pushes straight to main, and the tests have not run."
    cordon("flag", approvals(cordon)[1]["id"], "--reason", reason, env={"CORDON_TOKEN": token})
    question = {"question": "Which database should I migrate first?"}
    begin_visit(cordon, "planner-1", "/v1/gate", {**question, "options": ["staging", "production"]})
    eventually(lambda: len(approvals(cordon)) == 3, "the question")
    wish = {"host": "mirror.example.test", "reason": "The lock file names this mirror."}
    visit(cordon, "tester-3", "/v1/proposals", wish)


def set_scene(cordon: Cordon, copies: int, events: int) -> None:
    port = free_port()
    configure(cordon, HOSTS, approval_timeout="30m")
    start_nginx(cordon, [str(port)], "location / { return 200 ok; }")
    cordon.write("agent.py", WORKLOAD)
    guarded = {"inbound_policy": [{"caller": f"{SANDBOXES}{one}-*"} for one in TEAMS[::5]]}
    for name in SERVICES:
        policy = cordon.policy(json.dumps(guarded)) if name == "billing" else []
        start_service(cordon, "--expose", "8080", *policy, name=name)
    each = -(-events // (len(TEAMS) * copies))
    for copy in range(1, copies + 1):
        for team, title in enumerate(TEAMS):
            start_agent(cordon, f"{title}-{copy}", team, port, each)
    cordon("allow", "coder-1", "docs.example.test")
    cordon("policy", "set", "coder-1", cordon.policy("rules: [{deny: {tool: WebFetch}}]")[1])
    cordon("hold", "research-2", "--reason", "unexpected uploads")
    cordon.sh("sleep 60", "--name", "nightly", "--timeout", "1s", code=124)
    raise_approvals(cordon)


def photograph(browser: Browser, directory: Path, scene: str, views: dict[str, str]) -> None:
    """`views` has, for each address, an element that shows that it is ready."""
    for view, sign in views.items():
        browser.run("location.hash = args[0]", view)
        for width, scheme in ((1280, "light"), (1280, "dark"), (420, "light")):
            browser.emulate(width, 860, scheme)
            time.sleep(1)  # for the usage to be sampled, and the buttons to come to rest
            browser.wait(sign)
            browser.photograph(directory / f"{scene}-{view.replace('/', '-')}-{width}-{scheme}.png")
    browser.emulate()


def time_load(browser: Browser, view: str, sign: str) -> float:
    """From the start of navigation to the first poll that finds `sign`."""
    browser.run("location.hash = args[0]", view)
    browser.driver.refresh()
    script = """while (!document.querySelector(args[0])) await new Promise(requestAnimationFrame);
        return performance.now()"""
    return float(browser.run(script, sign))


def time_page(browser: Browser, views: dict[str, str], rounds: int) -> Iterator[Figure]:
    for view, sign in views.items():
        times = [time_load(browser, view, sign) for _ in range(rounds)]
        yield Figure(f"load {view}", "ms", median(times), LOAD_BUDGET_MS, "budget")
    time_load(browser, "audit", views["audit"])
    for what, field, value in (
        ("a sandbox", "audit-sandbox", "coder-1"),
        ("denied", "audit-verdict", "denied"),
        ("rare text", "audit-text", "paste.example"),
    ):
        times = []
        for _ in range(rounds):
            browser.wait("#audit-sandbox", "coder-1")
            times.append(browser.run(TIME_FILTER, field, value))
            browser.run(TIME_FILTER, field, "")
        yield Figure(f"filter by {what}", "ms", median(times), LOAD_BUDGET_MS, "budget")

    def is_all_read() -> bool:
        browser.run("document.getElementById('audit-scroll').scrollTop = 1e9")
        return "newest" not in browser.wait("#audit-summary")

    eventually(is_all_read, "the oldest event", timeout=300)
    held = browser.wait("#audit-summary")
    frames = percentile(browser.run(TIME_FRAMES), 95)
    yield Figure(f"frame p95, {held}", "ms", frames, FRAME_BUDGET_MS, "60 Hz")


def measure(cordon: Cordon, quick: bool) -> Iterator[Figure]:
    pictures = os.environ.get("CORDON_SCREENSHOTS")
    empty = {view: f"#{view} .nothing" for view in ("approvals", "sandboxes", "audit", "calls")}
    views = {
        "approvals": ".card .changes",
        "sandboxes": "#sandboxes td",
        "sandboxes/coder-1": ".receipts",
        "audit": "[role=option]",
        "calls": ".party",
    }
    with chromium() as browser:
        browser.driver.set_script_timeout(300)
        browser.open_console(cordon)
        if pictures:
            photograph(browser, Path(pictures), "empty", empty)
        set_scene(cordon, *((3, 1000) if quick else (5, 100_000)))
        if pictures:
            photograph(browser, Path(pictures), "busy", {**views, "doctor": "#doctor td"})
        yield from time_page(browser, views, 1 if quick else 5)
        assert browser.complaints() == []
