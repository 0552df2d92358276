"""The bridge, the outpost and the porter. `./dev test drivers example` runs far more over them."""

import os
import random
import socket
import struct
from pathlib import Path

import pytest

from harness.cordon import eventually, read_line
from harness.drivers import record_admission
from harness.lab import ON, PROGRAM, Lab
from harness.processes import family
from harness.servers import Server, echo, free_port
from harness.state import error_of, kill, kill_node, suspended

HOST = "echo.example.test"


@pytest.fixture
def lab(cordon):
    return Lab(cordon)


def pid_of(cordon, program):
    return min(pid for pid, name in cordon.processes().items() if name == program)


# Streams


@pytest.mark.usefixtures("lab")
def test_bytes_and_the_exit_status_cross_exactly(cordon):
    data = random.Random(1).randbytes(3 << 20)
    result = cordon.sh("cat; echo apart >&2; exit 7", *ON, input=data, code=7)
    assert (result.stdout, result.stderr) == (data, b"apart\n")


@pytest.mark.usefixtures("lab")
@pytest.mark.parametrize("source", ["cat lines | { %s; }", "{ %s; } < lines"])
def test_input_that_the_workload_does_not_read_is_left_for_the_next(cordon, source):
    cordon.write("lines", "one\ntwo\nthree\n")
    script = "cordon run --on lab -- sh -c 'read line; echo got $line'; cat"
    assert cordon.host(source % script).out == "got one\ntwo\nthree\n"


@pytest.mark.usefixtures("lab")
def test_a_stalled_reader_holds_up_no_other_process(cordon):
    cordon.detach("job", *ON)
    stalled = cordon.start("exec", "job", "--", "seq", "1000000")
    assert read_line(stalled) == "1\n"
    assert cordon.exec("job", "echo free").out == "free\n"
    assert cordon.finish(stalled).out.split() == [str(n) for n in range(2, 1000001)]


@pytest.mark.usefixtures("lab")
def test_a_terminal_has_its_size_and_its_keys(cordon, terminal):
    script = "trap 'stty size' WINCH; echo ready; while :; do sleep 0.05; done"
    window = terminal(cordon.program, "run", *ON, "--", "sh", "-c", script)
    window.expect("ready")
    window.resize(31, 101)
    window.expect("31 101")
    window.type("\x03")
    assert window.wait() in (130, -2)


@pytest.mark.usefixtures("lab")
def test_connections_go_out_by_name_and_come_in_by_port(cordon):
    cordon.write(
        cordon.config / "node.yaml",
        cordon.read(cordon.config / "node.yaml")[:-1] + f', "hosts": {{"{HOST}": "127.0.0.1"}}}}',
    )
    published = free_port()
    with Server(echo) as server:
        source = f"""
            import socket
            listener = socket.create_server(("127.0.0.1", 3000))
            print("listening", flush=True)
            caller, _ = listener.accept()
            out = socket.create_connection(({HOST!r}, {server.port}))
            out.sendall(caller.makefile("rb").read())
            out.shutdown(socket.SHUT_WR)
            caller.sendall(out.makefile("rb").read())
        """
        cordon.write("relay.py", source)
        flags = ("--allow", f"{HOST}:{server.port}", "--publish", f"{published}:3000")
        run = cordon.start("run", *ON, *flags, "--", "python3", "-IS", "relay.py")
        assert read_line(run) == "listening\n"
        with socket.create_connection(("127.0.0.1", published)) as client:
            client.sendall(b"there and back" * 1000)
            client.shutdown(socket.SHUT_WR)
            assert client.makefile("rb").read() == b"there and back" * 1000
        cordon.finish(run)


# The processes


@pytest.mark.usefixtures("lab")
def test_the_bridge_is_confined_and_has_a_network_of_its_own(cordon):
    cordon.detach("job", *ON)
    bridge = Path(f"/proc/{pid_of(cordon, 'cordon-bridge')}")
    status = dict(line.split(":\t") for line in (bridge / "status").read_text().splitlines())
    assert (status["Seccomp"], status["NoNewPrivs"], int(status["CapEff"], 16)) == ("2", "1", 0)
    assert status["Uid"].split()[0] != "0"
    assert os.readlink(bridge / "ns/net") != os.readlink(f"/proc/{cordon.node_pid()}/ns/net")


@pytest.mark.usefixtures("lab")
@pytest.mark.parametrize("program", ["cordon-bridge", "cordon-outpost", "cordon-supervisor"])
def test_the_sandbox_outlives_no_part_of_the_way_to_it(cordon, program):
    run = cordon.start("run", *ON, "--", "sh", "-c", "echo up; exec sleep 300")
    assert read_line(run) == "up\n"
    for pid, name in cordon.processes().items():
        if name == program:
            kill(pid)
    cordon.finish(run, code=125)
    parts = {"cordon-bridge", "cordon-outpost"}
    eventually(lambda: not parts & set(cordon.processes().values()), "both ends to go")


