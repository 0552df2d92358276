"""A download from nginx by curl, through a sandbox's tunnel and directly."""

import os
from collections.abc import Iterator
from statistics import median

from bench.figure import Figure
from harness.cordon import Cordon
from harness.nginx import start_nginx
from harness.servers import HOST, free_port


def measure(cordon: Cordon, quick: bool) -> Iterator[Figure]:
    size, rounds = (64 << 20, 3) if quick else (1 << 30, 15)
    port, site = free_port(), cordon.outside
    os.truncate(cordon.write(site / "bulk", b""), size)
    start_nginx(cordon, [str(port)], "root .;")
    cordon.pin({HOST: "127.0.0.1"})

    def rate(host: str, *under: str) -> float:
        report = "%{size_download} %{time_total}"
        curl = ["curl", "-sSf", "-o", "/dev/null", "-w", report, f"http://{host}:{port}/bulk"]
        received, seconds = cordon.command([*under, *curl]).out.split()
        assert int(received) == size
        return size / float(seconds) / 1e9

    rate("127.0.0.1")  # fills the page cache
    sandbox = ["cordon", "run", "--allow", f"{HOST}:{port}", "--"]
    pairs = [(rate(HOST, *sandbox), rate("127.0.0.1")) for _ in range(rounds)]
    tunnelled, direct = (median(rates) for rates in zip(*pairs, strict=True))
    yield Figure("tunnelled download", "GB/s", tunnelled, direct, "direct", 0.9, True)
