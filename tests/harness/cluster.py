"""`./dev test cluster`: a Kubernetes cluster of one machine, and then tests/cluster against it.

The control plane runs here, in a network namespace of its own, and the kubelet in a guest. With
--keep no test is run: the cluster stays until it is interrupted, for any number of runs of pytest.
"""

import ctypes
import json
import os
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from harness import guest, images, kubelet
from harness.apiserver import ADMIN_TOKEN, ApiServer
from harness.cordon import eventually
from harness.kube import inline, kubeconfig
from harness.sdks import rejoin_outer_network
from harness.servers import CLONE_NEWNET, HOST, enter_private_network
from harness.stage import CHECKOUT

REPOSITORY = "example.test/cordon"
IMAGE_BUILD = CHECKOUT / "deploy/image/build"
CHART = CHECKOUT / "deploy/helm/cordon"
CONTROLLERS = "serviceaccount,root-ca-cert-publisher,statefulset,persistentvolume-binder"


def program(name: str) -> str:
    found = shutil.which(name, path=os.environ.get("CORDON_KUBE_BIN"))
    assert found, f"no {name}: set CORDON_KUBE_BIN"
    return found


class ControlPlane(ApiServer):
    """The API server as a kubelet needs it, with a scheduler and a few controllers."""

    def __init__(self, directory: Path, stack: ExitStack):
        super().__init__(directory, stack)
        trust = {"certificate-authority-data": inline(self.authority.file)}
        server = {"server": f"https://{kubelet.GATEWAY}:{self.port}"}
        self.config = kubeconfig(server | trust, {"token": ADMIN_TOKEN}, "default")
        (directory / "kubeconfig").write_text(json.dumps(self.config))
        alone = [f"--kubeconfig={directory}/kubeconfig", "--leader-elect=false", "--secure-port=0"]
        self._start("kube-scheduler", *alone)
        more = [f"--controllers={CONTROLLERS}", f"--root-ca-file={self.authority.file}"]
        self._start("kube-controller-manager", *alone, *more)

    def _start(self, name: str, *args: str) -> None:
        if name == "kube-apiserver":
            serving, client = (
                self.authority.issue(f"{HOST},IP:{kubelet.GATEWAY}"),
                self.certify("a"),
            )
            args = (
                *(flag for flag in args if not flag.startswith("--feature-gates")),
                "--bind-address=0.0.0.0",
                "--allow-privileged",
                f"--tls-cert-file={serving.file}",
                f"--tls-private-key-file={serving.key}",
                f"--kubelet-client-certificate={client.file}",
                f"--kubelet-client-key={client.key}",
                "--kubelet-preferred-address-types=InternalIP",
                "--disable-admission-plugins=TaintNodesByCondition",  # no controller lifts them
            )
        super()._start(name, *args)

    def has_ready_node(self) -> bool:
        nodes = self("GET", "/api/v1/nodes")["items"]
        conditions = (found for node in nodes for found in node["status"]["conditions"])
        return any((found["type"], found["status"]) == ("Ready", "True") for found in conditions)


def pause_image(directory: Path) -> Path:
    """What holds a pod's namespaces."""
    image = images.Image([images.base()], config={"Entrypoint": ["/bin/sleep", "2147483647"]})
    with tarfile.open(directory / "pause.tar", "w") as tar:
        tar.add(images.write_layout(directory / "pause", image), ".")
    return directory / "pause.tar"


def bring_up(directory: Path, stack: ExitStack) -> None:
    guest.kernel()
    disk = kubelet.root_disk(Path(program("kubelet")))  # while there is a network
    enter_private_network()
    (directory / "network").symlink_to(f"/proc/{os.getpid()}/ns/net")
    kubelet.boot(disk, directory / "console.log", stack)
    plane = ControlPlane(directory, stack)
    serving = plane.authority.issue("guest")
    files = {
        "ca.pem": plane.authority.file,
        "kubelet.pem": serving.file,
        "kubelet.key": serving.key,
    }
    texts = {name: file.read_text() for name, file in files.items()}
    kubelet.start({"kubeconfig": plane.config, **texts}, pause_image(directory))
    eventually(plane.has_ready_node, "the kubelet", kubelet.PATIENCE)


