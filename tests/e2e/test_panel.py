"""Asks in the attached terminal: how they make themselves known, and the panel behind Ctrl-] a."""

import re
import shlex
import time

import pytest

from harness.cordon import eventually
from harness.servers import HOST

OPEN = "\x1da"
PAUSE = 1.0  # longer than the panel insists on
NOTIFICATION = r"\x1b\]9;Cordon: waiting for approval: [^\x1b]*\x1b\\\x07"
PROBE = r"\x1b\[(\d+);(\d+)H\x1b\[6n"
GIVEN_BACK = r"\x1b\[\?1049l"


class Scene:
    """A web site, and a sandbox `box` that must ask before it may reach it."""

    def __init__(self, cordon, site):
        self.cordon, self.site = cordon, site
        cordon.pin({HOST: "127.0.0.1", f"other.{HOST}": "127.0.0.1"})
        self.flags = cordon.policy(f"rules: [{{id: careful, ask: {{host: {HOST}}}}}]")
        self.fetch = f"curl -sS http://{HOST}:{site.port}/hello"

    def argv(self, script):
        run = [self.cordon.program, "run", "--name", "box", *self.flags]
        return [*run, "--", "sh", "-c", script]

    def pending(self):
        return self.cordon("approvals", "--json").json()

    def signal(self, name):
        self.cordon.write(name, "")


def until(name):
    return f"until [ -e {name} ]; do sleep 0.02; done"


@pytest.fixture
def scene(cordon, website):
    return Scene(cordon, website())


def answer(screen, then=""):
    """Says where the cursor is, as a terminal does after each drawing."""
    places = [map(int, screen.expect(PROBE).groups()) for _ in range(6)]
    screen.type("".join(f"\x1b[{row};{column}R" for row, column in places) + then)


def press(screen, key):
    time.sleep(PAUSE)
    screen.type(key)


def open_panel(screen, shown, keys=OPEN):
    screen.type(keys)
    screen.expect(shown)
    answer(screen)


def test_without_a_terminal_an_ask_is_a_line_on_stderr(cordon, scene):
    child = cordon.spawn(scene.argv(f"printf half >&2; sleep 0.2; {scene.fetch}"))
    cordon("approve", eventually(scene.pending, "the ask")[0]["id"])
    result = cordon.finish(child)
    assert result.out == "hello\n"
    assert re.fullmatch(
        f"half\ncordon: waiting for approval: .*{HOST}.*`cordon approvals`\n", result.err
    )


@pytest.mark.parametrize(
    ("begun", "rest"), [(r"\033[3", "1m"), (r"\342\202", r"\254"), (r"\033]0;ti", r"tle\007")]
)
def test_a_notification_splits_nothing_and_draws_nothing(scene, terminal, begun, rest):
    script = f"stty raw; printf 'A{begun}'; {scene.fetch} & {until('go')}; printf '{rest}Z'; wait"
    screen = terminal(*scene.argv(script))
    screen.expect(NOTIFICATION)
    scene.signal("go")
    screen.expect("Z")
    whole = f"{begun}{rest}Z".encode().decode("unicode_escape").encode("latin-1")
    shown = screen.screen.rpartition(b"\r\x1b[K")[2]  # a slow start says so, and wipes its line
    assert re.fullmatch(b"A" + NOTIFICATION.encode() + re.escape(whole), shown)


@pytest.mark.parametrize(
    ("keys", "allow"),
    [(OPEN, "y"), ("\x1b[27;5;93~a", "y"), ("\x1b[93;5u\x1b[93;5:3u\x1b[97u", "\x1b[121u")],
    ids=["plain", "modifyOtherKeys", "kitty"],
)
def test_one_more_key_allows_and_the_workload_sees_none_of_them(scene, terminal, keys, allow):
    screen = terminal(*scene.argv(f"stty raw -echo; {scene.fetch}; head -c 1 | od -An -c"))
    screen.expect(NOTIFICATION)
    open_panel(screen, f"asks: .*{HOST}:{scene.site.port}", keys)
    press(screen, allow)
    screen.expect(GIVEN_BACK)
    screen.expect("hello")
    screen.type("\x1b[97;1:3u\x1b[121;1:3u" if "u" in keys else "")
    screen.type("z")
    screen.expect(" z\n")


