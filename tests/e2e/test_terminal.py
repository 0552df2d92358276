"""On a terminal, with a real shell's job control.

What is typed is echoed, so a script's markers are computed: `$((6*7))` is typed and `42` awaited.
"""

import os
import termios

import pytest

from harness.terminal import PROMPT

DETACH_KEYS = "\x1dd"  # Ctrl-], then d


def run(cordon, script, *flags):
    return [cordon.program, "run", *flags, "--", "sh", "-c", script]


def test_the_workload_has_a_terminal_of_its_own(cordon, terminal):
    script = "test -t 0 -a -t 1 -a -t 2 && echo yes > /dev/tty; stat -Lc 'device=%d.' /dev/stdin"
    screen = terminal(*run(cordon, script))
    screen.expect("yes\r\n")
    assert int(screen.expect(r"device=(\d+)\.")[1]) != os.stat("/dev/pts").st_dev
    assert screen.wait() == 0


def test_the_size_is_known_at_once_and_follows_the_window(cordon, terminal):
    script = "trap 'stty size' WINCH; stty size; while :; do sleep 0.02; done"
    screen = terminal(*run(cordon, script), size=(31, 117))
    screen.expect("31 117")
    screen.resize(50, 132)
    screen.expect("50 132")


def test_lines_are_edited_and_echoed_once(cordon, terminal):
    screen = terminal(*run(cordon, "echo ready; tr a-z A-Z"))
    screen.expect("ready\r\n")
    screen.type("abx\x7fc\r\x04")
    assert screen.wait() == 0
    assert screen.screen == b"ready\r\nabx\b \bc\r\nABC\r\n"


def test_a_raw_program_gets_every_key(cordon, terminal):
    screen = terminal(*run(cordon, "stty raw -echo; echo ready; head -c 8 | od -An -tx1"))
    screen.expect("ready")
    screen.type("\x03\x1a\x04\x13\r\x1b[A")
    screen.expect("03 1a 04 13 0d 1b 5b 41")


def test_a_long_paste_is_not_cut(cordon, terminal):
    screen = terminal(*run(cordon, "stty raw -echo; echo ready; head -c 100000 | wc -c"))
    screen.expect("ready")
    for _ in range(100):
        screen.type("x" * 1000)
    screen.expect("100000")


def test_the_callers_modes_go_in_and_come_back(cordon, shell):
    shell.type("stty erase ^H; echo $((6*7))\n")
    shell.expect("42")
    before = termios.tcgetattr(shell.master)
    shell.type("cordon run -- sh -c 'stty -a; stty raw -echo; kill -9 $$'; echo status=$?\n")
    shell.expect(r"erase = \^H")
    shell.expect("status=137")
    assert termios.tcgetattr(shell.master) == before


def test_redirected_output_is_not_a_terminal(cordon, shell):
    shell.type("cordon run -- sh -c 'test -t 0 -a ! -t 1 && seq 2' > out; echo status=$?\n")
    shell.expect("status=0")
    assert (cordon.project / "out").read_bytes() == b"1\n2\n"


def test_a_prompt_can_use_the_terminal_while_input_is_piped(shell):
    script = "echo $((6*7)); read word < /dev/tty; echo $word-$(cat)"
    shell.type(f"echo piped | cordon run -- sh -c '{script}'\n")
    shell.expect("42")
    shell.type("typed\n")
    shell.expect("typed-piped", timeout=5)


def test_ctrl_c_interrupts_the_workload(shell):
    shell.type("cordon run -- sh -c 'echo $((6*7)); exec sleep 300'\n")
    shell.expect("42")
    shell.type("\x03")
    shell.expect(PROMPT)
    shell.type("echo status=$?\n")
    shell.expect("status=130")


def test_ctrl_c_ends_a_loop_of_runs(shell):
    shell.type("for n in 1 2; do cordon run -- sh -c 'echo $((6*7)); exec sleep 300'; done\n")
    shell.expect("42")
    shell.type("\x03")
    shell.expect(PROMPT)


