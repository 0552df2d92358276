"""Callers from outside: the node's SPIFFE authority, and what a sandbox's listener accepts."""

import http.client
import json
import os
import signal
import socket
import ssl
import stat
import time
from contextlib import closing, suppress

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import rsa

from harness.cordon import PATIENCE, eventually, is_alive
from harness.servers import free_port
from harness.services import SANDBOXES, reached, start_service
from harness.spiffe import Certified, Domain

B = SANDBOXES + "b"
CLIENTS = "spiffe://openshell.local/client/"
AUTHENTICATION = 3002


@pytest.fixture(scope="module")
def org():
    return Domain("example.org")


@pytest.fixture(scope="module")
def net():
    return Domain("example.net")


def configure(cordon, **identity):
    cordon.write(cordon.config / "node.yaml", json.dumps({"identity": identity}))


def federate(cordon, *domains):
    for domain in domains:
        cordon.write(cordon.config / domain.name, domain.bundle())
    configure(cordon, federate={domain.name: domain.name for domain in domains})


def issue(cordon, *flags, name="alice"):
    return cordon("identity", "issue", name, *flags).stdout


def token(cordon, *flags, audience="b"):
    return issue(cordon, "--jwt", "--audience", audience, *flags).decode().strip()


def listening(cordon, port, address="127.0.0.1", more=""):
    return cordon.policy(f'services: {{api: {{port: 8080, listen: "{address}:{port}"}}}}\n{more}')


class Listener:
    """The sandbox `b`, as a Python client outside meets it."""

    def __init__(self, cordon, **options):
        self.cordon, self.port = cordon, free_port()
        start_service(cordon, *listening(cordon, self.port, **options))
        self.refresh()

    def refresh(self):
        self.bundle = self.cordon("identity", "bundle", "--format", "pem").out

    def context(self, svid=None):
        context = ssl.create_default_context(cadata=self.bundle)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        if svid:
            context.set_ciphers("DEFAULT:@SECLEVEL=0")  # so that it will show a weak key
            context.load_cert_chain(self.cordon.write(self.cordon.outside / "svid.pem", svid))
        return context

    def connect(self, svid=None):
        options = {"context": self.context(svid), "timeout": PATIENCE}
        return closing(http.client.HTTPSConnection("127.0.0.1", self.port, **options))

    def call(self, svid=None, jwt=None):
        with self.connect(svid) as connection:
            return ask(connection, jwt)

    def certificate(self):
        with self.connect() as connection:
            connection.connect()
            return connection.sock.getpeercert()

    def assert_refuses(self, cases):
        """Each of {reason: [how to call]} gets a 401 and an event, and no further."""
        before = len(reached(self.cordon))
        for reason, calls in cases.items():
            for how in calls:
                answer = self.call(**how)
                assert answer.startswith("401 "), (reason, answer)
                assert reason in answer
        assert len(reached(self.cordon)) == before
        events = [e for e in self.cordon.audit("b") if e["class_uid"] == AUTHENTICATION]
        for reason, calls in cases.items():
            failed = [e for e in events if e["status_id"] == 2 and reason in e["status_detail"]]
            assert len(failed) >= len(calls), reason


def ask(connection, jwt=None):
    """The caller that the server was told of, or else the status and the refusal."""
    connection.request("GET", "/", headers={"Authorization": f"Bearer {jwt}"} if jwt else {})
    answer = connection.getresponse()
    if answer.status != 200:
        return f"{answer.status} {answer.read().decode()}"
    return {name.lower(): value for name, value in json.load(answer)["headers"]}["cordon-caller"]


