"""On pipes and files, `cordon run -- CMD` is CMD."""

import hashlib
import random
import signal

import pytest

from harness.cordon import eventually, read_line


@pytest.mark.parametrize("status", [0, 1, 42, 125, 255])
def test_the_exit_status_is_the_workloads(cordon, status):
    result = cordon.sh(f"exit {status}", code=status)
    assert (result.out, result.err) == ("", "")


@pytest.mark.parametrize("name", ["TERM", "KILL", "SEGV"])
def test_death_by_signal_is_128_plus_n(cordon, name):
    result = cordon.host(f"ulimit -c 0; cordon run -- sh -c 'kill -{name} $$' || echo $?")
    assert int(result.out) == 128 + signal.Signals[f"SIG{name}"]


def test_commands_that_cannot_run_end_as_in_a_shell(cordon):
    assert "no-such-program" in cordon("run", "--", "no-such-program", code=127).err
    assert "README" in cordon("run", "--", "./README", code=126).err
    cordon("run", "--", "./.git", code=126)


def test_a_script_without_an_interpreter_line_runs_as_in_a_shell(cordon):
    cordon.write("script", "echo ran\n", mode=0o755)
    assert cordon("run", "--", "./script").out == "ran\n"


def test_arguments_arrive_untouched(cordon):
    words = [b"", b"two words", b"$(echo x)", b"'\"\\", b"--help", b"\xff\xfe", b"a\nb", b"*"]
    result = cordon("run", "--", "printf", r"%s\0", *words)
    assert result.stdout.split(b"\0")[:-1] == words


def test_a_long_command_line_fits(cordon):
    words = [f"file-{n:06}" * 4 for n in range(20000)]
    assert cordon("run", "--", "sh", "-c", "echo $#", "sh", *words).out == "20000\n"


def test_the_two_outputs_stay_apart(cordon):
    result = cordon.sh("echo out; echo err >&2")
    assert (result.out, result.err) == ("out\n", "err\n")


def test_merged_outputs_keep_their_order(cordon):
    script = "for n in $(seq 500); do echo $n; echo $n. >&2; done"
    assert cordon.host(f"cordon run -- sh -c '{script}' 2>&1").out == (
        cordon.host(f"sh -c '{script}' 2>&1").out
    )


@pytest.mark.parametrize("source", ["cat data | cordon run -- cat", "cordon run -- cat < data"])
def test_binary_data_passes_both_ways(cordon, source):
    data = random.Random(1).randbytes(8 << 20)
    cordon.write("data", data)
    assert hashlib.sha256(cordon.host(source).stdout).digest() == hashlib.sha256(data).digest()


def test_output_is_not_buffered(cordon):
    run = cordon.start("run", "--", "cat")
    for line in ("one\n", "two\n"):
        run.stdin.write(line.encode())
        assert read_line(run) == line
    cordon.finish(run)


def test_a_slow_reader_gets_everything(cordon):
    result = cordon.host("cordon run -- head -c 3000000 /dev/zero | { sleep 0.5; wc -c; }")
    assert int(result.out) == 3000000


def test_a_reader_that_leaves_ends_the_writer(cordon):
    result = cordon.host("cordon run -- yes | head -1; echo ${PIPESTATUS[0]}")
    assert (result.out, result.err) == (f"y\n{128 + signal.SIGPIPE}\n", "")


def test_a_workload_that_ignores_sigpipe_sees_epipe(cordon):
    script = "trap '' PIPE; while echo y; do :; done 2>/dev/null; echo carried on >&2; exit 4"
    result = cordon.host(f'cordon run -- sh -c "{script}" | head -1; echo ${{PIPESTATUS[0]}}')
    assert (result.out, result.err) == ("y\n4\n", "carried on\n")


def test_output_that_cannot_be_written_is_a_failure(cordon):
    assert cordon.host("cordon run -- echo lost > /dev/full", code=None).code != 0


@pytest.mark.parametrize("shape", ["seq 3 | {{ {}; }}", "seq 3 > input; {{ {}; }} < input"])
def test_input_left_unread_stays_for_the_next_command(cordon, shape):
    commands = "cordon run -- true; cordon run -- sh -c 'read x; echo got $x'; cat"
    assert cordon.host(shape.format(commands)).out == "got 1\n2\n3\n"


def test_endless_input_does_not_keep_the_run_alive(cordon):
    assert cordon.host("yes | cordon run -- head -1").out == "y\n"
    assert cordon.host("cordon run -- head -c 3 < /dev/zero").stdout == bytes(3)


def test_closed_standard_streams_do_no_harm(cordon):
    cordon.host("cordon run -- sh -c 'exit 7' <&- >&- 2>&-", code=7)


@pytest.mark.parametrize("source", ["echo in | {}", "echo in > input; {} < input"])
def test_streams_can_be_opened_by_name(cordon, source):
    run = "cordon run -- sh -ec 'cat /dev/stdin > /dev/stdout; echo err > /dev/stderr'"
    result = cordon.host(source.format(run))
    assert (result.out, result.err) == ("in\n", "err\n")


@pytest.mark.parametrize("name", ["HUP", "INT", "QUIT", "TERM", "USR1", "USR2"])
def test_signals_reach_the_workload(cordon, name):
    script = f"trap 'echo caught; exit 3' {name}; echo; while :; do sleep 0.02 & wait; done"
    run = cordon.start("run", "--", "sh", "-c", script)
    read_line(run)
    run.send_signal(signal.Signals[f"SIG{name}"])
    assert cordon.finish(run, code=3).out == "caught\n"


def test_a_dropped_client_leaves_the_sandbox_to_be_attached(cordon):
    script = "echo; until [ -e go ]; do echo tick; sleep 0.02; done; exit 8"
    run = cordon.start("run", "--name", "job", "--", "sh", "-c", script)
    read_line(run)
    run.kill()
    run.wait()
    attached = cordon.start("attach", "job")
    eventually(lambda: read_line(attached) == "tick\n", "output")
    cordon.exec("job", "touch go", code=None)  # the sandbox may end first
    cordon.finish(attached, code=8)


def test_attach_feeds_a_detached_workload(cordon):
    cordon.detach("job", script="read word; echo got $word; exit 2")
    assert cordon("attach", "job", input=b"this\n", code=2).out == "got this\n"
