"""Limits under a real systemd, which only the guest has: for root, and in a user's own manager."""

import shutil
import subprocess
from pathlib import Path

import pytest

from harness import manual
from harness.cordon import eventually
from harness.stage import CHECKOUT

pytestmark = pytest.mark.skipif(not Path("/cordon/arguments").exists(), reason="only in the guest")

HOG = "exec dd if=/dev/zero of=/dev/null bs=96M count=1"


def test_the_node_divides_a_scope_that_systemd_has_delegated(cordon):
    cordon.env["XDG_RUNTIME_DIR"] = f"/run/user/{cordon.account.uid}"
    cordon.detach("plain")
    cordon.detach("job", "--cpu", "1", "--memory", "32Mi", "--pids", "16")
    group = Path(cordon.inspect("job")["objects"]["cgroups"]["memory"])
    assert group.parent.name == f"cordon-node-{cordon.node_pid()}.scope"
    assert ("user@1000.service" in group.parts) != cordon.account.is_root

    cordon.exec("job", HOG, code=137)
    cordon.exec("plain", HOG)
    assert cordon.inspect("job")["state"] == "running", "systemd has not stopped the scope"

    cordon("node", "stop")
    cordon("stop", "job")
    assert cordon("receipts", "job", "--json").json()[-1]["cleanup"]["clean"]
    cordon("stop", "plain")
    eventually(lambda: not group.parent.exists(), "systemd to remove the first node's scope")


@pytest.mark.parametrize("account", ["user"], indirect=True)
def test_without_a_manager_of_their_own_a_user_is_refused(cordon):
    cordon.sh("true")
    error = cordon("run", "--json", "--pids", "16", "--", "true", code=125).json()["error"]
    assert error["code"] == "limit_unavailable"
    assert "busctl --user" in error["hint"]


@pytest.mark.parametrize("account", ["user"], indirect=True)
def test_the_user_unit_ends_no_sandbox_and_follows_an_upgrade(cordon, cleanup):
    runtime = cordon.env["XDG_RUNTIME_DIR"] = f"/run/user/{cordon.account.uid}"
    unit = (CHECKOUT / "deploy/systemd/cordon.service").read_text()
    unit = unit.replace("/usr/libexec/cordon", str(cordon.bin))
    unit += f"[Service]\nEnvironment=CORDON_HOME={cordon.env['CORDON_HOME']}\n"
    cordon.write(f"{runtime}/systemd/user/cordon.service", unit)

    def systemctl(words):
        return cordon.host(f"systemctl --user {words}").out.strip()

    def service_pid():
        def is_the_node():
            pid = cordon("node", "status", "--json", code=None).json().get("pid")
            return str(pid) == systemctl("show --value -p MainPID cordon") and pid

        return eventually(is_the_node, "the service to be the node", timeout=60)

    cordon.detach("before")
    systemctl("daemon-reload")
    cordon.account.mkdir(Path("/home/cordon-test"))  # where the manager enables it
    Path("/var/log/journal").mkdir(parents=True, exist_ok=True)  # as Debian has it
    subprocess.run(["journalctl", "--flush"], check=True)
    enable, read_log = manual.commands("install.md", "systemctl")
    cordon.host(enable)
    cleanup.callback(systemctl, "stop cordon")
    pids = [service_pid()]
    assert systemctl("is-enabled cordon") == "enabled"
    eventually(lambda: "Cordon node" in cordon.host(read_log, code=None).out, "the unit's log")
    cordon.detach("during", "--pids", "16")
    systemctl("restart cordon")
    pids.append(service_pid())

    shutil.copy(cordon.bin / "cordond", cordon.root / "newer")
    (cordon.root / "newer").replace(cordon.bin / "cordond")
    cordon("ps")
    pids.append(service_pid())
    assert len(set(pids)) == 3

    systemctl("stop cordon")
    assert systemctl("show --value -p Result cordon") == "success"
    assert cordon.succeeds("before", "true") and cordon.succeeds("during", "true")