def test_ctrl_c_can_be_caught_and_arrives_once(cordon, shell):
    source = """
        import signal
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        print("ready")
        signal.sigwait([signal.SIGINT])
        raise SystemExit(12 if signal.sigtimedwait([signal.SIGINT], 0.2) else 11)
    """
    cordon.write("job.py", source)
    shell.type("cordon run -- python3 job.py; echo status=$?\n")
    shell.expect("ready")
    shell.type("\x03")
    shell.expect("status=11")


def test_ctrl_c_reaches_a_workload_in_a_pipeline(shell):
    shell.type("sleep 300 | cordon run -- sh -c 'echo $((6*7)); exec sleep 300' 2>&1 | cat\n")
    shell.expect("42")
    shell.type("\x03")
    shell.expect(PROMPT)


def test_ctrl_z_stops_the_job_and_fg_resumes_it(cordon, shell):
    cordon.write("job.sh", "echo started; read a; echo got-$a; read b; echo got-$b; exit 3\n")
    before = termios.tcgetattr(shell.master)
    shell.type("cordon run --name job -- sh job.sh\n")
    shell.expect("started")
    shell.type("one\n")
    shell.expect("got-one")
    shell.type("\x1a")
    shell.expect("Stopped")
    shell.expect(PROMPT)
    assert termios.tcgetattr(shell.master) == before
    assert "(sh) T" in cordon.exec("job", "cat /proc/[0-9]*/stat || :").out
    shell.type("fg; echo status=$?\n")
    shell.expect("job.sh")
    shell.type("two\n")
    shell.expect("got-two")
    shell.expect("status=3")


def test_a_stopped_job_can_go_on_in_the_background(cordon, shell):
    cordon.write("job.sh", "echo started; until [ -e go ]; do sleep 0.02; done; echo finished\n")
    shell.type("cordon run --name job -- bash job.sh\n")  # dash cannot be stopped in vfork
    shell.expect("started")
    shell.type("\x1a")
    shell.expect("Stopped")
    shell.type("bg; cordon exec job -- touch go < /dev/null; wait %1; echo status=$?\n")
    shell.expect("finished")
    shell.expect("status=0")


def test_a_background_job_leaves_the_keyboard_to_the_shell(cordon, shell):
    script = "echo up=$((6*7)); until [ -e go ]; do sleep 0.02; done"
    shell.type(f"cordon run --name job -- sh -c '{script}' &\n")
    shell.expect("up=42")  # the shell also prints the job's pid
    shell.type("cordon exec job -- touch go < /dev/null; wait $!; echo status=$?\n")
    shell.expect("status=0")


def test_a_shell_inside_has_job_control(cordon, terminal):
    bash = ["bash", "--norc", "--noediting", "-i"]
    screen = terminal(cordon.program, "run", "--env", "PS1=inside> ", "--", *bash)
    screen.expect("inside> ")
    screen.type("sh -c 'echo $((6*7)); exec sleep 300'\n")
    screen.expect("42")
    screen.type("\x1a")
    screen.expect("Stopped")
    screen.type("kill -9 %1; disown -a; exit 4\n")
    assert screen.wait() == 4


def test_exec_has_a_terminal_too(cordon, terminal):
    cordon.detach("job")
    script = "stty size; exec sleep 300"
    screen = terminal(cordon.program, "exec", "job", "--", "sh", "-c", script, size=(33, 99))
    screen.expect("33 99")
    screen.type("\x03")
    assert screen.wait() in (130, -2)
    assert cordon.inspect("job")["state"] == "running"