# A place that shares no files


@pytest.fixture
def apart(lab):
    lab.order(advert={"os": "linux"})


def changes(cordon):
    return {c["path"]: c["change"] for c in cordon("diff", "job", "--json").json()["changes"]}


@pytest.mark.usefixtures("apart")
def test_a_copy_has_what_the_policy_shows_and_goes_with_its_sandbox(cordon):
    cordon.host("mkdir sub; echo a > sub/a; echo key > secret; mkfifo pipe; ln -s sub/a link")
    denial = cordon.policy(f"filesystem_policy: {{deny: [{cordon.project}/secret]}}")
    cordon.sh("exec sleep 300", "-d", "--name", "job", *ON, *denial, cwd=cordon.project / "sub")
    mounts = cordon.exec("job", "cat /proc/self/mountinfo").out.split()
    copy = Path(next(word for word in mounts if word.endswith("/project")))
    assert sorted(path.name for path in copy.iterdir()) == [".git", "README", "link", "sub"]
    assert cordon.exec("job", "cat ../link; git log --format=%s").out == "a\nfirst\n"
    assert not cordon.succeeds("job", "touch ../.git/hooks/pre-commit")
    cordon("stop", "job")
    eventually(lambda: not copy.parent.exists(), "the copy to be removed")


@pytest.mark.usefixtures("apart")
@pytest.mark.parametrize("place", [".config/git/ignore", "dotfiles/gitignore_global"])
def test_what_the_user_ignores_is_neither_committed_nor_cleaned_in_a_copy(cordon, place):
    cordon.write(cordon.home / place, b"# caf\xe9\n.env\ncaf\xe9\n")
    if "dotfiles" in place:
        cordon.host(
            f"ln -s {place} ~/.gitignore; git config --global core.excludesFile ~/.gitignore"
        )
    cordon.host("touch .env notes caf$'\\xe9'")
    script = "git add -A; git clean -fdq; git ls-files; test -e .env"
    for flags in ([], ["--agent=codex"]):
        result = cordon.sh(script, *ON, *flags, env={"OPENAI_API_KEY": "made-up-key"})
        assert result.out.split() == ["README", "notes"]


@pytest.mark.usefixtures("apart")
def test_no_other_file_is_sent_as_ignore_rules(cordon):
    def is_sent(setting, *flags):
        cordon.host(f"git config --global core.excludesFile {setting}")
        return "hunter2" in cordon.sh("grep -rh hunter ~/.config", *ON, *flags, code=None).out

    key = cordon.write(cordon.home / "key", "hunter2\n")
    rules = cordon.write(cordon.home / "dotfiles/gitignore", "hunter2\n")
    cordon.host(f"ln -s {rules} planted; ln -s dotfiles ~/linked")
    assert is_sent(rules)
    assert not is_sent(key)
    assert is_sent(key, *cordon.policy("filesystem_policy: {read_only: [~/key]}"))
    aside = cordon.write(cordon.outside / "key", "hunter2\n")
    assert not is_sent(aside, *cordon.policy(f"filesystem_policy: {{read_only: [{aside.parent}]}}"))
    assert not is_sent(cordon.project / "planted")
    assert not is_sent(rules, *cordon.policy("filesystem_policy: {deny: [~/linked/gitignore]}"))


@pytest.mark.usefixtures("apart")
def test_an_agent_brings_its_instructions_and_has_a_new_home(cordon):
    own = cordon.home / ".claude"
    cordon.write(own / "CLAUDE.md", "instructions\n")
    cordon.write(own / "rules/one.md", "rule\n")
    cordon.write(own / ".credentials.json", "hunter2")
    cordon.write(cordon.home / "keys/one.md", "hunter2")
    cordon.env["ANTHROPIC_API_KEY"] = "sk-ant-made-up-key"
    started = cordon.sh("exec sleep 300", "-d", "--name", "job", "--agent", "claude", *ON)
    assert "new home" in started.err
    assert cordon.exec("job", "cd ~/.claude; cat CLAUDE.md rules/*").out == "instructions\nrule\n"
    assert cordon.succeeds("job", "grep -q hasCompletedOnboarding ~/.claude.json")
    assert cordon.succeeds("job", "/run/cordon/gate present && touch ~/.claude/note ~/.claude.json")
    for path in ("~/.claude/CLAUDE.md", "/etc/claude-code/managed-settings.json"):
        assert not cordon.succeeds("job", f"echo >> {path}")
    cordon("stop", "job")
    assert changes(cordon) == {}

    cordon.host("rm -r rules; ln -s ~/keys rules", cwd=own)
    cordon("start", "job")
    assert cordon.exec("job", "ls ~/.claude").out.split() == ["CLAUDE.md", "remote-settings.json"]
    assert not cordon.succeeds("job", "grep -rs 'hunter[2]' ~ /run/cordon")


