"""Rules on commands, as the sandbox enforces them. The escape suite tries the remoter ways."""

import json
import signal

import pytest

from harness.approvals import approvals, pending
from harness.cordon import read_line

LOADER = "$(ldd /bin/sh | awk '/ld-linux/ {print $1}')"
TOOL = '#!/usr/bin/env python3\nimport sys\nprint("ran", *sys.argv[1:])\n'


def rules(cordon, effect, *patterns):
    listed = [{"id": f"r{n}", effect: {"command": text}} for n, text in enumerate(patterns)]
    return cordon.policy(json.dumps({"rules": listed}))


def statuses(cordon, ways, *flags):
    """The exit status of each line of shell, in one sandbox."""
    script = "".join(f"({way}) >/dev/null 2>&1; echo $?\n" for way in ways)
    codes = cordon("run", *flags, "--", "bash", "-c", script).out.split()
    return dict(zip(ways, map(int, codes), strict=True))


def test_a_denied_program_is_refused_however_it_is_reached(cordon):
    cordon.host("git init -q --bare remote.git && git remote add origin ./remote.git")
    push = "push -q origin main"
    ways = [
        f"git {push}",
        f"/bin/../bin/git {push}",
        f"sh -c 'env A=b nice git {push}'",
        f"git -C . -c a.b=c {push}",
        "$(git --exec-path)/git-push -q origin main",
        f"ln -s /usr/bin/git /tmp/link; /tmp/link {push}",
        f"cp /usr/bin/git /tmp/copy; /tmp/copy {push}",
        f"ln /tmp/copy /tmp/hard; /tmp/hard {push}",
        f"exec -a ls git {push}",
        f"/proc/self/fd/7 {push} 7</usr/bin/git",
        f"{LOADER} /usr/bin/git {push}",
        f"{LOADER} --library-path /usr/bin --argv0 x /usr/bin/git {push}",
        f"{LOADER} --argv0 git-push /usr/bin/git -q origin main",
        f"cp {LOADER} /tmp/l; /tmp/l /tmp/link {push}",
        f"python3 -c 'import subprocess as s, sys; exit(s.call(sys.argv[1:]))' git {push}",
    ]
    refused = statuses(cordon, ways, *rules(cordon, "deny", "git push *"))
    assert refused == dict.fromkeys(ways, 126)
    assert cordon.host("git ls-remote origin").out == ""
    assert statuses(cordon, ways, *rules(cordon, "deny", "git pull *")) == dict.fromkeys(ways, 0)
    assert "main" in cordon.host("git ls-remote origin").out


def test_a_denied_script_is_refused_however_it_is_reached(cordon):
    cordon.write("bin/tool", TOOL, 0o755)
    cordon.write("lib/cli.py", TOOL + "# another\n", 0o755)
    cordon.write("module.py", TOOL + "# a third\n")
    cordon.host("ln -s ../lib/cli.py bin/linked; ln bin/tool hard")
    path = ["--env", f"PATH={cordon.project}/bin:/usr/bin:/bin"]
    ways = [
        "tool go",
        "python3 -W ignore -u bin/tool go",
        "./hard go",
        "cp bin/tool /tmp/copy; /tmp/copy go",
        "linked go",
        "python3 lib/cli.py go",
        "/dev/fd/7 go 7<bin/tool",
        "python3 -m module go",
        "python3 -mmodule go",
        "python3 -Bummodule go",
        f"{LOADER} /usr/bin/python3 hard go",
    ]
    others = ["tool stay", "cat bin/tool go || true", "grep -c go bin/tool go || true"]
    deny = rules(cordon, "deny", "tool go *", "linked go *", "module go *")
    assert statuses(cordon, ways + others, *deny, *path) == {
        **dict.fromkeys(ways, 126),
        **dict.fromkeys(others, 0),
    }
    assert statuses(cordon, ways, *path) == dict.fromkeys(ways, 0)


def test_a_script_may_be_read_though_it_may_not_be_run(cordon):
    cordon.write("tool", TOOL, 0o755)
    ways = {"./tool": 126, "cat tool": 0, "git add tool": 0, "sh -c 'ls ./tool'": 0}
    assert statuses(cordon, list(ways), *rules(cordon, "deny", "tool *")) == ways


