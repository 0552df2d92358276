"""The users that Cordon is run as."""

import os
import pwd
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

TEST_ACCOUNT = "cordon-test"


@dataclass(frozen=True)
class Account:
    name: str
    uid: int
    gid: int

    @classmethod
    def of(cls, entry: pwd.struct_passwd) -> "Account":
        return cls(entry.pw_name, entry.pw_uid, entry.pw_gid)

    @property
    def is_root(self) -> bool:
        return self.uid == 0

    @property
    def credentials(self) -> dict[str, Any]:
        """The arguments that make subprocess.Popen start a process as this account."""
        if self.uid == os.getuid():
            return {}
        return {"user": self.uid, "group": self.gid, "extra_groups": []}

    def give(self, path: Path | str) -> None:
        if self.uid != os.getuid():
            os.chown(path, self.uid, self.gid, follow_symlinks=False)

    def mkdir(self, path: Path) -> Path:
        """Makes `path` and its missing parents, owned by this account."""
        if not path.is_dir():
            self.mkdir(path.parent)
            path.mkdir()
            path.chmod(0o755)
            self.give(path)
        return path


def current() -> Account:
    return Account.of(pwd.getpwuid(os.getuid()))


def ordinary() -> Account:
    """Whoever runs the tests, or for root an account kept for the purpose.

    A bare uid would not do: ssh and PostgreSQL refuse a user who has no name.
    """
    if os.getuid() != 0:
        return current()
    try:
        return Account.of(pwd.getpwnam(TEST_ACCOUNT))
    except KeyError:
        options = ["--system", "--home-dir=/nonexistent", "--shell=/bin/sh", "--password=*"]
        subprocess.run(["/usr/sbin/useradd", *options, TEST_ACCOUNT], check=True)
        return Account.of(pwd.getpwnam(TEST_ACCOUNT))