@pytest.mark.usefixtures("apart")
def test_what_is_denied_by_way_of_a_link_is_not_sent(cordon):
    cordon.write(cordon.home / "dotfiles/claude/CLAUDE.md", "instructions\n")
    cordon.host("ln -s dotfiles/claude ~/.claude")
    cordon.env["ANTHROPIC_API_KEY"] = "sk-ant-made-up-key"
    read = ("cat ~/.claude/CLAUDE.md", "--agent", "claude", *ON)
    assert cordon.sh(*read).out == "instructions\n"
    denial = cordon.policy("filesystem_policy: {deny: [~/.claude/CLAUDE.md]}")
    assert "CLAUDE.md (denied)" in cordon.sh(*read, *denial, code=1).err


@pytest.mark.usefixtures("apart")
def test_git_can_be_told_to_leave_a_denied_file_that_was_not_copied(cordon):
    cordon.write(".env", "hunter2")
    cordon.host("git add -f .env; git commit -qm env")
    script = "echo more >> README; git commit -qam work; git show --format= --name-only"
    flags = (*ON, *cordon.policy("filesystem_policy: {deny: [./.env]}"))
    assert cordon.sh(script, *flags).out == ".env\nREADME\n"
    cordon.host("git update-index --skip-worktree .env")
    assert cordon.sh(script, *flags).out == "README\n"


@pytest.mark.usefixtures("apart")
def test_changes_to_a_copy_come_back_for_review(cordon):
    cordon.host("mkdir -p gone/sub to-file; touch gone/sub/f to-file/f to-dir same theirs")
    script = """
        echo more >> README; rm -r gone to-file to-dir; echo flat > to-file
        mkdir to-dir; echo in > to-dir/f; chmod 0 to-dir/f to-dir; ln -s README link
    """
    assert "changes are waiting" in cordon.sh(script, "--name", "job", *ON).err
    assert cordon.read("README") == "hello\n"
    cordon.write("theirs", "the host's own edit")
    assert not {"same", "theirs"} & set(changes(cordon))
    cordon("apply", "job")
    names = sorted(path.name for path in cordon.project.iterdir())
    assert names == [".git", "README", "link", "same", "theirs", "to-dir", "to-file"]
    texts = [cordon.read(name) for name in ("link", "to-file", "to-dir/f", "theirs")]
    assert texts == ["hello\nmore\n", "flat\n", "in\n", "the host's own edit"]


@pytest.mark.usefixtures("apart")
def test_a_copy_keeps_its_changes_through_a_stop_and_a_start(cordon):
    cordon.detach("job", *ON)
    cordon.exec("job", "rm README; echo first > one")
    cordon("stop", "job")
    cordon("start", "job")
    assert cordon.exec("job", "ls; echo second > two").out == "one\n"
    cordon("stop", "job")
    assert changes(cordon) == {"README": "deleted", "one": "added", "two": "added"}


@pytest.mark.usefixtures("apart")
def test_a_running_copy_is_not_taken_to_have_no_changes(cordon):
    cordon.detach("job", *ON)
    cordon.exec("job", "echo work > new")
    for command in ("diff", "apply"):
        assert error_of(cordon, command, "job")["code"] == "still_running"
    cordon("stop", "job")
    assert changes(cordon) == {"new": "added"}


@pytest.mark.usefixtures("apart")
def test_changes_that_come_back_after_the_end_are_waited_for(cordon, lab):
    cordon.detach("job", *ON)
    cordon.exec("job", "echo work > new")
    outposts = {pid for pid, name in cordon.processes().items() if name == "cordon-outpost"}
    keeper = min(outposts, key=lambda pid: len(family(pid)))  # of the copy
    with suspended(keeper):
        supervisor = cordon.inspect("job")["supervisor_pid"]
        kill_node(cordon)
        kill(supervisor)
        assert error_of(cordon, "rm", "job")["code"] == "changes_waiting"
        eventually(lambda: lab.calls("list"), "the new node to ask")
        assert not lab.calls("destroy")
        start = cordon.start("start", "job")
        eventually(lambda: len(lab.calls("stream")) == 2, "the next place")
    cordon.finish(start)
    assert cordon.exec("job", "cat new").out == "work\n"
    eventually(lambda: len(lab.places()) == 1, "the first place to go")


