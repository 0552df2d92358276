"""Limits on CPU, memory, processes, /tmp and kept output, and live usage."""

import os
import shutil
import signal
from functools import partial
from pathlib import Path

import pytest

from harness import cgroups, images, manual
from harness.cordon import eventually, is_alive

MI = 1 << 20
ALL = ("--cpu", "1.5", "--memory", "64Mi", "--pids", "32")
HOG = "dd if=/dev/zero of=/dev/null bs=96M count=1"
FORKS = "for i in $(seq 24); do sleep 60 & done"

as_user = pytest.mark.parametrize("account", ["user"], indirect=True)


@pytest.fixture
def delegation(account):
    if not cgroups.can_delegate() or Path("/run/systemd/system").exists():
        pytest.skip("no cgroup to delegate here; `./dev test guest` has one")
    with cgroups.delegated(account) as made:
        yield made
        assert made.sandbox_groups() == []


@pytest.fixture
def limited(delegation, cordon):
    """A `cordon` whose every process starts in a delegated group."""
    cordon.spawn = partial(delegation.spawn, cordon.spawn)
    return cordon


def end_receipt(cordon, name):
    cordon("wait", name, code=None)
    return cordon("receipts", name, "--json").json()[-1]


def kill_node(cordon):
    node = cordon.node_pid()
    os.kill(node, signal.SIGKILL)
    eventually(lambda: not is_alive(node), "the node to die")


def effective(cordon, *flags):
    return cordon("policy", "compile", "--json", *flags, "--", "true").json()["limits"]


# The policy


def test_limits_have_one_spelling_in_the_effective_policy(cordon):
    assert effective(cordon) == {}
    written = cordon.policy("limits: {cpu: 1500m, memory: 65536 kib, pids: 32, tmp: 1024Mi}")
    expected = {"cpu": "1500m", "memory": "64Mi", "pids": "32"}
    assert effective(cordon, *ALL) == expected
    assert effective(cordon, *written) == {**expected, "tmp": "1Gi"}
    refused = cordon("policy", "compile", "--format", "openshell", *ALL, "--", "true", code=125)
    assert "limits.cpu" in refused.err


@as_user
def test_a_bad_amount_is_refused_with_the_range(cordon):
    bad = {
        "--cpu": ("0", "0.001", "-1", "two", "1e3", "5000", "10.5m", "9" * 30, ""),
        "--memory": ("0", "512", "4G", "1.5Gi", "-4Gi", "9" * 30 + "Gi", "Mi"),
        "--pids": ("0", "1", "2.5", "max", "4194305"),
    }
    for flag, values in bad.items():
        for value in values:
            error = cordon("run", "--json", f"{flag}={value}", "--", "true", code=125).json()
            assert flag in error["error"]["message"], value
            assert error["error"]["hint"]


@as_user
def test_an_untrusted_or_later_layer_only_tightens(cordon):
    cordon.write(cordon.config / "policy.yaml", "limits: {memory: 1Gi, pids: 64}\nlocked: [limits]")
    assert effective(cordon, "--memory", "512Mi") == {"memory": "512Mi", "pids": "64"}
    for flags in (["--memory", "2Gi"], ["--pids", "65"], cordon.policy("limits: {tmp: 9Gi}")):
        assert "[rule_locked]" in cordon("run", *flags, "--", "true", code=125).err
    cordon.write(cordon.config / "policy.yaml", "limits: {memory: 1Gi}")
    cordon.write("cordon.yaml", "limits: {memory: 2Gi, cpu: 1, tmp: 9Gi}")
    assert effective(cordon) == {"memory": "1Gi", "cpu": "1"}


# Cgroups


def test_the_memory_limit_kills_and_is_the_reason(limited, delegation):
    limited.sh(HOG, "--memory", "256Mi")
    result = limited.sh(f"exec {HOG}", "--name", "job", "--memory", "32Mi", code=137)
    assert "memory limit" in result.err
    receipt = end_receipt(limited, "job")
    assert (receipt["reason"], receipt["usage"]["oom_kills"]) == ("memory", 1)
    assert receipt["cleanup"]["clean"]
    assert delegation.sandbox_groups() == []


