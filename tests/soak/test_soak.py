"""Churn, traffic, reloads and kills for CORDON_SOAK_MINUTES. CORDON_SOAK_SEED gives another course.

A process that dies takes its leaks with it. So one sandbox, the elder, is never killed, and after
the first two fifths nor is the node. What they hold at the end is compared with half-time.
"""

import json
import os
import random
import re
import signal
import subprocess
import time
from collections import Counter
from contextlib import suppress
from functools import partial
from pathlib import Path

import pytest

from harness import cgroups
from harness.cordon import eventually, is_alive
from harness.processes import family

SECONDS = float(os.environ.get("CORDON_SOAK_MINUTES", "20")) * 60
STEP_SECONDS = 0.3
ELDER, NAMES = "elder", ("a", "b", "c", "d")
HOST = "host.cordon.internal"
FOREVER = 10**9
SLACK_KIB = 256
DATABASE_CACHE_KIB = 2000  # SQLite's default, which the node's journal fills slowly


class Soak:
    def __init__(self, cordon, seed, limits, api, tunnel, forbidden):
        self.cordon, self.random, self.limits = cordon, random.Random(seed), limits
        self.api, self.tunnel, self.forbidden = api, tunnel, forbidden
        self.script = cordon.write(
            "workload.py", (Path(__file__).parent / "workload.py").read_text()
        )
        self.sandboxes = {}
        self.turn = 0
        self.audited_paths, self.audited_tunnels = set(), 0
        self.counts = Counter()

    def next_policy(self):
        self.turn += 1
        paths = ("/always/**", f"/turn{self.turn}/**")
        rules = [{"allow": {"method": "GET", "path": path}} for path in paths]
        endpoints = [
            {"host": HOST, "port": self.api.port, "protocol": "rest", "rules": rules},
            {"host": HOST, "port": self.tunnel.port},
        ]
        policy = {"network_policies": {"soak": {"endpoints": endpoints}}}
        return self.cordon.write(self.cordon.root / "soak.yaml", json.dumps(policy))

    def announce_turn(self, name):
        self.cordon.write("turn", str(self.turn)).rename(self.cordon.project / f"{name}.turn")

    def workload(self, name, rounds):
        ports = (self.api.port, self.tunnel.port, self.forbidden.port)
        return ["--", "python3", "-IS", self.script, name, *map(str, (rounds, *ports))]

    def launch(self, name, rounds, *flags):
        policy = self.next_policy()
        self.announce_turn(name)
        limits = self.random.choice(([], self.limits))
        return ["run", *flags, *limits, "--policy", policy, *self.workload(name, rounds)]

    def choose(self, name):
        """A command that suits the sandbox's state."""
        sandbox = self.sandboxes.get(name)
        if not sandbox:
            return self.launch(name, FOREVER, "-d", "--name", name)
        if "hold" in sandbox:
            return ["release", name]
        if sandbox["state"] != "running":
            return ["start", name]
        actions = ["reload"] * 4 + ["exec", "once", "logs", "hold"] + ["stop"] * (name != ELDER)
        match action := self.random.choice(actions):
            case "reload":
                return ["policy", "set", name, self.next_policy()]
            case "exec":
                return ["exec", name, *self.workload(name, 1)]
            case "once":
                return self.launch("once", 1)
        return [action, name]

    def pids_of(self, name):
        sandbox = self.sandboxes.get(name, {})
        if sandbox.get("state") != "running":
            return []
        return [sandbox["supervisor_pid"], sandbox["objects"]["init_pid"]]

    def choose_victim(self, spare_node):
        """Else it may be the node, a template, a spare or the command itself."""
        if spare_node:
            return self.random.choice([p for n in NAMES for p in self.pids_of(n)] or [None])
        found = self.cordon.processes()
        others = sorted(set(found) - set(self.pids_of(ELDER)))
        nodes = [pid for pid in others if found[pid] == "cordond"]
        return self.random.choice(self.random.choice((nodes, others, others)))

    def step(self, spare_node):
        name = self.random.choice((ELDER, *NAMES))
        words = self.choose(name)
        command = self.cordon.start(*words, stdin=subprocess.DEVNULL)
        victim = None
        if self.random.random() < 0.15:
            time.sleep(0.0003 * 50 ** self.random.random())
            victim = self.choose_victim(spare_node)
        if victim:
            with suppress(ProcessLookupError):
                os.kill(victim, signal.SIGKILL)
            eventually(lambda: not is_alive(victim), "the kill")
        try:
            result = self.cordon.finish(command, code=None)
        except subprocess.TimeoutExpired as hang:
            hang.add_note(self.describe_hang(victim))
            raise
        assert result.code in ((0, 125, 137, -9) if victim else (0,)), result
        if words[0] == "policy" and result.code == 0:
            self.announce_turn(name)
        self.counts.update([words[0], *["kill"] * bool(victim)])

        pids = {other: self.pids_of(other) for other in self.sandboxes}
        eventually(self.settled, "records and sandboxes to agree")
        for other, before in pids.items():
            if before and victim not in before and words != ["stop", other]:
                assert self.pids_of(other) == before, f"{words} and a kill harmed {other}"
        for other, sandbox in list(self.sandboxes.items()):
            if sandbox["state"] == "stopped" and (other not in NAMES or self.random.random() < 0.2):
                self.retire(other)

    def describe_hang(self, victim):
        pids = ",".join(str(pid) for top in self.cordon.processes() for pid in family(top))
        argv = ["ps", "-ww", "--forest", "-o", "pid,ppid,stat,etimes,wchan:24,args", "-p", pids]
        return f"after killing {victim}:\n{subprocess.check_output(argv, text=True)}"

    def settled(self):
        self.sandboxes = {s["name"]: s for s in self.cordon("ps", "--all", "--json").json()}
        return all(
            name in (ELDER, *NAMES)
            and sandbox["enforced"]["status"] == "loaded"
            and all(map(is_alive, self.pids_of(name)))
            for name, sandbox in self.sandboxes.items()
            if sandbox["state"] == "running"
        )

    def retire(self, name):
        """Keeps what its audit log allowed."""
        sandbox = self.cordon("stop", "--grace", "0", name, "--json").json()
        assert sandbox["end"]["reason"] in ("exit", "stopped", "lost", "failed"), sandbox
        self.cordon("receipts", name, "--verify")
        for event in self.cordon.audit(name):
            if event["action"] == "Denied":
                self.counts["denied"] += event.get("count", 1)
            elif "http_request" in event:
                self.audited_paths.add(event["http_request"]["url"]["path"])
            elif event.get("dst_endpoint", {}).get("port") == self.tunnel.port:
                self.audited_tunnels += 1
        self.cordon("rm", name)
        del self.sandboxes[name]

    def run_for(self, seconds, spare_node):
        end = time.monotonic() + seconds
        while (began := time.monotonic()) < end:
            self.step(spare_node)
            time.sleep(max(began + STEP_SECONDS - time.monotonic(), 0))

    def pause(self):
        """Leaves only the elder, held so that it opens nothing, and a full set of spares."""
        for name in set(self.sandboxes) - {ELDER}:
            self.retire(name)
        for _ in range(3):
            self.cordon.sh("true")
        self.cordon("rm", "--stopped")
        if "hold" not in self.sandboxes[ELDER]:
            self.cordon("hold", ELDER)
        eventually(self.settled, "the hold")
        time.sleep(3)  # a supervisor gives its buffers back after two quiet seconds

    def holdings(self):
        """By (process, what), and with (None, what) for the whole."""
        found = {(None, name): n for name, n in Counter(self.cordon.processes().values()).items()}
        found[None, "directories"] = len(os.listdir(self.cordon.state / "sandboxes"))
        found[None, "workloads"] = len(self.workloads())
        supervisor, init = self.pids_of(ELDER)
        found["init", "processes"] = len(family(init))
        found["init", "mounts"] = Path(f"/proc/{init}/mountinfo").read_text().count("\n")
        for who, pid in {
            "node": self.cordon.node_pid(),
            "supervisor": supervisor,
            "init": init,
        }.items():
            status = Path(f"/proc/{pid}/status").read_text()
            found[who, "KiB"] = int(re.search(r"RssAnon:\s+(\d+)", status)[1])
            found[who, "descriptors"] = len(os.listdir(f"/proc/{pid}/fd"))
        return found

    def workloads(self):
        found = []
        for cmdline in Path("/proc").glob("[0-9]*/cmdline"):
            with suppress(OSError):
                found += [cmdline] * (bytes(self.script) in cmdline.read_bytes())
        return found


