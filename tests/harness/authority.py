"""A private certificate authority, as a company has, and the settings that go with one."""

import json
import subprocess
from pathlib import Path
from typing import Any

from harness.cordon import Cordon
from harness.servers import HOST, Certificate

NEW_KEY = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]


def openssl(*args: str | Path, input: bytes | None = None) -> bytes:
    return subprocess.run(["openssl", *args], input=input, check=True, capture_output=True).stdout


class Authority:
    def __init__(self, directory: Path):
        self.directory = directory
        self.file, self.key = directory / "ca.pem", directory / "ca.key"
        about = ["-subj", f"/CN={directory.name}", "-addext", "keyUsage=critical,keyCertSign"]
        openssl("req", "-x509", *NEW_KEY, *about, "-out", self.file, "-keyout", self.key)

    def issue(self, name: str = HOST, days: int = 2) -> Certificate:
        """With days=-1 it has expired."""
        stem = f"{name}.{days}"
        made = Certificate(self.directory / f"{stem}.pem", self.directory / f"{stem}.key")
        about = ["-subj", "/CN=server", "-addext", f"subjectAltName=DNS:{name}"]
        request = openssl("req", "-new", *NEW_KEY, *about, "-keyout", made.key)
        signer = ["-CA", str(self.file), "-CAkey", str(self.key), "-copy_extensions", "copy"]
        openssl("x509", "-req", *signer, "-days", str(days), "-out", made.file, input=request)
        return made


def configure(cordon: Cordon, authority: Authority | None = None, **settings: Any) -> None:
    """Writes node.yaml: HOST is on loopback, and `authority` is trusted."""
    if authority:
        cordon.write(cordon.config / "corp.pem", authority.file.read_bytes())
        settings["extra_ca_certs"] = ["corp.pem"]
    cordon.write(cordon.config / "node.yaml", json.dumps({"hosts": {HOST: "127.0.0.1"}} | settings))


def inspect(cordon: Cordon, port: int, host: str = HOST, **keys: Any) -> list[str]:
    """The flags for a policy with one inspected endpoint; read-only unless `keys` say otherwise."""
    endpoint = {"host": host, "port": port, "protocol": "rest", "enforcement": "enforce"}
    rule = {"endpoints": [endpoint | (keys or {"access": "read-only"})]}
    return cordon.policy(json.dumps({"network_policies": {"api": rule}}))
