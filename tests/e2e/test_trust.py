"""Whom a sandbox trusts, whom Cordon trusts for it, the way out through a proxy, and pins."""

import base64
import ctypes
import json
import os
import shutil
from contextlib import closing
from pathlib import Path
from subprocess import PIPE

import pytest

from harness.authority import Authority, configure, inspect
from harness.cordon import Cordon, eventually, read_line
from harness.servers import HOST, free_port, is_listening

BUNDLE = Path("/etc/ssl/certs/ca-certificates.crt")
CURL_CANNOT_CONNECT, CURL_UNTRUSTED = 7, 60
FAR = "far.example.test"  # which only the proxy can look up
PASSWORD = "hush-7c1f"


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("corp"))


@pytest.fixture
def site(website, authority):
    return website(certificate=authority.issue())


def allow(server, host=HOST):
    return ["--allow", f"{host}:{server.port}"]


def curl(server, host=HOST):
    return f"curl -sS https://{host}:{server.port}/hello"


# Inside


def test_a_sandbox_that_terminates_nothing_is_given_nothing(cordon, site):
    configure(cordon)
    script = "env; ls -a /; cat /proc/self/mountinfo"
    assert "cordon-trust" not in cordon.sh(script, *allow(site)).out
    assert "cordon-trust" in cordon.sh(script, *inspect(cordon, site.port)).out


def test_each_sandbox_has_its_own_authority_and_none_has_a_key(cordon):
    flags = inspect(cordon, 443)
    seen = {cordon.sh('cat "$NODE_EXTRA_CA_CERTS"', *flags).out for _ in range(5)}
    assert len(seen) == 5
    assert all(text.count("-----BEGIN") == text.count("BEGIN CERTIFICATE") == 1 for text in seen)

    cordon.detach("box", *flags)
    places = "/.cordon-trust /tmp ~ . /proc/[0-9]*/environ"
    search = f"grep -rlas 'PRIVATE[ ]KEY' {places} || true"
    assert cordon.exec("box", search).out == ""
    assert cordon.host(f"grep -rlas 'PRIVATE[ ]KEY' {cordon.state} || true").out == ""
    assert cordon.exec("box", f"printf 'PRIVATE %s' KEY >/tmp/key; {search}").out == "/tmp/key\n"


def test_the_bundle_has_the_hosts_roots_and_cannot_be_changed(cordon, authority):
    configure(cordon, authority)
    cordon.detach("box", *inspect(cordon, 443))
    added = cordon.exec("box", 'cat "$NODE_EXTRA_CA_CERTS"').out
    assert added.startswith(authority.file.read_text())
    for path in (BUNDLE, '"$SSL_CERT_FILE"'):
        for change in ("echo >>{}", "rm -f {}", "chmod 666 {}", "mv {} /tmp/x", "ln {} /tmp/y"):
            assert not cordon.succeeds("box", change.format(path))
        assert cordon.exec("box", f"cat {path}").out == f"{BUNDLE.read_text()}\n{added}"
    assert not cordon.succeeds("box", "touch /.cordon-trust/new")
    assert cordon.succeeds("box", 'cp "$SSL_CERT_FILE" /tmp/own; echo >>/tmp/own; rm /tmp/own')


def test_the_systems_bundle_can_be_read_where_init_judges_reads(cordon, authority):
    configure(cordon, authority)
    cordon.write("private", "x")
    flags = cordon.policy("filesystem_policy: {deny: [./private]}")
    cordon.sh(f'cmp {BUNDLE} "$SSL_CERT_FILE"; ! cat private', *flags)


def end_the_day(supervisor):
    """Makes the supervisor's one timer go off now."""
    libc, pidfd_getfd = ctypes.CDLL(None), 438
    (timer,) = (x for x in Path(f"/proc/{supervisor}/fd").iterdir() if "timerfd" in os.readlink(x))
    left = (timer.parents[1] / "fdinfo" / timer.name).read_text().split("it_value: (")[1]
    assert 86000 < int(left.split(",")[0]) <= 86400
    process = os.pidfd_open(supervisor)
    copy = libc.syscall(pidfd_getfd, process, int(timer.name), 0)
    assert libc.timerfd_settime(copy, 0, (ctypes.c_long * 4)(0, 0, 0, 1), None) == 0
    os.close(copy)
    os.close(process)


