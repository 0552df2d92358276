"""A driver that runs the supervisor in its place, and the link to it."""

import json
import os
import signal
import socket
import struct
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from harness.approvals import approvals, pending, rules
from harness.cordon import eventually, is_alive, read_line
from harness.records import audit_files
from harness.servers import free_port, is_listening
from harness.services import ALLOW, URL, reached, start_service
from harness.state import (
    Provided,
    error_of,
    hosts_policy,
    kill,
    kill_node,
    reaches,
    receipts,
    suspended,
)
from harness.station import ON, Stations

REFUSED = "refused.example.test"

# Each SIGUSR1 has it do one line of the file `steps`, and then say so.
STEPPING = """
import signal, subprocess
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
print("ready", flush=True)
for number, step in enumerate(open("steps")):
    signal.sigwait([signal.SIGUSR1])
    print("step", number, subprocess.call(step, shell=True), flush=True)
"""


@pytest.fixture
def stations(cordon):
    return Stations(cordon)


def descendants(pid):
    for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
        yield int(child)
        yield from descendants(child)


class Stepper:
    """A sandbox named `job`, which can be made to act while it has no link."""

    def __init__(self, stations, *steps, flags=()):
        cordon = stations.cordon
        cordon.write("steps", "".join(f"{step}\n" for step in steps))
        cordon.write("stepping.py", STEPPING)
        stations.detach("job", *flags, script="exec python3 -IS stepping.py")
        self.files, self.taken = stations.place("job") / "station", 0
        eventually(lambda: "ready" in cordon("logs", "job").out, "the workload")
        *_, self.pid = descendants(stations.pid("job", "outpost"))

    def begin(self):
        os.kill(self.pid, signal.SIGUSR1)

    def step(self):
        self.begin()
        said = b"step %d" % self.taken
        eventually(lambda: said in (self.files / "output").read_bytes(), "the step")
        self.taken += 1

    def log(self):
        return [(self.files / name).read_bytes() for name in ("audit.jsonl", "audit.2.jsonl")]


def packet(kind, body, *channels):
    rest = struct.pack(f">{len(channels)}I", *channels) + body
    return struct.pack(">IHH", len(rest), kind, len(channels)) + rest


GREETINGS = packet(1, b"cordon stream 1") + packet(32, b"cordon link 1")


def envoys(cordon):
    return [pid for pid, name in cordon.processes().items() if name == "cordon-envoy"]


def times_logged(cordon, words):
    return sum(words in event for event in cordon("audit", "job", "--json").out.splitlines())


def end_of(cordon, name, verify=True):
    eventually(lambda: not cordon("ps", "--json").json(), "the end", 60)
    if verify:
        cordon("receipts", name, "--verify")
    return receipts(cordon, name)[-1]


def test_a_command_runs_and_leaves_nothing(cordon, stations):
    result = cordon.sh("cat README -; echo oh >&2; exit 3", *ON, input=b"in\n", code=3)
    assert (result.out, result.err) == ("hello\nin\n", "oh\n")
    assert cordon("ps", "--json").json() == []
    assert not list(stations.directory.iterdir())


def test_a_driver_must_be_trusted_and_cannot_give_a_service_a_listener(cordon):
    Stations(cordon, trusted_with_secrets=False)
    assert error_of(cordon, "run", *ON, "--", "true")["code"] == "driver_untrusted"
    assert not list(cordon.state.glob("drivers/station/own/*"))
    stations = Stations(cordon)
    listens = cordon.policy("services: {web: {port: 80, listen: '127.0.0.1:18080'}}")
    assert error_of(cordon, "run", *ON, *listens, "--", "true")["code"] == "driver_cannot_enforce"
    cordon.write(stations.directory / "offline", "")
    assert "out of reach" in cordon.sh("true", *ON, code=125).err
    stations.mend()
    cordon.sh("true", *ON)


def test_exec_cp_a_terminal_and_the_changes(cordon, stations, terminal):
    stations.detach("job", *cordon.policy("setup: echo prepared > made"))
    cordon("cp", cordon.write(cordon.outside / "gift", "given\n"), f"job:{cordon.project}/gift")
    assert cordon.exec("job", "cat made gift; rm README").out == "prepared\ngiven\n"
    outcome = eventually(lambda: cordon.inspect("job")["setup"].get("outcome"), "the mirror")
    assert outcome == "succeeded"
    shell = terminal("cordon", "exec", "job", "--", "sh", "-c", "stty size; read x; stty size")
    shell.expect("24 80")
    shell.resize(30, 100)
    shell.type("\n")
    shell.expect("100|80")
    assert shell.wait() == 0

    cordon("stop", "job")
    cordon("start", "job")
    assert cordon.exec("job", "ls").out.split() == ["gift", "made"]
    cordon("stop", "job")
    cordon("apply", "job")
    assert cordon.read("gift") == "given\n"
    assert not (cordon.project / "README").exists()
    assert end_of(cordon, "job")["cleanup"]["clean"]


