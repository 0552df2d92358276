"""A scratch directory, with a copy of the build, that every account can reach."""

import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]


def remove_tree(root: Path) -> None:
    """Removes `root`, also where a test took the permissions off a directory."""
    for parent, names, _ in os.walk(root):
        for path in (Path(parent, name) for name in names):
            if not path.is_symlink():
                path.chmod(stat.S_IRWXU)
    shutil.rmtree(root)


@contextmanager
def staged_build() -> Iterator[Path]:
    """Gives a directory whose `bin` holds the programs of CORDON_BUILD.

    The checkout may be closed to the test account. The directory is not under /tmp, because a
    sandbox has a /tmp of its own and a real home is never beneath it.
    """
    build = Path(os.environ.get("CORDON_BUILD", CHECKOUT / "build"))
    if not (build / "cordon").is_file():
        raise FileNotFoundError(f"no cordon in {build}: run ./dev build, or set CORDON_BUILD")
    parent = Path("/home") if os.getuid() == 0 else Path.home()
    root = Path(tempfile.mkdtemp(prefix="cordon-test.", dir=parent.resolve()))
    try:
        root.chmod(0o755)
        (root / "bin").mkdir()
        for program in build.glob("cordon*"):
            if program.is_file():
                shutil.copyfile(program, root / "bin" / program.name)
                (root / "bin" / program.name).chmod(0o755)
        yield root
    finally:
        remove_tree(root)
