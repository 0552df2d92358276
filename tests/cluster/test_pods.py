"""Sandboxes in real pods, placed by a node on this machine."""

import json
import shutil
from hashlib import sha256
from pathlib import Path

import pytest

from harness import kubelet, sdks
from harness.approvals import pending, rules
from harness.cluster import REPOSITORY
from harness.cordon import eventually
from harness.services import SANDBOXES
from harness.stage import CHECKOUT
from harness.state import Provided, error_of, hosts_policy, kill, kill_node, reaches, receipts

SLOW = 300  # seconds
EXAMPLE = CHECKOUT / "examples/a2a"
NODE_JS = ["/usr/bin/node", *map(str, Path("/usr/share").glob("nodejs"))]


@pytest.fixture
def cordon(place):
    return place()


def start(cordon, release, *flags):
    """Starts the sandbox `job`, and gives its pod."""
    cordon.sh("exec sleep 3000", "-d", "--name", "job", *flags, timeout=SLOW)
    identity = cordon.inspect("job")["id"]
    (pod,) = [pod for pod in release.pods() if identity in json.dumps(pod["metadata"])]
    return pod


def await_removal(release, name):
    eventually(lambda: name not in release.kubectl("get", "pods"), "the pod to go", SLOW)


def end_of(cordon, name):
    eventually(lambda: receipts(cordon, name)[-1]["kind"] == "end", "the end", SLOW)
    return receipts(cordon, name)[-1]


def test_a_command_runs_in_a_pod_and_its_changes_come_back(cordon):
    script = "cat README - /proc/sys/kernel/osrelease; echo new >made; echo oh >&2; exit 3"
    result = cordon.sh(script, "--name", "job", input=b"in\n", code=3, timeout=SLOW)
    assert result.out == "hello\nin\n" + kubelet.shell("uname -r")
    assert result.err.startswith("oh\n")
    cordon("apply", "job")
    assert cordon.read("made") == "new\n"
    cordon("receipts", "job", "--verify")


def test_exec_cp_a_terminal_limits_and_a_new_node(cordon, release, terminal):
    pod = start(cordon, release, "--memory", "256Mi")
    assert (pod["spec"]["nodeName"], pod["spec"]["hostUsers"]) == ("guest", False)
    uid = pod["metadata"]["uid"].replace("-", "?")
    limits = kubelet.shell(f"cat /sys/fs/cgroup/kubepods/*/pod{uid}/*/memory.max")
    assert str(256 << 20) in limits.split()

    cordon("cp", cordon.write(cordon.outside / "gift", "given\n"), f"job:{cordon.project}/gift")
    cordon.exec("job", "tr a-z A-Z <gift >thanks")
    cordon("cp", f"job:{cordon.project}/thanks", cordon.outside / "thanks")
    assert cordon.read(cordon.outside / "thanks") == "GIVEN\n"
    shell = terminal("cordon", "exec", "job", "--", "stty", "size")
    shell.expect("24 80")
    assert shell.wait() == 0

    envoy = cordon.inspect("job")["supervisor_pid"]
    kill_node(cordon)
    kill(envoy)
    eventually(lambda: cordon("exec", "job", "--", "true", code=None).code == 0, "a link", SLOW)
    assert cordon.exec("job", "cat thanks").out == "GIVEN\n"
    cordon("rm", "--force", "job", timeout=SLOW)
    await_removal(release, pod["metadata"]["name"])


def test_running_out_of_memory_ends_the_sandbox(cordon):
    take = "dd if=/dev/zero of=/dev/null count=1 status=none bs="
    script = f"{take}4M; echo little; {take}96M; echo much"
    result = cordon.sh(script, "--name=job", "--memory=32Mi", code=125, timeout=SLOW)
    assert result.out == "little\n"
    assert "killed at the memory limit" in result.err
    end = end_of(cordon, "job")
    assert (end["reason"], end["error"]["code"]) == ("memory", "place_ended")
    cordon("receipts", "job", "--verify")


def test_a_revision_and_an_approval(cordon, release, website):
    site = website()
    start(cordon, release)
    assert not reaches(cordon, "job", site.port)
    cordon("policy", "set", "job", hosts_policy(cordon, site.port))
    assert reaches(cordon, "job", site.port)

    ask = rules(cordon, {"id": "careful", "ask": {"host": "host.cordon.internal"}})
    cordon("policy", "set", "job", ask[1])
    url = f"host.cordon.internal:{site.port}/hello"
    curl = cordon.start("exec", "job", "--", "curl", "-sf", url)
    approval = pending(cordon, waiting=1)
    assert site.connections == 1
    cordon("approve", approval["id"], "--once")
    assert cordon.finish(curl).out == "hello\n"
    assert "careful" in json.dumps(cordon.audit("job"))


def test_a_key_is_used_but_is_in_no_object_and_not_in_the_sandbox(cordon, release, cleanup):
    api = cleanup.enter_context(Provided(cordon, "api"))
    pod = start(cordon, release, "--provider", "api")
    cordon.exec("job", api.call())
    assert api.authorized == 1

    name = pod["metadata"]["name"]
    seen = [
        release.kubectl("get", "pods,secrets,configmaps,events", "-o", "json"),
        release.kubectl("logs", name, "--all-containers"),
        release.kubectl("exec", name, "-c", "workload", "--", "sh", "-c", "env; ls -R /run/"),
        cordon.exec("job", "env").out,
    ]
    assert "API=" in seen[-1]
    assert not any(api.secret in text or "serviceaccount/" in text for text in seen)
    assert "token" not in seen[2]


