"""Packages from npm and PyPI at pinned versions, installed once in the checkout's .cache."""

import ctypes
import fcntl
import hashlib
import os
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from harness.servers import CLONE_NEWNET
from harness.stage import CHECKOUT

# Opened while tests are collected, before they move to a network that reaches no registry.
OUTER_NETWORK = os.open("/proc/self/ns/net", os.O_RDONLY)


def rejoin_outer_network() -> None:
    if os.getuid() == 0 and ctypes.CDLL(None, use_errno=True).setns(OUTER_NETWORK, CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "cannot return to the machine's network")


def fetch(*argv: str | Path) -> None:
    """Runs a package manager where it can reach its registry."""
    subprocess.run(argv, check=True, preexec_fn=rejoin_outer_network)


def link_or_copy(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copy(source, target)


def install(stage: Path, name: str, npm: Sequence[str] = (), pypi: Sequence[str] = ()) -> Path:
    """Gives a directory that every account can read, with `node_modules` and `python`."""
    pins = hashlib.sha256(repr((npm, pypi)).encode()).hexdigest()[:12]
    cache = CHECKOUT / ".cache/sdks" / f"{name}-{pins}"
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / "installed").open("a+") as mark:
        fcntl.flock(mark, fcntl.LOCK_EX)
        if not os.fstat(mark.fileno()).st_size:
            if npm:
                quiet = ("--no-audit", "--no-fund", "--no-package-lock", "--ignore-scripts")
                fetch("npm", "install", *quiet, "--prefix", cache, *npm)
            if pypi:
                with tempfile.TemporaryDirectory() as venv:
                    fetch("/usr/bin/python3", "-m", "venv", venv)
                    fetch(f"{venv}/bin/pip", "install", "-qU", "--target", cache / "python", *pypi)
            mark.write("yes\n")
    return Path(shutil.copytree(cache, stage / name, symlinks=True, copy_function=link_or_copy))
