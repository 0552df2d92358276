"""What a person at a terminal meets: tables, colour, progress, typos, help and `cordon init`."""

import re
import unicodedata

import pytest

from harness.cordon import eventually
from harness.lab import Lab
from harness.stage import CHECKOUT

COLOUR = re.compile(r"\x1b\[[0-9;]*m")
ERASED = "\r\x1b[K"


@pytest.fixture
def screen(cordon, terminal):
    """screen(*args) gives all that the command wrote to a terminal."""

    def run(*args, columns=80, env=(), code=0):
        shown = terminal("env", *env, cordon.program, *args, size=(24, columns))
        assert shown.wait() == code, shown.screen
        return shown.screen.decode()

    return run


def plain_lines(text):
    return COLOUR.sub("", text).splitlines()


def width(line):
    return sum(2 if unicodedata.east_asian_width(c) == "W" else 1 for c in line)


# Tables and colour


def test_a_table_fits_the_terminal_and_a_pipe_gets_it_whole(cordon, screen):
    script = "exec sleep 300 # " + "長い説明 " * 30 + "end"
    cordon.detach("a-rather-long-name", script=script)
    heading, row = cordon("ps").out.splitlines()
    assert script in row
    assert plain_lines(screen("ps", columns=500))[0] == heading
    for columns in (120, 80, 50, 30):
        heading, row = plain_lines(screen("ps", columns=columns))
        assert max(width(heading), width(row)) <= columns
        assert row.split()[:2] == ["a-rather-long-name", "running"]
        assert heading.index("STATE") == row.index("running")
    assert max(map(width, plain_lines(screen("ps", columns=12)))) <= 12


def test_only_a_terminal_is_told_that_a_list_is_empty(cordon, screen):
    assert "no sandbox is running" in screen("ps")
    piped = cordon("ps")
    assert (piped.out.split()[0], len(piped.out.splitlines()), piped.err) == ("NAME", 1, "")


def test_a_command_line_cannot_steer_the_terminal(cordon, screen):
    cordon.detach("job", script="exec sleep 300 # \x1b]0;title\x07")
    for args in (["ps"], ["inspect", "job"]):
        shown = COLOUR.sub("", screen(*args, columns=200))
        assert "title" in shown
        assert not set(shown) & set("\x1b\x07")


@pytest.mark.parametrize(("args", "code"), [(["ps"], 0), (["--help"], 0), (["logs", "x"], 125)])
def test_colour_is_only_for_a_terminal_that_wants_it(cordon, screen, args, code):
    cordon.detach("job")
    assert COLOUR.search(screen(*args, code=code))
    assert COLOUR.search(screen(*args, env=["NO_COLOR="], code=code))
    assert "\x1b" not in screen(*args, env=["NO_COLOR=1"], code=code)
    assert "\x1b" not in screen(*args, env=["TERM=dumb"], code=code)
    piped = cordon(*args, code=code)
    assert "\x1b" not in piped.out + piped.err


# Progress


def test_a_long_wait_is_shown_and_then_erased(cordon, terminal):
    for name in ("job", "other"):
        cordon.detach(name, script="trap '' TERM; echo ready; exec sleep 300")
        eventually(lambda name=name: cordon("logs", name).out, "it to ignore SIGTERM")
    stop = terminal(cordon.program, "stop", "--grace", "5m", "job")
    stop.expect(r"\rcordon: waiting for the command to end \(\d+s\)")
    cordon("rm", "--force", "job")
    stop.wait()
    assert ERASED in stop.screen.decode().rpartition("s)")[2]
    assert cordon("stop", "--grace", "1s", "other").err == ""


# Typos


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("rnu", "`cordon run`"),
        ("aproovals", "`cordon approvals`"),
        ("policy chekc", "`cordon policy check`"),
        ("trust", "`cordon policy trust`"),
        ("ls", "`cordon ps`"),
        ("claude", "`cordon run -- claude`"),
        ("run --alow x -- true", "--allow"),
        ("logs wbe", "`web`"),
        ("run --on nativ -- true", "`native`"),
        ("run --agent cluade -- true", "`claude`"),
    ],
)
def test_a_typo_gets_a_suggestion(cordon, typed, meant):
    cordon.sh("true", "--name", "web")
    assert f"hint: did you mean {meant}?" in cordon(*typed.split(), code=125).err


@pytest.mark.parametrize("typed", ["xylophone", "policy xylophone", "ps --xylophone", "x" * 5000])
def test_a_word_like_no_other_gets_none(cordon, typed):
    error = cordon(*typed.split(), "--json", code=125).json()["error"]
    assert error["code"] == "usage"
    assert "--help" in error["hint"]


