"""Providers: their commands, what rests on disk, and what reaches sandboxes."""

import base64
import json
import os
import secrets
import signal
import subprocess
from contextlib import closing

import pytest

from harness.cordon import eventually, is_alive
from harness.servers import HOST, GitSite, Site

MACHINE = "host.cordon.internal"


def new_secret():
    return "sk-" + secrets.token_urlsafe(30)


class Api(Site):
    """Notes each request's Authorization."""

    class handler(Site.handler):
        def do_GET(self):
            self.server.seen.append(self.headers["Authorization"])
            self.send_response(204)
            self.end_headers()


@pytest.fixture
def api(cleanup, tmp_path):
    server = cleanup.enter_context(closing(Api(tmp_path)))
    server.seen = []
    server.host = f"{MACHINE}:{server.port}"
    server.call = f'curl -sSf -H "Authorization: Bearer $KEY" http://{server.host}/'
    return server


def add(cordon, name, secret, *flags, variable="KEY", **options):
    flags = [*flags, "--from-env", variable]
    return cordon("provider", "add", name, *flags, env={variable: secret}, **options)


def refusal(cordon, *args, **options):
    first = 2 if args[0] == "provider" else 1
    result = cordon(*args[:first], "--json", *args[first:], code=125, **options)
    return json.loads(result.out or result.err)["error"]


def files_holding(cordon, secret):
    files = (path for path in (cordon.root / "cordon").rglob("*") if path.is_file())
    return [path.name for path in files if secret.encode() in path.read_bytes()]


def revisions(cordon, name):
    sandbox = cordon.inspect(name)
    assert sandbox["enforced"]["status"] == "loaded"
    return sandbox["policy"]["provider_revision"], sandbox["enforced"]["provider_revision"]


# Adding


def test_the_secret_reaches_the_server_and_only_the_database(cordon, api):
    secret = new_secret()
    shown = add(cordon, "api", secret, "--host", api.host).out
    shown += cordon.sh(f"{api.call}; env", "--provider", "api", "--name", "job").out
    assert api.seen == [f"Bearer {secret}"]
    assert "\nKEY=sk-" in shown
    for command in ("provider list", "inspect job", "receipts job", "audit job", "policy show job"):
        shown += cordon(*command.split()).out + cordon(*command.split(), "--json").out
    assert secret not in shown
    assert files_holding(cordon, secret) == ["cordon.db"]
    assert (cordon.state / "cordon.db").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    "form",
    [
        *("{}", "{}\n", "{}\r\n", "\ufeff  {} \n\n", "KEY={}\n", "KEY = {}  # until May\n"),
        '\ufeff# KEY=of-last-year\r\nOTHER=1\r\nexport\tKEY="{}" # "new"!\r\n',
        'KEY="{}" # not "old"\n',
    ],
)
def test_a_secret_as_people_supply_it(cordon, api, form):
    given = new_secret(), new_secret()
    flags = ["provider", "add", "api", "--host", api.host, "--as", "KEY"]
    cordon(*flags, "--from-stdin", input=form.format(given[0]).encode())
    cordon.sh(api.call, "--provider", "api")
    vault = cordon.write(cordon.outside / "vault", form.format(given[1]).encode())
    cordon(*flags, "--from-command", f"cat {vault}")
    cordon.sh(api.call, "--provider", "api")
    assert api.seen == [f"Bearer {secret}" for secret in given]


def test_a_secret_that_only_resembles_an_env_file_is_kept_whole(cordon, api):
    given = ["key=abcdefgh", "abcd #efgh", "'abcdefgh", "ABCD_EF=", "ABC_DE=="]
    for secret in given:
        add(cordon, "api", secret, "--host", api.host)
        cordon.sh(api.call, "--provider", "api")
    several = "secrets: [{variables: [KEY]}, {variables: [OTHER], optional: true}]"
    cordon.write(cordon.config / "providers/two.yaml", several)
    more = ["abcd #efgh", "abcd' #efgh", "abcdefgh\n"]
    for secret in more:
        add(cordon, "two", secret, "--type", "two", "--host", api.host)
        cordon.sh(api.call, "--provider", "two")
    assert api.seen == [f"Bearer {secret.strip()}" for secret in [*given, *more]]


def test_a_typed_secret_is_not_shown(cordon, api, terminal):
    secret = new_secret()
    flags = ["--host", api.host, "--as", "KEY", "--from-stdin"]
    typing = terminal(cordon.program, "provider", "add", "api", *flags)
    typing.expect("not shown")
    typing.type(secret + "\n")
    typing.expect("added api")
    assert secret.encode() not in typing.screen
    cordon.sh(api.call, "--provider", "api")
    assert api.seen == [f"Bearer {secret}"]


