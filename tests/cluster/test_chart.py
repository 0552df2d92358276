"""The image and the Helm chart: what the node may do. test_manual.py has it in a pod."""

import json
import os
import shutil

import pytest

from harness import guest
from harness.cluster import CHART, IMAGE_BUILD
from harness.cordon import eventually

CONFINED = {"runAsNonRoot": True, "allowPrivilegeEscalation": False}


def test_the_same_programs_give_the_same_image_and_others_another(tmp_path):
    moved = tmp_path / "moved"
    moved.mkdir()
    for program in filter(os.path.isfile, guest.BUILD.glob("cordon*")):
        shutil.copy(program, moved)  # with another time
    first, second = (tmp_path / name for name in ("first.tar", "second.tar"))
    digest = guest.output(IMAGE_BUILD, guest.BUILD, first).strip()
    assert guest.output(IMAGE_BUILD, moved, second).strip() == digest
    assert first.read_bytes() == second.read_bytes()
    assert json.loads(guest.output("skopeo", "inspect", f"oci-archive:{first}"))["Digest"] == digest
    shutil.copy(moved / "cordon-gate", moved / "cordon-init")
    assert guest.output(IMAGE_BUILD, moved, second).strip() != digest


def test_the_chart_refuses_a_tag_and_a_shared_namespace(cluster):
    pinned = "--set=image=example.test/cordon@sha256:" + "a" * 64
    cluster.run("helm", "lint", "--strict", CHART, pinned)
    assert "NAME@sha256" in cluster.run("helm", "template", CHART, "--set=image=a:1", code=1)
    shared = ["-n", "one", "--set=sandboxes.namespace=one"]
    assert "own namespace" in cluster.run("helm", "template", CHART, pinned, *shared, code=1)


@pytest.fixture
def as_node(release, tmp_path):
    (tmp_path / "config").write_text(json.dumps(release.kubeconfig))
    flag = f"--kubeconfig={tmp_path}/config"
    return lambda *args, **options: release.cluster.run("kubectl", flag, *args, **options)


def test_the_node_may_do_nothing_outside_its_role(release, as_node):
    as_node("get", "pods")
    for refused in (
        "get secrets",
        "get configmaps",
        "get nodes",
        "get pods --all-namespaces",
        f"get pods -n {release.name}",
        "create token default",
        "create role more --verb=get --resource=pods",
        f"delete networkpolicy {release.name}",
        f"delete --raw /api/v1/namespaces/{release.sandboxes}/pods",
        f"get --raw /api/v1/namespaces/{release.sandboxes}/pods/any/log",
    ):
        assert "forbidden" in as_node(*refused.split(), code=1).lower(), refused


def test_the_node_may_make_no_pod_that_has_its_machine(release, as_node):
    container = {"name": "it", "image": release.image, "securityContext": CONFINED}
    plain = {"automountServiceAccountToken": False, "containers": [container]}

    def create(spec, **options):
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "it"}, "spec": spec}
        return as_node("create", "--dry-run=server", "-f", "-", input=pod, **options)

    def having(**context):
        return [container | {"name": "other", "securityContext": CONFINED | context}]

    def is_enforced():
        try:
            return create(plain | {"hostIPC": True}, code=1)
        except AssertionError:
            return None

    eventually(is_enforced, "the API server to load the admission policy")

    def adding(**members):
        return plain | {"containers": [container | members]}

    own, other = {"port": 80}, {"port": 80, "host": "other.example.test"}
    secret = {"name": "pull", "key": "it"}
    create(plain)
    create(adding(env=[{"name": "IT", "value": "it"}], livenessProbe={"httpGet": own}))
    for change in (
        {"hostPID": True},
        {"hostNetwork": True},
        {"automountServiceAccountToken": True},
        {"volumes": [{"name": "all", "hostPath": {"path": "/"}}]},
        {"containers": having(privileged=True, allowPrivilegeEscalation=True)},
        {"containers": having(capabilities={"add": ["NET_RAW"]})},
        {"initContainers": having(runAsNonRoot=False)},
        adding(ports=[{"containerPort": 80, "hostPort": 80}]),
        adding(env=[{"name": "IT", "valueFrom": {"secretKeyRef": secret}}]),
        adding(env=[{"name": "IT", "valueFrom": {"configMapKeyRef": secret}}]),
        adding(envFrom=[{"secretRef": {"name": "pull"}}]),
        adding(startupProbe={"tcpSocket": other}),
        adding(lifecycle={"postStart": {"httpGet": other}}),
    ):
        assert "a sandbox's" in create(plain | change, code=1), change
