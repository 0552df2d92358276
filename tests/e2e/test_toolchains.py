"""A command that is installed under the user's home brings its installation, read-only."""

import pytest


@pytest.fixture(autouse=True)
def secret(cordon):
    return cordon.write(cordon.home / ".ssh/id_ed25519", "secret")


def script(cordon, path, body):
    return cordon.write(cordon.home / path, f"#!/bin/sh\n{body}\n", mode=0o755)


def add_to_path(cordon, directory):
    cordon.env["PATH"] = f"{cordon.home / directory}:{cordon.env['PATH']}"


def test_nvm(cordon):
    version = ".nvm/versions/node/v20.1.0"
    script(cordon, f"{version}/bin/node", 'exec sh "$@"')
    npm = cordon.home / version / "lib/node_modules/npm"
    cordon.write(npm / "version", "10.2.0\n")
    cordon.write(npm / "bin/npm-cli.js", f"#!/usr/bin/env node\ncat {npm}/version\n", mode=0o755)
    cordon.host(f"ln -s ../lib/node_modules/npm/bin/npm-cli.js ~/{version}/bin/npm")
    add_to_path(cordon, f"{version}/bin")
    assert cordon("run", "--", "npm").out == "10.2.0\n"


def test_pyenv(cordon):
    script(cordon, ".pyenv/shims/python", 'exec ~/.pyenv/libexec/pyenv exec python "$@"')
    script(cordon, ".pyenv/libexec/pyenv", "exec ~/.pyenv/versions/$(cat ~/.pyenv/version)/bin/$2")
    script(cordon, ".pyenv/versions/3.12.1/bin/python", "echo Python 3.12.1")
    cordon.write(cordon.home / ".pyenv/version", "3.12.1\n")
    add_to_path(cordon, ".pyenv/shims")
    assert cordon("run", "--", "python").out == "Python 3.12.1\n"


def test_cargo_comes_without_its_credentials(cordon):
    toolchain = "${RUSTUP_HOME:-$HOME/.rustup}/toolchains/stable"
    script(cordon, ".cargo/bin/rustup", f'exec {toolchain}/bin/$(basename $0) "$@"')
    script(cordon, ".rustup/toolchains/stable/bin/cargo", 'exec "$@"')
    cordon.write(cordon.home / ".cargo/credentials.toml", "token")
    cordon.host("ln ~/.cargo/bin/rustup ~/.cargo/bin/cargo")
    add_to_path(cordon, ".cargo/bin")
    assert cordon("run", "--", "cargo", "echo", "built").out == "built\n"
    cordon("run", "--", "cargo", "cat", cordon.home / ".cargo/credentials.toml", code=1)
    cordon("run", "--", "cargo", "sh", "-c", "mkdir -p ${CARGO_HOME:-$HOME/.cargo}/registry/cache")


def test_a_shell_script_finds_the_toolchains_on_the_path(cordon):
    script(cordon, ".nvm/versions/node/v20.1.0/bin/node", "echo v20.1.0")
    add_to_path(cordon, ".nvm/versions/node/v20.1.0/bin")
    assert cordon.sh("node").out == "v20.1.0\n"


def test_a_virtual_environment_outside_the_project(cordon):
    cordon.host("python3 -m venv --without-pip ~/envs/tools")
    (packages,) = cordon.home.glob("envs/tools/lib/python*/site-packages")
    cordon.write(packages / "greeting.py", "print('imported')\n")
    add_to_path(cordon, "envs/tools/bin")
    assert cordon("run", "--", "python", "-c", "import greeting").out == "imported\n"


def test_the_installation_is_read_only_and_in_the_hashed_policy(cordon, secret):
    tool = script(cordon, "opt/tool/bin/tool", 'exec "$@"')
    data = cordon.write(cordon.home / "opt/tool/share/data", "old")
    assert cordon("run", "--name", "job", "--", tool, "cat", data).out == "old"
    cordon("run", "--", tool, "touch", data, code=1)
    cordon("run", "--", tool, "cat", secret, code=1)
    policy = cordon("policy", "show", "job", "--json").json()
    assert str(cordon.home / "opt/tool") in policy["filesystem_policy"]["read_only"]


@pytest.mark.parametrize("directory", ["bin", ".local/bin", "."])
def test_a_program_near_the_top_of_home_does_not_bring_home_along(cordon, secret, directory):
    tool = script(cordon, f"{directory}/tool", 'exec "$@"')
    keyring = cordon.write(cordon.home / ".local/share/keyrings/login", "secret")
    add_to_path(cordon, directory)
    cordon("run", "--", "tool", "cat", tool)
    for path in (secret, keyring):
        cordon("run", "--", "tool", "cat", path, code=1)


@pytest.mark.parametrize("prefix", [".fly", ".config/tool"])
def test_a_program_comes_without_the_settings_beside_it(cordon, prefix):
    tool = script(cordon, f"{prefix}/bin/tool", 'exec "$@"')
    library = cordon.write(cordon.home / prefix / "lib/data", "needed")
    token = cordon.write(cordon.home / prefix / "config.yml", "access_token: secret")
    assert cordon("run", "--", tool, "cat", library).out == "needed"
    cordon("run", "--", tool, "cat", token, code=1)


def test_a_link_in_the_project_cannot_choose_what_is_granted(cordon, secret):
    """The repository's author made the link, and the user only ran a command."""
    cordon.host(f"ln -s {secret} tool; chmod +x {secret}")
    policy = cordon("policy", "compile", "--", "./tool").out
    assert str(cordon.project) in policy
    assert ".ssh" not in policy
