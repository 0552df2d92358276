"""Cgroups beneath the tests' own, delegated to an account as systemd would."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from harness.accounts import Account
from harness.cordon import eventually

CONTROLLERS = {"cpu", "memory", "pids"}
ROOT = Path("/sys/fs/cgroup")


def is_unified() -> bool:
    return (ROOT / "cgroup.controllers").exists()


def own_groups() -> list[Path]:
    """This process's group in each hierarchy that has one of the controllers."""
    groups = []
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, names, path = line.split(":", 2)
        if CONTROLLERS & set(names.split(",")) or (not names and is_unified()):
            groups.append(ROOT / names / path.lstrip("/"))
    return groups


def can_delegate() -> bool:
    """Without changing a group that is already there."""
    groups = own_groups()
    if not groups or not all(os.access(group, os.W_OK) for group in groups):
        return False
    return not is_unified() or CONTROLLERS.issubset(
        (groups[0] / "cgroup.subtree_control").read_text().split()
    )


def _remove(group: Path) -> None:
    for directory, _, _ in os.walk(group, topdown=False):
        procs = Path(directory, "cgroup.procs")
        eventually(lambda: not procs.read_text(), f"{directory} to be empty")  # noqa: B023
        os.rmdir(directory)


class Delegation:
    def __init__(self) -> None:
        self.groups: list[Path] = []
        self.doors: list[int] = []

    def enter(self) -> None:
        """For `preexec_fn`. The kernel asks who opened the file, so any account can."""
        for door in self.doors:
            os.write(door, b"0")

    def sandbox_groups(self) -> list[Path]:
        return [child for group in self.groups for child in group.glob("cordon-*")]


@contextmanager
def delegated(account: Account) -> Iterator[Delegation]:
    delegation = Delegation()
    with ExitStack() as stack:
        for parent in own_groups():
            group = Path(tempfile.mkdtemp(prefix="cordon-test.", dir=parent))
            stack.callback(_remove, group)
            group.chmod(0o755)
            for name in (".", "cgroup.procs", "cgroup.subtree_control", "cgroup.threads"):
                if (group / name).exists():
                    account.give(group / name)
            delegation.groups.append(group)
            delegation.doors.append(os.open(group / "cgroup.procs", os.O_WRONLY))
            stack.callback(os.close, delegation.doors[-1])
        yield delegation
