"""Completions, at the prompts of bash, zsh and fish, and the manual, under mandoc."""

import re

import pytest

from harness import accounts

LOAD = "source <(cordon completion bash)"
SHELLS = {
    "bash": ("bash --norc", LOAD),
    "bash-completion": ("bash --norc", f". /usr/share/bash-completion/bash_completion; {LOAD}"),
    "zsh": ("zsh -f", "autoload compinit; compinit -uD; source <(cordon completion zsh)"),
    "fish": ("fish --no-config --private", "cordon completion fish | source"),
}

# What is typed, and the words that the line has after Tab.
COMPLETED = {
    "insp": "inspect",
    "policy expl": "policy explain",
    "help poli": "help policy",
    "run --prof": "run --profile",
    "run --profile rev": "run --profile review",
    "run --profile=rev": "run --profile=review",
    "run --policy uniq": "run --policy unique.yaml",
    "run --policy=uniq": "run --policy=unique.yaml",
    "run --agent cla": "run --agent claude",
    "run --name x -- sha256su": "run --name x -- sha256sum",
    "run -- cat uniq": "run -- cat unique.yaml",
    "stop web-": "stop web-running",
    "start web-": "start web-stopped",
    "exec web-running sha256su": "exec web-running sha256sum",
    "cp unique.yaml web-": "cp unique.yaml web-running:",
    "cp uniq": "cp unique.yaml",
    "ps uniq": "ps uniq",
}


@pytest.fixture
def account():
    """Nothing here depends on who asks."""
    return accounts.ordinary()


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes(cordon, terminal, shell):
    cordon.write("unique.yaml", "")
    cordon.detach("web-running")
    cordon.sh("true", "--name", "web-stopped")
    program, load = SHELLS[shell]
    prompt = terminal(*program.split())
    prompt.type(f"{load}; printf 'loaded-%s' now\r")
    prompt.expect("loaded-now")
    for number, (typed, expected) in enumerate(COMPLETED.items()):
        # Ctrl-A goes to the start of the line, to print it in place of running it.
        prompt.type(f"cordon {typed}\t\x01printf '[%s]' {number} \r")
        printed = prompt.expect(rf"\[{number}\]\[cordon\]((?:\[[^]]*\])+)[^[]")[1].decode()
        assert printed[1:-1].split("][") == expected.split(), typed


def test_a_files_name_stays_one_word_in_the_menu_of_bash(cordon, terminal):
    name = "web $(echo ran)"
    cordon.write(name, "")
    cordon.detach("web-running")
    prompt = terminal("bash", "--norc")
    prompt.type(f"{LOAD}; bind TAB:menu-complete; printf 'loaded-%s' now\r")
    prompt.expect("loaded-now")
    prompt.type("cordon cp we\t\x01printf '[%s]' \rcordon cp we\t\t\x01printf '[%s]' \r")
    offered = {prompt.expect(r"\[cp\]\[([^]]*)\]")[1].decode() for _ in range(2)}
    assert offered == {name, "web-running:"}


def test_the_manual_is_sound_and_says_what_help_does(cordon):
    cordon("__manual", cordon.outside)
    pages = sorted(cordon.outside.iterdir())
    assert cordon.command(["mandoc", "-Tlint", "-Wwarning", *pages]).out == ""

    def read(page):
        text = cordon.command(["mandoc", "-Tascii", "-Owidth=500", cordon.outside / page]).out
        return " ".join(re.sub(".\b", "", text).split())

    commands = dict(re.findall(r"^  (\S+(?: \S+)?)  +(.*)", cordon("--help").out, re.MULTILINE))
    assert len(pages) == len(commands) + 1
    overview = read("cordon.1")
    for command, summary in commands.items():
        assert f"{command} {summary.replace('`', '')}" in overview
        page = read(f"cordon-{command.replace(' ', '-')}.1")
        for line in cordon(*command.split(), "--help").out.splitlines():
            if line.startswith("  "):  # an option or an example
                assert " ".join(line.replace("`", "").split()) in page
