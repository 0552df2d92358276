"""The container driver on Debian's Podman and Docker as they come, with systemd and cgroup v2."""

import json
import os
import subprocess
from functools import partial
from pathlib import Path

import pytest

from harness import accounts, drivers
from harness.contract import ROOTS_WORKLOAD, Conversation, mount, shell_programs
from harness.cordon import eventually

pytestmark = pytest.mark.skipif(not Path("/cordon/arguments").exists(), reason="only in the guest")

HOG = "exec dd if=/dev/zero of=/dev/null bs=96M count=1"
ON = ("--on", "container")
TEAM = 4321  # a group
SLOW = 300  # seconds


@pytest.fixture(scope="session")
def dockerd():
    options = ["--bridge=none", "--iptables=false", f"--group={accounts.TEST_ACCOUNT}"]
    start = ["systemd-run", "--service-type=notify", "-pTimeoutStartSec=5min", "dockerd"]
    subprocess.run(["systemctl", "start", "containerd"], check=True)
    subprocess.run([*start, *options], check=True)


@pytest.fixture(params=["podman", "docker"])
def engine(request, cordon):
    if request.param == "docker":
        request.getfixturevalue("dockerd")
    cordon.env["XDG_RUNTIME_DIR"] = f"/run/user/{cordon.account.uid}"
    if cordon.account.is_root:
        os.makedirs("/run/user/0", exist_ok=True)
    cordon.command = partial(cordon.command, timeout=SLOW)
    entry = {"options": {"engine": request.param}}
    cordon.write(cordon.config / "node.yaml", json.dumps({"drivers": {"container": entry}}))
    drivers.record_admission(cordon, "container", entry)
    return request.param


def drivers_environment(cordon):
    home = Path(f"~{cordon.account.name}").expanduser()
    return {"HOME": str(home), "PATH": "/usr/sbin:/usr/bin"}


def containers(cordon, engine):
    return cordon.command([engine, "ps", "--all", "--quiet"], env=drivers_environment(cordon)).out


def test_what_stands_around_the_wall(cordon, engine, cleanup):
    odd = cordon.write(cordon.outside / 'a,readonly=false "b"/file', "kept\n").parent
    cordon.write("secret", "secret\n")
    os.chown(cordon.write("shared", "shared\n", 0o040), 1234, TEAM)
    cordon.spawn = partial(cordon.spawn, extra_groups=[TEAM])
    directory = cordon.account.mkdir(cordon.root / "driver")
    given = (directory, shell_programs(cordon, "/files"), {"engine": engine})
    talk = Conversation(cordon, "container", *given, drivers_environment(cordon))
    cleanup.callback(talk.close)
    talk.socket.settimeout(SLOW)
    at = cordon.project
    talk.start(mount(at, "read_write"), mount(at / "secret", "hidden"), mount(odd))

    status = dict(line.split(":\t") for line in talk.out("cat /proc/1/status").splitlines())
    assert (status["CapBnd"], status["NoNewPrivs"], status["Seccomp"]) == ("0" * 16, "1", "2")
    assert set(status["Uid"].split()) == {str(cordon.account.uid or ROOTS_WORKLOAD)}
    assert talk.out("ls /sys/class/net").split() == ["lo"]
    assert talk.out(f"cd /files{at}; touch new; cat README secret") == "hello\n"
    assert (at / "new").stat().st_uid == cordon.account.uid
    assert (talk.sh(f"cat /files{at}/shared")[0] == 0) != cordon.account.is_root
    assert "Read-only" in talk.sh(f"cd /files{cordon.outside}/a*; touch new")[1]
    talk.out("unshare -Urmpf --mount-proc true")

    assert containers(cordon, engine)
    talk.close()
    cordon.finish(talk.process)
    eventually(lambda: not containers(cordon, engine), "the container to go", SLOW)


def test_a_sandbox_from_start_to_end(cordon, engine):
    data = os.urandom(1 << 20)
    result = cordon.sh("cat; echo made > file; exit 3", *ON, input=data, code=3)
    assert (result.stdout, cordon.read("file")) == (data, "made\n")
    eventually(lambda: not containers(cordon, engine), "the container to go", SLOW)

    limits = ["--cpu", "1", "--memory", "32Mi", "--pids", "16"]
    if engine == "docker" and not cordon.account.is_root:
        assert "[driver_cannot_enforce]" in cordon.sh("true", *ON, *limits, code=125).err
        limits = []
    cordon.detach("job", *ON, *limits)
    cordon.exec("job", HOG, code=137 if limits else 0)
    sandbox = cordon.inspect("job")
    assert sandbox["usage"]["processes"] == 1
    groups = f"**/{sandbox['place']['details']['container']}"
    assert bool(list(Path("/sys/fs/cgroup").glob(groups))) == bool(limits)

    cordon("node", "stop")
    assert cordon.exec("job", "echo still").out == "still\n"
    cordon("stop", "job")
    assert cordon("receipts", "job", "--json").json()[-1]["cleanup"]["clean"]
    assert not containers(cordon, engine)
    assert not list(Path("/sys/fs/cgroup").glob(groups))