@pytest.mark.skipif(os.getuid() != 0, reason="only root can reach a supervisor's timer")
def test_the_authority_is_renewed_under_its_readers(cordon, site, authority):
    configure(cordon, authority)
    cordon.detach("box", *inspect(cordon, site.port))
    cordon.exec("box", f"cp {BUNDLE} /tmp/old")
    script = f"exec 3<{BUNDLE}; echo open; read go; cmp /tmp/old - <&3"
    reader = cordon.start("exec", "box", "--", "sh", "-c", script, stdin=PIPE)
    assert read_line(reader) == "open\n"
    for _ in range(2):
        cordon.exec("box", f"cp {BUNDLE} /tmp/last; cp /.cordon-trust/cacerts /tmp/keystore")
        end_the_day(cordon.inspect("box")["supervisor_pid"])
        same = "cmp /tmp/keystore /.cordon-trust/cacerts"
        eventually(lambda same=same: not cordon.succeeds("box", same), "new files")
        cordon.exec("box", f'! cmp -s /tmp/last {BUNDLE} && cmp {BUNDLE} "$SSL_CERT_FILE"')
    reader.stdin.write(b"\n")
    reader.stdin.flush()
    cordon.finish(reader)
    for roots in (BUNDLE, "/tmp/old"):
        assert cordon.exec("box", f"{curl(site)} --cacert {roots}").out == "hello\n"
    through_init = "for n in $(seq 40); do touch /proc/1/fd/$n/new && exit 1; done; true"
    cordon.exec("box", through_init)


def test_extra_authorities_reach_tunnels_and_follow_the_file(cordon, site, authority, tmp_path):
    configure(cordon)
    cordon.sh(curl(site), *allow(site), code=CURL_UNTRUSTED)
    configure(cordon, authority)
    for _ in range(3):
        assert cordon.sh(curl(site), *allow(site)).out == "hello\n"
    configure(cordon, Authority(tmp_path))
    cordon.sh(curl(site), *allow(site), code=CURL_UNTRUSTED)


def test_the_callers_variables_count_unless_the_file_speaks(cordon, site, authority):
    env = {"SSL_CERT_FILE": str(cordon.write(cordon.outside / "ca", authority.file.read_bytes()))}
    configure(cordon)
    assert cordon.sh(curl(site), *allow(site), env=env).out == "hello\n"
    cordon.sh(curl(site), *allow(site), code=CURL_UNTRUSTED)
    assert "SSL_CERT_FILE is ignored" in cordon.sh("true", env={"SSL_CERT_FILE": "/absent"}).err
    assert "cordon-trust" not in cordon.sh("ls -a /", env={"SSL_CERT_FILE": str(BUNDLE)}).out
    configure(cordon, extra_ca_certs=[])
    cordon.sh(curl(site), *allow(site), env=env, code=CURL_UNTRUSTED)


def test_a_bad_certificate_file_stops_the_launch(cordon):
    configure(cordon, extra_ca_certs=["corp.pem"])
    assert "node.yaml:1:" in cordon.sh("true", code=125).err
    cordon.write(cordon.config / "corp.pem", "# ours\n-----BEGIN CERTIFICATE-----\nMII!\n")
    assert "corp.pem:3:4" in cordon.sh("true", code=125).err


# Upstream


@pytest.mark.parametrize("fault", ["issuer", "expired", "mismatch"])
def test_an_upstream_that_fails_verification_gets_no_request(
    cordon, website, site, authority, tmp_path, fault
):
    certificate = {
        "issuer": lambda: Authority(tmp_path).issue(),
        "expired": lambda: authority.issue(days=-1),
        "mismatch": lambda: authority.issue("other.example.test"),
    }[fault]()
    bad = website(certificate=certificate)
    configure(cordon, authority)
    assert cordon.sh(curl(site), *inspect(cordon, site.port)).out == "hello\n"
    answer = cordon.sh(curl(bad) + " -w '%{http_code}'", *inspect(cordon, bad.port)).out
    assert answer.endswith("502") and "upstream_untrusted" in answer and fault in answer
    assert bad.connections > 0 and bad.requests == []