def test_a_terminal_can_be_left_and_attached_again(cordon, terminal):
    script = 'while read word; do echo "got-$word $(stty size)"; done; exit 6'
    cordon_attach = [cordon.program, "attach", "job"]
    assert terminal(*run(cordon, script, "-d", "--tty", "--name", "job")).wait() == 0

    first = terminal(*cordon_attach, size=(20, 60))
    first.type("one\n")
    first.expect("got-one 20 60")
    first.type(DETACH_KEYS)
    assert first.wait() == 0

    second = terminal(*cordon_attach, size=(40, 90))
    second.type("two\n")
    second.expect("got-two 40 90")
    second.type("\x04")
    assert second.wait() == 6


def test_the_workload_cannot_type_into_the_callers_shell(cordon, shell):
    cordon.write(
        "type.py",
        """
        import fcntl, termios
        try:
            for key in b"touch typed\\n":
                fcntl.ioctl(0, termios.TIOCSTI, bytes([key]))
        except OSError:
            print("refused")
        """,
    )
    shell.type("cordon run -- python3 type.py; echo status=$?\n")
    shell.expect("refused")
    shell.expect("status=0")
    shell.type("echo $((6*7))\n")
    shell.expect("42")
    assert not (cordon.project / "typed").exists()


def test_the_workloads_text_is_escaped_where_cordon_prints_it(cordon):
    hostile = "\x1b]0;title\x07\x9b2J"
    script = 'touch ".git/hooks/$0" 2>/dev/null || :'
    result = cordon("run", "--name", "job", "--", "sh", "-c", script, hostile)
    assert "title" in result.err
    reports = [("ps", "--all"), ("inspect", "job"), ("audit", "job"), ("receipts", "job")]
    for text in [result.err, *(cordon(*report).out for report in reports)]:
        assert not set(text) & set("\x1b\x07\x9b"), text


HARMLESS = b"\33]0;title\a\33]11;?\33\\\33]8;;https://a.example\a\33]52;c;aGk=\a\33[1mtext"
HARMFUL = b"\33]52;c;?\a\33P@kitty-cmd{}\33\\\33_Gt=f;eA==\33\\\33Ptmux;\33\33]52;c;?\a\33\\"
MIXED = b"<" + HARMFUL + HARMLESS + HARMFUL + b">"
IN_TWO_WRITES = "head -c 7 mixed; sleep 0.1; tail -c +8 mixed"


@pytest.mark.parametrize("how", ["run", "exec", "attach", "setup"])
def test_sequences_that_reach_the_host_are_dropped(cordon, terminal, how):
    cordon.write("mixed", MIXED)
    if how == "run":
        screen = terminal(*run(cordon, IN_TWO_WRITES))
    elif how == "setup":
        screen = terminal(*run(cordon, "true", "-d", *cordon.policy(f"setup: {IN_TWO_WRITES}")))
    elif how == "exec":
        cordon.detach("job")
        screen = terminal(cordon.program, "exec", "job", "--", "sh", "-c", IN_TWO_WRITES)
    else:  # half of a sequence on each stream
        cordon.detach("job", script=f"while :; do {IN_TWO_WRITES} >&2; sleep 0.3; done")
        screen = terminal(cordon.program, "attach", "job")
    assert screen.expect("<([^<>]*)>")[1] == HARMLESS


def test_logs_replay_no_sequence_that_reaches_the_host(cordon, terminal):
    cordon.write("mixed", MIXED)
    cordon.detach("job", script="cat mixed")
    cordon("wait", "job")
    screen = terminal(cordon.program, "logs", "job")
    assert screen.wait() == 0
    assert screen.screen.count(b"\33") == screen.screen.count(b"\33[1mtext") == 1
    assert cordon("logs", "job").stdout == MIXED


def test_a_pipe_or_a_terminal_that_opts_out_gets_every_byte(cordon, terminal):
    cordon.write("mixed", MIXED)
    assert cordon.sh("cat mixed").stdout == MIXED
    screen = terminal("env", "CORDON_TERMINAL_FILTER=off", *run(cordon, "cat mixed"))
    assert screen.wait() == 0
    assert screen.screen == MIXED
