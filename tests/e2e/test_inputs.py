"""The files that people write, and requests to the API: other spellings, slips and excesses."""

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path

import pytest

DENY = "filesystem_policy:\n  deny:\n    - ./.env\n    - ./keys\n"
TYPE = "secrets:\n  - variables: [KEY]\nendpoints:\n  - {host: api.example.test, port: 443}\n"
COMPILE = ("policy", "compile", "--json")
ADD = ("provider", "add", "api", "--json", "--type", "mine", "--from-command", "echo made-up-key")
ISSUE = ("identity", "issue", "ada", "--out", "ada")


@dataclass
class Kind:
    place: str
    text: str
    command: tuple[str, ...]
    shows: str  # what the command prints only if the file was read

    def path(self, cordon):
        return cordon.root / self.place

    def read(self, cordon, code=0):
        result = cordon(*self.command, code=code)
        return result.out + result.err


FOUND = {
    "project": Kind("home/project/cordon.yaml", DENY, COMPILE, '/.env"'),
    "workspace": Kind("cordon/config/policy.yaml", DENY, COMPILE, '/.env"'),
    "agent": Kind("cordon/config/agents/mine.yaml", DENY, (*COMPILE, "--agent", "mine"), '/.env"'),
    "provider": Kind("cordon/config/providers/mine.yaml", TYPE, ADD, '"variables":["KEY"]'),
    "node": Kind(
        "cordon/config/node.yaml",
        "identity:\n  prefix: spiffe://corp.example/agents/\n",
        ISSUE,
        "spiffe://corp.example/client/ada",
    ),
}
NAMED = Kind("home/project/mine.yaml", DENY, (*COMPILE, "--policy", "mine.yaml"), '/.env"')
KINDS = {**FOUND, "named": NAMED}


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_a_file_as_windows_saves_it(cordon, kind):
    cordon.write(kind.path(cordon), ("\ufeff" + kind.text.replace("\n", " \r\n")).encode())
    assert kind.shows in kind.read(cordon)


@pytest.mark.parametrize("kind", FOUND.values(), ids=FOUND)
def test_a_file_that_was_meant_to_be_there_is_not_passed_over(cordon, kind):
    path = kind.path(cordon)
    for other in (path.with_suffix(".yml"), path.with_name(path.name.capitalize())):
        cordon.write(other, kind.text)
        assert f"{other} would be ignored" in kind.read(cordon, code=125)
        other.unlink()
    path.symlink_to(cordon.outside / "dotfiles.yaml")
    assert f"{path} is a link that leads nowhere" in kind.read(cordon, code=125)

    cordon.write(cordon.outside / "dotfiles.yaml", kind.text)
    cordon.write(path.with_suffix(".yml"), "- another program's\n")
    assert kind.shows in kind.read(cordon)


def test_a_config_directory_that_leads_nowhere(cordon):
    cordon.account.mkdir(cordon.config.parent)
    cordon.config.symlink_to(cordon.outside / "dotfiles")
    assert "leads nowhere" in cordon.sh("true", code=125).err
    cordon.account.mkdir(cordon.outside / "dotfiles")
    cordon.sh("true")


@pytest.mark.parametrize(
    "paths",
    [
        "[./.env ./keys]",
        "[./.env; ~/keys]",
        "\n    - ./.env, ./keys",
        "\n    - ./.env,/keys",
        "\n    - ./.env,\n    - ./keys",
        "\n    - ./.env\n      - ./keys",
        "\n    - ./.env\n      ./keys",
    ],
)
def test_paths_that_run_together_are_refused(cordon, paths):
    cordon.write(".env", "secret")
    cordon.write("cordon.yaml", f"filesystem_policy:\n  deny: {paths}\n")
    refused = cordon.sh("cat .env", code=125)
    assert re.search(r"cordon.yaml:\d:\d+: .* would be read as one path", refused.err)
    assert refused.out == ""


def test_a_path_may_have_spaces_and_commas(cordon):
    names = ["my keys", "a, b - c", "odd,"]
    for name in [*names, "open"]:
        cordon.write(name, name)
    listed = "    - ./my keys\n    - ./a, b - c\n    - './odd,'\n"
    cordon.write("cordon.yaml", f"filesystem_policy:\n  deny:\n{listed}")
    assert cordon("run", "--", "cat", *names, "open", code=1).out == "open"