def test_programs_that_share_a_file_are_told_apart(cordon):
    cordon.write("bin/shim-a", '#!/bin/sh\necho "$0"\n', 0o755)
    cordon.host("cp bin/shim-a bin/shim-b; cp /bin/echo bin/busybox")
    cordon.host("ln -s busybox bin/one; ln bin/busybox bin/two; ln bin/busybox bin/three")
    ways = {"shim-a": 126, "shim-b": 0, "one": 126, "two": 126, "three": 0, "busybox one": 126}
    deny = rules(cordon, "deny", "shim-a *", "one *", "two *")
    path = ["--env", f"PATH={cordon.project}/bin:/usr/bin:/bin"]
    assert statuses(cordon, list(ways), *deny, *path) == ways


def test_a_refusal_is_explained_three_times(cordon):
    deny = rules(cordon, "deny", "touch *")
    script = "touch 'a\033[2Jb' 2>said || echo $?"
    result = cordon.sh(script, "--name", "box", *deny)
    assert result.out == "126\n"
    assert cordon.read("said") == (
        "cordon: `touch a\\x1b[2Jb` may not run: a rule denies this command "
        "(rule r0, layer project, revision 1)\n"
    )
    assert "run touch" in result.err
    assert "r0" in result.err
    assert "\033" not in result.err
    (event,) = [e for e in cordon.audit("box") if e.get("process", {}).get("name") == "touch"]
    assert event["action"] == "Denied"
    assert sorted(p.name for p in cordon.project.iterdir()) == [".git", "README", "said"]


def test_the_first_command_and_exec_are_judged_too(cordon, terminal):
    deny = rules(cordon, "deny", "touch no")
    assert "rule r0" in cordon("run", *deny, "--", "touch", "no", code=126).err
    terminal(cordon.program, "run", *deny, "--", "touch", "no").expect("may not run")
    cordon.detach("box", *deny)
    assert "rule r0" in cordon("exec", "box", "--", "touch", "no", code=126).err
    cordon("exec", "box", "--", "touch", "yes")
    cordon("exec", "box", "--", "absent", code=127)
    cordon("cp", "box:yes", cordon.outside / "copied")
    assert not (cordon.project / "no").exists()


def test_ordinary_processes_are_undisturbed(cordon):
    source = """
        import ctypes, os, subprocess, threading
        def tracer():
            return open("/proc/self/status").read().split("TracerPid:")[1].split()[0]
        for _ in range(200):
            try:
                os.execv("/absent", ["absent"])
            except FileNotFoundError:
                pass
        while tracer() != "0":
            pass
        assert subprocess.call(["true", *["x" * 100000] * 10]) == 0
        assert subprocess.call(["sh", "-c", "kill -TERM $$"]) == -15
        ctypes.CDLL(None).prctl(4, 0)  # not dumpable
        libc, words = ctypes.CDLL(None), (ctypes.c_char_p * 3)(b"echo", b"once", None)
        start = threading.Barrier(8)
        def race():
            start.wait()
            libc.execv(b"/bin/echo", words)
        for _ in range(8):
            threading.Thread(target=race).start()
    """
    deny = rules(cordon, "deny", "true no", "echo no")
    for _ in range(5):
        assert cordon.python(source, *deny).out == "once\n"


def test_a_traced_process_may_not_exec_where_there_are_rules(cordon):
    source = """
        import ctypes, os
        if (child := os.fork()) == 0:
            ctypes.CDLL(None).ptrace(0, 0, 0, 0)  # PTRACE_TRACEME
            try:
                os.execvp("true", ["true"])
            except PermissionError:
                os._exit(9)
        status = os.waitpid(child, 0)[1]
        print("stopped" if os.WIFSTOPPED(status) else os.WEXITSTATUS(status))
    """
    assert cordon.python(source).out == "stopped\n"
    refused = cordon.python(source, *rules(cordon, "deny", "git push *"))
    assert refused.out == "9\n"
    assert "debugger" in refused.err


def test_an_ask_holds_one_exec_until_it_is_decided(cordon):
    cordon.write("tool", TOOL, 0o755)
    script = "./tool a & echo meanwhile; wait $!; ./tool b || echo $?"
    ask = rules(cordon, "ask", "tool *")
    running = cordon.start("run", "--name", "box", *ask, "--", "sh", "-c", script)
    assert read_line(running) == "meanwhile\n"
    first = pending(cordon)
    assert first["kind"] == "command"
    cordon.exec("box", "true")
    cordon("approve", first["id"])
    assert read_line(running) == "ran a\n", "env's exec of Python is not asked about again"
    second = pending(cordon)
    cordon("reject", second["id"])
    result = cordon.finish(running)
    assert result.out == "126\n"
    assert "rule r0, layer project, revision 1" in result.err