def test_a_secret_is_added_in_the_place_and_is_in_none_of_its_files(cordon, stations, cleanup):
    api = cleanup.enter_context(Provided(cordon, "api"))
    stations.detach("job", "--provider", "api")
    cordon.exec("job", api.call())
    assert api.authorized == 1
    seen = [path.read_bytes() for path in stations.place("job").rglob("*") if path.is_file()]
    for program in ("station", "outpost", "stream"):
        process = Path(f"/proc/{stations.pid('job', program)}")
        seen += [(process / name).read_bytes() for name in ("cmdline", "environ")]
    assert any(b"host.cordon.internal" in content for content in seen)
    assert not any(api.secret.encode() in content for content in seen)


def test_revisions_holds_and_calls_with_a_native_sandbox(cordon, stations, website):
    site = website()
    start_service(cordon, "--expose", "8080")
    stations.detach("job", *ALLOW)
    cordon.exec("job", f"curl -sf {URL}/")
    assert len(reached(cordon)) == 1
    assert not reaches(cordon, "job", site.port)
    cordon("policy", "set", "job", hosts_policy(cordon, site.port))
    assert reaches(cordon, "job", site.port)
    cordon("hold", "job")
    assert cordon.inspect("job")["enforced"]["held"]
    cordon("release", "job")
    assert reaches(cordon, "job", site.port)


def test_a_broken_link_loses_no_event_and_refuses_commands(cordon, website):
    stations = Stations(cordon, {"audit_budget": "64Ki"})
    site = website()
    many = f"for port in $(seq 40); do curl -s {REFUSED}:$port; done"
    local = f"curl -sf host.cordon.internal:{site.port}/hello"
    job = Stepper(
        stations, many, local, "true", flags=["--policy", hosts_policy(cordon, site.port)]
    )
    stations.cut("job")
    job.step()
    job.step()
    assert site.connections == 0  # the place's loopback is never the host's
    for words in (
        ["exec", "job", "--", "true"],
        ["stop", "job"],
        ["hold", "job"],
        ["policy", "set", "job", hosts_policy(cordon)],
    ):
        assert error_of(cordon, *words)["code"] == "link_down"
    assert REFUSED not in cordon("audit", "job", "--json").out

    stations.mend()
    stations.await_link("job", "up")
    assert reaches(cordon, "job", site.port)
    assert [path.read_bytes() for path in audit_files(cordon, "job")] == job.log()
    assert all(job.log())
    assert "step 0 7\nstep 1 7\n" in cordon("logs", "job").out
    cordon("stop", "job")
    assert end_of(cordon, "job")["reason"] == "stopped"


def test_an_ask_waits_for_the_link(cordon, stations, website):
    site = website()
    ask = rules(cordon, {"id": "careful", "ask": {"host": "host.cordon.internal"}})
    job = Stepper(stations, f"curl -sf host.cordon.internal:{site.port}/hello", "true", flags=ask)
    stations.cut("job")
    job.begin()
    eventually(lambda: b"careful" in job.log()[0], "the ask")
    assert approvals(cordon) == []
    stations.mend()
    cordon("approve", pending(cordon)["id"], "--once")
    eventually(lambda: "hello\nstep 0 0" in cordon("logs", "job").out, "the answer")


def test_an_end_and_its_changes_wait_for_the_link(cordon, stations):
    job = Stepper(stations, "head -c 3000000 /dev/zero > big")
    stations.cut("job")
    job.step()
    eventually(lambda: (job.files / "end.json").stat().st_size, "its end")
    assert stations.record("job")["state"] == "running"
    stations.mend()
    assert end_of(cordon, "job")["reason"] == "exit"
    cordon("apply", "job")
    assert (cordon.project / "big").stat().st_size == 3000000


def test_what_the_node_notes_as_the_link_dies_is_logged_once(cordon, stations):
    stations.detach("job")
    cordon("hold", "job")
    with suspended(envoys(cordon)[0]):
        releasing = cordon.start("release", "job")
        eventually(lambda: "hold" not in stations.record("job"), "the release")
        kill(envoys(cordon)[0])
    cordon.finish(releasing, code=None)
    cordon.exec("job", "true")
    for words in ("a hold on the", "the hold is released"):
        assert times_logged(cordon, words) == 1


