"""Ordinary file operations give inside exactly what they give outside."""

from pathlib import Path

import pytest

WORKLOAD = Path(__file__).parent / "workloads/file_operations.py"


def outcomes(result):
    return dict(line.split(": ", 1) for line in result.out.splitlines())


@pytest.mark.usefixtures("landlock_abi")
@pytest.mark.parametrize("setting", ["project", "project with a deny", "private /tmp"])
def test_outcomes_are_the_kernels(cordon, setting):
    workload = cordon.write("workload.py", WORKLOAD.read_bytes())
    permissions = "" if cordon.account.is_root else "yes"
    run = f"TOKEN={cordon.root.name} PERMISSIONS={permissions} python3 -IS {workload}"
    flags = cordon.policy("filesystem_policy: {deny: [./.env]}") if "deny" in setting else []
    place = "/tmp/work" if "/tmp" in setting else "work"

    expected = outcomes(cordon.host(run, cwd=cordon.outside))
    actual = outcomes(cordon.sh(f"mkdir {place}; cd {place}; {run}", *flags))

    assert len(expected) > 100
    assert not [name for name, outcome in expected.items() if outcome.startswith("died")]
    differences = [
        f"{name}\n  outside: {outcome}\n  inside:  {actual.get(name)}"
        for name, outcome in expected.items()
        if actual.get(name) != outcome
    ]
    assert not differences, "\n".join(differences)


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
