"""The manual's links, and its examples as they are written."""

import ast
import functools
import json
import re
import shutil
import socket
import textwrap
from contextlib import closing

import pytest

from harness import approvals, images, manual
from harness.authority import Authority
from harness.cordon import eventually
from harness.manual import PAGES, example
from harness.mcp import Mcp
from harness.servers import free_port
from harness.services import reached, start_service
from harness.stage import CHECKOUT

# Links


def anchors(file):
    prose = manual.FENCED.sub("", file.read_text())
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_every_link_leads_somewhere():
    broken = []
    for file in PAGES.values():
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", file.read_text()):
            target = file.parent / path if path else file
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{file.name}: {path}#{anchor}")
    assert broken == []
    readme = PAGES["README.md"].read_text()
    assert {page for page in PAGES if f"(docs/{page})" not in readme} == set(manual.FRONT_PAGES)


# Who runs what

# Only these are run with no test of their own, so that no page can have something installed here.
HARMLESS = re.compile(r"(\w+=\S+ )?cordon |export |echo .* >> ~/|curl --unix-socket ")
PROMPTED = re.compile(r"^(\$ |\./|(sudo|cordon|curl|git|kubectl|helm) [a-z-])", re.MULTILINE)


@functools.cache
def taken():
    """The blocks that some test asks the harness for."""
    sources = (file.read_text() for file in CHECKOUT.glob("tests/*/test_*.py"))
    trees = (ast.parse(source) for source in sources if "manual" in source)
    return {
        manual.block(*(argument.value for argument in node.args))
        for tree in trees
        for node in ast.walk(tree)
        if isinstance(node, ast.Call)
        and ast.unparse(node.func) in ("example", "manual.example", "manual.commands")
    }


def left(page, *languages):
    return [one for one in manual.blocks(page) if one.language in languages and one not in taken()]


def is_harmless(block):
    return all(map(HARMLESS.match, block.commands()))


def is_accounted_for(block):
    if block.language == "text":
        return not PROMPTED.search(block.text)
    if block.language in ("sh", "console") and block.commands() and is_harmless(block):
        return True
    return block.language == "yaml" or block in taken()


@pytest.mark.parametrize("page", PAGES)
def test_no_example_goes_unrun(page):
    assert [block.text for block in manual.blocks(page) if not is_accounted_for(block)] == []
    prose = manual.FENCED.sub("```", PAGES[page].read_text())
    unfenced = re.findall(r"\n\n(?: {4}|\t).*|^ +```.*|^~~~.*", prose, re.MULTILINE)
    assert unfenced == [], "the tests see only blocks between ``` at the start of a line"


# Commands

# These show a mistake or a denial.
STATUSES = {"--alow": 125, "--caller a": 1, "explain URL": 1}

# None of these reaches for the network.
STAND_INS = {
    "claude": "echo changed >> README.md; mkdir -p src; touch src/new",
    "git": 'case $1 in fetch | push) ;; *) exec /usr/bin/git "$@" ;; esac',
    "gh": "echo a-made-up-token",
    "aws": "printf 'export AWS_%s=a-made-up-key\\n' ACCESS_KEY_ID SECRET_ACCESS_KEY",
    **dict.fromkeys(["codex", "make", "npm"], "true"),
}

# What stands for a value of the reader's own, and how a reader would come by one.
BLANKS = {
    "NAME": "job",
    "FILE": "cordon.yaml",
    "URL": "https://example.com/",
    "...": "a-made-up-key",
    "[run's options]": "",
    **dict.fromkeys(["ID", "4be1c09a77"], "$(cordon approvals | grep -Eom1 '^[0-9a-f]{10}')"),
    "cordon_…": "$(cordon token create another --role reviewer)",
    "KEY": "$(cordon receipts job --verify | grep -o 'ed25519:[0-9a-f]*')",
    "app-5c1f0e9a7b3d2c48/codex": "$(cordon run -- codex; cordon home list | grep -o '.*/codex')",
}


def commands(page):
    blocks = filter(is_harmless, left(page, "sh", "console"))
    return [command for block in blocks for command in block.commands()]