@pytest.mark.parametrize("subject", ["command: “touch *”", "tool: ‘WebFetch’"])  # noqa: RUF001
def test_a_rule_in_curly_quotes_is_refused(cordon, subject):
    cordon.write("cordon.yaml", f"rules:\n  - deny:\n      {subject}\n")
    assert "curly quotation mark" in cordon.sh("true", code=125).err
    cordon.write("cordon.yaml", cordon.read("cordon.yaml").encode("ascii", "ignore"))
    cordon.sh("true")


def test_several_tools_in_one_rule_get_a_notice(cordon):
    cordon.write("cordon.yaml", "rules:\n  - deny:\n      tool: WebFetch, WebSearch\n")
    assert "write a rule for each" in cordon.sh("true").err
    cordon.write("cordon.yaml", "rules:\n  - deny:\n      tool: WebFetch\n")
    assert cordon.sh("true").err == ""


def test_a_drivers_option_keeps_its_leading_zeros(cordon):
    heard = cordon.outside / "heard"
    driver = cordon.write(cordon.outside / "driver", f"#!/bin/sh\nhead -n 1 > {heard}\n", 0o755)
    entry = f"{{command: [{driver}], options: {{account: 007, none: 0, size: 70}}}}"
    cordon.write(cordon.config / "node.yaml", f"drivers: {{lab: {entry}}}\n")
    assert "driver_failed" in cordon(*COMPILE, "--on", "lab", code=125).out
    assert '{"account":"007","none":0,"size":70}' in heard.read_text()


# Too much


def laughs(first):
    levels = (f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 10)}]" for n in range(12))
    return "\n".join([f"a0: &a0 {first}", *levels])


