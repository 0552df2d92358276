"""go-spiffe reads what the node issues, and calls a listener with its own and a federated SVID."""

import json
import shutil
from pathlib import Path

import pytest

from harness.sdks import fetch
from harness.servers import free_port
from harness.services import SANDBOXES, start_service

GO_SPIFFE = "github.com/spiffe/go-spiffe/v2@v2.9.0"


@pytest.fixture(scope="session")
def client(stage):
    source = shutil.copytree(Path(__file__).parent / "spiffe", stage / "spiffe")
    for words in (["mod", "init", "client"], ["get", GO_SPIFFE], ["build", "-mod=mod"]):
        fetch("env", "-C", source, "go", *words)
    return source / "client"


def test_go_spiffe_validates_the_nodes_tokens(cordon, client):
    cordon.host("cordon identity bundle > bundle")
    token = cordon("identity", "issue", "alice", "--jwt", "--audience", "b").out.strip()
    validate = [client, "token", "openshell.local", "bundle", token]
    assert (
        cordon.command([*validate, SANDBOXES + "b"]).out == "spiffe://openshell.local/client/alice"
    )
    assert "audience" in cordon.command([*validate, SANDBOXES + "c"], code=1).err


def test_go_spiffe_calls_from_this_trust_domain_and_from_another_node(cordon, client, remote):
    remote.write(remote.config / "node.yaml", "identity: {prefix: spiffe://example.org/box}")
    theirs = remote("identity", "issue", "bob", "--json").json()
    for member in ("certificate", "key", "bundle"):
        cordon.write(member, theirs[member])
    bundle = cordon.command([client, "bundle", "example.org", "bundle"]).out
    cordon.write(cordon.config / "org.json", bundle)
    cordon.write(cordon.config / "node.yaml", "identity: {federate: {example.org: org.json}}")
    port = free_port()
    start_service(
        cordon, *cordon.policy(f"services: {{api: {{port: 8080, listen: '127.0.0.1:{port}'}}}}")
    )
    cordon.host("cordon identity bundle > ours; cordon identity issue alice --out .")

    def call(svid, key, server="b", **options):
        words = ["call", "ours", svid, key, SANDBOXES + server, f"https://127.0.0.1:{port}/"]
        return cordon.command([client, *words], **options)

    assert "spiffe://openshell.local/client/alice" in call("svid.pem", "svid_key.pem").out
    assert theirs["id"] in dict(json.loads(call("certificate", "key").out)["headers"]).values()
    assert "unexpected ID" in call("svid.pem", "svid_key.pem", "c", code=1).err
