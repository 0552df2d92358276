"""A real etcd and kube-apiserver on loopback, and nothing else of a cluster."""

import json
import os
import shutil
import ssl
import subprocess
from contextlib import ExitStack
from http.client import HTTPSConnection
from pathlib import Path
from typing import Any

from harness.authority import NEW_KEY, Authority, openssl
from harness.cordon import eventually
from harness.servers import HOST, Certificate, free_port

ADMIN_TOKEN, DRIVER_TOKEN = "the-admin", "the-driver"


class ApiServer:
    """Knows the users `admin` and `driver` by token, and any user by a certificate of ours.

    Its own certificate is for HOST. The programs are in CORDON_KUBE_BIN, or else on PATH.
    """

    def __init__(self, directory: Path, stack: ExitStack):
        self.directory, self.port = directory, free_port()
        self.authority = Authority(directory)
        self.serving = self.authority.issue()
        self._stack = stack
        self._processes: list[subprocess.Popen[bytes]] = []
        self._tls = ssl.create_default_context(cafile=self.authority.file)
        self._tls.check_hostname = False
        etcd = f"http://127.0.0.1:{free_port()}"
        tokens = directory / "tokens.csv"
        tokens.write_text(f"{ADMIN_TOKEN},admin,1,system:masters\n{DRIVER_TOKEN},driver,2\n")
        self._start(
            "etcd",
            f"--data-dir={directory}/etcd-data",
            f"--listen-client-urls={etcd}",
            f"--advertise-client-urls={etcd}",
            "--listen-peer-urls=http://127.0.0.1:0",
            "--unsafe-no-fsync",
        )
        self._start(
            "kube-apiserver",
            f"--etcd-servers={etcd}",
            f"--secure-port={self.port}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=192.0.2.0/24",
            f"--tls-cert-file={self.serving.file}",
            f"--tls-private-key-file={self.serving.key}",
            f"--client-ca-file={self.authority.file}",
            f"--token-auth-file={tokens}",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://issuer.example.test",
            f"--service-account-key-file={self.serving.file}",
            f"--service-account-signing-key-file={self.serving.key}",
            # So that what stands in for a kubelet gets a WebSocket, and need not speak SPDY.
            "--feature-gates=TranslateStreamCloseWebsocketRequests=false",
        )
        eventually(self._is_ready, f"the API server, whose log is in {directory}", timeout=170)

    def _start(self, name: str, *args: str) -> None:
        program = shutil.which(name, path=os.environ.get("CORDON_KUBE_BIN"))
        assert program, f"no {name}: set CORDON_KUBE_BIN"
        with (self.directory / f"{name}.log").open("wb") as log:
            process = subprocess.Popen([program, *args], stdout=log, stderr=log)
        self._processes.append(process)
        self._stack.callback(process.wait)
        self._stack.callback(process.kill)

    def _is_ready(self) -> bool:
        assert all(each.poll() is None for each in self._processes), f"see {self.directory}/*.log"
        try:
            return self._exchange("GET", "/readyz")[0] == 200
        except OSError:
            return False

    def _exchange(self, method: str, path: str, body: Any = None) -> tuple[int, bytes]:
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        fields = {"Authorization": f"Bearer {ADMIN_TOKEN}", "Content-Type": kind}
        connection = HTTPSConnection("127.0.0.1", self.port, context=self._tls, timeout=60)
        try:
            connection.request(method, path, body and json.dumps(body), fields)
            response = connection.getresponse()
            return response.status, response.read()
        finally:
            connection.close()

    def __call__(self, method: str, path: str, body: Any = None) -> Any:
        """A request as the administrator, which must succeed."""
        status, text = self._exchange(method, path, body)
        assert status < 300, text
        return json.loads(text)

    @property
    def address(self) -> dict[str, str]:
        """Those members of a kubeconfig's cluster."""
        return {"server": f"https://127.0.0.1:{self.port}", "tls-server-name": HOST}

    def certify(self, user: str) -> Certificate:
        made = Certificate(self.directory / f"{user}.pem", self.directory / f"{user}.key")
        request = openssl("req", "-new", *NEW_KEY, "-subj", f"/CN={user}", "-keyout", made.key)
        signer = ["-CA", str(self.authority.file), "-CAkey", str(self.authority.key)]
        openssl("x509", "-req", *signer, "-out", made.file, input=request)
        return made
