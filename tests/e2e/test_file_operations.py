"""Ordinary file operations give inside exactly what they give outside."""

from pathlib import Path

import pytest

WORKLOAD = Path(__file__).parent / "workloads/file_operations.py"


def differences(cordon, group, *flags, place="work"):
    workload = cordon.write("workload.py", WORKLOAD.read_bytes())
    run = f"TOKEN={cordon.root.name} python3 -IS {workload} '{group}'"
    outside, inside = (
        dict(line.split(": ", 1) for line in result.out.splitlines())
        for result in (
            cordon.host(run, cwd=cordon.outside),
            cordon.sh(f"mkdir {place}; cd {place}; {run}", *flags),
        )
    )
    assert outside
    assert not [name for name, outcome in outside.items() if outcome.startswith("died")]
    return "".join(
        f"\n{name}\n  outside: {outcome[:400]}\n  inside:  {inside.get(name, '')[:400]}"
        for name, outcome in outside.items()
        if inside.get(name) != outcome
    )


@pytest.mark.usefixtures("landlock_abi")
@pytest.mark.parametrize("setting", ["project", "project with a deny", "private /tmp"])
def test_outcomes_are_the_kernels(cordon, setting):
    flags = cordon.policy("filesystem_policy: {deny: [./.env]}") if "deny" in setting else []
    found = differences(cordon, "common", *flags, place="/tmp/w" if "/tmp" in setting else "w")
    assert not found, found


@pytest.mark.parametrize("account", ["user"], indirect=True)
def test_permissions_are_the_kernels(cordon):
    """Root has no such refusals outside to compare with."""
    found = differences(cordon, "permissions")
    assert not found, found


@pytest.mark.parametrize(
    "case",
    [
        "restarted by signals",
        "O_TRUNC with O_RDONLY",
        "no descriptor left",
    ],
)
def test_corners_are_the_kernels(cordon, case):
    found = differences(cordon, case)
    assert not found, found


def test_a_path_too_long_to_judge_is_refused(cordon):
    assert "inside:  'ENAMETOOLONG'" in differences(cordon, "beyond PATH_MAX")


def test_an_interrupted_call_is_not_carried_out_twice(cordon):
    """Before Linux 7.4 it may fail with EINTR, as docs/security.md says; never with EEXIST."""
    found = differences(cordon, "signals without SA_RESTART")
    assert not found or "inside:  'EINTR'" in found, found


def test_datagram_sockets_work_where_landlock_can_confine_them(cordon, landlock_abi):
    found = differences(cordon, "datagram socket")
    assert not found if landlock_abi >= 9 else "inside:  'EACCES'" in found, found


def test_parallel_writers_do_not_disturb_each_other(cordon):
    script = """
        for n in $(seq 0 7); do
            (umask 0$n$n; mkdir $n; cd $n
             for f in $(seq 100); do echo $n > $f; done) &
        done
        wait
    """
    cordon.sh(script)
    for n in range(8):
        files = list((cordon.project / str(n)).iterdir())
        assert len(files) == 100
        assert {(f.read_text(), f.stat().st_mode & 0o777) for f in files} == {
            (f"{n}\n", 0o666 & ~(n * 0o11))
        }


def test_each_creation_has_the_umask_and_the_directory_of_its_moment(cordon):
    """Init keeps descriptors for the last thread, which must not give stale answers."""
    source = """
import os, threading
def create(name):
    directory = os.open(name, os.O_RDONLY)
    for mask in (0o077, 0o002):
        os.umask(mask)
        os.close(os.open(str(mask), os.O_CREAT | os.O_WRONLY, 0o666, dir_fd=directory))
    os.close(directory)
for name in "abc":
    os.mkdir(name)
    thread = threading.Thread(target=create, args=[name])
    thread.start()
    thread.join()
"""
    cordon("run", "--", "python3", "-IS", "-c", source)
    for name in "abc":
        modes = {f.name: f.stat().st_mode & 0o777 for f in (cordon.project / name).iterdir()}
        assert modes == {"63": 0o600, "2": 0o664}


@pytest.mark.parametrize("mode", [0o755, 0o644])
def test_a_program_can_run_as_soon_as_it_is_written(cordon, mode):
    source = f"""
import os
program = open("/bin/true", "rb").read()
for name in map(str, range(200)):
    file = os.open(name, os.O_CREAT | os.O_WRONLY, {mode})
    os.write(file, program)
    os.close(file)
    if {mode != 0o755}:
        os.chmod(name, 0o755)
    os.waitpid(os.posix_spawn(name, [name], {{}}), 0)
print(name)
"""
    assert cordon("run", "--", "python3", "-IS", "-c", source).out == "199\n"