def test_a_limit_is_not_blamed_for_what_it_did_not_cause(limited):
    limited.sh(f"{HOG} || true", "--name", "coped", *ALL)
    coped = end_receipt(limited, "coped")
    assert (coped["reason"], coped["usage"]["oom_kills"]) == ("exit", 1)
    limited.sh("kill -KILL $$", "--name", "killed", *ALL, code=137)
    assert end_receipt(limited, "killed")["reason"] == "exit"
    limited.sh("sleep 60", "--name", "slow", "--timeout", "200ms", *ALL, code=124)
    assert end_receipt(limited, "slow")["reason"] == "wall_time"


def test_files_in_memory_count_and_init_outlives_them(limited):
    fill = "exec head -c 64M /dev/zero > /tmp/file"
    limited.sh(fill, "--memory", "256Mi")
    limited.sh(fill, "--name", "job", "--memory", "16Mi", code=137)
    assert end_receipt(limited, "job")["reason"] == "memory"


def test_the_pids_limit_refuses_and_is_the_reason(limited):
    limited.sh(FORKS, "--pids", "64")
    assert "pids limit" in limited.sh(FORKS, "--name", "job", "--pids", "8", code=2).err
    receipt = end_receipt(limited, "job")
    assert (receipt["reason"], receipt["usage"]["refused_forks"]) == ("pids", 1)


def test_the_cpu_limit_throttles(limited):
    script = "timeout 2 sh -c 'while :; do :; done' || cat /sys/fs/cgroup/$0cpu.stat"
    where = "" if cgroups.is_unified() else "cpu*/"
    stat = limited.sh(script.replace("$0", where), "--name", "job", "--cpu", "0.05").out
    assert int(dict(line.split() for line in stat.splitlines())["nr_throttled"]) > 0
    receipt, sandbox = end_receipt(limited, "job"), limited.inspect("job")
    used = receipt["usage"]["cpu_user_ms"] + receipt["usage"]["cpu_system_ms"]
    assert used < 0.05 * (receipt["time"] - sandbox["started"]) + 100


def test_exec_and_cp_count_and_a_full_sandbox_still_answers(limited):
    limited.detach("job", "--memory", "32Mi", "--pids", "2")
    assert limited.exec("job", f"exec {HOG}", code=137)
    assert "fork" in limited.exec("job", "sleep 0; sleep 0", code=2).err
    limited("cp", limited.write(limited.outside / "small", bytes(MI)), "job:/tmp/small")
    big = limited.write(limited.outside / "big", bytes(48 * MI))
    assert limited("cp", big, "job:/tmp/big", code=None).code != 0
    limited("stop", "job")
    assert end_receipt(limited, "job")["usage"]["oom_kills"] >= 2


def test_a_workload_reads_its_limits_and_cannot_raise_them(limited, delegation):
    files = {"memory.max": 64 * MI, "memory.swap.max": 0, "pids.max": 32}
    if not cgroups.is_unified():
        files = {
            "memory/memory.limit_in_bytes": 64 * MI,
            "memory/memory.memsw.limit_in_bytes": 64 * MI,
            "pids/pids.max": 32,
        }
    granted = limited.policy("filesystem_policy: {read_write: [/sys/fs/cgroup]}")
    for index, flags in enumerate([[], granted] if limited.account.uid else [[]]):
        name = f"job{index}"
        limited.detach(name, *ALL, *flags)
        own = limited.exec(name, "cat /proc/self/cgroup").out.splitlines()
        assert all(line.endswith(":/") for line in own)
        for file, value in files.items():
            assert not limited.succeeds(name, f"echo {2 * value + MI} > /sys/fs/cgroup/{file}")
            assert limited.exec(name, f"cat /sys/fs/cgroup/{file}").out == f"{value}\n"
    found = [file for group in delegation.sandbox_groups() for file in group.rglob("pids.max")]
    limited.host(f"echo 33 > {next(file for file in found if file.read_text().strip() == '32')}")


