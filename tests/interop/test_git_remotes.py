"""Git over HTTPS, to git-http-backend, and over SSH, to OpenSSH."""

import subprocess
from contextlib import closing

import pytest

from harness.servers import HOST, GitSite, free_port

CLONE_AND_PUSH = """
    git clone -q $URL clone
    cd clone
    cat README
    git switch -qc topic
    git commit -q --allow-empty -m pushed
    git push -qu origin topic
"""


def check_clone_and_push(cordon, flags, setup):
    assert cordon.sh(setup + CLONE_AND_PUSH, code=128).out == ""
    assert cordon.sh(setup + CLONE_AND_PUSH, *flags).out == "hello\n"
    assert cordon.host("git -C clone log -1 --format=%s topic@{u}").out == "pushed\n"


def test_https(cordon, reach, certificate, tmp_path):
    subprocess.run(["git", "init", "-q", "--bare", "-b", "main", tmp_path / "r.git"], check=True)
    with closing(GitSite(tmp_path, certificate=certificate)) as site:
        cordon.host(f"git -c http.sslVerify=false push -q https://127.0.0.1:{site.port}/r.git main")
        setup = f"export GIT_SSL_CAINFO=$PWD/ca.pem URL=https://{HOST}:{site.port}/r.git"
        check_clone_and_push(cordon, reach(site.port), setup)


@pytest.fixture
def sshd(cordon, remote, daemon):
    """Gives the port. The project gets the client's `key` and `known_hosts`."""
    port, home = free_port(), remote.home
    remote.host("ssh-keygen -qt ed25519 -N '' -f ~/host_key")
    cordon.host("ssh-keygen -qt ed25519 -N '' -f key")
    remote.write(home / "authorized_keys", cordon.read("key.pub"))
    cordon.write("known_hosts", f"[{HOST}]:{port} {remote.read(home / 'host_key.pub')}")
    config = f"""
        ListenAddress 127.0.0.1:{port}
        HostKey {home}/host_key
        AuthorizedKeysFile {home}/authorized_keys
        AuthenticationMethods publickey
        StrictModes no
        PidFile none
    """
    daemon(port, "/usr/sbin/sshd", "-De", "-f", remote.write(home / "sshd_config", config))
    return port


def test_ssh(cordon, reach, remote, sshd):
    ssh = "ssh -i $PWD/key -o BatchMode=yes -o UserKnownHostsFile=$PWD/known_hosts"
    url = f"ssh://{remote.account.name}@{HOST}:{sshd}{remote.project}"
    check_clone_and_push(cordon, reach(sshd), f'export GIT_SSH_COMMAND="{ssh}" URL={url}')
    assert remote.host("git log -1 --format=%s topic").out == "pushed\n"
