"""A sandbox takes its setting from its own caller, and little of it."""

import os

import pytest


def environment(result):
    return dict(entry.split(b"=", 1) for entry in result.stdout.split(b"\0") if entry)


def test_the_environment_starts_clean(cordon):
    given = {"API_TOKEN": "hunter2", "SSH_AUTH_SOCK": "/x", "LC_TIME": "C", "COLORTERM": "24bit"}
    inside = environment(cordon("run", "--", "env", "-0", env=given))
    assert not inside.keys() & {b"API_TOKEN", b"SSH_AUTH_SOCK", b"CORDON_HOME", b"ASAN_OPTIONS"}
    assert (inside[b"TERM"], inside[b"COLORTERM"]) == (b"xterm", b"24bit")
    assert (inside[b"LANG"], inside[b"LC_TIME"]) == (b"C.UTF-8", b"C")
    assert inside[b"HOME"] == bytes(cordon.home)


def test_no_process_inside_holds_the_callers_variables(cordon):
    search = "grep -las hunter[2] /proc/[0-9]*/environ || :"
    assert cordon.sh(search, env={"API_TOKEN": "hunter2"}).out == ""
    assert cordon.sh(search, "--env", "API_TOKEN", env={"API_TOKEN": "hunter2"}).out != ""


def test_variables_can_be_set_and_passed(cordon):
    flags = ["--env", "SET=a=b c", "--env", "PASSED", "--env", "EMPTY=", "--env", b"RAW=\xff"]
    inside = environment(cordon("run", *flags, "--", "env", "-0", env={"PASSED": "x\ny"}))
    expected = {b"SET": b"a=b c", b"PASSED": b"x\ny", b"EMPTY": b"", b"RAW": b"\xff"}
    assert inside.items() >= expected.items()


def test_a_passed_value_is_not_stored(cordon):
    flags = ["--name", "job", "--env", "API_TOKEN"]
    cordon.sh('test -n "$API_TOKEN"', *flags, env={"API_TOKEN": "hunter2"})
    cordon("node", "stop")
    stored = b"".join(path.read_bytes() for path in cordon.state.rglob("*") if path.is_file())
    assert b"API_TOKEN" in stored
    assert b"hunter2" not in stored


def test_the_setting_comes_from_the_caller_and_not_from_the_node(cordon):
    cordon.host("umask 077; ulimit -Sn 300; ulimit -Ss 4096; LC_NAME=first cordon node start")
    cordon.write("sub/tools/tool", "#!/bin/sh\necho found\n", mode=0o755)
    report = "tool; pwd; umask; ulimit -Sn; ulimit -Hn; ulimit -Ss; ulimit -Sc; echo :$LC_NAME"
    caller = "cd sub; PATH=$PWD/tools:$PATH; umask 027; ulimit -n 900; ulimit -Sn 777"
    inside = cordon.host(f"{caller}; cordon run -- sh -c '{report}'")
    assert inside.out == cordon.host(f"{caller}; sh -c '{report}'").out


def test_the_command_is_looked_up_on_the_callers_path(cordon):
    cordon.sh("true")
    cordon.write("tools/tool", "#!/bin/sh\necho found\n", mode=0o755)
    cordon("run", "--", "tool", code=127)
    assert cordon.host("PATH=$PWD/tools:$PATH cordon run -- tool").out == "found\n"


def test_signal_dispositions_do_not_come_from_the_node(cordon):
    cordon.host("trap '' INT QUIT HUP; cordon node start")
    status = cordon("run", "--", "grep", "-E", "^Sig(Ign|Blk)", "/proc/self/status").out
    standard_signals = (1 << 31) - 1  # glibc's posix_spawn always leaves its own two ignored
    assert [int(mask, 16) & standard_signals for mask in status.split()[1::2]] == [0, 0]


def test_only_the_standard_descriptors_are_inherited(cordon):
    result = cordon.host("exec 7< README 200> log; cordon run -- sh -c 'ls /proc/$$/fd'")
    assert result.out.split() == ["0", "1", "2"]


