"""The peer for inspected requests: HAProxy on one thread, with a rule on the body and a log."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness.cordon import Cordon, eventually
from harness.servers import HOST, free_port, is_listening

CONFIG = """
    global
        nbthread 1
        maxconn 256
        tune.bufsize {buffer}
        log stdout format raw local0
    defaults
        mode http
        timeout connect 10s
        timeout client 60s
        timeout server 60s
    listen api
        bind 127.0.0.1:{port} {inward}
        server upstream 127.0.0.1:{upstream} {outward}
"""
GUARD = """
        log global
        option httplog
        option http-buffer-request
        acl called req.body,json_query('$.method') -m str tools/call
        http-request deny if METH_POST !called
        http-request set-header X-Caller bench
"""
DEFAULT_BUFFER = 16384


@dataclass(frozen=True)
class Haproxy:
    pid: int
    port: int


@contextmanager
def running(cordon: Cordon, config: str, buffer: int, **places: str | int) -> Iterator[Haproxy]:
    port = free_port()
    text = config.format(buffer=buffer, port=port, **places)
    file = cordon.write(cordon.outside / f"haproxy-{port}.cfg", text)
    with cordon.write(cordon.outside / "haproxy.log", "").open("ab") as log:
        child = cordon.spawn(["/usr/sbin/haproxy", "-db", "-f", file], stdout=log)
    eventually(lambda: is_listening(port), "HAProxy")
    yield Haproxy(child.pid, port)
    child.terminate()
    cordon.finish(child, code=None)


def haproxy(
    cordon: Cordon, upstream: int, tls: bool, body: int = 0
) -> AbstractContextManager[Haproxy]:
    """Its buffers grow only if a body of that size would not fit. It uses nginx's certificate."""
    pem, roots = cordon.outside / "nginx.pem", cordon.config / "corp.pem"
    return running(
        cordon,
        CONFIG + GUARD,
        DEFAULT_BUFFER + (body if body > DEFAULT_BUFFER / 2 else 0),
        upstream=upstream,
        inward=f"ssl crt {pem}" if tls else "",
        outward=f"ssl verify required ca-file {roots} sni str({HOST})" if tls else "",
    )


@contextmanager
def sidecars(cordon: Cordon, upstream: int, pem: Path) -> Iterator[tuple[Haproxy, Haproxy]]:
    """The caller's and the server's, with mutual TLS between. Only the server's judges and logs."""
    mutual = f"ssl crt {pem} verify required ca-file {pem}"
    with (
        running(
            cordon, CONFIG + GUARD, DEFAULT_BUFFER, upstream=upstream, inward=mutual, outward=""
        ) as far,
        running(
            cordon, CONFIG, DEFAULT_BUFFER, upstream=far.port, inward="", outward=mutual
        ) as near,
    ):
        yield near, far
