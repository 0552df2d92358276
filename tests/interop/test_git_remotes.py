"""Git over HTTPS, to git-http-backend, and over SSH, to OpenSSH."""

import subprocess
from contextlib import closing

import pytest

from harness.cordon import eventually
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


@pytest.fixture
def ssh_agent(cordon):
    """An agent of the account's, in its environment. `key` moves out of the project, into it."""
    socket = cordon.outside / "agent"
    cordon.spawn(["ssh-agent", "-D", "-a", socket])
    eventually(socket.exists, "ssh-agent")
    cordon.env["SSH_AUTH_SOCK"] = str(socket)
    cordon.host("test -f key || ssh-keygen -qt ed25519 -N '' -f key; ssh-add -q key; rm key*")


def test_a_push_signs_with_the_agent_only_if_it_is_forwarded(
    cordon, reach, remote, sshd, ssh_agent
):
    cordon.host("mkdir ~/.ssh; mv known_hosts ~/.ssh")
    url = f"ssh://{remote.account.name}@{HOST}:{sshd}{remote.project}"
    push = f"git push -q {url} HEAD:refs/heads/topic"
    without = f"""
        export GIT_SSH_COMMAND='ssh -o BatchMode=yes -o StrictHostKeyChecking=no'
        SSH_AUTH_SOCK={cordon.env["SSH_AUTH_SOCK"]} {push}
    """
    assert "Permission denied (publickey)" in cordon.sh(without, *reach(sshd), code=128).err
    assert remote.host("git branch --list topic").out == ""
    cordon.sh(push, "--ssh-agent", *reach(sshd))
    assert remote.host("git rev-parse topic").out == cordon.host("git rev-parse HEAD").out


def test_a_forwarded_agent_only_lists_and_signs(cordon, ssh_agent):
    keys = cordon.host("ssh-add -L").out
    script = """
        ssh-add -L | tee key.pub; ssh-add -T key.pub; ssh-keygen -qt ed25519 -N '' -f new
        for change in -D '-d key.pub' new; do if ssh-add $change; then exit 9; fi; done
    """
    assert cordon.sh(script, "--ssh-agent").out == keys == cordon.host("ssh-add -L").out
    cordon.host("ssh-add new; ssh-add -d key.pub; ssh-add -D")


def test_the_relay_survives_bad_messages(cordon, ssh_agent):
    source = """
        import os, socket
        for message in (bytes(4), b"\\xff" * 4, b"\\0\\0\\0\\2\\x1b\\0", b"\\0\\0\\0\\1\\x0b"):
            with socket.socket(socket.AF_UNIX) as agent:
                agent.connect(os.environ["SSH_AUTH_SOCK"])
                agent.sendall(message)
                print(list(agent.recv(5, socket.MSG_WAITALL)[4:]))
    """
    assert cordon.python(source, "--ssh-agent").out.split() == ["[]", "[]", "[5]", "[12]"]


def test_forwarding_outlasts_the_node_and_ends_with_the_sandbox(cordon, ssh_agent):
    cordon.detach("job", "--ssh-agent")
    cordon("node", "stop")
    assert cordon.succeeds("job", "ssh-add -l")
    cordon("stop", "job")
    eventually(lambda: list(cordon.processes().values()).count("cordond") == 1, "the relay's end")
    cordon.host("mv $SSH_AUTH_SOCK ~/moved; SSH_AUTH_SOCK=~/moved cordon start job")
    assert cordon.succeeds("job", "ssh-add -l")


def test_only_a_person_can_forward_the_agent(cordon, ssh_agent):
    assert "ssh_agent" not in cordon("policy", "compile").json()
    assert cordon("policy", "compile", "--ssh-agent").json()["ssh_agent"] is True
    export = cordon("policy", "compile", "--ssh-agent", "--format", "openshell", code=125)
    assert "ssh_agent" in export.err
    cordon.write("cordon.yaml", "ssh_agent: true")
    assert "(ssh_agent) is left out" in cordon.sh("ssh-add -l", code=2).err
    cordon.detach("job")
    assert "relaunch" in cordon("policy", "set", "job", "cordon.yaml", code=125).err
    assert "forwards the SSH agent" in cordon("policy", "trust").out
    cordon.sh("ssh-add -l")
    cordon.write(cordon.config / "policy.yaml", "locked: [filesystem_policy]")
    assert "locked" in cordon.sh("ssh-add -l", code=125).err


def test_an_agent_that_is_missing_or_a_workloads_to_replace_is_refused(cordon, ssh_agent):
    def refusal(socket):
        return cordon.sh("true", "--ssh-agent", env={"SSH_AUTH_SOCK": socket}, code=125).err

    assert "SSH_AUTH_SOCK is not" in refusal(None)
    assert "no SSH agent answers" in refusal(f"{cordon.outside}/none")
    cordon.host("ln -s $SSH_AUTH_SOCK link")
    assert "where the workload can write" in refusal(f"{cordon.project}/link")
