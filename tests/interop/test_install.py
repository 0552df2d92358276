"""`./dev install` and the Debian package. Neither changes the system that runs the tests."""

import os
import shlex
import shutil
import subprocess
import textwrap
from pathlib import Path

import pytest

from harness import accounts, apparmor, manual
from harness.cordon import SYSTEM_PATH, eventually
from harness.stage import CHECKOUT, remove_tree

BUILD = Path(os.environ.get("CORDON_BUILD", CHECKOUT / "build"))
PROFILE = "/usr/share/cordon/apparmor/cordon"

needs_root = pytest.mark.skipif(os.getuid() != 0, reason="only root can install a package")


@pytest.fixture
def account():
    return accounts.ordinary()


def run(*argv, code=0, **options):
    """As whoever runs the tests, who can read the checkout."""
    done = subprocess.run(argv, capture_output=True, text=True, **options)
    assert done.returncode == code, done.stdout + done.stderr
    return done


def files_in(directory):
    return {path for path in directory.rglob("*") if path.is_symlink() or path.is_file()}


@pytest.fixture
def installed(cordon, cleanup):
    """installed(prefix) gives a way to run scripts that find only the Cordon there."""

    def use(prefix):
        def host(script, **options):
            return cordon.host(script, env={"PATH": f"{prefix}/bin:{SYSTEM_PATH}"}, **options)

        cleanup.callback(host, "cordon rm -f job || true; cordon node stop", code=None)
        return host

    return use


# ./dev install


@pytest.mark.skipif(not (CHECKOUT / ".git").exists(), reason="the checkout is no repository")
def test_from_a_clone_that_is_gone_afterwards(cordon, installed):
    origin = cordon.outside / "cordon.git"
    url = CHECKOUT.as_uri()
    run("git", "-c", "safe.directory=*", "clone", "-q", "--bare", "--depth=1", url, origin)
    for path in (origin, *origin.rglob("*")):
        cordon.account.give(path)
    host = installed(cordon.home / ".local")
    steps = manual.example("install.md", "./dev install")
    said = host(f"cd; git clone -q {origin.as_uri()}; cd cordon; {steps}", timeout=1800).out
    assert said.startswith(f"Installed {cordon('--version').out.strip()} in {cordon.home}/.local.")
    remove_tree(origin)
    remove_tree(cordon.home / "cordon")

    assert host("command -v cordon").out == f"{cordon.home}/.local/bin/cordon\n"
    assert host("cordon run -- cat README").out == "hello\n"
    assert "contained" in host(manual.example("install.md", "doctor --escape"), timeout=600).out


@pytest.mark.parametrize("account", [accounts.current()], ids=["builder"])
def test_the_first_steps_in_a_checkout(cordon, cleanup):
    """The lines that would start the suites again are held against what CI runs."""
    suites = (CHECKOUT / ".ci/run").read_text().splitlines()
    (cordon.project / "dev").symlink_to(CHECKOUT / "dev")
    cleanup.callback(cordon.command, [BUILD / "cordon", "node", "stop"])
    lines = (
        *manual.commands("README.md", "./dev run"),
        *manual.commands("CONTRIBUTING.md", "./dev build"),
        *manual.commands("development.md", "./dev build"),
    )
    steps = {line.partition("#")[0].strip() for line in lines}
    assert "./dev test" in suites and os.access(CHECKOUT / ".ci/run", os.X_OK)
    above = manual.example("install.md", "./dev install").strip()
    script = "\n".join(sorted(steps - {"./dev test", ".ci/run", above}))
    script = script.replace("WORD", "test_every_link_leads_somewhere")
    said = cordon.host(script, env={"PATH": os.environ["PATH"]}, timeout=1800).out
    assert "usr" in said.split() and "1 passed" in said


def test_the_image_suite_builds_the_agent_image_as_the_manual_does():
    (line,) = manual.commands("sandboxes.md", "agent-image/build")
    assert line.replace(" ./", " .cache/") + "\n" in (CHECKOUT / "dev").read_text()


def install(prefix, code=0):
    return run(CHECKOUT / "deploy/install/install", BUILD, prefix, code=code)


def test_installing_again_ends_no_sandbox_and_drops_old_files(cordon, installed):
    prefix = cordon.root / "100% mine"
    install(prefix)
    first = files_in(prefix)
    programs = {path.name for path in (prefix / "libexec/cordon").iterdir()}
    assert programs == {path.name for path in cordon.bin.iterdir()} | {"uninstall"}
    unit = (prefix / "share/systemd/user/cordon.service").read_text()
    assert f'ExecStart="{cordon.root}/100%% mine/libexec/cordon/cordond"' in unit
    host = installed(prefix)
    host("cordon run -d --name job -- sh -c 'echo kept > /tmp/mark; echo ready; exec sleep 300'")
    eventually(lambda: host("cordon logs job").out, "the sandbox to be ready")

    (prefix / "libexec/cordon/cordon-retired").touch()
    with (prefix / "share/cordon/installed").open("a") as record:
        record.write("libexec/cordon/cordon-retired\n")
    install(prefix)
    assert files_in(prefix) == first
    assert host("cordon exec job -- cat /tmp/mark").out == "kept\n"
    assert host("cordon run -- cat README").out == "hello\n"


def test_uninstall_removes_only_what_was_installed(cordon):
    prefix = cordon.root / "prefix"
    other = cordon.write(prefix / "share/man/man1/other.1", "")
    install(prefix)
    run(prefix / "libexec/cordon/uninstall")
    assert files_in(prefix) == {other}


