"""The peer for inspected requests: HAProxy on one thread, with a rule on the body and a log."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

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
        log global
        option httplog
        option http-buffer-request
        timeout connect 10s
        timeout client 60s
        timeout server 60s
    listen api
        bind 127.0.0.1:{port} {inward}
        acl called req.body,json_query('$.method') -m str tools/call
        http-request deny if METH_POST !called
        http-request set-header X-Caller bench
        server upstream 127.0.0.1:{upstream} {outward}
"""
DEFAULT_BUFFER = 16384


@dataclass(frozen=True)
class Haproxy:
    pid: int
    port: int


@contextmanager
def haproxy(cordon: Cordon, upstream: int, tls: bool, body: int = 0) -> Iterator[Haproxy]:
    """Its buffers grow only if a body of that size would not fit. It uses nginx's certificate."""
    port, pem, roots = free_port(), cordon.outside / "nginx.pem", cordon.config / "corp.pem"
    text = CONFIG.format(
        buffer=DEFAULT_BUFFER + (body if body > DEFAULT_BUFFER / 2 else 0),
        port=port,
        upstream=upstream,
        inward=f"ssl crt {pem}" if tls else "",
        outward=f"ssl verify required ca-file {roots} sni str({HOST})" if tls else "",
    )
    config = cordon.write(cordon.outside / "haproxy.cfg", text)
    with cordon.write(cordon.outside / "haproxy.log", "").open("ab") as log:
        child = cordon.spawn(["/usr/sbin/haproxy", "-db", "-f", config], stdout=log)
    eventually(lambda: is_listening(port), "HAProxy")
    yield Haproxy(child.pid, port)
    child.terminate()
    cordon.finish(child, code=None)
