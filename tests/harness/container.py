"""Real Podman for the `container` driver, with all that it stores in the stage.

A script named podman gives each account its own configuration. It uses runc, because Debian's crun
does not start on hybrid cgroups.
"""

import os
import shlex
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from harness import accounts
from harness.accounts import Account
from harness.cordon import eventually, is_alive
from harness.stage import remove_tree

CGROUPS = Path("/sys/fs/cgroup")
SUBORDINATE_IDS = "1800000000:65536"  # systemd's UIDS-GIDS.md leaves them to containers

CONFIGURATION = {
    "containers.conf": """\
[engine]
runtime = "runc"
events_logger = "none"
lock_type = "file"
tmp_dir = "{home}/tmp"
{manager}
[network]
network_config_dir = "{home}/networks"
""",
    "storage.conf": """\
[storage]
driver = "overlay"
graphroot = "{home}/graph"
rootless_storage_path = "{home}/graph"
runroot = "{run}/containers"
""",
}

SCRIPT = """#!/bin/sh
user=$(id -u)
export HOME={engine}/$user PATH=/usr/sbin:/usr/bin
export CONTAINERS_CONF=$HOME/containers.conf CONTAINERS_STORAGE_CONF=$HOME/storage.conf
[ -d /run/systemd/system ] || export XDG_RUNTIME_DIR=$(readlink "$HOME/run")
[ "$user $1" != "0 run" ] || {{ shift; set -- run {for_root} "$@"; }}
exec podman "$@"
"""


def has_systemd() -> bool:
    return Path("/run/systemd/system").exists()


def program(stage: Path) -> Path:
    return stage / "engine/podman"


def podman(stage: Path, account: Account, *args: str | Path) -> str:
    argv = [program(stage), *args]
    done = subprocess.run(argv, cwd="/", capture_output=True, text=True, **account.credentials)
    assert done.returncode == 0, done.stderr
    return str(done.stdout)


def cgroup_parent(stage: Path) -> Path:
    """An engine takes one path for all hierarchies. This is beneath our own group in each."""
    lines = Path("/proc/self/cgroup").read_text().splitlines()
    own = [Path(line.split(":", 2)[2]) for line in lines]
    deepest = max(own, key=lambda group: len(group.parts))
    assert all(map(deepest.is_relative_to, own)), f"no path lies beneath each of {own}"
    return deepest / f"{stage.name}.engine"


def missing_cgroups(stage: Path) -> list[Path]:
    """What the engine will make to have that path, from the inside out."""
    parent = cgroup_parent(stage).relative_to("/")
    hierarchies = [procs.parent for procs in CGROUPS.glob("*/cgroup.procs")]
    if (CGROUPS / "cgroup.procs").exists():
        hierarchies = [CGROUPS]
    groups = [top / path for top in hierarchies for path in (parent, *parent.parents)]
    return [group for group in groups if not group.exists()]


def lend_subordinate_ids(stage: Path, account: Account) -> None:
    """Rootless Podman keeps the namespaces of its first run. Only those have our /etc/subuid."""
    ranges = stage / "engine/subordinate"
    ranges.write_text(f"{account.name}:{SUBORDINATE_IDS}\n")
    script = 'mount --bind "$0" /etc/subuid; mount --bind "$0" /etc/subgid; exec "$@"'
    become = ["setpriv", f"--reuid={account.uid}", f"--regid={account.gid}", "--clear-groups"]
    argv = ["unshare", "--mount", "--propagation=slave", "sh", "-ec", script, str(ranges), *become]
    done = subprocess.run([*argv, program(stage), "unshare", "true"], cwd="/", capture_output=True)
    assert done.returncode == 0, done.stderr


def everybody() -> set[Account]:
    return {accounts.current(), accounts.ordinary()}


def set_up(stage: Path) -> None:
    engine = program(stage).parent
    engine.mkdir(0o755)
    for account in everybody():
        home = account.mkdir(engine / str(account.uid))
        run = Path(tempfile.mkdtemp(prefix="cordon-test.", dir="/tmp"))
        account.give(run)
        (home / "run").symlink_to(run)  # Podman takes no `runroot` of over 50 characters
        manager = "" if has_systemd() else 'cgroup_manager = "cgroupfs"'
        for name, text in CONFIGURATION.items():
            (home / name).write_text(text.format(home=home, run=run, manager=manager))
    for_root = ""
    if os.getuid() == 0 and not has_systemd():
        for_root = shlex.join(["--cgroups=no-conmon", f"--cgroup-parent={cgroup_parent(stage)}"])
        (engine / "cgroups").write_text("\n".join(map(str, missing_cgroups(stage))))
    program(stage).write_text(SCRIPT.format(engine=shlex.quote(str(engine)), for_root=for_root))
    program(stage).chmod(0o755)
    if os.getuid() == 0:
        lend_subordinate_ids(stage, accounts.ordinary())


def settings(stage: Path) -> dict[str, Any]:
    """The entry `drivers.container` of node.yaml. Call `finish` before the stage is removed."""
    if not program(stage).exists():
        set_up(stage)
    return {"options": {"engine": str(program(stage))}}


def finish(stage: Path) -> None:
    engine = program(stage).parent
    if not engine.exists():
        return
    for account in everybody():
        home = engine / str(account.uid)
        podman(stage, account, "rm", "--all", "--force", "--time=0")
        podman(stage, account, "rmi", "--all", "--force")
        for file in (*home.glob("tmp/pause.pid"), *home.glob("run/libpod/tmp/pause.pid")):
            pause = int(file.read_text())
            os.kill(pause, signal.SIGKILL)
            eventually(lambda: not is_alive(pause), "Podman's pause process to go")  # noqa: B023
        if account.is_root:
            subprocess.run(["umount", "--quiet", home / "graph/overlay"], check=False)
        remove_tree((home / "run").resolve())
    for file in engine.glob("cgroups"):
        for group in file.read_text().splitlines():
            with suppress(OSError):  # never made, or it holds another stage's
                os.rmdir(group)
    remove_tree(engine)
