"""psql, against PostgreSQL."""

import signal
from pathlib import Path

import pytest

from harness.cordon import eventually
from harness.servers import HOST, free_port

QUERY = "select sum(n) from generate_series(1, 100) n"


@pytest.fixture
def postgres(remote, daemon, certificate):
    """Gives the port. The server's Unix socket is in the remote's `outside`."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin/postgres")).parent
    port, data = free_port(), remote.home / "data"
    remote.command([programs / "initdb", "--no-sync", "-A", "trust", "-U", "tester", data])
    remote.write(data / "server.crt", certificate.file.read_bytes())
    remote.write(data / "server.key", certificate.key.read_bytes(), mode=0o600)
    options = ["-h", "127.0.0.1", "-p", str(port), "-k", remote.outside, "-c", "ssl=on"]
    server = daemon(port, programs / "postgres", "-D", data, *options)
    ready = [programs / "pg_isready", "-h", "127.0.0.1", "-p", str(port)]
    eventually(lambda: remote.command(ready, code=None).code == 0, "PostgreSQL")
    yield port
    server.send_signal(signal.SIGINT)
    remote.finish(server)


def test_psql(cordon, reach, remote, postgres):
    def psql(target, *flags, **options):
        connection = f"port={postgres} user=tester dbname=postgres {target}"
        return cordon("run", *flags, "--", "psql", "-Atc", QUERY, connection, **options).out

    for security in ("sslmode=disable", "sslmode=verify-full sslrootcert=ca.pem"):
        psql(f"host={HOST} {security}", code=2)
        assert psql(f"host={HOST} {security}", *reach(postgres)) == "5050\n"

    assert psql("host=host.cordon.internal", "--allow", f"host.cordon.internal:{postgres}") == (
        "5050\n"
    )

    grant = "filesystem_policy: {{read_only: [{}]}}"
    directory = remote.outside
    psql(f"host={directory}", *cordon.policy(grant.format(directory)), code=2)
    named = cordon.policy(grant.format(f"{directory}/.s.PGSQL.{postgres}"))
    assert psql(f"host={directory}", *named) == "5050\n"
