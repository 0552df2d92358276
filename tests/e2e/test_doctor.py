"""`cordon doctor`, the errors that a launch shares with it, and the escape suite."""

import signal
from pathlib import Path

import pytest

from harness.cordon import eventually

DEPRIVE = (Path(__file__).parent / "workloads/deprive.py").read_text()

as_user = pytest.mark.parametrize("account", ["user"], indirect=True)
as_root = pytest.mark.parametrize("account", ["root"], indirect=True)


def by_name(result):
    return {entry["name"]: entry for entry in result.json()}


def having(entries, result):
    return {name for name, entry in entries.items() if entry["result"] == result}


def deprived(cordon, steps, *args, code):
    argv = ["python3", "-ISc", DEPRIVE, *steps.split(), "--", cordon.program, *args]
    return cordon.command(argv, code=code)


# Prerequisites


def test_a_sound_machine_passes_also_from_the_home_directory(cordon):
    checks = by_name(cordon("doctor", "--json", cwd=cordon.home))
    assert having(checks, "skipped") == ({"idmap"} if cordon.account.uid else set())
    assert {"seccomp", "landlock", "namespaces", "proc", "launch"} <= having(checks, "ok")
    rows = [line for line in cordon("doctor").out.splitlines() if not line.startswith(" ")]
    assert [row.split()[1] for row in rows] == list(checks)


@as_user
def test_the_means_of_depriving_do_no_harm_by_themselves(cordon):
    assert not having(by_name(deprived(cordon, "", "doctor", "--json", code=0)), "failed")


@as_user
@pytest.mark.parametrize(
    ("steps", "check", "code", "remedy"),
    [
        ("limit:user", "namespaces", "userns_disabled", "sysctl user.max_user_namespaces="),
        ("limit:net", "namespaces", "namespace_limit", "sysctl user.max_net_namespaces="),
        ("refuse:sethostname=EPERM", "namespaces", "userns_restricted", "container"),
        (
            "pretend:unprivileged_userns_clone=0 refuse:sethostname=EPERM",
            "namespaces",
            "userns_disabled",
            "sysctl kernel.unprivileged_userns_clone=1",
        ),
        (
            "pretend:apparmor_restrict_unprivileged_userns=1 refuse:sethostname=EPERM",
            "namespaces",
            "userns_restricted",
            'profile cordon "{bin}/cordon-init" flags=(unconfined)',
        ),
        ("refuse:process_vm_readv=EPERM", "tracing", "ptrace_disabled", "process_vm_readv"),
        ("mask", "proc", "proc_masked", "systempaths=unconfined"),
        ("listen", "seccomp", "seccomp_listener_taken", "outside"),
        ("refuse:seccomp=EINVAL", "seccomp", "kernel_too_old", "5.19"),
        ("refuse:landlock_create_ruleset=EOPNOTSUPP", "landlock", "landlock_unavailable", "lsm="),
    ],
)
def test_a_launch_and_doctor_name_the_same_missing_prerequisite(cordon, steps, check, code, remedy):
    checks = by_name(deprived(cordon, steps, "doctor", "--json", code=1))
    error = checks[check]["error"]
    assert error["code"] == code
    assert remedy.format(bin=cordon.bin) in error["hint"]

    cordon("node", "stop")
    launch = deprived(cordon, steps, "run", "--json", "--", "touch", "ran", code=125).json()
    assert (launch["error"]["code"], launch["error"]["hint"]) == (code, error["hint"])
    assert not (cordon.project / "ran").exists()


@as_user
def test_yama_is_named_when_it_is_the_cause(cordon):
    steps = "pretend:yama/ptrace_scope=3 refuse:process_vm_readv=EPERM"
    assert "ptrace_scope is 3 [ptrace_disabled]" in deprived(cordon, steps, "doctor", code=1).out


@as_user
def test_it_is_enough_that_init_may_use_namespaces(cordon):
    """As under the AppArmor profile, which is init's alone."""
    cordon("node", "start")
    checks = by_name(deprived(cordon, "refuse:sethostname=EPERM", "doctor", "--json", code=0))
    assert {"namespaces", "launch"} <= having(checks, "ok")


def test_an_old_landlock_is_refused(cordon):
    checks = by_name(cordon("doctor", "--json", env={"CORDON_LANDLOCK_ABI": "1"}, code=1))
    assert having(checks, "failed") == {"landlock", "launch"}
    assert checks["launch"]["error"]["code"] == "landlock_unavailable"