# The text, and the cause that is given.
EXCESSES = [
    ("[" * 200_000, "nested more than 32 deep"),
    ("{a: " * 50_000, "nested more than 32 deep"),
    ("- " * 100_000, "nested more than 32 deep"),
    ("a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(5000)), "32 deep"),
    (laughs("[]"), "aliases written out"),
    (laughs("x" * 100_000), "aliases written out"),
    ("a: &a [*a]", "no value before it has that name"),
    ("".join(f"%TAG !t{n}! x\n" for n in range(10_000)) + "---\n", "%TAG is not accepted"),
    ("".join(f"k{n}: 1\n" for n in range(20_000)), "unknown key `k0`"),
]
TOO_LARGE = r"larger than \d+ .iB|at most 1024 KiB"


def assert_spared(cordon, node):
    """By the processor's time, which a busy machine does not stretch."""
    assert cordon.node_pid() == node
    ticks = Path(f"/proc/{node}/stat").read_text().rpartition(") ")[2].split()[11:13]
    assert sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK") < 10
    peak_kib = int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{node}/status").read_text())[1])
    assert cordon.is_sanitized() or peak_kib < 160 << 10


@pytest.fixture
def node(cordon):
    cordon("node", "start")
    return cordon.node_pid()


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_an_excessive_file_is_refused_at_little_cost(cordon, node, kind):
    path = kind.path(cordon)
    for text, cause in EXCESSES:
        cordon.write(path, text.encode())
        assert cause in kind.read(cordon, code=125)
    os.truncate(path, 64 << 30)
    assert re.search(TOO_LARGE, kind.read(cordon, code=125))
    cordon.write(path, kind.text)
    assert kind.shows in kind.read(cordon)
    assert_spared(cordon, node)


def test_braces_count_towards_a_policys_size(cordon, node):
    def check(copies, **options):
        rule = "{method: GET, path: '/" + "x" * 900 + "{a,b}" * 6 + "'}"
        rules = f"[&rule {rule}{', *rule' * copies}]"
        endpoint = f"{{host: a.example.test, port: 443, access: full, deny_rules: {rules}}}"
        cordon.write("cordon.yaml", f"network_policies: {{api: {{endpoints: [{endpoint}]}}}}")
        return cordon.sh("true", **options)

    assert "braces and aliases written out" in check(14_000, code=125).err
    check(100)
    assert_spared(cordon, node)


def endpoints(count, more=""):
    listed = ",".join(f"{{host: a{n}.test,port: 1{more}}}" for n in range(count))
    return f"endpoints: [{listed}]"


def copied(copies, rule):
    aliases = ",".join(f"r{n}: *a" for n in range(copies))
    return f"network_policies: {{a: &a {{{rule}}}, {aliases}}}"


def test_the_most_values_that_a_policy_may_have_cost_little(cordon, node):
    rule = endpoints(100, ",access: read-write")  # with its id, 704 keys and values
    cordon.write("p.yaml", copied(567, rule))
    cordon("policy", "check", "p.yaml")
    cordon.write("p.yaml", copied(568, rule))
    assert "more than 400000 keys and values" in cordon("policy", "check", "p.yaml", code=1).err
    assert_spared(cordon, node)


def test_a_policys_files_share_its_limits(cordon, node):
    flags = cordon.policy(copied(500, endpoints(100)))
    cordon(*COMPILE, *flags)
    assert "with the policy's other files" in cordon(*COMPILE, *flags * 32, code=125).out
    inner = cordon.write("a/b/cordon.yaml", Path(flags[1]).read_text())
    cordon(*COMPILE, cwd=inner.parent)
    cordon.write("a/cordon.yaml", inner.read_text())
    assert "with the policy's other files" in cordon(*COMPILE, cwd=inner.parent, code=125).out
    assert_spared(cordon, node)


def test_ten_thousand_rules_of_the_long_form_fit(cordon):
    rule = (
        "{name: r, binaries: [{path: /usr/bin/curl}, {path: /usr/bin/git}], endpoints: [{host: "
        "h%d.example.test, port: 443, protocol: rest, enforcement: enforce, access: read-only}]}"
    )
    rules = "".join(f"  r{n}: {rule % n}\n" for n in range(10_000))
    cordon.write(cordon.config / "policy.yaml", f"network_policies:\n{rules}")
    cordon.sh("true")


def test_escapes_count_towards_a_policys_size(cordon, node):
    def check(byte, **options):
        rules = ",".join(f"{{path: /{n}{byte * 300}}}" for n in range(100))
        endpoint = f"{{host: a.test, port: 1, access: full, deny_rules: [{rules}]}}"
        cordon.write("p.yaml", copied(200, f"endpoints: [{endpoint}]"))
        return cordon("policy", "check", "p.yaml", **options)

    check("x")
    assert "larger than 16 MiB" in check("^", code=1).err
    assert_spared(cordon, node)


def test_middlewares_are_not_compared_with_tunnels_without_end(cordon, node):
    def check(selectors, **options):
        hosts = ",".join(f'"*b{n}.test"' for n in range(selectors))
        middleware = f"{{middleware: openshell/regex, endpoints: {{include: [{hosts}]}}}}"
        tunnels = f"network_policies: {{a: {{{endpoints(10_000, ',tls: skip')}}}}}"
        cordon.write("cordon.yaml", f"network_middlewares: {{m: {middleware}}}\n{tunnels}")
        return cordon(*COMPILE, **options)

    check(25)
    assert "too many hosts to compare" in check(100_000, code=125).out
    assert_spared(cordon, node)


def test_every_port_under_a_lock_in_any_order(cordon, node):
    def allow(ports):
        return f"network_policies: {{a: {{endpoints: [{{host: a.test, ports: {list(ports)}}}]}}}}"

    odd = range(65535, 0, -2)
    cordon.write(cordon.config / "policy.yaml", f"locked: [network_policies]\n{allow(odd)}")
    cordon(*COMPILE, *cordon.policy(allow(odd)))
    refused = cordon(*COMPILE, *cordon.policy(allow([*odd, 40_000])), code=125)
    assert "a.test:40000" in refused.out
    assert_spared(cordon, node)


def send(cordon, body):
    socket = cordon.sockets / "node.sock"
    curl = ["curl", "-sS", "--unix-socket", socket, "--data-binary", "@-"]
    return cordon.command([*curl, "http://cordon/v1/policy/compile"], input=body.encode()).json()


def test_an_excessive_request_is_refused_at_little_cost(cordon, node):
    for body, code in [
        (" " * (33 << 20), "request_too_large"),
        ("[" + "{}," * (10 << 20) + "{}]", "request_too_large"),
        ('{"allow": [' + "1," * (15 << 20) + "1]}", "request_too_large"),
        ("[" * 100_000, "bad_request"),
        ('{"a":' * 100_000, "bad_request"),
    ]:
        assert send(cordon, body)["error"]["code"] == code

    def compile_policy(text):
        place = {"workdir": str(cordon.project), "home": str(cordon.home), "command": ["true"]}
        return send(cordon, json.dumps({**place, "policies": [{"file": "/p", "text": text}]}))

    for text, cause in [*EXCESSES, ("#" * (5 << 20), "larger than 4 MiB")]:
        assert cause in compile_policy(text)["error"]["message"]
    assert "/.env" in compile_policy(DENY)["text"]
    assert_spared(cordon, node)


def test_long_arguments_that_are_not_text_still_fit_a_request(cordon):
    words = [b"\xff" * 100_000] * 15
    assert (
        cordon("run", "--", "sh", "-c", 'printf %s "$@" | wc -c', "sh", *words).out == "1500000\n"
    )
