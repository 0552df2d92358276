"""The node's side of the driver contract: choosing a driver, admitting it, and outliving it."""

import json
from contextlib import closing

import pytest

from harness.cordon import eventually, is_alive
from harness.drivers import EXAMPLE, PYTHON, record_admission
from harness.lab import ON, Lab
from harness.services import ALLOW, URL, reached, start_service
from harness.state import Provided, error_of, kill, kill_node, receipts

SUITE_SECONDS = 600


@pytest.fixture
def lab(cordon):
    return Lab(cordon)


def listed(cordon, name="lab"):
    (row,) = [row for row in cordon("driver", "list", "--json").json() if row["name"] == name]
    return row


def ended(cordon, name="job"):
    return eventually(lambda: cordon.inspect(name)["end"], "the end", timeout=40)


# Choosing


def test_a_flag_or_a_policy_picks_the_driver(cordon, lab):
    in_policy = cordon.policy("placement: lab")
    for name, flags in {
        "flag": ON,
        "policy": in_policy,
        "both": (*in_policy, "--on", "native"),
    }.items():
        assert cordon.sh("cat README", "--name", name, *flags).out == "hello\n"
    drivers = {row["name"]: row["driver"] for row in cordon("ps", "--all", "--json").json()}
    assert drivers == {"flag": "lab", "policy": "lab", "both": "native"}
    launch, end = receipts(cordon, "flag")
    assert launch["admission"]["program_digest"] == listed(cordon)["program_digest"]
    assert end["cleanup"]["clean"]
    assert not lab.places()


def test_a_repository_picks_no_driver_until_it_is_trusted(cordon, lab):
    cordon.write("cordon.yaml", "placement: lab\n")
    assert "placement" not in cordon("policy", "compile").json()
    cordon("policy", "trust")
    assert cordon("policy", "compile").json()["placement"] == "lab"


def test_an_unknown_driver_is_refused(cordon, lab):
    error = error_of(cordon, "run", "--on", "lba", "--", "true")
    assert error["code"] == "driver_unknown"
    assert "lba" in error["message"]


def test_a_sandbox_cannot_move(cordon, lab):
    cordon.detach("job")
    moved = cordon.policy("placement: lab")[1]
    assert (
        error_of(cordon, "policy", "set", "job", moved, "--relaunch")["code"] == "placement_fixed"
    )


@pytest.mark.parametrize("flags", [("--memory", "1Gi"), ("--profile", "review")])
def test_a_policy_that_the_driver_cannot_enforce_is_refused(cordon, lab, flags):
    lab.order(advert={"os": "linux", "shares_files": True})
    assert error_of(cordon, "run", *ON, *flags, "--", "true")["code"] == "driver_cannot_enforce"
    assert not lab.calls("create")
    cordon.sh("true", *ON)


def test_no_sandbox_is_stopped_for_a_relaunch_that_its_driver_would_refuse(cordon, lab):
    lab.order(advert={"os": "linux", "shares_files": True})
    cordon.detach("job", *ON)
    before = cordon.inspect("job")

    def relaunch(text):
        return ("policy", "set", "job", cordon.policy(text)[1], "--relaunch")

    assert error_of(cordon, *relaunch("limits: {memory: 1Gi}"))["code"] == "driver_cannot_enforce"
    lab.program.write_text(lab.program.read_text() + "\n")
    assert error_of(cordon, *relaunch("profile: read-only"))["code"] == "driver_not_admitted"
    after = cordon.inspect("job")
    assert (after["end"], after["policy"]) == (None, before["policy"])

    record_admission(cordon, "lab", lab.entry)
    cordon(*relaunch("profile: read-only"))
    assert not cordon.succeeds("job", "touch new")


def test_a_missing_runtime_is_named_with_how_to_get_it(cordon, lab):
    missing = {"message": "labctl is not installed", "hint": "install the package labctl"}
    lab.order(advert={"os": "linux", "unavailable": missing})
    cordon("policy", "compile", *ON)
    error = error_of(cordon, "run", *ON, "--", "true")
    assert (error["code"], error["hint"]) == ("driver_unavailable", missing["hint"])
    assert listed(cordon)["state"] == "unavailable"
    assert missing["hint"] in cordon("doctor", code=None).out


def test_a_drivers_credential_comes_from_a_provider_and_goes_nowhere_else(cordon):
    lab = Lab(cordon, provider="vendor")
    with closing(Provided(cordon, "vendor")) as provided:
        cordon.detach("job", *ON)
        assert lab.calls("capabilities")[0]["credential"] == {"VENDOR": provided.secret}
        for shown in (cordon.exec("job", "env"), cordon("inspect", "job", "--json")):
            assert provided.secret not in shown.out
        cordon("rm", "--force", "job")
        cordon("provider", "disable", "vendor")
        assert error_of(cordon, "run", *ON, "--", "true")["code"] == "provider_disabled"