def test_the_reason_is_kept_and_groups_go_with_the_node_down(limited, delegation):
    script = f"until [ -e go ]; do sleep 0.1; done; exec {HOG}"
    limited.detach("job", *ALL, script=script)
    supervisor = limited.inspect("job")["supervisor_pid"]
    kill_node(limited)
    limited.write("go", "")
    eventually(lambda: not is_alive(supervisor), "the sandbox to end")
    assert delegation.sandbox_groups()
    receipt = end_receipt(limited, "job")
    assert (receipt["reason"], receipt["cleanup"]["cgroups"]) == ("memory", 0)
    assert delegation.sandbox_groups() == []
    limited("start", "--attach", "job", code=137)


def test_groups_go_when_the_supervisor_dies_and_one_that_stays_is_counted(limited, delegation):
    limited.detach("job", *ALL)
    os.kill(limited.inspect("job")["supervisor_pid"], signal.SIGKILL)
    assert end_receipt(limited, "job")["cleanup"]["clean"]
    assert delegation.sandbox_groups() == []

    limited.detach("kept", "--pids", "8")
    (group,) = delegation.sandbox_groups()
    (group / "obstacle").mkdir()
    limited("stop", "kept")
    cleanup = end_receipt(limited, "kept")["cleanup"]
    assert (cleanup["clean"], cleanup["cgroups"]) == (False, 1)
    (group / "obstacle").rmdir()
    limited.sh("true", "--pids", "8")
    assert not group.exists()


def test_a_sandbox_without_limits_makes_no_group(limited, delegation):
    limited.detach("job")
    assert [p for group in delegation.groups for p in group.iterdir() if p.is_dir()] == []
    assert not limited.succeeds("job", "test -e /sys")


@as_user
def test_a_limit_that_cannot_be_enforced_refuses_the_launch(limited, delegation):
    def results():
        checks = limited("doctor", "--json").json()
        return {c["result"] for c in checks if c["name"] in cgroups.CONTROLLERS}

    for group in delegation.groups:
        group.chmod(0o555)
    for flag, value in zip(ALL[::2], ALL[1::2], strict=True):
        error = limited("run", "--json", flag, value, "--", "touch", "ran", code=125).json()[
            "error"
        ]
        assert error["code"] == "limit_unavailable"
        assert flag[2:] in error["message"]
        assert "delegated" in error["hint"]
    assert not (limited.project / "ran").exists()
    assert results() == {"absent"}
    for group in delegation.groups:
        group.chmod(0o755)
    assert results() == {"ok"}


@as_user
def test_limits_hold_on_a_terminal_and_cannot_change_live(limited):
    limited.detach("job", "--tty", "--pids", "2")
    assert limited.inspect("job")["usage"]["processes"] == 2
    policy = limited.policy("limits: {memory: 1Gi}")[1]
    assert "relaunch_required" in limited("policy", "set", "job", policy, code=125).err
    limited("policy", "set", "job", limited.policy("limits: {}")[1])


@pytest.mark.skipif(not shutil.which("busybox"), reason="the image is made of BusyBox")
def test_limits_hold_in_an_image(limited):
    image = images.Image([images.base(), images.layer(images.directory("sys", 0o555))])
    flags = ["--image", images.write_layout(limited.outside / "image", image), *ALL]
    file = "pids.max" if cgroups.is_unified() else "pids/pids.max"
    assert limited.sh(f"cat /sys/fs/cgroup/{file}", *flags).out == "32\n"
    limited.sh(f"exec {HOG}", *flags, code=137)


# Bounds that need no cgroup


def test_every_file_system_in_memory_is_bounded(cordon):
    places = "/tmp /var/tmp /dev/shm /dev $HOME"
    for line in cordon.sh(f"stat -f -c '%b %S %c' {places}").out.splitlines():
        blocks, size, inodes = map(int, line.split())
        assert 128 * MI <= blocks * size <= 8192 * MI
        assert 16384 <= inodes <= 1 << 20
    small = cordon.policy("limits: {tmp: 2Mi}")
    script = f"""
        for place in {places}; do
            head -c 1M /dev/zero > $place/fits
            if head -c 2M /dev/zero > $place/more; then exit 1; fi
        done
        stat -f -c %c /tmp
    """
    result = cordon.sh(script, *small)
    assert (result.err.count("No space left"), result.out) == (5, "256\n")