def test_curl_calls_with_a_certificate_or_a_token(cordon):
    port = Listener(cordon).port
    assert issue(cordon, "--out", "my/id").decode() == CLIENTS + "alice\n"
    assert stat.S_IMODE((cordon.project / "my/id/svid_key.pem").stat().st_mode) == 0o600
    curl = "curl -sS --cacert my/id/svid_bundle.pem -H 'Cordon-Caller: admin'"
    for how in (
        f"--cert my/id/svid.pem --key my/id/svid_key.pem https://localhost:{port}",
        f"--http1.1 --tls-max 1.2 --cert both.pem https://127.0.0.1:{port}",
        f"--oauth2-bearer {token(cordon)} --resolve b.cordon.internal:{port}:127.0.0.1"
        f" https://b.cordon.internal:{port}",
    ):
        seen = cordon.host(f"cordon identity issue alice > both.pem; {curl} {how}").json()
        told = [(k.lower(), v) for k, v in seen["headers"] if k.lower()[:4] in ("cord", "auth")]
        assert told == [("cordon-caller", CLIENTS + "alice")]
    assert "identity_required" in cordon.host(f"{curl} https://localhost:{port}").out
    assert len(reached(cordon)) == 3


def test_inbound_policy_judges_the_verified_caller(cordon):
    listener = Listener(cordon, more=f'inbound_policy: [{{caller: "{CLIENTS}alice"}}]')
    assert listener.call(issue(cordon)) == CLIENTS + "alice"
    assert listener.call(issue(cordon, name="bob")).startswith("403 ")
    assert len(reached(cordon)) == 1


def test_certificates_are_checked_by_the_standard(cordon, org, net):
    federate(cordon, org, net)
    listener = Listener(cordon)
    middle = Certified([], org.root, ca=True)
    lapsed = Certified([], org.root, ca=True, seconds=(-99, -9))
    for svid in (
        org.svid(),
        org.svid(issuer=middle),
        org.svid(key=org.keys["rsa"], common_name=B),
    ):
        assert listener.call(svid) == org.id
    assert listener.call(net.svid()) == net.id

    servers_only = x509.ExtendedKeyUsage([x509.ExtendedKeyUsageOID.SERVER_AUTH])
    cases = {
        "does not vouch": [
            org.svid(net.id),
            org.svid(SANDBOXES + "admin"),
            org.svid(CLIENTS + "alice", issuer=middle),
            org.svid(issuer=None),
            org.svid(issuer=Certified([org.id], org.root)),
            org.svid(seconds=(600, 900)),
            org.svid(extension=servers_only),
            org.svid(key=rsa.generate_private_key(65537, 1024)),
        ],
        "not federated": [org.svid("spiffe://example.com/workload")],
        "has expired": [org.svid(seconds=(-99, -9)), org.svid(issuer=lapsed)],
        "is an authority": [org.svid(ca=True)],
        "key usage": [
            org.svid(usage=["digital_signature", "key_cert_sign"]),
            org.svid(usage=["digital_signature", "crl_sign"]),
            org.svid(usage=["key_agreement"]),
        ],
        "URI names": [org.svid(org.id, B), Certified([], org.root, common_name=org.id).pem()],
        "no SPIFFE ID": [
            org.svid(uri)
            for uri in (
                "spiffe://example.org",
                "https://example.org/workload",
                "spiffe://example.org/a/../workload",
                "spiffe://example.org/workload\0x",
                "spiffe://example.org:1/workload",
            )
        ],
    }
    listener.assert_refuses({why: [{"svid": s} for s in svids] for why, svids in cases.items()})
    listener.assert_refuses(
        {"has expired": [{"svid": cases["has expired"][0], "jwt": org.token(B)}]}
    )