@pytest.mark.parametrize("envoy_dies", [False, True])
def test_a_new_node_takes_it_back(cordon, stations, envoy_dies):
    stations.detach("job")
    cat = cordon.start("exec", "job", "--", "sh", "-c", "echo kept > note; echo begun; cat")
    assert read_line(cat) == "begun\n"
    (envoy,) = envoys(cordon)
    kill_node(cordon)
    if envoy_dies:
        kill(envoy)
    assert cordon.exec("job", "cat note").out == "kept\n"
    if envoy_dies:
        cordon.finish(cat, code=125)
    else:
        assert cordon.finish(cat, input=b"still here\n").out == "still here\n"
        eventually(lambda: not is_alive(envoy), "the old envoy to leave")
    cordon("stop", "job")
    cordon("apply", "job")
    assert cordon.read("note") == "kept\n"
    assert end_of(cordon, "job")["reason"] == "stopped"


@pytest.mark.parametrize("reason", ["evicted", "deleted", "removed"])
def test_a_place_that_ends_leaves_a_receipt(cordon, stations, reason):
    stations.detach("job")
    place, station = stations.place("job"), stations.pid("job", "station")
    if reason == "removed":
        os.kill(station, signal.SIGTERM)
    elif reason == "evicted":
        cordon.write(place / "ended", json.dumps({"reason": "evicted", "message": "no\x1b room"}))
        kill(station)
    else:
        place.rename(cordon.outside / "place")
        kill(station)
    end = end_of(cordon, "job")
    assert (end["kind"], end["reason"]) == ("end", reason)
    if reason == "evicted":
        assert end["error"]["code"] == "place_ended"
        assert "no\\x1b room" in end["error"]["message"]
    eventually(lambda: not place.exists(), "the place to go")


def test_a_workspace_hold_follows_when_the_link_is_back(cordon, stations):
    stations.detach("job")
    stations.cut("job")
    assert error_of(cordon, "hold", "--workspace")["code"] == "link_down"
    assert "held" not in stations.record("job")["enforced"]
    kill_node(cordon)
    stations.mend()
    eventually(lambda: stations.record("job")["enforced"].get("held"), "the hold")
    assert times_logged(cordon, "a hold on the") == 1

    cordon("release", "--workspace")
    cordon("stop", "job")
    cordon("start", "job")
    kill_node(cordon)
    cordon.exec("job", "true")
    assert times_logged(cordon, "a hold on the") == 1


@pytest.mark.parametrize("said", ["stranger", "nonsense"])
def test_a_stream_that_is_no_station_fails_the_launch(cordon, said):
    words = b"SSH-2.0-something\r\n"
    if said == "nonsense":
        words = GREETINGS + packet(512 + 6, b"no JSON")
    stations = Stations(cordon)
    cordon.write(stations.directory / "babble", words)
    cordon.sh("true", "--name", "job", *ON, code=125)
    assert end_of(cordon, "job")["error"]["code"] == "driver_failed"


def test_removing_by_force_needs_no_link(cordon, stations):
    stations.detach("job")
    outpost = stations.pid("job", "outpost")
    stations.cut("job")
    cordon("rm", "-f", "job")
    assert not is_alive(outpost)
    assert cordon("ps", "-a", "--json").json() == []


def test_removing_by_force_fails_while_the_place_cannot_be_destroyed(cordon, stations):
    stations.detach("job")
    outpost, settings = stations.pid("job", "outpost"), cordon.read(cordon.config / "node.yaml")
    stations.cut("job")
    cordon.write(cordon.config / "node.yaml", "")
    assert "may still be running" in error_of(cordon, "rm", "-f", "job")["message"]
    assert is_alive(outpost) and stations.record("job")["state"] == "stopped"
    cordon.write(cordon.config / "node.yaml", settings)
    eventually(lambda: not is_alive(outpost), "the place to go")


def test_a_key_is_revoked_in_spite_of_a_mistake_in_the_settings(cordon, stations, cleanup):
    api = cleanup.enter_context(Provided(cordon, "api"))
    stations.detach("job", "--provider", "api")
    cordon.exec("job", api.call())
    cordon.write(cordon.config / "node.yaml", "drivres: {}")
    cordon("provider", "disable", "api")
    cordon.exec("job", api.call() + " || true")
    assert api.authorized == 1


@pytest.mark.usefixtures("stations", "low_ports")
def test_a_port_that_a_later_link_could_not_take_is_refused(cordon):
    assert (
        error_of(cordon, "run", *ON, "--publish", "981", "--", "true")["code"] == "publish_failed"
    )
    cordon.sh("true", *ON, "--publish", "9810")


