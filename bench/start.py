"""From spawn to exit of `cordon run -- true`, under the default policy, in a Git project."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator

from bench.figure import Figure, percentile
from bench.timing import step, time_steps
from harness.cordon import Cordon
from harness.stage import CHECKOUT

CORDON = ["cordon", "run", "--", "true"]
BUBBLEWRAP = [
    *("bwrap", "--unshare-all", "--ro-bind", "/usr", "/usr", "--ro-bind", "/etc", "/etc"),
    *("--symlink", "usr/lib", "/lib", "--symlink", "usr/lib64", "/lib64"),
    *("--proc", "/proc", "--dev", "/dev", "true"),
]
CODEX_VERSION = "0.177.4"
CODEX_INSTALL = CHECKOUT / f".cache/codex-{CODEX_VERSION}"
CODEX_NATIVE = "node_modules/@openai/codex-linux-*/vendor/*"
GAP = 0.02
BURST = 25


def install_codex() -> None:
    if not any(CODEX_INSTALL.glob(CODEX_NATIVE)):
        package = f"@openai/codex@{CODEX_VERSION}"
        print(f"installing {package} in {CODEX_INSTALL}", file=sys.stderr)
        CODEX_INSTALL.mkdir(parents=True, exist_ok=True)
        options = [f"--prefix={CODEX_INSTALL}", "--ignore-scripts", "--no-audit", "--no-fund"]
        subprocess.run(["npm", "install", *options, package], check=True, stdout=sys.stderr)


def stage_codex(cordon: Cordon) -> list[str]:
    """The native binary, without its Node launcher, where the account can reach it."""
    (native,) = CODEX_INSTALL.glob(CODEX_NATIVE)
    copy = shutil.copytree(native, cordon.outside / "codex")
    os.sync()  # or writing it back would compete with what is timed
    return [f"{copy}/bin/codex", "sandbox", "--", "true"]


def compare(what: str, times: dict[str, list[float]], peer: str, target: float) -> Iterator[Figure]:
    for rank in (50, 95):
        ours, theirs = (percentile(times[label], rank) for label in ("cordon", peer))
        yield Figure(f"{what}, p{rank}", "ms", ours, theirs, peer, target)


def measure(cordon: Cordon, quick: bool) -> Iterator[Figure]:
    rounds = 25 if quick else 500
    warm_up = [step(CORDON), step(BUBBLEWRAP)] * 10

    spaced = [step(CORDON, "cordon", GAP), step(BUBBLEWRAP, "bubblewrap", GAP)] * rounds
    yield from compare(
        "start, 20 ms apart", time_steps(cordon, warm_up + spaced), "bubblewrap", 0.5
    )

    # The untimed step that opens a burst uses up the spare, and the pause before it lets the
    # kernel finish tearing down the other tool's namespaces.
    bursts = [
        entry
        for argv, label in [(CORDON, "cordon"), (BUBBLEWRAP, "bubblewrap")] * (rounds // BURST)
        for entry in [step(argv, pause=5 * GAP), *[step(argv, label)] * BURST]
    ]
    yield from compare("start, back to back", time_steps(cordon, bursts), "bubblewrap", 1)

    codex = stage_codex(cordon)
    cold = [
        step(["cordon", "node", "stop"]),
        step(CORDON, "cordon", GAP),
        step(codex, "codex", GAP),
    ]
    times = time_steps(cordon, [step(codex)] * 3 + cold * (rounds // 5))
    yield from compare("start, no node running", times, "codex", 0.5)