def test_bad_secrets_are_refused_unquoted(cordon):
    secret = new_secret()
    flags = ["provider", "add", "api", "--host", HOST]
    for supplied, cause in [
        (b"", "empty"),
        (b" \r\n", "empty"),
        (f"{secret}\nlogin: ada\n".encode(), "more than one line"),
        (secret.encode("utf-16"), "UTF-8"),
        (f"{secret}\x1b[0m".encode(), "printable"),
        (secret.encode() * 500, ""),
        (b"short", ""),
        (f'"{secret}"\n'.encode(), "quotation marks"),
        (b"API_TOKEN=\n", "missing"),
        (f"export OTHER_KEY={secret}\n".encode(), "API_TOKEN is missing"),
        (f'API_TOKEN="{secret}\nmore"\n'.encode(), "more than one line"),
        (f"API_TOKEN={secret}\n".encode() * 2, "twice"),
    ]:
        error = refusal(cordon, *flags, "--from-stdin", input=supplied)
        assert error["code"] == "secret_invalid" and cause in error["message"]
        assert secret not in str(error)
    for words, code in [
        ([secret], "usage"),
        (["--from-stdin", secret], "usage"),
        ([f"--key={secret}"], "usage"),
        (["--from-env", secret], "provider_invalid"),
        (["--from-env", "ghp_" + secret[3:13].replace("-", "")], "secret_unavailable"),
        (["--from-command", f"echo {secret}; exit 3"], "secret_unavailable"),
        (["--from-command", "yes"], "secret_unavailable"),
        (["--from-stdin", "--url", f"https://ada:{secret}@{HOST}"], "provider_invalid"),
    ]:
        error = refusal(cordon, *flags, *words)
        assert error["code"] == code and secret[3:13].replace("-", "") not in str(error)
    assert cordon("provider", "list", "--json").json() == []


def test_bad_definitions(cordon):
    add(cordon, "taken", new_secret(), "--host", HOST)
    for words, code in [
        ("new", "provider_invalid"),
        ("new --type antropic", "provider_type_unknown"),
        ("new --type ../policy", "provider_type_unknown"),
        ("new --type gateway", "provider_invalid"),
        (f"new --type gateway --url http://{HOST}", "provider_invalid"),
        (f"new --host https://{HOST}", "provider_invalid"),
        (f"new --host {HOST}:0", "provider_invalid"),
        (f"new --host {HOST} --as PATH", "provider_invalid"),
        (f"new --host {HOST} --as SSL_CERT_FILE", "provider_invalid"),
        ("new --type openai --as OPENAI_BASE_URL", "provider_invalid"),
        ("new --type aws", "provider_invalid"),
        (f"a/b --host {HOST}", "name_invalid"),
        ("taken --host other.example.test", "provider_exists"),
    ]:
        flags = ["provider", "add", *words.split(), "--from-env", "KEY"]
        assert refusal(cordon, *flags, env={"KEY": new_secret()})["code"] == code, words
    assert refusal(cordon, "provider", "rm", "new")["code"] == "provider_unknown"


def test_no_old_secret_stays_on_disk(cordon):
    old, new = new_secret() * 200, new_secret()  # the first overflows a page
    add(cordon, "api", old, "--host", HOST)
    assert files_holding(cordon, old[:43]) == ["cordon.db"]
    add(cordon, "api", new)
    assert files_holding(cordon, old[:43]) == []
    assert files_holding(cordon, new) == ["cordon.db"]
    cordon("provider", "rm", "api")
    assert files_holding(cordon, new) == []


# Attaching


def test_only_attached_and_enabled_providers(cordon, api):
    add(cordon, "api", new_secret(), "--host", api.host)
    cordon.sh('test -z "$KEY"')
    cordon.sh(api.call, *cordon.policy("providers: [api]"))
    cordon.write("cordon.yaml", "providers: [api]")
    assert "providers" in cordon.sh('test -z "$KEY"').err
    assert refusal(cordon, "run", "--provider", "apy", "true")["code"] == "provider_unknown"
    cordon("provider", "disable", "api")
    assert refusal(cordon, "run", "--provider", "api", "true")["code"] == "provider_disabled"
    assert len(api.seen) == 1


def test_the_digest_does_not_depend_on_the_secret(cordon):
    def policy():
        return cordon("policy", "compile", "--provider", "gh", "--json")

    add(cordon, "gh", new_secret(), "--type", "github")
    first = policy()
    assert "GITHUB_TOKEN" in first.json()["providers"]["gh"]["variables"]
    add(cordon, "gh", new_secret())
    assert policy().stdout == first.stdout


