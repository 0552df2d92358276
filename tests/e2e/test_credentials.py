"""Secrets go into requests and come out of replies, through the built programs."""

import base64
import json
import secrets
import threading
from contextlib import closing
from urllib.parse import parse_qs, unquote, urlsplit

import pytest

from harness.authority import Authority, configure, inspect
from harness.cordon import eventually, read_line
from harness.mirror import Mirror
from harness.servers import HOST, free_port
from harness.services import start_service

CURL = 'curl -sS -H "Authorization: Bearer $KEY"'
PLAIN = "sk-" + secrets.token_urlsafe(30)
AWKWARD = 'a/b+c&d="e\\' + secrets.token_hex(12)
PROVIDER = ["--provider", "api"]


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture(scope="session")
def issued(authority):
    return authority.issue()


@pytest.fixture
def mirror(cordon, cleanup, tmp_path, authority, issued):
    """mirror() starts a server at HOST."""
    configure(cordon, authority)

    def start(certificate=issued):
        server = cleanup.enter_context(closing(Mirror(tmp_path, certificate=certificate)))
        server.url = f"https://{HOST}:{server.port}"
        return server

    return start


def provide(cordon, server, secret=PLAIN):
    flags = ["--host", f"{HOST}:{server.port}", "--from-env", "KEY"]
    cordon("provider", "add", "api", *flags, env={"KEY": secret})
    return server


def lines(cordon, script, *flags):
    """The placeholder, and then what the script printed."""
    return cordon.sh(f'echo "$KEY"; {script}', *PROVIDER, *flags).out.splitlines()


def test_the_secret_goes_into_headers_basic_auth_path_and_query(cordon, mirror):
    api = provide(cordon, mirror(), AWKWARD)
    script = f'{CURL} "{api.url}/a/$KEY?k=$KEY"; echo; curl -sS -u "me:$KEY" {api.url}'
    placeholder, bearer, basic = lines(cordon, script)

    first, second = api.seen
    target = urlsplit(first["path"])
    assert first["headers"]["Authorization"] == f"Bearer {AWKWARD}"
    assert [unquote(part) for part in target.path.split("/")] == ["", "a", AWKWARD]
    assert parse_qs(target.query) == {"k": [AWKWARD]}
    assert base64.b64decode(second["headers"]["Authorization"][6:]).decode() == f"me:{AWKWARD}"
    assert bearer == f"Bearer {placeholder}"
    assert base64.b64decode(basic[6:]).decode() == f"me:{placeholder}"


@pytest.mark.parametrize("version", ["--http1.1", "--http2"])
@pytest.mark.parametrize("secret", [PLAIN, AWKWARD], ids=["plain", "awkward"])
def test_an_echo_comes_back_as_the_placeholder(cordon, mirror, secret, version):
    api = provide(cordon, mirror(), secret)
    paths = ["plain", "gzip", "deflate", "chunks", "json"]
    each = f"{CURL} {version} --compressed -D /dev/stderr {api.url}/$path; echo"
    script = f'echo "$KEY"; for path in {" ".join(paths)}; do {each}; done'
    result = cordon.sh(script, *PROVIDER)
    placeholder, *bodies = result.out.splitlines()
    assert [body.strip('"') for body in bodies] == [f"Bearer {placeholder}"] * len(paths)
    assert result.err.lower().count(f"echo: bearer {placeholder.lower()}") == 2
    assert secret not in result.err
    assert {seen["headers"]["Authorization"] for seen in api.seen} == {f"Bearer {secret}"}
    assert {seen["headers"]["Accept-Encoding"] for seen in api.seen} == {"gzip"}


def test_a_reply_that_expands_a_thousandfold_streams(cordon, mirror):
    api = provide(cordon, mirror())
    placeholder, tail = lines(cordon, f"{CURL} {api.url}/large | tail -c +{(64 << 20) + 1}")
    assert tail == f"Bearer {placeholder}"


def test_a_reply_that_cannot_be_searched_is_withheld(cordon, mirror):
    api = provide(cordon, mirror())
    reply = cordon.sh(f"{CURL} -i {api.url}/unreadable", *PROVIDER).out
    assert " 502" in reply.splitlines()[0]
    assert "reply_unreadable" in reply
    assert PLAIN not in reply


def test_an_event_is_not_held_back(cordon, mirror, serve, issued):
    heard = threading.Event()

    def stream(peer):
        peer.recv(4096)
        peer.sendall(b"HTTP/1.1 200 OK\r\n\r\ndata: sk-\n\n")
        heard.wait(60)

    api = provide(cordon, serve(stream, certificate=issued))
    script = f"{CURL} -N https://{HOST}:{api.port} || true"
    running = cordon.start("run", *PROVIDER, "--", "sh", "-c", script)
    assert read_line(running).strip() == "data: sk-"
    heard.set()
    cordon.finish(running)


def test_a_placeholder_does_not_follow_a_redirect_elsewhere(cordon, mirror):
    api, other = provide(cordon, mirror(), AWKWARD), mirror()
    script = f"curl -sSf {other.url}; {CURL} -L -H 'To: {other.url}/' {api.url}/redirect"
    reply = cordon.sh(script, *PROVIDER, *inspect(cordon, other.port)).out
    assert "credential_misdirected" in reply
    assert len(api.seen) == 1
    assert [seen["path"] for seen in other.seen] == ["/"]


