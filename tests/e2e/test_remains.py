"""What the end receipt says that a sandbox used, and left behind."""

import os

import pytest

from harness.cordon import eventually
from harness.state import receipts


def end_of(cordon, name):
    ends = eventually(lambda: [r for r in receipts(cordon, name) if r["kind"] == "end"], "the end")
    return ends[-1]


def test_usage_counts_a_process_that_was_left_running(cordon):
    cordon.write(
        "busy.py",
        """
        import time
        ballast = b"x" * (64 << 20)
        while time.process_time() < 0.3:
            pass
        print(flush=True)
        time.sleep(60)
        """,
    )
    cordon.sh("(python3 busy.py &) | head -n1", "--name", "busy")
    cordon.sh("true", "--name", "idle")
    busy, idle = (end_of(cordon, name)["usage"] for name in ("busy", "idle"))
    assert busy["cpu_user_ms"] + busy["cpu_system_ms"] >= 290 > idle["cpu_user_ms"]
    assert busy["peak_memory_bytes"] > 64 << 20 > idle["peak_memory_bytes"]


@pytest.mark.skipif(os.getuid() != 0, reason="only root can open init's namespace")
def test_mounts_that_something_outside_keeps_are_found(cordon):
    for name in ("kept", "free"):
        cordon.detach(name)
    objects = cordon.inspect("kept")["objects"]
    if not objects["mount_namespace"]:
        pytest.skip("this kernel has no ids for mount namespaces")
    with open(f"/proc/{objects['init_pid']}/ns/mnt"):
        for name in ("kept", "free"):
            cordon("stop", name)
        kept, free = (end_of(cordon, name)["cleanup"] for name in ("kept", "free"))
    assert free == {"clean": True, "processes": 0, "mounts": 0, "cgroups": 0}
    assert (kept["clean"], kept["processes"]) == (False, 0)
    assert kept["mounts"] > 10
