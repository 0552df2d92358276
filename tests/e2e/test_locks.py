"""What a locked section keeps from flags and workloads."""


def lock(cordon, section):
    cordon.write(cordon.config / "policy.yaml", f"locked: [{section}]")


def test_locked_inbound_rules_cannot_be_passed_by_a_published_port(cordon):
    lock(cordon, "network_policies")
    assert cordon("policy", "compile", "--publish", "8080", "--json").json()["publish"]
    lock(cordon, "inbound_policy")
    said = cordon("run", "--publish", "8080", "--", "true", code=125).err
    assert "rule_locked" in said and "--publish" in said
    cordon("run", "--", "true")