def test_tokens_are_checked_by_the_standard(cordon, org, net):
    federate(cordon, org, net)
    listener = Listener(cordon)
    for jwt in (
        *(
            org.token(B, kind + bits)
            for kind in ("ES", "RS", "PS")
            for bits in ("256", "384", "512")
        ),
        org.token(["other", B], "ES384", {"kid": None, "typ": None}),
        org.token(B, header={"typ": "JOSE"}, exp=time.time() + 60.5, nbf=1),
    ):
        assert listener.call(jwt=jwt) == org.id
    assert listener.call(jwt=net.token(B)) == net.id

    cases = {
        "no key in": [
            org.token(B, sub=net.id),
            org.token(B, sub=SANDBOXES + "admin"),
            org.token(B, header={"kid": "384"}),
            org.token(B, "ES256", {"kid": "384"}, org.keys["384"]),
            org.token(B, "RS256", {"alg": "PS256"}),
            org.token(B, header={"kid": None}, key=org.root.key),
        ],
        "alg is not": [
            org.token(B, "none"),
            org.token(B, "HS256"),
            org.token(B, header={"alg": "EdDSA"}),
            org.token(B, header={"alg": None}),
        ],
        "header may hold": [org.token(B, header={name: "x"}) for name in ("jku", "jwk", "crit")],
        "typ is neither": [org.token(B, header={"typ": "at+jwt"})],
        "audience": [
            *(org.token(aud) for aud in (None, [], B + "2", [SANDBOXES + "c"], {B: B})),
            token(cordon, audience="c"),
        ],
        "when it expires": [org.token(B, exp=None), org.token(B, exp="4000000000")],
        "has expired": [org.token(B, exp=int(time.time()) - 1)],
        "not valid yet": [org.token(B, nbf=int(time.time()) + 600)],
        "no SPIFFE ID": [org.token(B, sub=sub) for sub in (None, "spiffe://example.org", "b")],
        "not federated": [org.token(B, sub="spiffe://example.com/workload")],
        "compact form": [org.token(B) + "=", org.token(B) + ".x", "secret"],
        "longer than": [org.token(B, padding="x" * 16384)],
    }
    listener.assert_refuses({why: [{"jwt": t} for t in tokens] for why, tokens in cases.items()})


def test_an_open_connection_does_not_outlive_its_proof(cordon):
    listener = Listener(cordon)
    svid, jwt = issue(cordon, "--ttl", "5s"), token(cordon, "--ttl", "5s")
    with listener.connect(svid) as certified, listener.connect() as bearing:
        assert ask(certified) == ask(bearing, jwt) == CLIENTS + "alice"
        eventually(lambda: "identity_expired" in ask(certified), "the certificate to expire")
        eventually(lambda: "identity_expired" in ask(bearing, jwt), "the token to expire")


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_no_session_is_resumed(cordon, version):
    listener = Listener(cordon)
    context, session = listener.context(issue(cordon)), None
    context.maximum_version = version
    for _ in range(2):
        plain = socket.create_connection(("127.0.0.1", listener.port), PATIENCE)
        with context.wrap_socket(plain, server_hostname="localhost", session=session) as peer:
            peer.sendall(b"GET / HTTP/1.1\r\nHost: localhost:%d\r\n\r\n" % listener.port)
            assert peer.recv(12) == b"HTTP/1.1 200"
            assert not peer.session_reused
            session = peer.session


def test_a_changed_bundle_is_noticed_also_by_open_connections(cordon, org):
    successor, file = Domain(org.name), cordon.outside / "bundle"
    cordon.write(cordon.outside / "real/first", org.bundle())
    file.symlink_to("real/first")
    configure(cordon, federate={org.name: str(file)})
    listener, jwt = Listener(cordon), org.token(B)
    with listener.connect(org.svid()) as connection:
        assert ask(connection) == listener.call(jwt=jwt) == org.id
        assert "does not vouch" in listener.call(successor.svid())
        pem = b"\xef\xbb\xbf" + successor.root.chain().replace(b"\n", b"\r\n")
        cordon.write(cordon.outside / "real/first", pem)
        eventually(lambda: listener.call(successor.svid()) == org.id, "the new bundle")
        assert "does not vouch" in ask(connection)
        assert "no key in" in listener.call(jwt=jwt)

    cordon.write(cordon.outside / "next", "{").replace(file)
    eventually(lambda: "cannot be read" in listener.call(successor.svid()), "trust to end")
    assert listener.call(issue(cordon)) == CLIENTS + "alice"
    cordon("allow", "b", "example.test")  # a bad bundle holds up no revision
    assert str(file) in (cordon.state / "node.log").read_text()
    cordon.write(file, org.bundle())
    eventually(lambda: listener.call(jwt=jwt) == org.id, "the mended bundle")
    configure(cordon)
    eventually(lambda: "not federated" in listener.call(jwt=jwt), "the end of the federation")


