"""Authorized, audited MCP calls from wrk in one sandbox to nginx in another."""

import json
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from bench.figure import Figure
from bench.haproxy import sidecars
from bench.proxy import KIB, SITE, Side, call_of, write_script
from harness.cordon import Cordon, eventually
from harness.nginx import CONFIG, start_nginx
from harness.servers import Certificate, free_port

PORT = 8080
SERVICE = "server.cordon.internal"
SANDBOXES = "spiffe://openshell.local/openshell/sandbox/"


def policy(entries: int) -> str:
    """The caller's entry is the last. Of the others, half are patterns."""
    callers = [f"agent-{i}{'-*' if i % 2 else ''}" for i in range(entries - 1)] + ["caller"]
    allow = ["tools/call:read_file", "tools/call:write_file"]
    inbound = [{"caller": SANDBOXES + name, "protocol": "mcp", "allow": allow} for name in callers]
    services = {"tools": {"port": PORT, "protocol": "mcp"}}
    return json.dumps({"services": services, "inbound_policy": inbound})


def cpu_per_call(side: Side, script: Path, seconds: int) -> float:
    before = side.cpu_ticks()
    report = side.run("wrk", "-t1", "-c32", f"-d{seconds}s", "-s", str(script), side.url("/rpc"))
    spent = (side.cpu_ticks() - before).total() / os.sysconf("SC_CLK_TCK")
    calls = re.search(r"(\d+) requests in", report)
    assert calls and not re.search("Non-2xx|Socket errors", report), report
    return spent / int(calls[1]) * 1e6


def through_cordon(cordon: Cordon, entries: int, script: Path, seconds: int) -> float:
    nginx = f"/usr/sbin/nginx -e /tmp/log -p /tmp -c {cordon.project}/nginx.conf"
    cordon.detach("server", *cordon.policy(policy(entries)), script=f"exec {nginx}")
    cordon.detach("caller", "--allow", f"{SERVICE}:{PORT}")
    eventually(lambda: PORT in cordon.inspect("server")["ports"]["listening"], "nginx")

    def run(*argv: str) -> str:
        return cordon("exec", "caller", "--", *argv).out

    side = Side(run, cordon.processes, SERVICE, PORT, False)
    # A refusal has status 200 too, so wrk would not notice one.
    call = ["-HContent-Type: application/json", "-d", call_of(KIB)]
    assert "result" in json.loads(run("curl", "-sS", *call, side.url("/rpc")))
    cost = cpu_per_call(side, script, seconds)
    cordon("rm", "--force", "caller", "server")
    return cost


def through_sidecars(cordon: Cordon, upstream: int, script: Path, seconds: int) -> float:
    with sidecars(cordon, upstream, cordon.outside / "nginx.pem") as (near, far):
        pids = [near.pid, far.pid].copy
        side = Side(lambda *argv: cordon.command(argv).out, pids, "127.0.0.1", near.port, False)
        return cpu_per_call(side, script, seconds)


def measure(cordon: Cordon, quick: bool) -> Iterator[Figure]:
    rounds, seconds = (1, 1) if quick else (5, 3)
    upstream = free_port()
    with tempfile.TemporaryDirectory() as directory:
        start_nginx(cordon, [str(upstream)], SITE, Certificate.create(Path(directory)))
    cordon.write("nginx.conf", CONFIG.format(server=f"listen 127.0.0.1:{PORT};{SITE}"))
    script = write_script(cordon, KIB)

    one, many, theirs = [], [], []
    for _ in range(rounds):
        one.append(through_cordon(cordon, 1, script, seconds))
        many.append(through_cordon(cordon, 1000, script, seconds))
        theirs.append(through_sidecars(cordon, upstream, script, seconds))
    yield Figure(
        "CPU per call between sandboxes", "us", median(one), median(theirs), "2 HAProxy", 0.5
    )
    yield Figure("the same, with 1,000 entries", "us", median(many), median(one), "one entry", 1.1)
