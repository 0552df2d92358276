"""What a locked section keeps from flags and workloads."""

import pytest

from harness.approvals import approvals, pending, visit
from harness.cordon import eventually


def lock(cordon, section):
    cordon.write(cordon.config / "policy.yaml", f"locked: [{section}]")


def test_locked_inbound_rules_cannot_be_passed_by_a_published_port(cordon):
    lock(cordon, "network_policies")
    assert cordon("policy", "compile", "--publish", "8080", "--json").json()["publish"]
    lock(cordon, "inbound_policy")
    said = cordon("run", "--publish", "8080", "--", "true", code=125).err
    assert "rule_locked" in said and "--publish" in said
    cordon("run", "--", "true")


@pytest.mark.parametrize("rule, host", [("mine", "other"), ("provider:key", "api")])
def test_a_locked_provider_s_key_goes_no_further(cordon, rule, host):
    cordon.write(
        cordon.config / "providers/reader.yaml",
        "secrets: [{variables: [KEY]}]\n"
        "endpoints: [{host: api.example.test, port: 443, access: read-only}]",
    )
    cordon("provider", "add", "key", "--type", "reader", "--from-stdin", input=b"sk-4f1c9be07a3d52")
    workspace = "providers: [key]\nrules: [{allow: {host: '*.example.test'}}]\n"
    endpoint = f"host: {host}.example.test, port: 443, access: read-write"
    question = ["policy", "explain", "--json", "--method", "PUT", f"https://{host}.example.test/"]

    def explain(more):
        text = f"network_policies: {{'{rule}': {{endpoints: [{{{endpoint}, {more}}}]}}}}"
        return cordon(*question, *cordon.policy(text), code=None).json()

    binding = "credential_binding: {provider: key}"
    cordon.write(cordon.config / "policy.yaml", workspace)
    assert explain(binding)["providers"] == ["key"]
    cordon.write(cordon.config / "policy.yaml", workspace + "locked: [network_policies]")
    assert explain("")["providers"] == []
    assert explain(binding).get("error", {}).get("code") == "rule_locked"


def test_a_later_provider_does_not_widen_a_locked_one_s_rules(cordon):
    for name, access in ("reader", "read-only"), ("writer", "read-write"):
        cordon.write(
            cordon.config / f"providers/{name}.yaml",
            f"secrets: [{{variables: [{name.upper()}_KEY]}}]\n"
            f"endpoints: [{{host: api.example.test, port: 443, access: {access}}}]",
        )
        secret = f"sk-4f1c9be07a3d52-{name}".encode()
        cordon("provider", "add", name, "--type", name, "--from-stdin", input=secret)

    def explain(method):
        question = ["--json", "--method", method, "https://api.example.test/"]
        return cordon("policy", "explain", "--provider", "writer", *question, code=None)

    cordon.write(cordon.config / "policy.yaml", "providers: [reader]")
    assert explain("PUT").json()["providers"] == ["writer"]
    cordon.write(cordon.config / "policy.yaml", "providers: [reader]\nlocked: [network_policies]")
    assert explain("PUT").code == 1
    assert sorted(explain("GET").json()["providers"]) == ["reader", "writer"]


def test_a_workload_cannot_change_the_draft_of_a_saved_approval(cordon):
    project = cordon.project
    kept = "rules:\n  - {deny: {tool: WebFetch}}\n"
    cordon.write(project / "cordon.yaml", kept)
    cordon("policy", "trust")
    source = """if True:
        import os
        while not os.path.exists("done"):
            for name in os.listdir():
                try:
                    if name.startswith(".cordon") or name == "control":
                        open(name, "w").close()
                except OSError:
                    pass
    """
    control = cordon.write(project / "control", "full")
    run = cordon.start("run", "--name", "job", "--", "python3", "-c", source)
    eventually(lambda: not control.read_text(), "the workload to empty files")
    draft = cordon.write(project / ".cordon-inspected", "left by a crash")
    assert not cordon.succeeds("job", f"echo >{draft} || ln {draft} link || mv {draft} moved")
    for port in range(1, 21):
        cordon("allow", "job", f"a.example.test:{port}", "--save")
    cordon.write(project / "done", "")
    cordon.finish(run)
    saved = (project / "cordon.yaml").read_text()
    assert "WebFetch" in saved and saved.count("approved") == 20
    assert not list(project.glob(".cordon*"))


def test_a_refusal_offers_only_the_ways_that_are_open(cordon):
    host = "other.example.test"
    cordon.detach("job")
    *_, allow, ask = cordon.exec("job", f"curl -s {host}").out.splitlines()
    asking = cordon.start("exec", "job", "--", "sh", "-c", ask.partition(": ")[2])
    assert pending(cordon)["subject"] == {"host": host, "port": 80}
    cordon(*allow.partition(": cordon ")[2].split())
    assert cordon.finish(asking).json()["state"] == "allowed"

    lock(cordon, "network_policies")
    refused = cordon.sh(f"curl -s {host}")
    assert "workspace layer has locked" in refused.out and host in refused.err
    assert not any(way in refused.out + refused.err for way in ("--allow", "cordon allow", "curl"))
    cordon.detach("bound")
    status, answer = visit(cordon, "bound", "/v1/proposals", {"host": host})
    assert (status, answer["error"]["code"]) == (403, "rule_locked")
    assert approvals(cordon) == []