def test_a_station_that_ignores_a_stop_is_destroyed(cordon, stations):
    stations.detach("stopped", *cordon.policy("profile: read-only"))  # no changes to wait for
    stations.detach("removed")
    stations.detach("slow")
    outposts = [stations.pid(name, "outpost") for name in ("stopped", "removed")]
    with ExitStack() as stack:
        for name in ("stopped", "removed", "slow"):
            stack.enter_context(suspended(stations.pid(name, "station")))
        slow = cordon.start("stop", "--grace", "0", "slow")
        stopping = cordon.start("stop", "--grace", "1s", "stopped")
        cordon("rm", "-f", "removed")
        assert "was destroyed" in cordon.finish(stopping).err
    assert not any(map(is_alive, outposts))
    assert cordon.finish(slow).err == ""
    assert end_of(cordon, "slow")["reason"] == "stopped"
    end = end_of(cordon, "stopped")
    assert (end["reason"], end["error"]["code"]) == ("abandoned", "stop_unanswered")
    assert end["cleanup"]["clean"]


@pytest.mark.parametrize("change", ["untrusted", "unreadable"])
def test_no_secret_follows_the_withdrawal_of_trust(cordon, stations, cleanup, change):
    api = cleanup.enter_context(Provided(cordon, "api"))
    stations.detach("job", "--provider", "api")
    cordon.exec("job", api.call())
    if change == "untrusted":
        stations.configure(trusted_with_secrets=False)
        assert error_of(cordon, "exec", "job", "--", "true")["code"] == "driver_untrusted"
    else:
        stations.configure(trusted_with_secret="no")
    api.secret += "-new"
    update = ["provider", "add", "api", "--host", api.host, "--from-env", "API"]
    updating = cordon.start(*update, env={"API": api.secret})
    eventually(lambda: stations.record("job")["enforced"]["status"] == "pending", "the change")
    assert stations.record("job")["place"]["link"] == "down"
    assert updating.poll() is None

    stations.configure()
    cordon.finish(updating, code=None)
    stations.await_link("job", "up")
    cordon.exec("job", api.call())
    assert api.authorized == 2


@pytest.mark.parametrize("trusted", [True, False])
def test_trust_must_last_until_the_place_is_reached(cordon, stations, trusted):
    gate = stations.directory / "gate"
    cordon.account.mkdir(stations.directory)
    os.mkfifo(gate)
    cordon.account.give(gate)
    run = cordon.start("run", *ON, "--", "echo", "ran")

    def open_gate():
        with suppress(OSError):  # until the driver waits there
            return os.open(gate, os.O_WRONLY | os.O_NONBLOCK)

    with open(eventually(open_gate, "the driver"), "w"):
        stations.configure(trusted_with_secrets=trusted)
    result = cordon.finish(run, code=0 if trusted else 125)
    assert result.out == "ran\n" if trusted else "driver_untrusted" in result.err


def test_a_link_is_cut_when_its_driver_is_no_longer_trusted(cordon, stations):
    stations.detach("job")
    stream = stations.pid("job", "stream")
    stations.configure(trusted_with_secrets=False)
    eventually(lambda: not is_alive(stream), "the stream to end")
    assert stations.record("job")["place"]["link"] == "down"
    cordon("rm", "-f", "job")


def test_a_published_port_comes_back_with_the_link(cordon, stations):
    port = free_port()
    publish = ("--publish", f"{port}:3000")
    cordon.write("big", os.urandom(3 << 20))

    def is_served():
        return cordon.host(f"curl -s 127.0.0.1:{port}/big | cmp - big", code=None).code == 0

    stations.detach("job", *publish, script="exec python3 -ISm http.server 3000")
    eventually(is_served, "the server")
    assert '"publish"' in cordon("audit", "job", "--json").out
    stations.cut("job")
    eventually(lambda: not is_listening(port), "the port to close")
    with socket.create_server(("127.0.0.1", port)):
        stations.mend()
        stations.await_link("job", "up")
        cordon.exec("job", "true")
    eventually(is_served, "the port to be taken back")
    kill_node(cordon)
    cordon.exec("job", "true")
    eventually(is_served, "the next node's envoy")
    cordon("stop", "job")
    assert not is_listening(port)


def test_nothing_outlives_the_workload(cordon, stations):
    run = cordon.start(
        "run", "--name", "job", *ON, "--", "sh", "-c", "setsid sleep 300 & echo; cat"
    )
    read_line(run)
    inside = list(descendants(stations.pid("job", "outpost")))
    assert len(inside) >= 3  # init, the shell and its daemon
    cordon.finish(run)
    eventually(lambda: not any(map(is_alive, inside)), "the daemon to end")