# Where each distribution keeps a root, $CA, whose hashed name is $HASH.
LAYOUTS = {
    "debian": """
        mount -t tmpfs none /usr/share/ca-certificates
        cp $CA /usr/share/ca-certificates/corp.crt
        ln -s /usr/share/ca-certificates/corp.crt /etc/ssl/certs/$HASH.0
        touch /etc/ssl/certs/ca-certificates.crt
    """,
    "fedora": """
        mkdir -p /etc/pki/ca-trust/extracted/pem /etc/pki/ca-trust/source/anchors
        cp $CA /etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem
    """,
    "arch": """
        mkdir -p /etc/ca-certificates/extracted /etc/ca-certificates/trust-source/anchors
        cp $CA /etc/ca-certificates/extracted/tls-ca-bundle.pem
        ln -s ../../ca-certificates/extracted/tls-ca-bundle.pem /etc/ssl/certs/ca-certificates.crt
    """,
}
STORES = {
    "debian": [BUNDLE],
    "fedora": [
        "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
        "/etc/pki/ca-trust/source/anchors/bundle.pem",
    ],
    "arch": [BUNDLE, "/etc/ca-certificates/trust-source/anchors/bundle.pem"],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_hosts_roots_are_found_on(cordon, website, site, authority, tmp_path, layout):
    if cordon.account.credentials.get("user") or os.getuid() != 0:
        pytest.skip("only root can give a node an /etc of its own")
    configure(cordon)
    stranger = website(certificate=Authority(tmp_path).issue())
    fetches = [f"{curl(site)} --cacert {store}" for store in STORES[layout]]
    script = f"""
        CA={authority.file} HASH=$(openssl x509 -noout -hash -in {authority.file})
        mount -t tmpfs -o mode=755 none /etc
        mkdir -p /etc/ssl/certs
        touch /etc/hosts /etc/resolv.conf /etc/nsswitch.conf
        {LAYOUTS[layout]}
        cordon run {" ".join(inspect(cordon, site.port))} -- sh -ec '{"; ".join(fetches)}'
        cordon run {" ".join(inspect(cordon, stranger.port))} -- {curl(stranger)}
    """
    answers = cordon.command(["unshare", "-m", "sh", "-ec", script]).out
    assert answers.startswith("hello\n" * len(fetches)) and "upstream_untrusted" in answers


# Through a proxy


@pytest.fixture
def proxy(stage, account, low_ports):
    """tinyproxy, with a password and an /etc/hosts of its own. Gives its port."""
    with closing(Cordon(stage, account)) as place:
        port = free_port()
        place.write("hosts", f"127.0.0.1 {FAR}\n")
        place.write("conf", f"Port {port}\nListen 127.0.0.1\nBasicAuth ada {PASSWORD}\n")
        script = "mount --bind hosts /etc/hosts && exec tinyproxy -d -c conf >log"
        place.spawn(["unshare", "-rm", "sh", "-c", script])
        eventually(lambda: is_listening(port), "tinyproxy")
        yield port


@pytest.fixture
def far(website, authority):
    return website(certificate=authority.issue(FAR))


def url(proxy, password=PASSWORD):
    return f"http://ada:{password}@127.0.0.1:{proxy}"


@pytest.mark.parametrize("kind", ["tunnel", "inspected"])
def test_connections_go_through_the_proxy(cordon, proxy, far, authority, kind):
    flags = allow(far, FAR) if kind == "tunnel" else inspect(cordon, far.port, FAR)
    fetch = curl(far, FAR) + " -f || echo failed"
    for setting, outcome in [
        (url(proxy), "hello\n"),
        (url(proxy, "wrong"), "failed\n"),
        ({"url": url(proxy), "no_proxy": ["example.test"]}, "failed\n"),
        ("none", "failed\n"),
    ]:
        configure(cordon, authority, upstream_proxy=setting)
        assert cordon.sh(fetch, *flags).out == outcome
    assert len(far.requests) == 1


def test_pinned_names_and_the_machine_go_direct(cordon, website):
    plain = website()
    configure(cordon, upstream_proxy=f"127.0.0.1:{free_port()}")
    for host in (HOST, "host.cordon.internal"):
        assert (
            cordon.sh(f"curl -sS {host}:{plain.port}/hello", *allow(plain, host)).out == "hello\n"
        )


def test_the_proxy_comes_from_each_caller_and_is_kept_nowhere(cordon, proxy, far, authority):
    configure(cordon, authority)
    env = {"HTTPS_PROXY": url(proxy)}
    cordon.sh("exec sleep 300", "-d", "--name", "box", *allow(far, FAR), env=env)
    shown = cordon.exec("box", f"{curl(far, FAR)}; env").out
    assert shown.startswith("hello\n")
    shown += json.dumps([cordon.inspect("box"), cordon.audit("box")])
    stored = b"".join(path.read_bytes() for path in cordon.state.rglob("*") if path.is_file())
    for secret in (PASSWORD.encode(), base64.b64encode(f"ada:{PASSWORD}".encode())):
        assert secret not in stored + shown.encode()

    for variables, works in [({}, False), (env, True)]:
        cordon("stop", "box")
        cordon("start", "box", env=variables)
        assert (cordon.exec("box", curl(far, FAR), code=None).code == 0) == works


def test_a_wildcard_needs_its_addresses_checked_by_someone(cordon, proxy, far, authority):
    flags = allow(far, "*.example.test")
    configure(cordon, authority, upstream_proxy=url(proxy))
    assert cordon.sh(curl(far, FAR), "--name", "box", *flags, code=None).code != 0
    assert "cannot look up" in json.dumps(cordon.audit("box"))
    configure(cordon, authority, upstream_proxy={"url": url(proxy), "checks_addresses": True})
    assert cordon.sh(curl(far, FAR), *flags).out == "hello\n"


def test_a_proxy_that_fails_is_explained_and_not_bypassed(cordon, proxy):
    configure(cordon)
    for value, code in [
        (url(proxy, "wrong"), "proxy_refused"),
        (f"127.0.0.1:{free_port()}", "proxy_failed"),
        ("socks5://127.0.0.1:1", "proxy_invalid"),
    ]:
        assert code in cordon.sh(f"curl -sS {FAR}", "--allow", FAR, env={"http_proxy": value}).out


# Pinned programs


@pytest.fixture
def pinned(cordon, website):
    """A sandbox in which only the project's `tool`, a copy of bash, may reach the server."""
    server = website()
    configure(cordon)
    tool = cordon.write("tool", Path(shutil.which("bash")).read_bytes(), 0o755)
    rule = {"endpoints": [{"host": HOST, "port": server.port}], "binaries": [{"path": str(tool)}]}
    cordon.detach("box", *cordon.policy(json.dumps({"network_policies": {"mine": rule}})))
    return f"curl -sS {HOST}:{server.port}/hello"


@pytest.mark.parametrize("change", ["echo >>tool", "cp tool new; echo >>new; mv new tool"])
def test_a_program_that_changes_is_refused(cordon, pinned, change):
    use = f"./tool -c '{pinned}; exit $?'"
    assert cordon.exec("box", f"cp tool first; {use}").out == "hello\n"
    cordon.exec("box", f"{change}; {use}", code=CURL_CANNOT_CONNECT)
    assert "has changed since its first use" in json.dumps(cordon.audit("box"))
    assert cordon.exec("box", f"mv first tool; touch tool; {use}").out == "hello\n"


def test_neither_size_nor_times_disguise_a_change(cordon, pinned):
    use = f"./tool -c '{pinned}; exit $?'"
    assert cordon.exec("box", use).out == "hello\n"
    tool = cordon.project / "tool"
    before = tool.stat()
    tool.write_bytes(tool.read_bytes().replace(b"GNU bash", b"GNU bosh"))
    os.utime(tool, ns=(before.st_atime_ns, before.st_mtime_ns))
    cordon.exec("box", use, code=CURL_CANNOT_CONNECT)


def test_a_running_program_outlives_its_upgrade(cordon, pinned):
    script = f"{pinned}; cp tool new; echo >>new; mv new tool; {pinned}; exit $?"
    assert cordon.exec("box", f"./tool -c '{script}'").out == "hello\n" * 2