# Help


def test_help_fits_a_narrow_terminal(screen):
    for args in (["--help"], ["policy", "--help"], ["help", "approve"]):
        assert max(map(width, plain_lines(screen(*args, columns=50)))) <= 50


def test_the_docs_name_every_command(cordon):
    reference = (CHECKOUT / "docs/commands.md").read_text()
    commands = re.findall(r"^  (\S+(?: \S+)?)  ", cordon("--help").out, re.MULTILINE)
    assert len(commands) > 50
    assert [name for name in commands if not re.search(rf"`{name}\b", reference)] == []


def test_an_exec_that_fails_says_what_was_refused_meanwhile(cordon):
    cordon.detach("job")
    assert cordon.exec("job", "touch cordon.yaml 2>&- || true").err == ""
    said = cordon.exec("job", "touch .git/hooks/mine", code=1).err
    assert "refused" in said and "hooks/mine" in said and "cordon.yaml" not in said


def test_cordons_own_files_are_not_offered_as_a_grant(cordon):
    said = cordon.sh("echo >> $SSL_CERT_FILE", "--name", "job", code=2).err
    assert "refused" in said and "to allow it" not in said
    assert "read_write" not in cordon("policy", "learn", "job").out


# cordon init


def test_init_hides_secrets_at_once_and_needs_no_trust(cordon):
    cordon.write(".env", "KEY=1\n")
    inner = cordon.write("src/file", "").parent
    assert cordon.sh("cat .env").out == "KEY=1\n"
    report = cordon("init", "--json", cwd=inner).json()
    assert report == {"file": str(cordon.project / "cordon.yaml"), "hidden": [".env"]}
    result = cordon.sh("! cat .env; cat README")
    assert result.out == "hello\n"
    assert "the policy hides this path" in result.err
    assert "trust" not in result.err


def test_each_line_that_init_suggests_is_valid(cordon):
    cordon.write("package.json", "{}")
    cordon.account.mkdir(cordon.home / "datasets")
    cordon("init")
    text = cordon.read("cordon.yaml")
    assert "cordon run --allow npm" in text
    active, count = re.subn(r"^( *)# (- |[a-z_]+: )", r"\1\2", text, flags=re.MULTILINE)
    assert count == 6
    assert cordon("policy", "check", "--json", cordon.policy(active)[1]).json()["valid"]


def test_init_replaces_nothing(cordon):
    (cordon.project / "cordon.yaml").symlink_to(cordon.outside / "elsewhere")
    assert cordon("init", "--json", code=125).json()["error"]["code"] == "policy_exists"
    assert not (cordon.outside / "elsewhere").exists()
    error = cordon("init", "--json", cwd=cordon.home, code=125).json()["error"]
    assert error["code"] == "workdir_refused"
    assert not (cordon.home / "cordon.yaml").exists()


# Drivers


def test_the_list_and_doctor_say_how_to_make_a_driver_usable(cordon):
    def rows():
        listed = {line.split()[0]: line for line in cordon("driver", "list").out.splitlines()}
        return listed["lab"], {c["name"]: c for c in cordon("doctor", "--json").json()}["lab"]

    Lab(cordon, admitted=False)
    listed, check = rows()
    assert listed.split()[1:3] == ["not_admitted", "linux"]
    assert listed.endswith("run `cordon driver admit lab`")
    assert (check["result"], check["error"]["code"]) == ("absent", "driver_not_admitted")

    cordon("node", "stop")
    Lab(cordon)
    listed, check = rows()
    assert (listed.split()[1], check["result"]) == ("ready", "ok")


def test_ps_and_inspect_say_where_a_sandbox_runs(cordon):
    Lab(cordon).detach("far")
    assert "lab" in cordon("ps").out.splitlines()[1].split()
    shown = cordon("inspect", "far").out
    assert re.search(r"^driver +lab\nplace +digest: sha256:", shown, re.MULTILINE)
    assert re.search(r"^protections +namespaces: ", shown, re.MULTILINE)


def test_layers_say_where_each_path_came_from(cordon):
    cordon.detach("job", *cordon.policy(f"filesystem_policy: {{read_only: [{cordon.outside}]}}"))
    rows = [line.split() for line in cordon("policy", "show", "--layers", "job").out.splitlines()]
    assert ["project", "read_only", str(cordon.outside)] in rows
    assert ["baseline", "read_only", "/usr"] in rows