@as_user
def test_kept_output_is_bounded_and_keeps_the_latest(cordon):
    cordon.detach("job", script="head -c 40M /dev/zero; echo last")
    cordon("wait", "job")
    kept = cordon("logs", "job").stdout
    assert 8 * MI - 65536 <= len(kept) <= 17 * MI
    assert kept.endswith(b"last\n")
    file = cordon.state / "sandboxes" / cordon.inspect("job")["id"] / "output"
    assert file.stat().st_blocks * 512 <= 17 * MI


# Usage


def check_usage(cordon, *flags):
    source = (
        "import time\nheld = b'x' * (24 << 20)\nwhile time.process_time() < 0.3: pass\n"
        "open('ready', 'w')\ntime.sleep(300)"
    )
    cordon.detach("idle", *flags)
    cordon.detach("busy", *flags, script=f'(sleep 300 &); exec python3 -ISc "{source}"')
    eventually((cordon.project / "ready").exists, "the workload to be ready", 60)
    listed = {sandbox["name"]: sandbox["usage"] for sandbox in cordon("ps", "--json").json()}
    for busy in (listed["busy"], cordon.inspect("busy")["usage"]):
        assert (busy["processes"], busy["threads"]) == (2, 2)
        assert busy["cpu_ms"] >= 250
        assert 24 * MI <= busy["memory_bytes"] < 64 * MI
    assert listed["idle"]["processes"] == 1
    assert listed["idle"]["memory_bytes"] < 8 * MI
    assert cordon("ps").out.split()[4:7] == ["CPU", "MEMORY", "PROCS"]
    assert "processes    2\n" in cordon("inspect", "busy").out
    cordon("stop", "busy")
    assert "usage" not in cordon.inspect("busy")


def test_usage_is_shown_without_cgroups(cordon):
    check_usage(cordon)


def test_usage_is_shown_with_them(limited):
    check_usage(limited, *ALL)


# The escape suite


def test_the_escape_suite_passes_with_its_resource_probes(limited):
    if not cgroups.is_unified():
        pytest.skip("on cgroup v1, test_doctor.py runs it with root's own groups")
    limited.env["TMPDIR"] = str(limited.account.mkdir(limited.root / "scratch"))
    result = limited("doctor", "--escape", "--json", code=None, timeout=900)
    results = {probe["name"]: probe["result"] for probe in result.json()}
    assert [p for p in result.json() if p["result"] in ("escaped", "error")] == []
    skipped = {name for name in results if results[name] == "skipped"}
    print(f"{len(results) - len(skipped)} contained; skipped: {sorted(skipped)}")
    assert {name for name in skipped if name.startswith("limit.")} <= {"limit.cpu"}
    assert len(results) - len(skipped) > 130


@pytest.mark.parametrize(
    ("setup", "reason"), [(HOG, "memory"), (FORKS, "pids"), ("cd /x", "failed")]
)
def test_a_failed_setup_names_its_limit(limited, setup, reason):
    policy = limited.policy(f"setup: {setup}\nlimits: {{memory: 32Mi, pids: 16}}")
    result = limited.sh("echo started", "--name", "box", *policy, code=125)
    assert result.out == "" and "setup_failed" in result.err
    assert (f"the {reason} limit" in result.err) == (reason != "failed")
    assert limited.inspect("box")["end"]["reason"] == reason


def test_the_manuals_limits(limited):
    limited.write(limited.root / "tools/bin/make", "#!/bin/sh\n", 0o755)
    path = {"PATH": f"{limited.root}/tools/bin:{limited.env['PATH']}"}
    limited.host(manual.example("sandboxes.md", "--cpu 2"), env=path)
    (sandbox,) = limited("ps", "--all", "--json").json()
    limits = limited("policy", "show", "--json", sandbox["name"]).json()["limits"]
    assert {"cpu", "memory", "pids", "wall_time"} <= limits.keys()
