"""Tiny OCI images, in each form that Cordon reads.

image = Image([base(), layer(file("etc/note", "text"))], env=["A=b"])
cordon.sh("cat /etc/note", "--image", write_layout(path, image))
"""

import functools
import gzip
import hashlib
import io
import json
import platform
import socket
import subprocess
import tarfile
from collections.abc import Callable, Mapping, Sequence
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any

from harness.servers import Server

Json = dict[str, Any]
Entry = tuple[tarfile.TarInfo, bytes]

ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
BUSYBOX = Path("/bin/busybox")  # a static one
REGISTRIES = ".config/containers/registries.conf"
OCI = "application/vnd.oci.image."


def entry(name: str, kind: bytes, mode: int = 0o755, target: str = "", data: bytes = b"") -> Entry:
    info = tarfile.TarInfo(name)
    info.type, info.mode, info.linkname, info.size = kind, mode, target, len(data)
    return info, data


def file(name: str, content: str | bytes = "", mode: int = 0o644) -> Entry:
    data = content.encode() if isinstance(content, str) else content
    return entry(name, tarfile.REGTYPE, mode, data=data)


def directory(name: str, mode: int = 0o755) -> Entry:
    return entry(name, tarfile.DIRTYPE, mode)


def symlink(name: str, target: str | Path) -> Entry:
    return entry(name, tarfile.SYMTYPE, target=str(target))


def hardlink(name: str, target: str | Path) -> Entry:
    return entry(name, tarfile.LNKTYPE, target=str(target))


def layer(*entries: Entry) -> bytes:
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as tar:
        for info, data in entries:
            tar.addfile(info, io.BytesIO(data))
    return out.getvalue()


@functools.cache
def base() -> bytes:
    """BusyBox in /bin, and nothing else: no /etc, /tmp or /usr."""
    names = subprocess.check_output([BUSYBOX, "--list"], text=True).split()
    links = [symlink(f"bin/{name}", "busybox") for name in names if name != "busybox"]
    return layer(file("bin/busybox", BUSYBOX.read_bytes(), 0o755), *links)


def digest_of(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def gzipped(data: bytes) -> bytes:
    return gzip.compress(data, 1, mtime=0)


class Image:
    """`config` overrides members of the configuration."""

    def __init__(
        self,
        layers: Sequence[bytes],
        env: Sequence[str] = ("PATH=/bin",),
        compress: Callable[[bytes], bytes] | None = None,
        **config: Any,
    ):
        self.blobs: dict[str, bytes] = {}
        kind = "layer.v1.tar+gzip" if compress else "layer.v1.tar"
        self.layers = [self.add(compress(tar) if compress else tar, kind) for tar in layers]
        config = {
            "architecture": ARCHITECTURE,
            "os": "linux",
            "config": {"Env": list(env)},
            "rootfs": {"type": "layers", "diff_ids": [digest_of(tar) for tar in layers]},
            **config,
        }
        self.config = self.add(json.dumps(config).encode(), "config.v1+json")
        manifest = {"schemaVersion": 2, "mediaType": f"{OCI}manifest.v1+json"}
        manifest |= {"config": self.config, "layers": self.layers}
        self.top = self.add(json.dumps(manifest).encode(), "manifest.v1+json")
        self.top["platform"] = {key: config[key] for key in ("os", "architecture")}
        self.digest = self.top["digest"]

    def add(self, data: bytes, kind: str) -> Json:
        self.blobs[digest_of(data)] = data
        return {"mediaType": OCI + kind, "digest": digest_of(data), "size": len(data)}


class Index(Image):
    """Several platforms under one name."""

    def __init__(self, *images: Image):
        self.blobs = {key: data for image in images for key, data in image.blobs.items()}
        index = {"schemaVersion": 2, "manifests": [image.top for image in images]}
        self.top = self.add(json.dumps(index).encode(), "index.v1+json")


def blob_path(layout: Path, digest: str) -> Path:
    return layout / "blobs" / digest.replace(":", "/")


def write_layout(path: Path, latest: Image | None = None, **tagged: Image) -> Path:
    """Anyone can read it."""
    images = {"latest": latest} if latest else tagged
    (path / "blobs/sha256").mkdir(parents=True, exist_ok=True)
    for image in images.values():
        for digest, data in image.blobs.items():
            blob_path(path, digest).write_bytes(data)
    manifests = [
        {**image.top, "annotations": {"org.opencontainers.image.ref.name": tag}}
        for tag, image in images.items()
    ]
    (path / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')
    (path / "index.json").write_text(json.dumps({"schemaVersion": 2, "manifests": manifests}))
    return path


class Registry(Server):
    """Enough of the distribution API for skopeo, in plain HTTP on loopback."""

    def __init__(self, tags: Mapping[str, Image]):
        self.tags = dict(tags)
        self.requests: list[str] = []
        self.pushed: list[str] = []  # the digests of manifests; no upload is kept
        super().__init__(lambda peer: self.handler(peer, ("", 0), self))

    def standing_in_for(self, name: str) -> str:
        """The text of REGISTRIES that sends pulls from that host here."""
        return (
            f'[[registry]]\nprefix = "{name}"\nlocation = "127.0.0.1:{self.port}"\n'
            "insecure = true\n"
        )

    class handler(BaseHTTPRequestHandler):
        server: "Registry"

        def handle(self) -> None:
            if self.connection.recv(1, socket.MSG_PEEK).isalpha():  # skopeo tries TLS first
                super().handle()

        def do_GET(self) -> None:
            tags, name = self.server.tags, self.path.rpartition("/")[2]
            self.server.requests.append(self.path)
            digest = tags[name].top["digest"] if name in tags else name
            blobs = {key: data for image in tags.values() for key, data in image.blobs.items()}
            body = blobs.get(digest, b"{}")
            self.send_response(200 if digest in blobs or self.path == "/v2/" else 404)
            kind = "index.v1+json" if b'"manifests"' in body[:100] else "manifest.v1+json"
            self.send_header("Content-Type", OCI + kind)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def do_HEAD(self) -> None:
            """Has every blob, so that a push is only its manifest."""
            self.send_response(200)
            self.send_header("Content-Length", "1")
            self.end_headers()

        def do_PUT(self) -> None:
            manifest = self.rfile.read(int(self.headers["Content-Length"]))
            self.server.pushed.append(digest_of(manifest))
            self.send_response(201)
            self.end_headers()

        def log_message(self, format: str, *args: Any) -> None:
            pass