def test_the_workload_is_unprivileged_and_has_a_name(cordon):
    uid, name = cordon.sh("id -u; id -un").out.split()
    account = cordon.account
    assert (int(uid), name) == (
        (1000, "sandbox") if account.is_root else (account.uid, account.name)
    )
    status = dict(line.split(":\t") for line in cordon.sh("cat /proc/self/status").out.splitlines())
    assert {int(status[f"Cap{kind}"], 16) for kind in ("Inh", "Prm", "Eff", "Bnd", "Amb")} == {0}
    assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")


@pytest.mark.parametrize("account", ["root"], indirect=True)
def test_roots_workload_cannot_read_roots_files_in_the_system(cordon):
    closed = "find /etc -maxdepth 1 -type f ! -perm -o=r"
    assert cordon.host(f"{closed} -readable").out != ""
    assert cordon.sh(f"{closed} -readable").out == ""


def test_every_namespace_is_new(cordon):
    script = "cd /proc/self/ns; readlink user mnt pid net ipc uts cgroup"
    inside, outside = cordon.sh(script).out.split(), cordon.host(script).out.split()
    assert len(inside) == 7
    assert not set(inside) & set(outside)


def test_the_hosts_processes_are_out_of_sight(cordon):
    cordon.spawn(["sleep", "271828"])
    search = "grep -las 27182[8] /proc/[0-9]*/cmdline || :"
    assert cordon.host(search).out != ""
    assert cordon.sh(search).out == ""


def test_orphans_are_reaped(cordon):
    script = """
        pid=$(sh -c 'sleep 0.05 > /dev/null & echo $!')
        timeout 20 sh -c "while [ -e /proc/$pid ]; do sleep 0.02; done"
    """
    cordon.sh(script)


def test_the_sandbox_knows_its_own_name(cordon):
    cordon.python("import socket; socket.create_server((socket.gethostname(), 0))")


@pytest.mark.parametrize("place", ["/", "home"])
def test_too_wide_a_working_directory_is_refused(cordon, place):
    result = cordon.sh("echo ran", cwd=cordon.home if place == "home" else place, code=125)
    assert result.out == ""


def test_a_working_directory_may_have_any_name(cordon):
    directory = cordon.account.mkdir(cordon.home / "a b\t'é\\*:,#")
    assert cordon.sh("touch new; pwd", cwd=directory).out == f"{directory}\n"
    assert os.listdir(directory) == ["new"]


def test_a_working_directory_may_be_reached_by_a_link(cordon):
    cordon.host("ln -s project ~/link; cd ~/link; cordon run -- touch new")
    assert (cordon.project / "new").exists()


def test_blocked_calls_fail_with_an_errno_that_runtimes_expect(cordon):
    source = """
        import ctypes, errno, socket
        libc = ctypes.CDLL(None, use_errno=True)
        def outcome(result):
            print(errno.errorcode[ctypes.get_errno()] if result < 0 else "allowed")
        outcome(libc.syscall(425, 1, ctypes.create_string_buffer(120)))  # io_uring_setup
        outcome(libc.unshare(0x10000000))  # CLONE_NEWUSER
        outcome(libc.socket(socket.AF_VSOCK, socket.SOCK_STREAM, 0))
    """
    io_uring, namespace, family = cordon.python(source).out.split()
    assert io_uring in ("ENOSYS", "EPERM")
    assert namespace == "EPERM"
    assert family == "EAFNOSUPPORT"


def test_threads_semaphores_and_terminals_work(cordon):
    source = """
        import multiprocessing, os, socket
        from concurrent.futures import ThreadPoolExecutor
        assert sum(ThreadPoolExecutor(4).map(abs, range(10))) == 45
        with multiprocessing.Pool(2) as pool:
            assert pool.map(abs, [-1, -2]) == [1, 2]
        master, slave = os.openpty()
        os.write(os.open(os.ttyname(slave), os.O_WRONLY | os.O_NOCTTY), b"x")
        assert os.read(master, 1) == b"x"
        assert socket.if_nameindex() == [(1, "lo")]
    """
    cordon.python(source)
