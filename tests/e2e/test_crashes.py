"""Kills the node and supervisors at random points, and checks what must hold after each time.

The seed decides what is done and when the kill comes; CORDON_CRASH_SEED gives another.
"""

import os
import random
import signal
import subprocess
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from harness.cordon import eventually, is_alive
from harness.state import digest_of, hosts_policy, receipts

ROUNDS = 200
NAMES = ("a", "b", "c")
ASKS = "rules: [{id: asks, ask: {host: '*.asked.test'}}]"
ENDS = {"stopped", "relaunch", "lost", "failed"}  # above all, not drift


class World:
    def __init__(self, cordon, seed):
        self.cordon, self.random = cordon, random.Random(seed)
        self.marker = f"{cordon.root.name}-workload"
        self.sandboxes = {}
        self.granted = {name: set() for name in NAMES}  # what was acknowledged
        self.waiting = []
        self.profiles = [
            cordon.policy(f"profile: {p}")[1] for p in ("read-only", "workspace-write")
        ]
        cordon.write(cordon.config / "policy.yaml", ASKS)

    def ask(self, name, host):
        """Has the workload run into an ask, and gives the approval's id."""
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        self.waiting.append(self.cordon.start("exec", name, "--", "curl", f"{host}:81", **quiet))
        return eventually(lambda: self.pending(name, host), "the ask")[0]

    def pending(self, name, host):
        approvals = self.cordon("approvals", name, "--json").json()
        return [approval["id"] for approval in approvals if host in str(approval)]

    def choose(self, name, number):
        """A command that suits the sandbox's state, and the host that it would allow."""
        sandbox = self.sandboxes.get(name)
        if not sandbox:
            workload = ["sh", "-c", "sleep 600; :", f"{self.marker}-{name}"]
            return ["run", "-d", "--name", name, "--", *workload], None
        if "hold" in sandbox:
            return ["release", name], None
        running = sandbox["state"] == "running"
        action = self.random.choice(
            ("allow", "allow", "set", "approve", "approve", "relaunch", "hold", "stop")
            if running
            else ("start",) * 6 + ("rm", "allow")
        )
        host = f"h{number}.asked.test"
        if action == "allow":
            return ["allow", name, f"{host}:81"], host
        if action == "approve":
            return ["approve", self.ask(name, host), "--sandbox"], host
        if action == "set":
            return ["policy", "set", name, hosts_policy(self.cordon, 1000 + number)], None
        if action == "relaunch":
            return ["policy", "set", name, self.random.choice(self.profiles), "--relaunch"], None
        return [action, name], None

    def round(self, number):
        """Gives what was done, and whether the kill came before its answer."""
        name = self.random.choice(NAMES)
        words, host = self.choose(name, number)
        before = {n: s["supervisor_pid"] for n, s in self.sandboxes.items() if s["supervisor_pid"]}
        whom = self.random.choice(("node", "node", "node", "supervisor", "both"))
        victims = [] if whom == "supervisor" else [self.cordon.node_pid()]
        # A new node has no spare, so a launch takes several times as long as anything else.
        launches = words[0] in ("run", "start") or "--relaunch" in words
        pause = (0.002 if launches else 0.0003) * 30 ** self.random.random()
        print(f"round {number}: {words}, killing {whom} after {pause * 1000:.1f} ms")

        command = self.cordon.start(*words, stdin=subprocess.DEVNULL)
        time.sleep(pause)
        if whom != "node":
            victims += [before[name]] if name in before else self.supervisors_besides(before)
        for pid in victims:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        eventually(lambda: not any(map(is_alive, victims)), "the kill")
        result = self.cordon.finish(command, code=None)
        assert result.code in (0, 125), result
        if host and result.code == 0:
            self.granted[name].add(host)

        eventually(self.settled, "records and sandboxes to agree")
        spared = words[0] not in ("stop", "rm") and "--relaunch" not in words
        for other, pid in before.items():
            if pid not in victims and (other != name or spared):
                assert self.sandboxes[other]["supervisor_pid"] == pid
        self.check(name)
        if words[0] == "approve" and before[name] not in victims:
            shown = self.cordon("policy", "show", name).out
            assert host in shown or self.pending(name, host), "an ask was lost"
        return words[0], result.code != 0

    def supervisors_besides(self, known):
        """That of a launch under way, the spares and their template."""
        found = self.cordon.processes().items()
        return [p for p, what in found if what == "cordon-supervisor" and p not in known.values()]

    def workloads(self):
        found = set()
        for cmdline in Path("/proc").glob("[0-9]*/cmdline"):
            with suppress(OSError):
                words = cmdline.read_text(errors="replace").split("\0")
                if words[0] == "sh" and self.marker in words[-2]:
                    found.add(words[-2].rpartition("-")[2])
        return found

    def settled(self):
        self.sandboxes = {s["name"]: s for s in self.cordon("ps", "--all", "--json").json()}
        running = {name: s for name, s in self.sandboxes.items() if s["state"] == "running"}
        loaded = all(s["enforced"]["status"] == "loaded" for s in running.values())
        return loaded and self.workloads() == set(running)

    def check(self, name):
        assert set(self.sandboxes) <= set(NAMES)
        for sandbox in self.sandboxes.values():
            if sandbox["state"] == "running":
                assert sandbox["enforced"]["digest"] == sandbox["policy"]["digest"]
            else:
                assert sandbox["end"]["reason"] in ENDS, sandbox
        if name not in self.sandboxes:
            self.granted[name].clear()
            return
        sandbox, chain = self.sandboxes[name], receipts(self.cordon, name)
        policy = sandbox["policy"]
        assert (chain[-1]["policy_digest"], chain[-1]["revision"]) == (
            policy["digest"],
            policy["revision"],
        )
        lives = [r["kind"] for r in chain if r["kind"] in ("launch", "end")]
        assert lives == (["launch", "end"] * len(lives))[: len(lives)]
        assert (lives[-1] == "launch") == (sandbox["state"] == "running")
        for end in (r for r in chain if r["kind"] == "end"):
            unborn = end["cleanup"]["processes"] is None and not end["usage"]
            assert end["cleanup"]["clean"] or (unborn and end["reason"] in ("lost", "failed")), end
        shown = self.cordon("policy", "show", name).out
        assert digest_of(policy["file"]) == policy["digest"]
        assert all(host in shown for host in self.granted[name])
        self.cordon("receipts", name, "--verify")


def test_two_hundred_crashes(cordon):
    seed = f"{os.environ.get('CORDON_CRASH_SEED', '')}{cordon.account.name}"
    world = World(cordon, seed)
    cordon("node", "start")
    outcomes = Counter(world.round(number) for number in range(ROUNDS))
    print(sorted(outcomes.items()))
    assert {action for action, _ in outcomes} >= {"run", "allow", "policy", "approve", "stop"}
    assert any(cut_short for _, cut_short in outcomes)
    for name in world.sandboxes:
        world.check(name)