def test_the_real_secret_is_not_passed_in_silently(cordon):
    secret = new_secret()
    env = {"KEY": secret}
    add(cordon, "api", secret, "--host", HOST)
    cordon.detach("job", "--provider", "api")
    for words in [
        ["run", "--provider", "api", "--env", "KEY", "true"],
        ["run", "--env", f"HEADER=Bearer {secret}", "true"],
        ["run", "echo", secret],
        ["exec", "--env", "KEY", "job", "true"],
    ]:
        error = refusal(cordon, *words, env=env)
        assert error["code"] == "secret_exposed" and secret not in str(error)
    meant = cordon.sh('echo "$KEY"', "--env", "KEY", env=env)
    assert meant.out == secret + "\n" and "real secret of the provider api" in meant.err


def memory_holds(pid, secret):
    found = False
    with open(f"/proc/{pid}/maps") as maps, open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for line in maps:
            start, end = (int(address, 16) for address in line.split()[0].split("-"))
            if line.split()[1].startswith("rw") and end - start < 64 << 20:  # not a shadow map
                found |= secret.encode() in os.pread(memory.fileno(), end - start, start)
    return found


@pytest.mark.skipif(os.getuid() != 0, reason="only root can read a supervisor's memory")
def test_a_supervisor_has_only_its_own_secrets(cordon):
    own, other = new_secret(), new_secret()
    add(cordon, "own", own, "--host", HOST)
    add(cordon, "other", other, "--host", HOST)
    cordon.detach("job", "--provider", "own")
    supervisor = cordon.inspect("job")["supervisor_pid"]
    assert memory_holds(supervisor, own) and not memory_holds(supervisor, other)


def test_two_providers_of_one_type(cordon):
    add(cordon, "home", new_secret(), "--type", "openai", variable="HOME_KEY")
    add(cordon, "work", new_secret(), "--type", "openai", variable="OPENAI_API_KEY")
    both = ["--provider", "work", "--provider", "home"]
    result = cordon.sh('test "$HOME_KEY" != "$OPENAI_API_KEY" -a -n "$HOME_KEY"', *both)
    assert "OPENAI_API_KEY is for the provider work" in result.err
    add(cordon, "home", new_secret(), variable="OPENAI_API_KEY")
    assert refusal(cordon, "run", *both, "true")["code"] == "provider_conflict"


# Changes


def test_changes_reach_a_running_sandbox(cordon, api):
    first, second = new_secret(), new_secret()
    add(cordon, "api", first, "--host", api.host)
    add(cordon, "other", new_secret(), "--host", HOST, variable="OTHER")
    cordon.detach("job", "--provider", "api")
    cordon.detach("bystander", "--provider", "other")
    assert cordon.succeeds("job", api.call) and revisions(cordon, "job") == (1, 1)

    add(cordon, "api", second, "--host", api.host)
    assert cordon.succeeds("job", api.call) and revisions(cordon, "job") == (2, 2)
    cordon("provider", "disable", "api")
    assert not cordon.succeeds("job", api.call) and revisions(cordon, "job") == (3, 3)
    cordon("provider", "enable", "api")
    assert cordon.succeeds("job", api.call) and revisions(cordon, "job") == (4, 4)
    cordon("provider", "rm", "api")
    assert not cordon.succeeds("job", api.call) and revisions(cordon, "job") == (5, 5)

    assert api.seen == [f"Bearer {secret}" for secret in (first, second, second)]
    assert revisions(cordon, "bystander") == (1, 1)
    receipts = cordon("receipts", "job", "--json").json()
    assert [receipt["provider_revision"] for receipt in receipts] == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("tunnel", [False, True])
def test_what_only_a_provider_allowed_closes_with_it(cordon, api, tunnel):
    options = json.dumps({"allow_uninspected_credentials": tunnel})
    text = f"secrets: [{{variables: [KEY]}}]\nhost_options: {options}"
    cordon.write(cordon.config / "providers/mine.yaml", text)
    add(cordon, "api", new_secret(), "--type", "mine", "--host", api.host)
    cordon.detach("job", "--provider", "api")
    cordon.detach("allowed", "--provider", "api", "--allow", api.host)
    keyless = f"curl -sS --fail-with-body http://{api.host}/"
    for change, is_open in [("disable", False), ("enable", True), ("rm", False)]:
        cordon("provider", change, "api")
        assert cordon.succeeds("job", keyless) == is_open
        assert cordon.succeeds("allowed", keyless)
    assert len(api.seen) == 4
    if not tunnel:
        said = cordon.exec("job", f"{keyless} || true").out
        assert "has been removed" in said and "enable" not in said