def test_no_sandbox_can_change_a_drivers_program(cordon, lab):
    writable = cordon.policy(f"filesystem_policy: {{read_write: [{lab.home}]}}")
    cordon.sh(f"echo > {lab.home}/other", *writable)
    cordon.sh(f"echo > {lab.program}", *writable, code=2)


def test_a_script_behind_a_wrapper_is_its_program_too(cordon):
    program = cordon.write("driver.py", EXAMPLE.read_bytes())
    entry = {"command": ["/usr/bin/nice", *PYTHON, str(program)]}
    cordon.write(cordon.config / "node.yaml", json.dumps({"drivers": {"lab": entry}}))
    record_admission(cordon, "lab", entry)
    cordon.sh("echo > other")
    cordon.sh("echo > driver.py", code=2)
    assert listed(cordon)["state"] == "ready"
    program.write_text(program.read_text() + "\n")
    assert listed(cordon)["state"] == "changed"


def test_the_example_imports_nothing_that_a_sandbox_leaves_beside_it(cordon):
    program = cordon.write("driver.py", EXAMPLE.read_bytes(), 0o755)
    cordon.write(cordon.config / "node.yaml", f"drivers: {{lab: {{command: [{program}]}}}}")
    cordon.sh("echo 'raise SystemExit(9)' > json.py")
    assert listed(cordon)["state"] == "not_admitted"
    cordon.command([*PYTHON, program], code=9)


# Admission


def test_a_driver_compiles_but_does_not_launch_until_it_is_admitted(cordon):
    program = cordon.write(cordon.outside / "driver.py", EXAMPLE.read_bytes())
    env = {name: cordon.env[name] for name in ("ASAN_OPTIONS", "UBSAN_OPTIONS")}
    entry = {"command": [*PYTHON, str(program)], "env": env}
    cordon.write(cordon.config / "node.yaml", json.dumps({"drivers": {"lab": entry}}))
    cordon("policy", "compile", *ON)
    assert error_of(cordon, "run", *ON, "--", "true")["code"] == "driver_not_admitted"

    cordon("driver", "admit", "lab", timeout=SUITE_SECONDS)
    admitted = listed(cordon)["admitted"]
    assert admitted["contained"] > 100
    assert admitted["escaped"] == admitted["errors"] == 0
    cordon.sh("true", *ON)

    program.write_text(program.read_text() + "\n")
    assert error_of(cordon, "run", *ON, "--", "true")["code"] == "driver_not_admitted"
    assert listed(cordon)["state"] == "changed"


def test_a_driver_with_a_hole_is_not_admitted(cordon, lab):
    """It claims to enforce limits, and does not. An earlier pass does not outlast that."""
    lab.order(outpost=["--no-limits"])
    cordon.sh("true", *ON)
    verdict = cordon("driver", "admit", "lab", code=1, timeout=SUITE_SECONDS)
    assert any("escaped" in line and "limit." in line for line in verdict.out.splitlines())
    assert error_of(cordon, "run", *ON, "--", "true")["code"] == "driver_not_admitted"


def test_other_options_need_another_admission(cordon, lab):
    cordon.sh("true", *ON)
    entry = {**lab.entry, "options": {"region": "far"}}
    cordon.write(cordon.config / "node.yaml", json.dumps({"drivers": {"lab": entry}}))
    assert error_of(cordon, "run", *ON, "--", "true")["code"] == "driver_not_admitted"


# Faults


@pytest.mark.parametrize(
    ("method", "fault"),
    [
        *(("capabilities", fault) for fault in ("crash", "babble", "flood", "shapeless", "refuse")),
        *(("create", fault) for fault in ("crash", "shapeless", "refuse")),
        ("stream", "crash"),
        ("stream", "babble"),
    ],
)
def test_a_driver_that_fails_gives_a_typed_error_and_leaves_nothing(cordon, lab, method, fault):
    lab.order(faults={method: fault})
    failed = cordon.sh("touch ran", *ON, code=125)
    assert "[driver_failed]" in failed.err
    assert "\x1b" not in failed.err
    assert not (cordon.project / "ran").exists()
    assert cordon("ps", "--json").json() == []
    assert not lab.places()
    lab.order()
    cordon.sh("touch ran", *ON)


def test_a_driver_that_hangs_is_ended_and_stalls_nobody(cordon, lab):
    lab.order(faults={"capabilities": "hang"})
    waiting = cordon.start("run", *ON, "--", "true")
    pid = int(
        eventually(
            lambda: (lab.home / "hanging").exists() and cordon.read(lab.home / "hanging"),
            "the hang",
        )
    )
    cordon.sh("true")
    assert waiting.poll() is None
    assert "[driver_timeout]" in cordon.finish(waiting, code=125).err
    eventually(lambda: not is_alive(pid), "the driver to be killed")