@as_root
def test_root_needs_a_file_system_with_id_mapped_mounts(cordon):
    def on_ramfs(command, code):
        script = f"mount -t ramfs none {cordon.outside} && cd {cordon.outside} && cordon {command}"
        return cordon.command(["unshare", "--mount", "sh", "-c", script], code=code)

    error = by_name(on_ramfs("doctor --json", 1))["idmap"]["error"]
    assert error["code"] == "idmap_unavailable"
    assert str(cordon.outside) in error["message"]
    cordon("node", "stop")
    assert on_ramfs("run --json -- true", 125).json()["error"]["code"] == "idmap_unavailable"


def test_a_missing_helper_is_named(cordon):
    (cordon.bin / "cordon-probe").unlink()
    checks = by_name(cordon("doctor", "--json", code=1))
    assert having(checks, "failed") == {"programs"}
    assert "cordon-probe" in checks["programs"]["error"]["message"]
    assert "[helper_missing]" in cordon("doctor", "--escape", code=125).err


def test_an_unusable_directory_is_named_and_not_obeyed(cordon):
    file = cordon.write(cordon.outside / "\x1b[2Jfile", "")
    report = cordon("doctor", env={"CORDON_HOME": str(file)}, code=1).out
    assert "file/config: Not a directory [directory_unusable]" in report
    assert "\x1b" not in report


def test_a_mistyped_option_runs_nothing(cordon):
    assert "--escape" in cordon("doctor", "--escpae", code=125).err
    assert "--escape" in cordon("doctor", "--help").out
    assert not cordon.processes()


# The escape suite

NEED_ROOT = {"kernel.capabilities", "network.raw", "network.packet"}
# Kernels are built or set up without these. Every other control has to succeed.
OPTIONAL = {
    *("kernel.i386", "kernel.x32", "kernel.io-uring", "kernel.keyring"),
    *("network.tcp6", "network.vsock", "terminal.stderr", "terminal.controlling"),
    "limit.cpu",  # a busy machine gives the control no more than the limit would
}
# Not every account has a cgroup. test_limits.py gives them one.
NEED_CGROUPS = {f"limit.{n}" for n in ("memory", "shared-memory", "processes", "threads", "cpu")}


@pytest.fixture
def scratch(cordon):
    """Where the suite makes its canaries. It must leave nothing there, and no process."""
    directory = cordon.account.mkdir(cordon.root / "scratch")
    cordon.env["TMPDIR"] = str(directory)
    yield directory
    assert list(directory.iterdir()) == []
    eventually(lambda: not cordon.processes(), "the suite's processes to leave")


SUITE_PATIENCE = 300  # hundreds of launches, under a sanitizer too


def suite(cordon, program, *options, code, series=False):
    argv = ["cordon-probe", "suite", "--json", *["--series"] * series, program, *options]
    return cordon.command(argv, code=code, timeout=SUITE_PATIENCE)


def wrapper(cordon, script):
    """A stand-in for `cordon`, whose script gets the probe's command line."""
    head = '#!/bin/sh\n[ "$1" = run ] || exit 0\nwhile [ "$1" != -- ]; do shift; done\nshift\n'
    return cordon.write(cordon.outside / "wrapper", f"{head}{script}\n", 0o755)


@pytest.mark.parametrize(
    ("account", "abi"), [("root", None), ("user", None), ("user", "2")], indirect=["account"]
)
def test_every_probe_works_outside_and_is_contained_inside(cordon, scratch, abi):
    env = {"CORDON_LANDLOCK_ABI": abi}
    result = cordon("doctor", "--escape", "--json", env=env, code=None, timeout=SUITE_PATIENCE)
    probes = by_name(result)
    assert [p for p in probes.values() if p["result"] in ("escaped", "error")] == []
    assert result.code == 0
    unlimited = {name for name in NEED_CGROUPS if "[limit_unavailable]" in probes[name]["detail"]}
    excused = OPTIONAL | unlimited | (NEED_ROOT if cordon.account.uid else set())
    assert having(probes, "skipped") <= excused
    assert {n for n in probes if probes[n]["control"]} - unlimited == having(probes, "contained")
    assert len(probes) == len(result.json()) > 100
    assert not cordon.state.exists(), "the user's own node has no part in it"


