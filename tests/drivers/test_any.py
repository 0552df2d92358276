"""What `./dev test drivers` asks of every driver, besides the end-to-end tests that it lists."""

import subprocess

import pytest

from harness import manual
from harness.services import ALLOW, URL, reached, start_service
from harness.state import error_of

SUITE_SECONDS = 3600
STEPS = {
    "container": manual.commands("drivers.md", "apt install podman"),
    "microvm": manual.commands("drivers.md", "apt install qemu"),
}
# Changes nothing on this machine: apt only resolves, and anything else gets a copy of /etc.
SUDO = """
    sudo() {
        if [ "$1" = apt ]; then "$@" --simulate; return; fi
        mount -t tmpfs none /mnt; cp -a /etc /mnt; mount --bind /mnt/etc /etc
        groupadd --force kvm
        "$@"
    }
"""


def test_the_escape_suite_admits_it(cordon):
    (cordon.state / f"drivers/{cordon.driver}/admission.json").unlink()
    assert error_of(cordon, "run", "--", "true")["code"] == "driver_not_admitted"
    steps = STEPS.get(cordon.driver, [f"cordon driver admit {cordon.driver}"])
    cordon.write("Makefile", "all:\n\t@true\n")
    script = "\n".join(step for step in steps if not step.startswith("sudo "))
    print(cordon.host(script, timeout=SUITE_SECONDS).out)
    (row,) = [
        row for row in cordon("driver", "list", "--json").json() if row["name"] == cordon.driver
    ]
    assert row["admitted"]["contained"] > 100
    cordon.sh("true", "--name", "job")
    assert cordon.inspect("job")["driver"] == cordon.driver


@pytest.mark.parametrize("account", ["root"], indirect=True)
def test_the_manuals_preparations(cordon):
    steps = [step for step in STEPS.get(cordon.driver, []) if step.startswith("sudo ")]
    if not steps:
        pytest.skip("this driver needs none")
    env = {"PATH": "/usr/sbin:/usr/bin", "USER": "nobody"}
    argv = ["unshare", "--mount", "bash", "-ec", "\n".join([SUDO, *steps])]
    done = subprocess.run(argv, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("native", ["caller", "callee"])
def test_its_sandboxes_and_native_ones_call_each_other(cordon, native):
    caller, callee = (("--on", "native") * (native == side) for side in ("caller", "callee"))
    start_service(cordon, "--expose", "8080", *callee)
    cordon.sh(f"curl -sf {URL}/", *caller, code=7)
    assert reached(cordon) == []
    cordon.sh(f"curl -sf {URL}/", *caller, *ALLOW)
    assert len(reached(cordon)) == 1
