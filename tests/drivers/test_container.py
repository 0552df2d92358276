"""What is particular to the `container` driver, through `cordon`. Run with `--on container`."""

import json
import os
import secrets
import signal
from functools import partial
from pathlib import Path

import pytest

from harness import cgroups, container, drivers
from harness.cordon import eventually, is_alive
from harness.processes import family

LIMITS = ("--cpu", "1", "--memory", "64Mi", "--pids", "32")


@pytest.fixture
def podman(stage, account, cordon):
    assert cordon.driver == "container"
    return partial(container.podman, stage, account)


@pytest.fixture
def delegation(account):
    if not cgroups.can_delegate() or container.has_systemd():
        pytest.skip("no cgroup to delegate here; `./dev test guest --engines` has one")
    with cgroups.delegated(account) as made:
        yield made


def details(cordon, name):
    return cordon.inspect(name)["place"]["details"]


def about(cordon, podman, name):
    return json.loads(podman("inspect", details(cordon, name)["container"]))[0]


def remains(cordon, podman, name):
    """Which traces of the container of that name there are."""
    traces = {
        "container": name in podman("ps", "--all", "--format={{.Names}}").split(),
        "notes": any(cordon.state.glob("drivers/container/*/places.*/*")),
        "cgroups": any(cgroups.ROOT.glob(f"**/{name}")),
        "staging": Path("/run", name).exists(),
    }
    return {trace for trace, is_there in traces.items() if is_there}


def reconfigure(cordon, **entry):
    cordon.write(cordon.config / "node.yaml", json.dumps({"drivers": {"container": entry}}))
    drivers.record_admission(cordon, "container", entry)


def test_the_workload_is_in_the_container_that_is_named(cordon, podman):
    cordon.detach("job", script="echo spoken; exec sleep 301")
    cordon.detach("here", "--on", "native", script="exec sleep 302")
    said, seen = details(cordon, "job"), about(cordon, podman, "job")
    assert (said["engine"], said["image"]) == ("podman", f"sha256:{seen['Image']}")
    assert said["version"] in podman("--version")

    def commands():
        inside = family(seen["State"]["Pid"])
        return [Path(f"/proc/{pid}/cmdline").read_text() for pid in inside]

    eventually(lambda: "sleep\x00301\0" in commands(), "the workload")
    assert "sleep\x00302\0" not in commands()
    protections = cordon("receipts", "job", "--json").json()[0]["protections"]
    assert (protections["network"], protections["rootless"]) == ("none", bool(cordon.account.uid))


def test_the_container_has_the_project_and_nothing_else_of_ours(cordon, podman):
    cordon.write(cordon.outside / "granted", "granted\n")
    cordon.write(cordon.outside / "other", "other\n")
    granted = cordon.policy(f"filesystem_policy: {{read_only: [{cordon.outside}/granted]}}")
    cordon.detach("job", *granted)
    files = f"/proc/{about(cordon, podman, 'job')['State']['Pid']}/root/files"
    there = [cordon.project / "README", cordon.outside / "granted"]
    absent = [cordon.outside / "other", cordon.state / "cordon.db", cordon.sockets / "node.sock"]
    assert all(path.exists() for path in there + absent)
    assert [path for path in there + absent if os.path.exists(f"{files}{path}")] == there


def test_the_engine_is_told_no_secret_command_or_variable(cordon, podman, stage):
    key, value, word = (secrets.token_hex(16) for _ in range(3))
    flags = ["--host", "api.example.test", "--from-env", "KEY"]
    cordon("provider", "add", "api", *flags, env={"KEY": key})
    script = f"echo {word} $NOTE $KEY; exec sleep 300"
    cordon.detach("job", "--provider", "api", "--env", f"NOTE={value}", script=script)
    eventually(lambda: f"{word} {value}" in cordon("logs", "job").out, "the output")

    def is_stored(text):
        storage = container.program(stage).parent / str(cordon.account.uid)
        found = cordon.command(["grep", "-qrsF", "-D", "skip", text, storage], code=None)
        return found.code == 0

    assert is_stored(details(cordon, "job")["container"])
    assert not any(map(is_stored, (key, value, word)))


def test_a_grant_that_holds_a_runtimes_socket_is_refused(cordon, placement):
    run = cordon.account.mkdir(cordon.outside / "run/beside").parent
    reconfigure(cordon, **placement[1], env={"DOCKER_HOST": f"unix://{run}/engine.sock"})
    cordon.sh("true", *cordon.policy(f"filesystem_policy: {{read_only: [{run}/beside]}}"))
    whole = cordon.policy(f"filesystem_policy: {{read_only: [{run}]}}")
    refused = cordon.sh("touch ran", *whole, code=125)
    assert "[driver_cannot_enforce]" in refused.err
    assert f"{run}/engine.sock" in refused.err
    assert not (cordon.project / "ran").exists()


@pytest.mark.parametrize("end", ["stop", "supervisor", "engine", "node and supervisor"])
def test_nothing_is_left_however_it_ends(delegation, cordon, podman, end):
    cordon.spawn = partial(delegation.spawn, cordon.spawn)
    cordon.detach("job", *LIMITS)
    name, supervisor = details(cordon, "job")["container"], cordon.inspect("job")["supervisor_pid"]
    inside = family(about(cordon, podman, "job")["State"]["ConmonPid"])
    assert remains(cordon, podman, name) == {"container", "notes", "cgroups"}

    if end == "stop":
        cordon("stop", "job")
    elif end == "engine":
        podman("kill", name)
    else:
        for pid in [supervisor] if end == "supervisor" else [cordon.node_pid(), supervisor]:
            os.kill(pid, signal.SIGKILL)
    eventually(lambda: not any(map(is_alive, inside)), "the container's processes to end")
    cordon("wait", "job", code=None)
    assert cordon.inspect("job")["state"] == "stopped"
    eventually(lambda: not remains(cordon, podman, name), "the rest to go")
    cordon("start", "job")
    assert cordon.exec("job", "echo again").out == "again\n"


def test_limits_hold_where_the_hosts_cgroups_are_granted(delegation, cordon):
    cordon.spawn = partial(delegation.spawn, cordon.spawn)
    granted = cordon.policy("filesystem_policy: {read_only: [/sys]}")
    file = "pids.max" if cgroups.is_unified() else "pids/pids.max"
    script = f"test -d /sys/kernel; cat /sys/fs/cgroup/{file}"
    assert cordon.sh(script, *LIMITS, *granted).out == "32\n"


@pytest.mark.parametrize("account", ["user"], indirect=True)
def test_a_limit_with_no_cgroup_to_divide_is_refused(delegation, cordon):
    cordon.spawn = partial(delegation.spawn, cordon.spawn)
    cordon.sh("true", *LIMITS)
    for group in delegation.groups:
        group.chmod(0o555)
    cordon("node", "stop")
    assert "[driver_cannot_enforce]" in cordon.sh("touch ran", *LIMITS, code=125).err
    assert not (cordon.project / "ran").exists()
    cordon.sh("true")


@pytest.mark.parametrize("account", ["user"], indirect=True)
def test_a_missing_engine_is_named_with_the_remedy(cordon):
    remedy = "apt install podman"
    assert remedy not in cordon("doctor", code=None).out
    reconfigure(cordon, env={"PATH": str(cordon.outside)})
    cordon("node", "stop")
    assert remedy in cordon("doctor", code=None).out
    error = cordon("run", "--json", "--", "true", code=125).json()["error"]
    assert error["code"] == "driver_unavailable"
    assert remedy in error["hint"]
    assert cordon("policy", "compile", "--json", "--", "true").json()["placement"] == "container"