def test_a_place_with_no_record_is_removed_with_a_receipt(cordon, stations):
    cordon.write(stations.directory / "stray/digest", "sha256:" + "0" * 64)
    (orphan,) = eventually(lambda: cordon("ps", "-a", "--json").json(), "a record")
    end = end_of(cordon, orphan["name"])
    assert (end["reason"], end["policy_digest"]) == ("orphan", "sha256:" + "0" * 64)
    assert "stray" in end["error"]["message"]
    cordon("start", orphan["name"], code=125)
    assert not list(stations.directory.iterdir())


def test_drift_stops_it_and_the_envoy_is_confined(cordon, stations):
    stations.detach("job")
    record = cordon.inspect("job")
    assert [record["supervisor_pid"]] == envoys(cordon)
    status = Path(f"/proc/{record['supervisor_pid']}/status").read_text()
    assert all(line in status for line in ("Seccomp:\t2", "CapEff:\t" + "0" * 16))
    with Path(record["policy"]["file"]).open("a") as file:
        file.write(" ")
    assert end_of(cordon, "job", verify=False)["reason"] == "drift"


def test_an_end_that_crosses_the_nodes_death_waits_for_the_next_node(cordon, stations):
    job = Stepper(stations, f"curl -s {REFUSED}", flags=cordon.policy("profile: read-only"))
    (envoy,) = envoys(cordon)
    with suspended(envoy):
        kill_node(cordon)
        job.step()
        eventually(lambda: b"exit" in (job.files / "end.json").read_bytes(), "its end")
        eventually(lambda: "cordon-supervis" not in str(cordon.processes()), "no supervisor")
    eventually(lambda: not is_alive(envoy), "the old envoy to leave")
    assert end_of(cordon, "job")["reason"] == "exit"
    assert REFUSED in cordon("audit", "job", "--json").out


def test_a_provider_is_not_said_to_be_disabled_until_the_link_is_back(cordon, stations, cleanup):
    api = cleanup.enter_context(Provided(cordon, "api"))
    stations.detach("job", "--provider", "api")
    cordon.exec("job", api.call())
    stations.cut("job")
    assert error_of(cordon, "provider", "disable", "api")["code"] == "provider_unconfirmed"
    assert stations.record("job")["enforced"]["status"] == "pending"
    stations.mend()
    stations.await_link("job", "up")
    cordon("provider", "disable", "api")
    cordon.exec("job", api.call() + " || true")
    assert api.authorized == 1


def test_a_false_station_reaches_only_the_ports_that_the_policy_names(cordon, stations, website):
    dropped, unnamed, named = website(), website(), website()
    stations.detach("job", "--policy", hosts_policy(cordon, dropped.port))
    cordon("policy", "set", "job", hosts_policy(cordon, named.port))
    stations.cut("job")
    loopback = bytes(10) + b"\xff\xff\x7f\0\0\1"
    dials = [
        packet(512 + 20, loopback + struct.pack(">I", site.port), 2 * number)
        for number, site in enumerate([dropped, unnamed, named, named], 1)
    ]
    cordon.write(stations.directory / "retort", b"".join(dials[:3]))
    cordon.write(stations.directory / "parting", dials[3])
    cordon.write(stations.directory / "babble", GREETINGS)
    stations.mend()
    eventually(lambda: named.connections, "a connection", 60)
    assert dropped.connections == unnamed.connections == 0

    (envoy,) = envoys(cordon)
    cordon.write(stations.directory / "offline", "")
    kill_node(cordon)
    eventually(lambda: not is_alive(envoy), "the envoy to hear the last dial")
    cordon.host(f"curl -sf 127.0.0.1:{named.port}/hello")  # it is accepted after any other
    assert named.connections == 2
    cordon("rm", "-f", "job")


def test_a_station_that_enforces_another_policy_is_drift(cordon, stations):
    stations.detach("job")
    outpost = stations.pid("job", "outpost")
    stations.cut("job")
    status = json.dumps({"digest": "sha256:" + "0" * 64, "revision": 1})
    cordon.write(stations.directory / "babble", GREETINGS + packet(512 + 6, status.encode()))
    stations.mend()
    assert end_of(cordon, "job")["reason"] == "drift"
    assert not is_alive(outpost)


def test_a_name_that_is_pinned_to_loopback_is_reached_over_the_link(cordon, website):
    site = website()
    Stations(cordon, {"hosts": {"api.example.test": "127.0.0.1"}})
    address = f"api.example.test:{site.port}"
    assert cordon.sh(f"curl -sf {address}/hello", *ON, "--allow", address).out == "hello\n"