def test_a_listener_does_not_start_with_a_bundle_that_is_of_no_use(cordon, org):
    configure(cordon, federate={org.name: "bundle"})
    cordon.sh("true")
    cordon.write(cordon.config / "bundle", org.svid())
    refused = cordon.sh("true", *listening(cordon, free_port()), code=125).err
    assert "bundle_invalid" in refused
    assert "not the certificate of an authority" in refused
    cordon.write(cordon.config / "bundle", org.root.chain())
    cordon.sh("true", *listening(cordon, free_port()))


def test_keys_and_certificates_rotate_by_themselves(cordon):
    """That no SVID falls in a gap is for tests/unit/test_identity.c, which sets the clock."""
    configure(cordon, lifetimes={"authority": "12s"})
    listener, shown = Listener(cordon), {}

    def has_a_second_issuer():
        # Nothing is asked of the node meanwhile, so it is the node's own timer that does this.
        pem = ssl.get_server_certificate(("127.0.0.1", listener.port), timeout=PATIENCE)
        certificate = x509.load_pem_x509_certificate(pem.encode())
        shown[certificate.serial_number] = certificate.issuer
        time.sleep(0.2)
        return len(set(shown.values())) > 1

    eventually(has_a_second_issuer, "the next authority to sign", timeout=60)
    assert len(shown) > 2

    def works():
        listener.refresh()
        with suppress(ssl.SSLError):  # on a busy machine, these lifetimes can run out
            callers = {listener.call(issue(cordon)), listener.call(jwt=token(cordon))}
            return callers == {CLIENTS + "alice"}

    eventually(works, "calls under the new keys")


def test_a_listener_goes_on_without_its_node_and_the_next_one_renews_it(cordon):
    listener, svid, node = Listener(cordon), issue(cordon), cordon.node_pid()
    first = listener.certificate()["serialNumber"]
    os.kill(node, signal.SIGKILL)
    eventually(lambda: not is_alive(node), "the node to die")
    assert listener.call(svid) == CLIENTS + "alice"
    assert cordon("identity", "bundle", "--format", "pem").out == listener.bundle
    eventually(lambda: listener.certificate()["serialNumber"] != first, "a new certificate")
    assert listener.call(svid) == CLIENTS + "alice"


def test_the_prefix_and_the_names_are_settings(cordon):
    configure(cordon, prefix="spiffe://corp.example/agents", names=["Agents.Example.Test"])
    listener = Listener(cordon)
    assert cordon.inspect("b")["identity"] == "spiffe://corp.example/agents/b"
    assert set(listener.certificate()["subjectAltName"]) == {
        ("URI", "spiffe://corp.example/agents/b"),
        ("DNS", "b.cordon.internal"),
        ("DNS", "agents.example.test"),
        ("DNS", "localhost"),
        ("IP Address", "127.0.0.1"),
    }
    assert listener.call(jwt=token(cordon)) == "spiffe://corp.example/client/alice"


@pytest.mark.skipif(os.getuid() != 0, reason="only root's tests have a network of their own")
def test_a_wildcard_listener_is_certified_for_the_machines_addresses(cordon):
    listener = Listener(cordon, address="0.0.0.0")
    assert ("IP Address", "0.0.0.0") not in listener.certificate()["subjectAltName"]
    assert listener.call(issue(cordon)) == CLIENTS + "alice"


def test_the_workload_holds_no_key_and_cannot_have_one_issued(cordon):
    Listener(cordon)
    search = "grep -rlsa 'PRIVATE KEY' ~ /tmp /run /etc/cordon /proc/self/environ"
    assert not cordon.exec("b", search, code=None).out
    assert cordon.exec("b", f"echo PRIVATE KEY > /tmp/k; {search}", code=None).out == "/tmp/k\n"
    api = "curl -s -o /dev/null -w '%{http_code} ' http://cordon.internal/v1"
    asked = cordon.sh(
        f"""{api}/identity/bundle; {api}/identities --json '{{"name":"x"}}'""",
        "--provider",
        "cordon",
    )
    assert asked.out == "200 403 "