@pytest.mark.parametrize("how", ["deleted", "evicted"])
def test_a_pod_that_is_taken_away_ends_with_a_receipt(cordon, release, how):
    name = start(cordon, release)["metadata"]["name"]
    cordon.exec("job", "echo kept >made")
    if how == "deleted":
        release.kubectl("delete", "pod", name, "--wait=false")
    else:
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        path = f"/api/v1/namespaces/{release.sandboxes}/pods/{name}/eviction"
        release.kubectl("create", "--raw", path, "-f", "-", input=eviction)
    assert end_of(cordon, "job")["reason"] == "removed"
    cordon("receipts", "job", "--verify")
    cordon("apply", "job")
    assert cordon.read("made") == "kept\n"
    await_removal(release, name)


def test_a_stray_pod_is_removed_with_a_receipt_and_another_nodes_is_not(cordon, release):
    pod = start(cordon, release)
    ours = pod["metadata"]["labels"]
    annotations = pod["metadata"]["annotations"] | {"cordon.place": "stray"}
    spec = pod["spec"] | {"nodeName": None, "nodeSelector": {"no": "where"}}
    stray = f"cordon-{ours['cordon.node']}-{sha256(b'stray').hexdigest()[:16]}"
    for name, labels in (("foreign", ours | {"cordon.node": "other"}), (stray, ours)):
        metadata = {"name": name, "labels": labels, "annotations": annotations}
        copy = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
        release.kubectl("create", "-f", "-", input=copy)
    await_removal(release, stray)

    def others():
        return [row for row in cordon("ps", "-a", "--json").json() if row["name"] != "job"]

    (orphan,) = eventually(others, "its record", SLOW)
    assert end_of(cordon, orphan["name"])["reason"] == "orphan"
    cordon.exec("job", "true")
    release.kubectl("delete", "pod", "foreign")


@pytest.fixture(scope="module")
def node_js(cluster):
    return f"{REPOSITORY}@{cluster.load_image(*NODE_JS)}"


def test_an_agent_has_its_gate_and_instructions_in_another_image(place, release, node_js):
    cordon = place(workload_image=node_js)
    cordon.write(cordon.home / ".claude/CLAUDE.md", "instructions\n")
    cordon.env["ANTHROPIC_API_KEY"] = "sk-ant-made-up-key"
    start(cordon, release, "--agent", "claude")
    seen = cordon.exec("job", "/run/cordon/gate present && cat ~/.claude/CLAUDE.md && env").out
    assert seen.startswith("instructions\n")
    assert "ANTHROPIC_API_KEY=" in seen
    assert "made-up-key" not in seen


@pytest.fixture(scope="session")
def sdk(stage):
    pins = json.loads((EXAMPLE / "package.json").read_text())["dependencies"]
    return sdks.install(stage, "a2a-example", [*map("@".join, pins.items())])


def test_the_escape_suite_admits_it_and_the_a2a_example_runs(place, release, sdk, node_js):
    cordon = place(workload_image=node_js)
    (cordon.state / "drivers/kubernetes/admission.json").unlink()
    assert error_of(cordon, "run", "--", "true")["code"] == "driver_not_admitted"
    print(cordon("driver", "admit", "kubernetes", timeout=3600).out)
    drivers = {row["name"]: row for row in cordon("driver", "list", "--json").json()}
    assert drivers["kubernetes"]["admitted"]["contained"] > 80

    shutil.copytree(sdk / "node_modules", cordon.project / "node_modules")
    for file in filter(Path.is_file, EXAMPLE.iterdir()):
        cordon.write(file.name, file.read_bytes())

    worker = ["--name", "a2a-worker", "--policy", "worker.yaml", "--", "node", "worker.mjs"]
    cordon("run", "-d", *worker, timeout=SLOW)
    eventually(lambda: "ready" in cordon("logs", "a2a-worker").out, "the worker", SLOW)
    address = cordon.inspect("a2a-worker")["place"]["details"]["address"]
    assert address in [f"{pod['status'].get('podIP')}:7443" for pod in release.pods()]
    planner = ["--allow", "a2a-worker.cordon.internal:8080", "--", "node", "planner.mjs"]
    refused = cordon("run", "--name", "a2a-planner", *planner, timeout=2 * SLOW).out
    assert "SendMessage: TASK_STATE_WORKING\nCancelTask refused: " in refused
    allowed = cordon("run", "--name", "agent-admin-1", *planner, timeout=2 * SLOW).out
    assert "CancelTask: TASK_STATE_CANCELED" in allowed
    cancels = [
        (event["actor"]["user"]["uid"].removeprefix(SANDBOXES), event["action"])
        for event in cordon.audit("a2a-worker")
        if event.get("api", {}).get("operation") == "CancelTask"
    ]
    assert cancels == [("a2a-planner", "Denied"), ("agent-admin-1", "Allowed")]
