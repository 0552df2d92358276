"""Start time and memory on the `microvm` driver, against QEMU with no Cordon.

The bare guest is BusyBox, with no device but its console. It has the driver's own unpacked kernel,
kernel options, processor and memory.
"""

import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from bench.figure import Figure, percentile
from bench.memory import pss_bytes
from bench.timing import step, time_steps
from harness import drivers
from harness.contract import BUSYBOX
from harness.cordon import Cordon, read_line
from harness.processes import family

ON = ("--on", "microvm")
PEER = "bare QEMU"
SAME = ("-accel", "-cpu", "-append", "-smp", "-m")
BARE = ("-nodefaults", "-no-reboot", "-display", "none", "-nic", "none", "-serial", "stdio")


def command_line(pid: int) -> list[str]:
    return Path(f"/proc/{pid}/cmdline").read_text().split("\0")


def bare_guest(cordon: Cordon, ours: list[str], name: str, script: str) -> list[str]:
    """`ours` is the command line of the driver's QEMU."""
    root = cordon.write(cordon.outside / name / "busybox", BUSYBOX.read_bytes(), 0o755).parent
    cordon.write(root / "init", f"#!/busybox sh\n{script}\n", 0o755)
    cordon.host(f"printf 'busybox\\ninit\\n' | ./busybox cpio -oH newc > ../{name}.cpio", cwd=root)
    (kernel,) = cordon.state.glob("drivers/microvm/*/boot/*/kernel")
    same = [word for option in SAME for word in (option, ours[ours.index(option) + 1])]
    files = ["-kernel", str(kernel), "-initrd", f"{root}.cpio"]
    return [ours[0], "-machine", "microvm,acpi=on,rtc=on", *BARE, *same, *files]


def measure_start(cordon: Cordon, bare: list[str], rounds: int) -> Iterator[Figure]:
    commands = {"cordon": ["cordon", "run", *ON, "--", "true"], PEER: bare}
    times = time_steps(
        cordon, [step(argv, label, 0.2) for label, argv in commands.items()] * rounds
    )
    for rank in (50, 95):
        ours, theirs = (percentile(times[label], rank) for label in commands)
        yield Figure(f"start in an emulated guest, p{rank}", "ms", ours, theirs, PEER)


def bare_memory(cordon: Cordon, bare: list[str]) -> int:
    qemu = cordon.spawn(bare)
    while (line := read_line(qemu)).strip() != "up":
        assert line, "the bare guest did not boot"
    size = pss_bytes(qemu.pid)
    qemu.kill()
    cordon.finish(qemu, code=None)
    return size


def measure(cordon: Cordon, quick: bool) -> Iterator[Figure]:
    with drivers.prepared("microvm", cordon.root.parent) as entry:
        cordon.write(cordon.config / "node.yaml", json.dumps({"drivers": {"microvm": entry}}))
        drivers.record_admission(cordon, "microvm", entry)
        cordon.detach("idle", *ON)
        processes = set().union(*map(family, cordon.processes()))
        (qemu,) = [argv for argv in map(command_line, processes) if "-accel" in argv]
        size = sum(map(pss_bytes, processes)) if os.getuid() == 0 else None
        cordon("rm", "--force", "idle")

        brief = bare_guest(cordon, qemu, "brief", "/busybox reboot -f")
        yield from measure_start(cordon, brief, 2 if quick else 20)
        if size is None:
            print("  microvm: only root may read the memory use of a guest", file=sys.stderr)
            return
        theirs = bare_memory(cordon, bare_guest(cordon, qemu, "idle", "echo up; read line"))
        yield Figure("PSS of an idle guest", "MB", size / 1e6, theirs / 1e6, PEER)