def test_a_sandbox_can_be_stopped_while_its_driver_hangs(cordon, lab):
    lab.order(faults={"create": "hang"})
    waiting = cordon.start("run", "--name", "job", *ON, "--", "true")
    pid = int(
        eventually(
            lambda: (lab.home / "hanging").exists() and cordon.read(lab.home / "hanging"),
            "the hang",
        )
    )
    cordon("stop", "job")
    assert cordon.finish(waiting, code=None).code != 0
    assert cordon.inspect("job")["state"] == "stopped"
    kill(pid)


@pytest.mark.parametrize(("fault", "reason"), [("starve", "memory"), (None, "failed")])
def test_a_driver_can_say_that_a_lost_place_ran_out_of_memory(cordon, lab, fault, reason):
    lab.order(faults={"destroy": fault})
    running = cordon.start("run", "--name", "job", *ON, "--", "sh", "-c", "echo up; sleep 300")
    assert running.stdout.readline() == b"up\n"
    (outpost,) = [pid for pid, name in cordon.processes().items() if name == "cordon-outpost"]
    kill(outpost)
    assert ("memory limit" in cordon.finish(running, code=125).err) == (reason == "memory")
    assert ended(cordon)["reason"] == reason


def test_a_revision_is_enforced_whatever_the_driver_does(cordon, lab, website):
    site = website()
    cordon.detach("job", *ON)
    lab.order(faults={"network_policy": "crash", "usage": "babble"})
    cordon("allow", "job", f"host.cordon.internal:{site.port}")
    cordon.exec("job", f"curl -sf host.cordon.internal:{site.port}/hello")
    error = eventually(lambda: cordon.inspect("job")["place"].get("error"), "the driver's error")
    assert error["code"] == "driver_failed"


def test_a_failed_destroy_is_on_the_receipt_and_is_tried_again(cordon, lab):
    lab.order(faults={"destroy": "refuse", "list": "refuse"})
    cordon.sh("true", "--name", "job", *ON)
    assert receipts(cordon, "job")[-1]["cleanup"]["clean"] is False
    cordon.detach("keeper")  # of the node
    asked = len(lab.calls("list"))
    eventually(lambda: len(lab.calls("list")) > asked, "a list that fails", timeout=40)
    assert lab.places()
    lab.order()
    eventually(lambda: not lab.places(), "the place to go", timeout=40)


# Drift and recovery


def test_a_driver_that_takes_another_policy_starts_nothing(cordon, lab):
    lab.order(faults={"create": "lie"})
    cordon.sh("touch ran", "--name", "job", *ON, code=125)
    assert ended(cordon)["reason"] == "drift"
    assert not (cordon.project / "ran").exists()


def test_a_driver_that_answers_a_revision_with_another_policy_has_drifted(cordon, lab):
    cordon.detach("job", *ON)
    lab.order(faults={"network_policy": "lie"})
    cordon("allow", "job", "other.example.test", code=None)
    assert ended(cordon)["reason"] == "drift"


@pytest.mark.parametrize("node", ["stays", "dies"])
def test_a_driver_that_lists_another_policy_has_drifted(cordon, lab, node):
    cordon.detach("job", *ON)
    (place,) = lab.places()
    cordon.detach("other", *ON)
    place.write_text("sha256:" + "0" * 64)
    if node == "dies":
        kill_node(cordon)
    assert ended(cordon)["reason"] == "drift"
    assert cordon.succeeds("other", "true")


def test_a_new_node_keeps_its_places_and_destroys_strays(cordon, lab):
    cordon.detach("job", *ON)
    (place,) = lab.places()
    kill_node(cordon)
    cordon.write(place.with_name("stray"), place.read_text())
    assert cordon.exec("job", "cat README").out == "hello\n"
    eventually(lambda: lab.places() == [place], "the stray to go")


def test_a_sandbox_that_ends_with_no_node_is_destroyed_by_the_next(cordon, lab):
    cordon.detach("job", *ON)
    supervisor = cordon.inspect("job")["supervisor_pid"]
    kill_node(cordon)
    kill(supervisor)
    assert ended(cordon)
    assert cordon("receipts", "job", "--json").json()[-1]["cleanup"]["clean"] and not lab.places()
    cordon("receipts", "job", "--verify")


@pytest.mark.parametrize(("callee", "caller"), [("lab", "native"), ("native", "lab")])
def test_services_reach_across_drivers(cordon, lab, callee, caller):
    start_service(cordon, "--expose", "8080", "--on", callee)
    cordon.sh(f"curl -sf {URL}/", "--on", caller, code=7)
    assert reached(cordon) == []
    cordon.sh(f"curl -sf {URL}/", "--on", caller, *ALLOW)
    assert len(reached(cordon)) == 1