@pytest.mark.parametrize(("key", "again", "saved"), [("o", True, False), ("p", False, True)])
def test_other_keys_allow_once_or_for_the_project(cordon, scene, terminal, key, again, saved):
    scene.flags = []
    cordon.write("cordon.yaml", f"rules: [{{ask: {{host: {HOST}}}}}]\n")
    cordon("policy", "trust")
    screen = terminal(*scene.argv(f"{scene.fetch}; {scene.fetch}"))
    screen.expect(NOTIFICATION)
    open_panel(screen, "asks: ")
    press(screen, key)
    eventually(
        lambda: scene.pending() if again else screen.expect("(?s)hello.*hello"), "the second"
    )
    assert (str(scene.site.port) in cordon.read("cordon.yaml")) == saved
    if again:
        eventually(lambda: len(scene.site.requests) == 1, "the first request, and only that")


def test_there_is_no_panel_where_a_pipeline_could_draw_over_it(scene, terminal):
    command = shlex.join(map(str, scene.argv(f"{scene.fetch} & head -n 1 | od -An -tx1")))
    screen = terminal("sh", "-c", f"{command} | cat")
    screen.expect("cordon: waiting for approval: .*see `cordon approvals`")
    screen.type(OPEN + "\r")
    screen.expect("1d 61 0a")


def test_an_ask_can_be_rejected(scene, terminal):
    screen = terminal(*scene.argv(f"{scene.fetch}; echo status=$?"))
    screen.expect("cordon: waiting for approval: .*press Ctrl-] then a\r\n")
    open_panel(screen, "n reject")
    press(screen, "n")
    screen.expect("status=[1-9]")
    assert b"hello\r\n" not in screen.screen


def test_a_refusal_can_be_allowed_for_the_same_process(cordon, scene, terminal):
    other = f"other.{HOST}:{scene.site.port}"
    script = f"until curl -s http://{other}/hello; do echo refused; {until('go')}; done"
    screen = terminal(*scene.argv(script))
    screen.expect("refused")
    open_panel(screen, f"for any program: {other}")
    press(screen, "y")
    screen.expect(GIVEN_BACK)
    scene.signal("go")
    screen.expect("hello")


def test_only_a_key_that_was_typed_on_purpose_decides(scene, terminal):
    screen = terminal(*scene.argv(scene.fetch))
    screen.expect(NOTIFICATION)
    screen.type(OPEN + "y")
    screen.expect("asks: ")
    screen.type("\x1b[1;1R" * 5 + "\x1b[24;80R")  # answers that the workload had asked for
    time.sleep(PAUSE / 2)
    screen.type("y")
    answer(screen, then="y")
    for noise in ("yy", "\x1b[200~y\x1b[201~", "\x1b]ly\x1b\\", "\x1b[M y!", "\x1b[121;1:2u"):
        time.sleep(PAUSE / 2)
        screen.type(noise)
    screen.expect("Too soon")
    time.sleep(PAUSE)
    assert len(scene.pending()) == 1
    screen.type("y")
    screen.expect("hello")


def test_a_terminal_that_does_not_answer_needs_the_code_on_its_screen(scene, terminal):
    screen = terminal(*scene.argv(scene.fetch))
    screen.expect(NOTIFICATION)
    screen.type(OPEN)
    code = screen.expect(r"type (\d{4})")[1].decode()
    press(screen, "y")
    press(screen, code)
    screen.expect("y allow")
    assert len(scene.pending()) == 1
    press(screen, "y")
    screen.expect("hello")


def test_output_is_held_and_the_workload_cannot_open_the_panel(scene, terminal):
    script = f"printf '\\035a'; echo ready; {until('go')}; echo drawn-over; touch done; read x"
    screen = terminal(*scene.argv(script))
    screen.expect("ready")
    assert b"Cordon" not in screen.screen
    open_panel(screen, "0 waiting")
    scene.signal("go")
    eventually((scene.cordon.project / "done").exists, "the workload to write")
    screen.type("q")
    screen.expect(f"(?s){GIVEN_BACK}.*drawn-over")
    assert screen.screen.count(b"drawn-over") == 1