@pytest.fixture
def reader(cordon, cleanup):
    """Gives the account what the pages take a reader to have."""
    for name, script in STAND_INS.items():
        cordon.write(cordon.root / "tools/bin" / name, f"#!/bin/sh\n{script}\n", 0o755)
    cordon.env["PATH"] = f"{cordon.root}/tools/bin:{cordon.env['PATH']}"
    for variable in ("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GITHUB_TOKEN"):
        cordon.env[variable] = "a-made-up-key"
    cordon.env["SSH_AUTH_SOCK"] = str(cordon.outside / "agent")
    agent = cleanup.enter_context(socket.socket(socket.AF_UNIX))
    agent.bind(cordon.env["SSH_AUTH_SOCK"])
    agent.listen()
    cordon.account.give(cordon.outside / "agent")
    del cordon.env["CORDON_HOME"]
    cordon.config = cordon.account.mkdir(cordon.home / ".config/cordon")
    cordon.write(cordon.home / ".curlrc", "fail\n")

    cordon.write("cordon.yaml", "version: 1\n")
    cordon.write("build.sh", "#!/bin/sh\n", 0o755)
    cordon.write("notes.txt", "")
    endpoint = "{host: api.example.com, port: 443, protocol: graphql, access: full}"
    cordon.write("api.yaml", f"network_policies: {{api: {{endpoints: [{endpoint}]}}}}")
    shutil.copytree(CHECKOUT / "examples/mcp", cordon.project / "examples/mcp")


@pytest.mark.parametrize("page", filter(commands, PAGES))
@pytest.mark.usefixtures("reader", "low_ports")  # the pages name their ports
def test_a_pages_commands_run_in_their_order(cordon, page):
    written = "\n".join(commands(page))
    if "--name job" not in written:
        asks = approvals.rules(cordon, {"ask": {"command": "uname *"}})
        cordon.detach("job", *asks, script="mkdir /tmp/report; uname -m & uname -r & sleep 300")
        eventually(lambda: len(approvals.approvals(cordon)) == 2, "something to approve")
    if "--provider gh " in written and "provider add gh " not in written:
        cordon("provider", "add", "gh", "--type", "github", "--from-env", "GITHUB_TOKEN")
    blank = rf"(?<![\w_])({'|'.join(map(re.escape, BLANKS))})(?![\w_])"
    script, expected = "set -o pipefail\n", ""
    for number, command in enumerate(commands(page)):
        script += re.sub(blank, lambda found: BLANKS[found[0]], command)
        script += f"\necho {number}: $? >> ~/statuses\n"
        status = next((status for mark, status in STATUSES.items() if mark in command), 0)
        expected += f"{number}: {status}\n"
    result = cordon.command(["bash", "-c", script], input=b"another-made-up-key\n")
    assert cordon.read(cordon.home / "statuses") == expected, result


def follow(cordon, script):
    return cordon.command(["bash", "-ec", script])


@pytest.mark.usefixtures("reader")
def test_going_on_with_a_worktree_and_taking_its_work(cordon):
    cordon.sh("touch work; git add work; git commit -qm work", "--worktree", "--name", "fix")
    lines = example("sandboxes.md", "git merge").replace("app.", "project.").splitlines()
    follow(cordon, lines[0] + "\ngit clean -fdq")
    for line in lines[1:]:
        follow(cordon, line)
    assert cordon.host("git ls-files work; git branch --list 'cordon/*'").out == "work\n"


def test_naming_the_schema_in_a_policy(cordon):
    cordon("init")
    follow(cordon, example("policy.md", "$schema"))
    assert json.loads(cordon.read(cordon.read("cordon.yaml").split("=")[1].split()[0]))
    cordon("policy", "check", "cordon.yaml")


def test_proposing_a_host(cordon):
    cordon.detach("job")
    curl = cordon.start("exec", "job", "--", "sh", "-c", example("api.md", "proposals?wait"))
    (asked,) = eventually(lambda: approvals.approvals(cordon), "the proposal")
    cordon("approve", asked["id"])
    assert cordon.finish(curl).json()["state"] == "approved"


