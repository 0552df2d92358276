"""The steps of docs/kubernetes.md: the image, the node in a pod, and a node outside."""

import json
import os
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
import yaml

from harness import images, kubelet, manual
from harness.cluster import program
from harness.cordon import SYSTEM_PATH, eventually
from harness.stage import CHECKOUT

SLOW = 300  # seconds
REGISTRY = "registry.example.test"
RELEASE = "cordon"


def administrator(cluster):
    tools = os.pathsep.join(str(Path(program(name)).parent) for name in ("helm", "kubectl"))
    return {"PATH": f"{SYSTEM_PATH}:{tools}", "KUBECONFIG": f"{cluster.directory}/kubeconfig"}


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    directory = tmp_path_factory.mktemp("checkout")
    for name in ("build", "deploy", "dev"):
        (directory / name).symlink_to(CHECKOUT / name)
    return directory


@pytest.fixture(scope="module")
def follow(cluster, checkout):
    def run(script, **variables):
        env = {**administrator(cluster), "HOME": str(checkout), **variables}
        argv = ["bash", "-ec", script]
        done = subprocess.run(argv, cwd=checkout, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.fixture(scope="module")
def digest(follow, checkout):
    """The image goes to a registry on loopback, and then to the guest, which cannot reach that."""
    with closing(images.Registry({})) as registry:
        place = f"127.0.0.1:{registry.port}"
        (checkout / images.REGISTRIES).parent.mkdir(parents=True)
        (checkout / images.REGISTRIES).write_text(registry.standing_in_for(place))
        steps = manual.example("kubernetes.md", "skopeo copy").replace(REGISTRY, place)
        found = follow(f"{steps}echo $digest").split()[-1]
        assert registry.pushed == [found]
    kubelet.shell("cat >/tmp/cordon.tar", (checkout / "cordon.tar").read_bytes())
    steps = manual.commands("kubernetes.md", "images import")
    kubelet.shell(" && ".join(["cd /tmp", f"digest={found}", *steps]))
    return found


def give_volume(cluster):
    path = f"/var/lib/{RELEASE}"
    kubelet.shell(f"mkdir {path}")
    here = {"key": "kubernetes.io/hostname", "operator": "In", "values": ["guest"]}
    spec = {
        "storageClassName": RELEASE,
        "capacity": {"storage": "10Gi"},
        "accessModes": ["ReadWriteOnce"],
        "local": {"path": path},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [here]}]}},
    }
    volume = {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": RELEASE}}
    cluster.run("kubectl", "create", "-f", "-", input=volume | {"spec": spec})


def test_the_node_runs_in_the_cluster_and_its_sandboxes_outlive_its_pod(
    cluster, checkout, follow, digest, cleanup
):
    node = f"{RELEASE}-0"

    def kubectl(*args, **options):
        return cluster.run("kubectl", "-n", RELEASE, *args, **options)

    def inside(script, **options):
        return kubectl("exec", "-i", node, "--", "sh", "-ec", script, **options)

    give_volume(cluster)
    cluster.restricted_namespace(RELEASE)
    (checkout / "site.json").write_text(json.dumps(cluster.site_values(RELEASE)))
    install, admit, run = manual.commands("kubernetes.md", "helm install")
    follow(f"{install} --values site.json", digest=digest)
    cleanup.callback(kubectl, "delete", "pods", "--all", "--wait=false")
    cleanup.callback(cluster.run, "helm", "uninstall", RELEASE, "-n", RELEASE)
    assert "driver_not_admitted" in inside("cordon run -- true", code=125)
    print(follow(admit))
    assert follow(run) == "hi\n"

    inside("echo hello >note; cordon run -d --name job -- sleep 3000")
    inside("cordon exec job -- cp note kept")
    kubectl("delete", "pod", node)
    kubectl("wait", f"--timeout={SLOW}s", "--for=create", f"pod/{node}")
    kubectl("wait", f"--timeout={SLOW}s", "--for=condition=Ready", f"pod/{node}")
    attempt = "cordon exec job -- cat kept || true"
    assert eventually(lambda: inside(attempt), "the link", SLOW) == "hello\n"
    inside("cordon stop job; cordon receipts job --verify; cordon rm --force job")


@pytest.mark.parametrize("account", ["root"], indirect=True)
def test_a_node_outside_passes_the_escape_suite_and_runs_a_command(cordon, cluster, digest):
    text = manual.example("kubernetes.md", "context: staging").replace("sha256:0123…", digest)
    (context,) = cluster.config["contexts"]
    config = cluster.config | {"contexts": [context, context | {"name": "staging"}]}
    settings = yaml.safe_load(text)
    file = cordon.write(cordon.outside / "kubeconfig", json.dumps(config))
    settings["drivers"]["kubernetes"]["env"] = {"KUBECONFIG": str(file)}
    cordon.write(cordon.config / "node.yaml", json.dumps(settings))
    env = administrator(cluster)
    env["PATH"] = f"{cordon.bin}:{env['PATH']}"
    steps = manual.example("kubernetes.md", "kubectl create namespace")
    assert cordon.host(steps, env=env, timeout=3600).out.endswith("\nREADME\n")
