"""A build, execs, `git status` and unpacking, inside against outside, without the start."""

from collections.abc import Iterator, Sequence
from statistics import median

from bench.figure import Figure
from bench.stopwatch import Step
from bench.timing import step, time_steps
from harness.cordon import Cordon
from harness.stage import CHECKOUT

MAKEFILE = """
CFLAGS = -O2 -D_GNU_SOURCE -I.
base.a: $(patsubst %.c,%.o,$(wildcard base/*.c))
\tar rcs $@ $^
"""


def compare(cordon: Cordon, what: str, steps: Sequence[Step], rounds: int) -> Iterator[Figure]:
    """A `deny` inside the project has init open files for reading too, so it is a case apart."""
    deny = cordon.policy("filesystem_policy: {deny: [./.env]}")
    rules = cordon.policy("rules: [{deny: {command: git push *}}, {ask: {command: rm -r *}}]")
    settings = {
        "": ["cordon", "run", "--"],
        ", with a deny": ["cordon", "run", *deny, "--"],
        ", with command rules": ["cordon", "run", *rules, "--"],
        "outside": [],
    }
    times: dict[str, list[float]] = {name: [] for name in settings}
    for _ in range(rounds):
        for name, under in settings.items():
            times[name] += time_steps(cordon, steps, under)["work"]
    outside = median(times.pop("outside"))
    for name, inside in times.items():
        yield Figure(what + name, "ms", median(inside), outside, "outside", 1.02)


def measure(cordon: Cordon, quick: bool) -> Iterator[Figure]:
    rounds, files = (1, 1000) if quick else (9, 20000)

    for source in (CHECKOUT / "src/base").glob("*.[ch]"):
        cordon.write(f"base/{source.name}", source.read_bytes())
    cordon.write("Makefile", MAKEFILE.encode())
    cordon.write(".gitignore", "*.[oa]\n")
    build = [step(["git", "clean", "-qfX"]), step(["make", "-j2"], "work")]
    yield from compare(cordon, "make -j2", build, rounds)

    loop = ["sh", "-c", "for n in $(seq 500); do /bin/true; done"]
    yield from compare(cordon, "500 execs", [step(loop, "work")], rounds)

    for number in range(files):
        cordon.write(f"tree/{number // 400}/{number // 20}/{number}", b"%d\n" % number)
    cordon.host("sleep 1; git add -A; git -c gc.auto=0 commit -qm tree; sync")
    status = ["git", "status", "--short"]
    yield from compare(cordon, "git status", [step(status), *[step(status, "work")] * 10], rounds)

    # Init performs each call that creates or deletes a file, and this is little else.
    cordon.host("tar -cf tree.tar tree/[0-4]")
    churn = ["sh", "-c", "mkdir copy; tar -C copy -xf tree.tar; find copy -delete"]
    yield from compare(cordon, "unpacking and removing", [step(churn, "work")], rounds)