class Cluster:
    """The administrator's hold on the cluster that CORDON_CLUSTER names."""

    def __init__(self) -> None:
        self.directory = Path(os.environ["CORDON_CLUSTER"])
        self.config = json.loads((self.directory / "kubeconfig").read_text())

    def enter_network(self) -> None:
        with (self.directory / "network").open() as network:
            if ctypes.CDLL(None, use_errno=True).setns(network.fileno(), CLONE_NEWNET) != 0:
                raise OSError(ctypes.get_errno(), "cannot enter the cluster's network")

    def run(
        self,
        name: str,
        *args: str | Path,
        input: Any = None,
        code: int = 0,
        patience: int = kubelet.PATIENCE,
    ) -> str:
        """Runs kubectl or helm. Gives its output, or its complaint if it is to fail."""
        done = subprocess.run(
            [program(name), *args],
            env={"KUBECONFIG": f"{self.directory}/kubeconfig", "HOME": str(self.directory)},
            input=json.dumps(input),
            capture_output=True,
            text=True,
            timeout=patience,
        )
        assert done.returncode == code, done.stdout + done.stderr
        return done.stderr if code else done.stdout

    def site_values(self, storage_class: str) -> Any:
        """What the chart needs here, with no DNS, Services or default storage class."""
        port = urlsplit(self.config["clusters"][0]["cluster"]["server"]).port
        server = {"host": kubelet.GATEWAY, "port": port}
        return {"apiServer": server, "state": {"storageClass": storage_class}}

    def restricted_namespace(self, name: str) -> None:
        level = "pod-security.kubernetes.io/enforce=restricted"
        self.run("kubectl", "create", "namespace", name)
        self.run("kubectl", "label", "namespace", name, level)

    def load_image(self, *additions: str) -> str:
        """Builds Cordon's image with those files, gives it to the guest, and tells its digest."""
        with tempfile.TemporaryDirectory() as scratch:
            archive = Path(scratch, "image.tar")
            digest = guest.output(IMAGE_BUILD, guest.BUILD, archive, *additions).strip()
            if digest not in kubelet.shell("ctr -n k8s.io images list -q"):
                kubelet.load(archive, REPOSITORY)
                kubelet.shell(f"ctr -n k8s.io images tag {REPOSITORY}:latest {REPOSITORY}@{digest}")
        return digest


class Release:
    """The chart, installed in the namespace `name`, which has the strictest Pod Security."""

    def __init__(self, cluster: Cluster, name: str, image: str):
        self.cluster, self.name, self.image = cluster, name, image
        self.sandboxes = f"{name}-sandboxes"
        server = cluster.config["clusters"][0]["cluster"]
        values = {"image": image, **cluster.site_values(name)}
        cluster.restricted_namespace(name)
        cluster.run("helm", "install", name, CHART, "-n", name, "-f", "-", input=values)
        token = cluster.run("kubectl", "-n", name, "create", "token", name, "--duration=6h")
        self.kubeconfig = kubeconfig(server, {"token": token.strip()}, self.sandboxes)

    def kubectl(self, *args: str, **options: Any) -> str:
        """As the administrator, in the sandboxes' namespace."""
        return self.cluster.run("kubectl", "-n", self.sandboxes, *args, **options)

    def pods(self) -> list[Any]:
        return list(json.loads(self.kubectl("get", "pods", "-o", "json"))["items"])

    def close(self) -> None:
        self.cluster.run("helm", "uninstall", self.name, "-n", self.name)
        for namespace in (self.name, self.sandboxes):
            self.cluster.run("kubectl", "-n", namespace, "delete", "pods", "--all", "--wait=false")


def main(words: list[str]) -> int:
    if os.getuid() != 0:
        sys.exit("dev: the cluster needs root, for its network namespace")
    os.umask(0o022)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ExitStack() as stack:
        directory = stack.enter_context(tempfile.TemporaryDirectory(prefix="cordon-cluster."))
        print(f"dev: starting a cluster in {directory}", file=sys.stderr, flush=True)
        bring_up(Path(directory), stack)
        if "--keep" in words:
            print(f"dev: ready; CORDON_CLUSTER={directory} pytest tests/cluster", flush=True)
            signal.pause()
        argv = [sys.executable, "-m", "pytest", "-v", "-o", "testpaths=tests/cluster", *words]
        env = os.environ | {"CORDON_CLUSTER": directory}
        # The tests enter the cluster's network themselves, and keep a way back to the registries.
        tests = subprocess.run(argv, cwd=CHECKOUT, env=env, preexec_fn=rejoin_outer_network)
        return tests.returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