def test_a_key_decides_what_was_shown_and_not_what_took_its_place(cordon, scene, terminal):
    screen = terminal(*scene.argv(f"{scene.fetch}; curl -s http://{HOST}:1/"))
    screen.expect(NOTIFICATION)
    open_panel(screen, "asks: ")
    shown = scene.pending()[0]["id"]
    cordon("reject", shown)
    eventually(lambda: [ask for ask in scene.pending() if ask["id"] != shown], "the second ask")
    press(screen, "y")
    screen.expect("Not done: ")
    assert len(scene.pending()) == 1


def test_the_workloads_text_is_escaped_and_all_shown_before_a_key_counts(cordon, scene, terminal):
    reason = "\\u001b[2J\\u202e" + "word " * 150 + "THE-END"
    cordon.write("proposal", f'{{"host": "other.{HOST}", "port": 1, "reason": "{reason}"}}')
    script = "curl -so /dev/null --json @proposal http://cordon.internal/v1/proposals; read x"
    screen = terminal(*scene.argv(script), size=(16, 60))
    screen.expect(NOTIFICATION)
    open_panel(screen, r"\\x1b\[2J\\u202e")
    assert "\u202e".encode() not in screen.screen
    press(screen, "y")
    pages = int(re.findall(rb"Page 1 of (\d+)", screen.screen)[0])
    assert len(scene.pending()) == 1
    for _ in range(pages - 1):
        screen.type(" ")
        answer(screen)
        time.sleep(0.1)
    assert b"THE-END" in screen.screen
    press(screen, "y")
    eventually(lambda: not scene.pending(), "the approval")


def test_the_prefix_alone_is_the_workloads(scene, terminal):
    screen = terminal(*scene.argv("stty raw -echo; echo ready; head -c 3 | od -An -tx1"))
    screen.expect("ready")
    screen.type("\x1dd\x1d")
    screen.expect("1d 64 1d")


def test_attaching_tells_of_what_waits(cordon, scene, terminal):
    cordon.detach("box", *scene.flags, script=scene.fetch)
    eventually(scene.pending, "the ask")
    screen = terminal(cordon.program, "attach", "box")
    screen.expect("cordon: waiting for approval")
    open_panel(screen, "asks: ", OPEN + "\r")  # with no terminal inside, ours reads lines
    press(screen, "y")
    screen.expect("hello")


@pytest.mark.parametrize(
    "program",
    ["less -Ps: notes", r"cat notes; printf '\033[3;20r\033[9;9H\033(0\033[8m'; read x"],
    ids=["full-screen", "hostile-modes"],
)
def test_in_tmux_the_screen_comes_back(cordon, scene, cleanup, program):
    def tmux(*words, **options):
        return cordon.command(["tmux", "-S", cordon.root / "tmux", *words], **options).out

    def picture():
        return tmux("capture-pane", "-pe") + tmux("display", "-p", "#{cursor_x},#{cursor_y}")

    cordon.write("notes", "".join(f"line {n}\n" for n in range(99)))
    script = f"({until('go')}; {scene.fetch} > got) & stty -icanon; {program}"
    tmux("new", "-d", "-x", "80", "-y", "24", shlex.join(map(str, scene.argv(script))))
    cleanup.callback(tmux, "kill-server", code=None)
    eventually(lambda: "line " in picture(), "the program")
    time.sleep(PAUSE / 2)
    before = picture()
    scene.signal("go")
    eventually(scene.pending, "the ask")
    assert picture() == before

    tmux("send-keys", "C-]", "a")
    eventually(lambda: "y allow" in picture(), "the panel")
    assert "line " not in picture()
    assert "\x1b[8m" not in picture()
    time.sleep(PAUSE)
    tmux("send-keys", "y")
    eventually(lambda: cordon.read("got") == "hello\n", "the answer")
    eventually(lambda: picture() == before, "the screen")