def test_a_packages_files_are_not_replaced(cordon):
    theirs = cordon.write(cordon.root / "usr/libexec/cordon/cordond", "packaged")
    assert "a package has put Cordon in" in install(cordon.root / "usr", code=1).stderr
    assert files_in(cordon.root / "usr") == {theirs}


def test_another_program_of_the_same_name_is_not_replaced(cordon):
    theirs = cordon.write(cordon.root / "prefix/bin/cordon", "another tool")
    assert f"{theirs} is not from an earlier" in install(cordon.root / "prefix", code=1).stderr
    assert files_in(cordon.root / "prefix") == {theirs}
    assert theirs.read_text() == "another tool"


# ./dev package


@pytest.fixture(scope="module")
def package(stage):
    """A copy, made under a lock: each worker builds in the same place."""
    make = manual.commands("install.md", "./dev package")[0]
    run("flock", "deploy/deb", "bash", "-ec", f'cp "$({make})" "$0"', stage, cwd=CHECKOUT)
    (copy,) = stage.glob("cordon_*.deb")
    return copy


def on_a_copy_of_this_system(cordon, script, parser_status):
    """Runs it as root, with changes to the system kept in memory, and without the checkout.

    AppArmor's tools are stand-ins, so that nothing is loaded into this kernel.
    """
    tools, layers = cordon.root / "tools", cordon.account.mkdir(cordon.root / "layers")
    cordon.write(tools / "aa-enabled", "#!/bin/sh\n", 0o755)
    cordon.write(tools / "sudo", '#!/bin/sh\nexec "$@"\n', 0o755)
    parser = f'#!/bin/sh\necho "parser $*"\nexit {parser_status}\n'
    cordon.write(tools / "apparmor_parser", parser, 0o755)
    preparation = f"""
        mount -t tmpfs -o mode=755 none {layers}
        for top in usr etc var; do
            mkdir {layers}/$top {layers}/$top.work
            mount -t overlay -o lowerdir=/$top,upperdir={layers}/$top,workdir={layers}/$top.work \\
                none /$top
        done
        mount -t tmpfs none /run
        mount -t tmpfs none {CHECKOUT}
        rm -rf /etc/apparmor.d/cordon /etc/dpkg/dpkg.cfg.d /var/lib/man-db/auto-update
        mkdir -p /etc/apparmor.d
        as_user() {{ setpriv --reuid={cordon.account.uid} --regid={cordon.account.gid} \\
            --clear-groups "$@"; }}
    """
    argv = ["unshare", "--mount", "--pid", "--mount-proc", "--kill-child", "bash", "-exc"]
    env = {**cordon.env, "PATH": f"{tools}:{SYSTEM_PATH}:/usr/sbin:/sbin"}
    text = textwrap.dedent(preparation) + textwrap.dedent(script)
    return run(*argv, text, env=env, cwd=cordon.project).stdout.splitlines()


@needs_root
def test_from_the_package_an_ordinary_user_runs_a_sandbox(cordon, package):
    _, apt_install = manual.commands("install.md", "./dev package")
    shutil.copy(package, cordon.account.mkdir(cordon.project / "build/deb"))
    script = f"""
        {apt_install}
        test "$(command -v cordon)" = /usr/bin/cordon
        as_user cordon run -d --name job -- sleep 300
        as_user cordon doctor
        dpkg --install {package}
        as_user cordon exec job -- cat README
        as_user cordon rm -f job
        as_user cordon node stop

        readlink /etc/apparmor.d/cordon
        test -x "$(grep -Po '^ExecStart="\\K[^"]+' /usr/lib/systemd/user/cordon.service)"
        test -s /usr/share/man/man1/cordon-run.1.gz
        zsh -fc 'autoload compinit; compinit -uD; test $_comps[cordon] = _cordon'
        test -z "$(dpkg --verify cordon)"
        dpkg --purge cordon
        test ! -e /usr/libexec/cordon -a ! -L /usr/bin/cordon -a ! -L /etc/apparmor.d/cordon
    """
    said = on_a_copy_of_this_system(cordon, script, parser_status=0)
    assert {"hello", PROFILE} <= set(said)
    assert "parser --replace --write-cache /etc/apparmor.d/cordon" in said
    assert "parser --remove /etc/apparmor.d/cordon" in said


@needs_root
def test_an_apparmor_that_cannot_read_the_profile_is_not_given_it(cordon, package):
    script = f"dpkg --install {package}; test ! -L /etc/apparmor.d/cordon; dpkg --purge cordon"
    said = on_a_copy_of_this_system(cordon, script, parser_status=1)
    assert [line for line in said if line.startswith("parser")] == [
        f"parser --skip-kernel-load --skip-cache --quiet {PROFILE}"
    ]


@needs_root
@pytest.mark.skipif(not apparmor.ROOT.exists(), reason="`./dev test interop` fetches the parser")
def test_the_profile_is_put_in_place_and_compiles(cordon):
    install(cordon.root / "local")
    steps = manual.commands("install.md", "apparmor_parser")
    script = f"""
        cp -a {cordon.root}/local/share/cordon /usr/local/share
        {"; ".join(steps)}
        cp /etc/apparmor.d/cordon {cordon.outside}
    """
    (called,) = on_a_copy_of_this_system(cordon, script, parser_status=0)
    *options, profile = shlex.split(called)[1:]
    assert profile == "/etc/apparmor.d/cordon"
    run(*apparmor.checking_parser(), *options, cordon.outside / "cordon")
    mistyped = cordon.read(cordon.outside / "cordon").replace("userns,", "usrens,")
    run(*apparmor.checking_parser(), *options, cordon.write("mistyped", mistyped), code=1)