def test_a_reused_name_does_not_lend_its_secret_to_the_old_hosts(cordon, api):
    add(cordon, "api", new_secret(), "--host", api.host)
    cordon.detach("job", "--provider", "api")
    assert cordon.succeeds("job", api.call)
    cordon("provider", "rm", "api")
    add(cordon, "api", new_secret(), "--host", HOST)
    assert not cordon.succeeds("job", api.call)
    cordon("stop", "job")
    assert refusal(cordon, "start", "job")["code"] == "provider_changed"
    assert len(api.seen) == 1


def test_a_change_waits_for_the_supervisor_and_outlives_the_node(cordon, api):
    secret = new_secret()
    add(cordon, "api", new_secret(), "--host", api.host)
    cordon.detach("job", "--provider", "api")
    supervisor, node = cordon.inspect("job")["supervisor_pid"], cordon.node_pid()

    os.kill(supervisor, signal.SIGSTOP)
    change = cordon.start("provider", "disable", "api")
    eventually(lambda: not cordon("provider", "list", "--json").json()[0]["enabled"], "the change")
    assert cordon("ps", "--json").json()[0]["enforced"]["status"] == "pending"
    assert change.poll() is None
    os.kill(supervisor, signal.SIGCONT)
    cordon.finish(change)

    os.kill(node, signal.SIGKILL)
    eventually(lambda: not is_alive(node), "the node to die")
    assert "stays disabled" in add(cordon, "api", secret).out
    cordon("provider", "enable", "api")
    assert cordon.succeeds("job", api.call) and revisions(cordon, "job") == (4, 4)
    assert api.seen == [f"Bearer {secret}"]


def test_start_uses_the_present_secret_and_the_same_placeholder(cordon, api):
    secret = new_secret()
    add(cordon, "api", new_secret(), "--host", api.host)
    placeholder = cordon.sh(f'{api.call}; echo "$KEY"', "--provider", "api", "--name", "job").out
    add(cordon, "api", secret)
    assert cordon("start", "--attach", "job").out == placeholder
    assert api.seen[1] == f"Bearer {secret}" and revisions(cordon, "job") == (2, 2)
    cordon("provider", "disable", "api")
    assert refusal(cordon, "start", "job")["code"] == "provider_disabled"


# Types


def test_each_built_in_type_compiles(cordon):
    for name in ("anthropic", "openai", "github", "gitlab"):
        add(cordon, name, new_secret(), "--type", name, variable=f"{name}_key")
        script = f'test "$(env | grep -cF "${name}_key")" -ge 2'
        cordon.sh(script, "--provider", name)


def test_a_gateway(cordon, api):
    secret = new_secret()
    add(cordon, "llm", secret, "--type", "gateway", "--url", f"http://localhost:{api.port}/v1/")
    script = """
        curl -sSf -H "Authorization: Bearer $OPENAI_API_KEY" "$OPENAI_BASE_URL/models"
        curl -sSf -H "Authorization: Bearer $ANTHROPIC_AUTH_TOKEN" "$ANTHROPIC_BASE_URL/v1/models"
    """
    cordon.sh(script, "--provider", "llm")
    assert api.seen == [f"Bearer {secret}"] * 2
    assert [path for _, path in api.requests] == ["/v1/models"] * 2


def test_aws(cordon, api):
    first, second = "AKIA" + "A" * 16, "ASIA" + "B" * 16
    flags = ["provider", "add", "aws", "--type", "aws"]
    env = {"AWS_ACCESS_KEY_ID": first, "AWS_SECRET_ACCESS_KEY": new_secret()}
    error = refusal(cordon, *flags, "--from-stdin", input=f"AWS_ACCESS_KEY_ID={first}".encode())
    assert "AWS_SECRET_ACCESS_KEY is missing" in error["message"]
    cordon(*flags, "--url", f"http://{api.host}", "--from-env", "AWS_ACCESS_KEY_ID", env=env)
    cordon.detach("job", "--provider", "aws")
    call = """
        test -z "$AWS_SESSION_TOKEN"
        curl -sSf --aws-sigv4 aws:amz:us-east-1:s3 -u "$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY" \
            "$AWS_ENDPOINT_URL_S3/bucket"
    """
    cordon.exec("job", call)
    exported = f"export AWS_ACCESS_KEY_ID={second}\r\nexport AWS_SECRET_ACCESS_KEY='{new_secret()}'"
    exported += f"\r\nexport AWS_SESSION_TOKEN={new_secret()}\r\nexport AWS_REGION=x\r\n"
    cordon("provider", "add", "aws", "--from-stdin", input=exported.encode())
    cordon.exec("job", call)
    assert f"Credential={first}/" in api.seen[0]
    assert f"Credential={second}/" in api.seen[1] and "x-amz-security-token" in api.seen[1]