def test_a_tunnel_carries_only_the_placeholder(cordon, mirror, authority):
    provide(cordon, mirror())
    other = mirror()
    cordon.write("ca.pem", authority.file.read_bytes())
    script = f"{CURL} --cacert ca.pem {other.url}"
    placeholder, _ = lines(cordon, script, "--allow", f"{HOST}:{other.port}")
    assert other.seen[0]["headers"]["Authorization"] == f"Bearer {placeholder}"


def test_a_placeholder_from_another_sandbox_is_refused(cordon, mirror):
    api = provide(cordon, mirror())
    saved = cordon.sh(f'echo "$KEY"; {CURL} -f {api.url} > /dev/null', *PROVIDER).out.strip()
    assert "credential_unknown" in cordon.sh(f"KEY={saved}; {CURL} {api.url}", *PROVIDER).out
    assert len(api.seen) == 1


@pytest.mark.parametrize("trusted", [True, False])
def test_the_secret_goes_only_to_a_verified_server(cordon, mirror, certificate, issued, trusted):
    api = provide(cordon, mirror(issued if trusted else certificate))
    _, status = lines(cordon, f"{CURL} -o /dev/null -w '%{{http_code}}' {api.url}")
    assert (status, len(api.seen)) == (("200", 1) if trusted else ("502", 0))


@pytest.mark.parametrize("opted_in", [False, True])
def test_a_body_is_swapped_only_by_opt_in(cordon, mirror, opted_in):
    api = provide(cordon, mirror(), AWKWARD)
    policy = inspect(cordon, api.port, access="full", request_body_credential_rewrite=opted_in)
    script = f'curl -sSf --json "[\\"$KEY\\"]" {api.url}; curl -sSf -d "k=$KEY" {api.url}'
    wanted = [lines(cordon, script, *policy)[0], AWKWARD][opted_in]
    assert json.loads(api.seen[0]["body"]) == [wanted]
    assert parse_qs(api.seen[1]["body"].decode()) == {"k": [wanted]}


@pytest.mark.parametrize("locked", [False, True])
def test_a_later_layer_cannot_opt_in_for_a_locked_provider(cordon, mirror, locked):
    api = provide(cordon, mirror())
    lock = "locked: [network_policies]" * locked
    workspace = f"providers: [api]\nrules: [{{allow: {{host: '{HOST}:{api.port}'}}}}]\n{lock}"
    cordon.write(cordon.config / "policy.yaml", workspace)
    policy = inspect(cordon, api.port, access="full", request_body_credential_rewrite=True)
    cordon.sh(f'{CURL} -f -d "$KEY" {api.url}', *policy)
    (seen,) = api.seen
    assert PLAIN in str(seen["headers"])
    assert (PLAIN.encode() in seen["body"]) != locked


def test_redaction_takes_keys_out_of_a_body(cordon, mirror):
    api = mirror()
    endpoint = {"host": HOST, "port": api.port, "protocol": "rest", "access": "full"}
    middleware = {"middleware": "openshell/regex", "endpoints": {"include": [HOST]}}
    policy = {
        "network_policies": {"api": {"endpoints": [endpoint]}},
        "network_middlewares": {"redact": middleware},
    }
    script = f"curl -sSf -d 'a {PLAIN} b' {api.url}; printf '\\377' | curl -sS -d @- {api.url}"
    assert "redaction_failed" in cordon.sh(script, *cordon.policy(json.dumps(policy))).out
    assert [seen["body"] for seen in api.seen] == [b"a [REDACTED] b"]


def test_a_call_to_a_service_is_not_treated_as_the_request_before_it(cordon, mirror):
    api, port = provide(cordon, mirror()), free_port()
    service = cordon.policy(f'services: {{api: {{port: 8080, listen: "127.0.0.1:{port}"}}}}')
    start_service(cordon, *PROVIDER, *service)
    placeholder = cordon.exec("b", "printenv KEY").out.strip()
    cordon("identity", "issue", "alice", "--out", "id")
    call = (
        "curl -sS --cacert id/svid_bundle.pem --cert id/svid.pem --key id/svid_key.pem"
        f" https://localhost:{port}"
    )

    # The supervisor reuses a request's memory for about a second.
    cordon.start("exec", "b", "--", "sh", "-c", f"while {CURL} {api.url}; do sleep 0.2; done")
    eventually(lambda: api.seen, "a request with the secret")
    for _ in range(3):
        before = len(api.seen)
        eventually(lambda n=before: len(api.seen) > n, "another")
        assert PLAIN not in cordon.host(f"{call} -H 'X-Key: {placeholder}'").out
        assert PLAIN not in cordon("logs", "b").out
        assert ["range", "bytes=1-"] in [
            [name.lower(), value] for name, value in cordon.host(f"{call} -r 1-").json()["headers"]
        ]


def test_no_record_holds_the_secret(cordon, mirror):
    api = provide(cordon, mirror())
    script = f"""{CURL} "{api.url}/$KEY?k=$KEY"; {CURL} {api.url}/unreadable
        env; grep -rsh '' /proc/[0-9]*/environ /proc/[0-9]*/cmdline ~ /tmp /run -a || true"""
    result = cordon.sh(script, *PROVIDER, "--name", "job")
    shown = result.out + result.err
    for command in ("inspect", "receipts", "audit"):
        shown += cordon(command, "job", "--json").out
    assert PLAIN in api.seen[0]["path"]
    assert "/unreadable" in shown
    assert PLAIN not in shown