# An outpost that has been taken over


@pytest.fixture
def false_outpost(cordon):
    lab = Lab(cordon, admitted=False)
    cordon.write(lab.program, PROGRAM.with_name("false_outpost.py").read_bytes())
    record_admission(cordon, "lab", lab.entry)
    return lambda name, content: cordon.write(lab.home / name, content)


def packet(kind, *numbers, channels=(), more=b""):
    rest = struct.pack(f">{len(channels) + len(numbers)}I", *channels, *numbers) + more
    return struct.pack(">IHH", len(rest), kind, len(channels)) + rest


def test_an_outpost_is_held_to_the_rules(cordon, false_outpost):
    assert cordon.sh("true", *ON).out == "hello\n"
    lies = [
        b"\xff" * 8,
        packet(99),
        packet(275),  # ready again
        packet(276, more=b"+\0"),  # asks for an authority
        packet(278, 1, 13, channels=(8, 10, 12)),  # started again
        packet(281, 2, 0),  # the exit of a process that nobody started
        packet(281, 1, 256),
        packet(288, 80),  # ports that nobody asked for
        packet(293, 1, 0, 4, 1),  # wants keys for a terminal that it has not
        packet(286, 1, channels=(4,)),  # a channel that is in use
        packet(17, 1 << 20, channels=(2,)),  # credit for input that it was not sent
        packet(16, channels=(4,), more=bytes(300 << 10)),
    ]
    silent, held = os.pipe()  # at the end of input its channel would close, and ignore a lie
    for lie in lies:
        false_outpost("lie", lie)
        assert "[driver_failed]" in cordon.sh("true", *ON, stdin=silent, code=125).err, lie[:32]
    os.close(silent)
    os.close(held)


@pytest.mark.parametrize(
    ("what", "code"), [("greeting", "driver_failed"), ("digest", "policy_mismatch")]
)
def test_nothing_starts_with_another_version_or_policy(cordon, false_outpost, what, code):
    false_outpost(what, "cordon stream 2")
    assert error_of(cordon, "run", *ON, "--json", "--", "true")["code"] == code


def returned(deleted, kind, rest):
    top = kind + struct.pack(">II", 0o755, 0) + rest
    return struct.pack(">I", len(deleted)) + deleted + b"cordon archive 1\n" + top


def test_changes_that_come_back_reach_nothing_but_their_layer(cordon, false_outpost):
    outside = bytes(cordon.outside)
    false_outpost("changes", returned(b"README\0", b"d", b"e"))
    cordon.sh("true", "--name", "job", *ON)
    assert changes(cordon) == {"README": "deleted"}

    link = struct.pack(">I", len(outside)) + outside
    for hostile in [
        returned(b"../escaped\0", b"d", b"e"),
        returned(b"out/escaped\0", b"d", b"l" + struct.pack(">II", 0, 3) + b"out" + link + b"e"),
        returned(b"", b"l", link),
        returned(b"", b"d", b""),
    ]:
        false_outpost("changes", hostile)
        assert "[changes_lost]" in cordon.sh("true", *ON, code=125).err
    assert not list(cordon.root.rglob("escaped"))


def test_changes_that_come_back_count_only_where_the_policy_writes(cordon, false_outpost):
    cordon.write("out/old", "")
    within = b"d" + struct.pack(">II", 0o755, 3) + b"out" + b"e"
    false_outpost("changes", returned(b"README\0out/old\0", b"d", within + b"e"))
    only = f"filesystem_policy: {{include_workdir: false, read_write: [{cordon.project}/out]}}"
    cordon.sh("true", "--name", "job", *ON, *cordon.policy(only))
    assert "hello" not in cordon("diff", "job").out
    cordon("apply", "job")
    assert (cordon.read("README"), list((cordon.project / "out").iterdir())) == ("hello\n", [])


def test_commands_that_wait_cannot_fill_the_supervisor(cordon, false_outpost):
    def asking(count):
        command = (
            b"\0/usr/bin/git\0/\0" + struct.pack(">I", 2) + b"git\0" + b"x" * (1 << 18) + b"\0"
        )
        false_outpost(
            "lie", b"".join(packet(290, n + 1, 7, 0, 1, more=command) for n in range(count))
        )
        name = f"job{count}"
        cordon.sh("true", "--name", name, *ON, *cordon.policy("rules: [{ask: {command: 'git *'}}]"))
        return "too many commands wait" in cordon("audit", name, "--json").out

    assert (asking(2), asking(130)) == (False, True)
