"""What is acknowledged has been synced. No power is cut: a preloaded library looks on."""

import subprocess
from pathlib import Path

import pytest

from harness.state import error_of, hosts_policy

SPY = r"""
#include <fcntl.h>
#include <errno.h>
#include <stdio.h>
#include <unistd.h>
int fsync(int fd)
{
    char link[64], path[4096];
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    int len = readlink(link, path, sizeof path), log = open(LOG, O_WRONLY | O_APPEND);
    dprintf(log, "%.*s\n", len, path);
    close(log);
    errno = EIO;
    return access(LOG ".fail", F_OK) == 0 ? -1 : 0;
}
int fdatasync(int fd) { return fsync(fd); }
"""


@pytest.fixture
def synced(cordon):
    """The file that lists what the node has synced."""
    log = cordon.write(cordon.outside / "synced", "")
    library = cordon.outside / "spy.so"
    build = ["cc", "-shared", "-fPIC", f'-DLOG="{log}"', "-o", library, "-xc", "-"]
    subprocess.run(build, input=SPY.encode(), check=True)
    preload = {"LD_PRELOAD": str(library), "ASAN_OPTIONS": "verify_asan_link_order=0"}
    cordon("node", "start", env=preload)
    cordon.detach("job")
    return log


def test_a_revision_or_hold_is_synced_before_it_is_acknowledged(cordon, synced):
    file = Path(cordon.inspect("job")["policy"]["file"])
    for command in (
        ["allow", "job", "a.example.test"],
        ["policy", "set", "job", hosts_policy(cordon, 1)],
        ["hold", "job"],
        ["release", "job"],
    ):
        synced.write_text("")
        cordon(*command)
        names = {Path(line).name for line in synced.read_text().splitlines()}
        assert names >= {file.name, file.parent.name, "cordon.db-wal"}, command


def test_a_sync_that_fails_is_told_and_the_hold_stands(cordon, synced):
    fail = cordon.write(synced.with_suffix(".fail"), "")
    assert "power cut" in error_of(cordon, "hold", "job")["message"]
    assert error_of(cordon, "exec", "job", "--", "true")["code"] == "held"
    fail.unlink()
    cordon("release", "job")
