import argparse
import os
import platform
from collections.abc import Callable, Iterator
from contextlib import closing

from bench import (
    approval,
    console,
    container,
    fleet,
    image,
    inbound,
    interfaces,
    large,
    memory,
    microvm,
    proxy,
    scale,
    start,
    tunnel,
    work,
)
from bench.figure import HEADING, Figure
from harness import accounts, guest
from harness.cordon import Cordon
from harness.servers import enter_private_network
from harness.stage import staged_build

BENCHMARKS: dict[str, Callable[[Cordon, bool], Iterator[Figure]]] = {
    "start": start.measure,
    "image": image.measure,
    "memory": memory.measure,
    "scale": scale.measure,
    "rules": large.measure_rules,
    "connections": large.measure_connections,
    "events": large.measure_events,
    "history": large.measure_history,
    "repository": large.measure_repository,
    "tunnel": tunnel.measure,
    "proxy": proxy.measure,
    "inbound": inbound.measure,
    "approval": approval.measure,
    "work": work.measure,
    "interfaces": interfaces.measure,
    "console": console.measure,
    "container": container.measure,
    "microvm": microvm.measure,
    "fleet": fleet.measure,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench")
    parser.add_argument("names", nargs="*", metavar="|".join(BENCHMARKS))
    parser.add_argument("--quick", action="store_true", help="too few rounds to quote")
    args = parser.parse_args()
    names = args.names or list(BENCHMARKS)
    if unknown := set(names) - set(BENCHMARKS):
        parser.error(f"there is no benchmark {', '.join(sorted(unknown))}")

    if "start" in names:
        start.install_codex()
    if "microvm" in names:
        guest.kernel()
    users = [accounts.ordinary()]
    if os.getuid() == 0:
        users.append(accounts.current())
        enter_private_network()

    print(f"Linux {platform.release()}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
    os.umask(0o022)
    with staged_build() as stage:
        for account in users:
            print(f"\nAs {'root' if account.is_root else 'an ordinary user'}\n{HEADING}")
            for name in names:
                with closing(Cordon(stage, account)) as cordon:
                    for figure in BENCHMARKS[name](cordon, args.quick):
                        print(figure, flush=True)


main()