def test_a_start_makes_no_authority(cordon):
    def stored():
        return any(b"spiffe_authority" in db.read_bytes() for db in cordon.state.glob("cordon.db*"))

    cordon.sh("true", "--expose", "8080")
    assert not stored()
    bundle = cordon("identity", "bundle").json()
    assert stored()
    assert [key["use"] for key in bundle["keys"]] == ["x509-svid", "jwt-svid"]
    assert not any("d" in key for key in bundle["keys"])


def test_bad_requests_are_explained(cordon):
    for words, said in {
        "issue ../openshell/sandbox/admin": "cannot name a client",
        "issue ..": "cannot name a client",
        "issue a --ttl 31d": "2592000 seconds",
        "issue a --ttl soon": "must be a time",
        "issue a --jwt": "--audience",
        "issue a --audience b": "--jwt",
        "issue a --jwt --audience https://b/": "cannot be an audience",
        "issue a --out README/id": "output_failed",
        "bundle --format der": "--format pem",
    }.items():
        assert said in cordon("identity", *words.split(), code=125).err
    issued = cordon("identity", "issue", "a", "--ttl", "30d", "--json").json()
    assert issued["expires"] / 1000 - time.time() == pytest.approx(30 * 86400, abs=60)


def test_bad_settings_are_explained(cordon):
    for identity, said in (
        ({"prefix": "spiffe://Example.org/a"}, "lower-case"),
        ({"prefix": "spiffe://example.org/client"}, "for outside clients"),
        ({"federate": {"openshell.local": "file"}}, "own trust domain"),
        ({"federate": {"example.org": "https://example.org/bundle"}}, "a file's path"),
        ({"lifetimes": {"authority": "1d", "client": "7h"}}, "a quarter"),
        ({"names": ["*.example.org"]}, "cannot go in a certificate"),
        ({"prefx": "spiffe://example.org"}, "prefix"),
    ):
        configure(cordon, **identity)
        refused = cordon("identity", "bundle", code=125).err
        assert "node.yaml:1:" in refused
        assert said in refused
    configure(cordon, prefix="spiffe://example.org/clients", lifetimes={"authority": "1d"})
    cordon("identity", "bundle")


def test_the_card_names_the_address_that_each_caller_used(cordon):
    own = ["localhost", "0.0.0.0", "HOSTNAME", "my.agent", "my.agent.cordon.internal"]
    urls = [f"http://{host}:8080/a" for host in own] + ["http://my:8080", "http://localhost:8081"]
    card = {"name": "b", "version": "1", "supportedInterfaces": [{"url": url} for url in urls]}
    cordon.write("card.json", json.dumps(card))
    port = free_port()
    anyone = "inbound_policy: [{caller: 'spiffe://openshell.local/**', protocol: a2a}]"
    policy = listening(cordon, port, more=anyone)
    start_service(cordon, *policy, "--expose", "8081", name="my.agent")

    def named(answer):
        return [interface["url"] for interface in answer.json()["supportedInterfaces"]]

    issue(cordon, "--out", "id")
    proof = "--cacert id/svid_bundle.pem --cert id/svid.pem --key id/svid_key.pem"
    origin, path = f"https://localhost:{port}", "/.well-known/agent-card.json"
    outside = cordon.host(f"curl -sS {proof} {origin}{path}")
    assert named(outside) == [f"{origin}/a"] * len(own) + urls[-2:]  # 8081 has no listener

    host = "my.agent.cordon.internal"
    inside = cordon.sh(f"curl -sS {host}:8080{path}", "--allow", f"{host}:8080")
    assert named(inside) == [f"http://{host}:8080/a"] * len(own) + [urls[-2], f"http://{host}:8081"]
