"""Cgroups beneath the tests' own, delegated to an account as systemd would."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeVar

from harness.accounts import Account
from harness.cordon import eventually

T = TypeVar("T")

LEAF = "cordon.leaf"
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

    def spawn(self, spawn: Callable[..., T], *args: Any, **options: Any) -> T:
        """Calls `spawn` for a process that starts in the groups, or in the leaf of a divided one.

        The kernel asks who opened cgroup.procs, so the child can enter as any account.
        """
        with ExitStack() as stack:
            doors = []
            for group in self.groups:
                place = group / LEAF if (group / LEAF).exists() else group
                doors.append(stack.enter_context((place / "cgroup.procs").open("wb", 0)))
            return spawn(*args, preexec_fn=lambda: [door.write(b"0") for door in doors], **options)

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
        yield delegation