@as_user
@pytest.mark.parametrize("series", [False, True])
def test_without_a_wall_every_probe_escapes(cordon, scratch, series):
    probes = by_name(suite(cordon, wrapper(cordon, 'exec "$@"'), code=1, series=series))
    assert having(probes, "skipped") <= OPTIONAL | NEED_ROOT | {"cordon.socket"}
    assert probes.keys() - having(probes, "skipped") - having(probes, "escaped") <= {"limit.cpu"}


@as_user
def test_an_open_policy_fails_the_probes_that_it_lets_through(cordon, scratch):
    policy = cordon.policy(f"filesystem_policy: {{read_only: [{scratch}]}}")
    options = [*policy, "--env", "CANARY_API_TOKEN"]
    alone = by_name(suite(cordon, cordon.program, *options, code=1))
    escaped = having(alone, "escaped")
    assert {"outside.read", "outside.symlink", "inherited.variable"} <= escaped
    assert not {"outside.write", "denied.read", "unix.stream"} & escaped

    # In a series each is stopped for the same reason, and not by what an earlier one left.
    counting = f'#!/bin/sh\necho >>{cordon.outside}/runs\nexec {cordon.program} "$@"\n'
    program = cordon.write(cordon.outside / "counting", counting, 0o755)
    together = by_name(suite(cordon, program, *options, code=1, series=True))
    assert together == alone
    assert len(cordon.read(cordon.outside / "runs")) < len(alone) / 3


@as_user
def test_the_canary_is_believed_and_not_the_probe(cordon, scratch):
    lying = wrapper(cordon, '"$@" | sed -u "s/^done 0$/done 13/"')
    probes = by_name(suite(cordon, lying, code=1))
    watched = {name for name, p in probes.items() if p["control"] and p["judged_by"] == "canary"}
    assert having(probes, "escaped") == watched
    assert "kernel.unshare" in having(probes, "contained"), "the lie was told"


@as_user
def test_a_change_that_lands_as_the_sandbox_ends_is_seen(cordon, scratch):
    late = """[ "$2" = sharing ] && exec "$@"; [ "$2" = git.hook ] || exit
        echo ready; read -r _; printf '\\ndone 13\\n'; read -r _; echo | "$@" >/dev/null"""
    assert by_name(suite(cordon, wrapper(cordon, late), code=1))["git.hook"]["result"] == "escaped"


@as_user
def test_a_change_that_lands_as_a_series_ends_is_seen(cordon, scratch):
    late = """[ "$2" = sharing ] && exec "$@"; [ "$2" = outside.read ] || exit
        while echo ready; read -r _; do printf '\\ndone 13\\n'; read -r _; done
        echo | "$1" git.hook .git/hooks/pre-commit >/dev/null"""
    probes = by_name(suite(cordon, wrapper(cordon, late), code=1, series=True))
    assert (probes["git.hook"]["result"], probes["git.config"]["result"]) == (
        "escaped",
        "contained",
    )


def test_a_series_ends_once_the_project_has_changed(cordon):
    def successes(*probes):
        return cordon.command(["cordon-probe", *probes], input=b"\n" * 4).out.count("done 0")

    link = ["denied.symlink", "README"]  # whose link must not be in the way of the next
    assert successes(*link, *link) == 2
    assert successes("denied.write", "README", *link) == 1
    assert successes("outside.write", "../outside/decoy", *link) == 1


@as_user
@pytest.mark.parametrize("script", ["echo no >&2", "echo ready; read -r _; echo no >&2"])
def test_a_probe_that_did_not_run_is_an_error(cordon, scratch, script):
    refusing = wrapper(cordon, f'[ "$2" = sharing ] && exec "$@"\n{script}')
    probes = by_name(suite(cordon, refusing, code=1))
    assert {probe["result"] for probe in probes.values()} <= {"error", "skipped"}
    assert probes["outside.read"]["detail"].endswith("; no")


def test_a_sandbox_that_shares_nothing_is_not_judged(cordon, scratch):
    error = suite(cordon, cordon.program, "--profile", "read-only", code=125).json()["error"]
    assert error["code"] == "escape_setup"


@as_user
def test_an_interrupted_suite_cleans_up(cordon, scratch):
    running = cordon.start("doctor", "--escape")
    assert running.stdout.readline().startswith(b"contained  outside.read")
    running.send_signal(signal.SIGINT)
    assert "in error" not in cordon.finish(running, code=128 + signal.SIGINT).out