def test_a_type_of_ones_own(cordon, api):
    file = cordon.config / "providers/mine.yaml"
    flags = ["provider", "add", "api", "--type", "mine", "--from-stdin"]
    text = f"secrets: [{{variables: [KEY]}}]\nendpoints:\n- host: {MACHINE}\n  port: {api.port}\n"
    cordon.write(file, text + "  acess: read-only\n")
    error = refusal(cordon, *flags)
    assert (error["file"], error["line"]) == (str(file), 5)

    cordon.write(file, text + "  access: read-only\n")
    cordon(*flags, input=new_secret().encode())
    cordon.write(file, text)  # what was added stays as it was
    cordon.sh(f"{api.call}; ! {api.call} -d x", "--provider", "api")
    assert len(api.requests) == 1


def statuses(cordon, api, requests, *flags):
    call = 'curl -so /dev/null -w "%{http_code} " -H "Authorization: $KEY"'
    script = "; ".join(f"{call} -X {one.replace(' ', f' http://{api.host}')}" for one in requests)
    return cordon.sh(script, "--provider", "api", *flags).out.split()


def test_the_path_of_a_url_binds_the_key(cordon, api):
    add(cordon, "api", new_secret(), "--url", f"http://{api.host}/a/v1")
    requests = ["GET /a/v1", "GET /a/v1/x", "GET /b/admin", "GET /a/v1x"]
    for flags in [], ["--allow", api.host]:
        assert statuses(cordon, api, requests, *flags) == ["204", "204", "403", "403"]


def test_another_host_gets_the_types_restrictions(cordon, api):
    file = cordon.config / "providers/mine.yaml"
    text = "secrets: [{variables: [KEY]}]\nendpoints:\n"
    text += "- {host: a.example.test, port: 443, path: /v1/**, access: read-only}\n"
    cordon.write(file, text)
    requests = ["GET /v1/a/x", "DELETE /v1/a/x", "GET /v2", "GET /v1/b"]
    for where, last in [(f"--host={api.host}", "204"), (f"--url=http://{api.host}/v1/a", "403")]:
        add(cordon, "api", new_secret(), "--type", "mine", where)
        assert statuses(cordon, api, requests) == ["204", "403", "403", last]
        cordon("provider", "rm", "api")
    flags = ["provider", "add", "api", "--type", "mine", "--from-stdin"]
    assert "outside" in refusal(cordon, *flags, "--url", f"https://{HOST}/v2")["message"]
    cordon.write(file, text + "- {host: b.example.test, port: 443}\n")
    assert "several hosts" in refusal(cordon, *flags, "--host", HOST)["message"]


class Forge(GitSite):
    """Git over HTTP, for whoever has `password`."""

    class handler(GitSite.handler):
        def do_GET(self):
            given = base64.b64decode(self.headers.get("Authorization", "Basic ").split(" ")[1])
            if given.partition(b":")[2] == self.server.password:
                return super().do_GET()
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="forge"')
            self.send_header("Content-Length", "0")
            return self.end_headers()

        do_POST = do_GET


@pytest.mark.parametrize("forge", ["github", "gitlab"])
def test_git_needs_no_set_up(cordon, cleanup, certificate, tmp_path, forge):
    secret = new_secret()
    subprocess.run(["git", "init", "-q", "--bare", "-bmain", tmp_path / "repo.git"], check=True)
    server = cleanup.enter_context(closing(Forge(tmp_path, certificate=certificate)))
    server.password = secret.encode()
    authority = cordon.write(cordon.outside / "ca.pem", certificate.file.read_bytes())
    settings = {"hosts": {HOST: "127.0.0.1"}, "extra_ca_certs": [str(authority)]}
    cordon.write(cordon.config / "node.yaml", json.dumps(settings))
    add(cordon, "forge", secret, "--type", forge, "--url", f"https://{HOST}:{server.port}")
    script = f"""
        git push -q https://{HOST}:{server.port}/repo.git main
        git clone -q git@{HOST}:repo.git /tmp/copy
        cat /tmp/copy/README
    """
    assert cordon.sh(script, "--provider", "forge").out == "hello\n"