def test_calling_a_service_from_outside(cordon):
    port = str(free_port())
    policy = example("services.md", "the sandbox `b`").replace("8443", port)
    start_service(cordon, *cordon.policy(policy))
    follow(cordon, example("services.md", "--cacert").replace("8443", port))
    assert len(reached(cordon)) == 2


def test_running_in_an_image(cordon, cleanup):
    programs = (images.file(f"bin/{name}", "#!/bin/sh\necho $0\n", 0o755) for name in STAND_INS)
    image = images.Image([images.base(), images.layer(*programs)])
    images.write_layout(cordon.account.mkdir(cordon.project / "agent-image"), image)
    registry = cleanup.enter_context(closing(images.Registry({"3": image})))
    cordon.write(cordon.home / images.REGISTRIES, registry.standing_in_for("registry.example"))
    cordon.env["REGISTRY_AUTH_FILE"] = str(cordon.write(cordon.home / "auth.json", "{}"))
    cordon.env["ANTHROPIC_API_KEY"] = "a-made-up-key"
    said = follow(cordon, example("sandboxes.md", "--image")).out
    assert said == "/bin/claude\n/bin/make\n"
    assert "/v2/team/tools/manifests/3" in registry.requests


def test_a_sandbox_has_the_members_shown(cordon):
    shown = json.loads(example("api.md", '"supervisor_pid"'))
    cordon.detach("job")
    real = cordon.inspect("job")
    for name, value in shown.items():
        assert type(real[name]) is type(value), name
        assert not isinstance(value, dict) or value.keys() <= real[name].keys(), name


def test_a_models_policy(cordon):
    cordon.write(".env", "canary")
    mcp = Mcp(cordon)
    narrow = mcp.create(**json.loads(example("sdk.md", '"profile"')))
    assert mcp.succeeds(mcp.create(), "cat .env") and not mcp.succeeds(narrow, "cat .env")


# Files

SETTINGS = (
    *("approval_timeout", "audit_budget", "drivers", "extra_ca_certs", "hosts", "identity"),
    *("max_sandboxes", "opa", "upstream_proxy"),
)
ENDPOINT = "network_policies:\n a:\n  endpoints:\n  - enforcement: enforce\n"
HOST = "    host: a.example.com\n    port: 443\n"
INBOUND = "services: {a: {port: 1, protocol: mcp}}\ninbound_policy:\n  - caller: spiffe://a/b\n"
AROUND = {  # a part of a policy, by its first key
    "host": ENDPOINT,
    "protocol": ENDPOINT + HOST,
    "persisted_queries": f"{ENDPOINT}{HOST}    protocol: graphql\n    access: full\n",
    "allow": f"{INBOUND}    protocol: mcp\n",
}


def files(page):
    """Each example of a file of Cordon's, with its first key."""
    texts = [block.text for block in manual.blocks(page) if block.language == "yaml"]
    keyed = ((re.search(r"^\w+", text, re.MULTILINE)[0], text) for text in texts)
    return [(key, text) for key, text in keyed if key != "scrape_configs"]  # see test_metrics.py


@pytest.mark.parametrize("page", filter(files, PAGES))
def test_a_pages_files_are_accepted(cordon, page, tmp_path):
    root = cordon.write(cordon.home / "dev-ca.crt", Authority(tmp_path).file.read_bytes())
    cordon.env["TRACKER_TOKEN"] = cordon.env["OPENAI_API_KEY"] = "a-made-up-key"
    for key, text in files(page):
        if key in SETTINGS:
            cordon.write(cordon.config / "node.yaml", text.replace("/etc/corp/root.pem", str(root)))
            cordon.sh("true")
        elif key == "description":
            cordon.write(cordon.config / "providers/ours.yaml", text)
            cordon("provider", "add", "ours", "--type", "ours", "--from-env", "TRACKER_TOKEN")
        elif "\nagent:" in f"\n{text}":
            cordon.write(cordon.config / "agents/mine.yaml", text)
            cordon.sh("true", "--agent", "mine")
        else:
            whole = AROUND[key] + textwrap.indent(text, "    ") if key in AROUND else text
            cordon("policy", "check", cordon.write("example.yaml", whole))