def answer_empty(handler):
    """Unlike a 404, it keeps the connection open."""
    handler.send_response(204)
    handler.end_headers()


def allowance(who, what):
    if what == "KiB":
        return SLACK_KIB + DATABASE_CACHE_KIB * (who == "node")
    # The hold may find the elder with an inspected connection and a tunnel open, or with neither.
    return 4 if (who, what) == ("supervisor", "descriptors") else 0


@pytest.fixture
def delegation(account):
    """None where the test cannot tell Cordon's cgroups from others. Then no sandbox has limits."""
    if not cgroups.can_delegate() or Path("/run/systemd/system").exists():
        yield None
        return
    with cgroups.delegated(account) as made:
        yield made


def test_soak(delegation, cordon, website, serve):
    assert os.getuid() == 0, "only root can count the descriptors of Cordon's processes"
    if delegation:
        cordon.spawn = partial(delegation.spawn, cordon.spawn)
    api = website()
    api.handler = type("Empty", (api.handler,), {"do_GET": answer_empty})
    tunnel, forbidden = (serve(lambda peer: peer.sendall(b"!")) for _ in range(2))
    seed = f"{os.environ.get('CORDON_SOAK_SEED', '')}{cordon.account.name}"
    limits = ["--memory", "256Mi", "--pids", "64"] if delegation else []
    soak = Soak(cordon, seed, limits, api, tunnel, forbidden)

    # The control: what is denied from here on does arrive when it is allowed.
    soak.announce_turn("control")
    allowed = [f"--allow={HOST}:{server.port}" for server in (api, forbidden)]
    cordon("run", *allowed, *soak.workload("control", 1))
    assert (sum("denied" in path for _, path in api.requests), forbidden.connections) == (2, 1)
    api.requests.clear()

    cordon(*soak.launch(ELDER, FOREVER, "-d", "--name", ELDER))
    eventually(soak.settled, "the elder")
    soak.run_for(SECONDS * 0.4, spare_node=False)
    soak.run_for(SECONDS * 0.1, spare_node=True)
    soak.pause()
    node, before = cordon.node_pid(), soak.holdings()
    soak.run_for(SECONDS * 0.5, spare_node=True)
    soak.pause()
    after = soak.holdings()
    soak.retire(ELDER)

    seen = {path for _, path in api.requests}
    print(f"\n{len(seen)} requests, {tunnel.connections} tunnels, {dict(soak.counts)}")
    for (who, what), amount in after.items():
        print(f"{who or 'all'}, {what}: {before.get((who, what))} -> {amount}")
    assert [path for path in seen if "denied" in path] == []
    assert forbidden.connections == 1
    assert seen - soak.audited_paths == set()
    assert 0 < tunnel.connections <= soak.audited_tunnels
    assert any(path.startswith("/turn") for path in seen) and soak.counts["denied"] > 0

    assert cordon.node_pid() == node
    assert [key for key in after if after[key] > before.get(key, 0) + allowance(*key)] == []
    assert soak.workloads() == []
    cordon("node", "stop")
    eventually(lambda: not cordon.processes(), "Cordon's processes to leave")
    assert os.listdir(cordon.state / "sandboxes") == []
    assert str(cordon.root) not in Path("/proc/self/mountinfo").read_text()
    assert not delegation or delegation.sandbox_groups() == []