def test_a_signal_ends_a_command_that_waits(cordon):
    ask = rules(cordon, "ask", "touch *")
    running = cordon.start("run", *ask, "--", "touch", "made")
    pending(cordon)
    running.send_signal(signal.SIGTERM)
    assert cordon.finish(running, code=None).code in (143, -signal.SIGTERM)
    assert not (cordon.project / "made").exists()


def test_arguments_that_change_while_a_person_decides_are_refused(cordon):
    source = """
        import subprocess, sys
        child = subprocess.Popen(["touch", "shown"])
        input()
        start = int(open(f"/proc/{child.pid}/stat").read().split()[47])
        with open(f"/proc/{child.pid}/mem", "wb") as memory:
            memory.seek(start)
            memory.write(b"touch\\0other")
        print("changed", flush=True)
        sys.exit(child.wait())
    """
    cordon.write("change.py", source)
    running = cordon.start("run", *rules(cordon, "ask", "touch *"), "--", "python3", "change.py")
    asked = pending(cordon)
    running.stdin.write(b"\n")
    assert read_line(running) == "changed\n"
    cordon("approve", asked["id"])
    assert "arguments were changed" in cordon.finish(running, code=126).err
    assert not (cordon.project / "other").exists()


@pytest.mark.parametrize(("effect", "code"), [("deny", 126), ("allow", 0)])
def test_a_revision_decides_what_waits_and_what_follows(cordon, effect, code):
    cordon.detach("box", *rules(cordon, "ask", "touch *"))
    waiting = cordon.start("exec", "box", "--", "touch", "made")
    pending(cordon)
    cordon("exec", "box", "--", "id")
    cordon("policy", "set", "box", rules(cordon, effect, "touch *", "id *")[1])
    cordon.finish(waiting, code=code)
    assert [one["state"] for one in approvals(cordon, "-a")] == ["denied" if code else "allowed"]
    assert ("revision 2" in cordon("exec", "box", "--", "id", code=code).err) == bool(code)


def test_a_revision_judges_a_waiting_script_by_its_own_name(cordon):
    cordon.write("tool", TOOL, 0o755)
    cordon.detach("box", *rules(cordon, "ask", "tool *"))
    waiting = cordon.start("exec", "box", "--", "/usr/bin/python3", "tool", "go")
    asked = pending(cordon)
    cordon("policy", "set", "box", rules(cordon, "ask", "tool *", "id *")[1])
    assert pending(cordon, waiting=1)["id"] == asked["id"]
    cordon("policy", "set", "box", rules(cordon, "ask", "id *")[1])
    assert cordon.finish(waiting).out == "ran go\n"
    assert [one["state"] for one in approvals(cordon, "-a")] == ["allowed"]


def test_the_first_command_rule_takes_a_relaunch(cordon):
    cordon.detach("box")
    deny = rules(cordon, "deny", "id *")[1]
    assert "relaunch_required" in cordon("policy", "set", "box", deny, code=125).err
    cordon("exec", "box", "--", "id")
    cordon("policy", "set", "box", deny, "--relaunch")
    cordon("exec", "box", "--", "id", code=126)


def test_a_spare_takes_on_the_rules_of_the_sandbox_that_it_becomes(cordon):
    deny = rules(cordon, "deny", "id *")
    for flags in (deny, deny, deny, [], [], [], deny, [], deny):
        cordon("run", *flags, "--", "id", code=126 if flags else 0)


def test_a_rule_that_holds_back_less_than_it_seems_to_gets_a_notice(cordon):
    meant = {"curl": "curl", "git push": "git push", "git push:*": "git push", "rm a*": "rm a"}
    for written, stem in meant.items():
        said = cordon("run", *rules(cordon, "deny", written), "--", "true").err
        assert f".yaml:1: `{written}` does not match" in said and f"write `{stem} *`" in said
    tool = cordon.policy("rules: [{deny: {tool: 'Bash(git push:*)'}}]")[1]
    assert "matches no tool" in cordon("policy", "check", tool).err
    sound = rules(cordon, "deny", "curl *", "cat .env", "rm -rf /", "git push origin main")
    assert cordon("run", *sound, *rules(cordon, "allow", "id"), "--", "true").err == ""
