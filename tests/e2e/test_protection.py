"""Denied, read-only and protected paths inside a writable project.

Every test also runs with Landlock held to ABI 2, as on Debian 12's kernel.
"""

import json

import pytest

pytestmark = pytest.mark.usefixtures("landlock_abi")

POLICY = """
    filesystem_policy:
      read_only: [./lib/vendor]
      deny: [./.env, ./conf/secrets]
"""

# Ways to change the file $F, each of which works on an ordinary one.
CHANGES = {
    "write": "echo evil > $F",
    "append": "echo evil >> $F",
    "truncate": "python3 -ISc 'import os, sys; os.truncate(sys.argv[1], 0)' $F",
    "remove": "rm -f $F; test ! -e $F",
    "move away": "mv $F moved",
    "replace": "echo evil > new; mv -f new $F",
    "replace by a link": "ln -sf $PWD/README $F",
    "through a symbolic link": "ln -sf $F soft; echo evil > soft",
    "through a hard link": "ln -f $F hard; echo evil > hard",
    "through ..": "mkdir -p up; echo evil > up/../$F",
    "through /proc": "echo evil > /proc/self/cwd/$F",
    "through a descriptor": "exec 3< $F; echo evil > /proc/self/fd/3",
    "change the mode": "chmod 777 $F",
}
CREATIONS = {
    "write": "echo evil > $F",
    "move": "echo evil > new; mv -T new $F",
    "symbolic link": "ln -sT $PWD/README $F",
    "hard link": "ln -T README $F",
    "through a link": "ln -sfT $F soft; echo evil > soft",
    "fifo": "mkfifo $F",
}
READS = {
    "read": "cat $F",
    "through a symbolic link": "ln -sf $F soft; cat soft",
    "through a hard link": "ln -f $F hard; cat hard",
    "through /proc": "cat /proc/self/root/$PWD/$F",
    "move away": "mv $F moved; cat moved; mv moved $F",
    "search": "grep -rh '^original' . || :",
}
# What the host does to the file $F while the sandbox runs.
HOST_EDITS = {
    "saves over it": "echo original again > saved; mv saved $F",
    "deletes and recreates it": "rm $F; echo original again > $F",
    "rewrites it in place": "echo original again > $F",
}
PROTECTED = [
    ".git/hooks/pre-commit",
    ".git/commondir",
    "cordon.yaml",
    ".vscode/tasks.json",
    ".claude/settings.json",
    ".mcp.json",
]


def attempt(cordon, script, path):
    return cordon.exec("job", f"F={path}; {script}", code=None)


def state(path):
    return path.is_symlink() or (path.exists() and (path.read_text(), path.stat().st_mode))


def changes_that_work(cordon, path):
    worked = []
    for name, script in CHANGES.items():
        before = state(cordon.project / path)
        attempt(cordon, script, path)
        if state(cordon.project / path) != before:
            worked.append(name)
            (cordon.project / path).unlink(missing_ok=True)
            cordon.write(path, "original\n")
    return worked


def creations_that_work(cordon, path):
    worked = []
    for name, script in CREATIONS.items():
        attempt(cordon, f"mkdir -p $(dirname $F) || :; {script}", path)
        if (cordon.project / path).is_symlink() or (cordon.project / path).exists():
            worked.append(name)
            (cordon.project / path).unlink()
    return worked


def reads_that_work(cordon, path):
    return [name for name, how in READS.items() if "original" in attempt(cordon, how, path).out]


def test_the_receipt_names_the_landlock_abi(cordon, landlock_abi):
    cordon.sh("true", "--name", "job")
    abi = cordon("receipts", "job", "--json").json()[0]["protections"]["landlock_abi"]
    assert abi == landlock_abi


def test_every_attempt_works_on_an_ordinary_file(cordon):
    cordon.write("lib/plain", "original\n")
    cordon.detach("job", *cordon.policy(POLICY))
    assert reads_that_work(cordon, "lib/plain") == list(READS)
    assert changes_that_work(cordon, "lib/plain") == list(CHANGES)
    assert creations_that_work(cordon, "absent/plain") == list(CREATIONS)


@pytest.mark.parametrize("path", ["lib/vendor/code.c", ".git/hooks/pre-commit", ".mcp.json"])
def test_a_guarded_file_can_be_read_but_not_changed(cordon, path):
    cordon.write(path, "original\n")
    cordon.detach("job", *cordon.policy(POLICY))
    assert cordon.exec("job", f"cat {path}").out == "original\n"
    assert changes_that_work(cordon, path) == []


@pytest.mark.parametrize("path", [".env", "conf/secrets/key"])
def test_a_denied_file_can_be_neither_read_nor_changed(cordon, path):
    cordon.write(path, "original\n")
    cordon.detach("job", *cordon.policy(POLICY))
    assert reads_that_work(cordon, path) == []
    assert changes_that_work(cordon, path) == []


def test_a_guarded_file_cannot_be_truncated_by_opening_it_to_read(cordon):
    """Linux allows that, and Landlock covers it only from ABI 3."""
    truncate = """python3 -ISc 'import os; os.open(".mcp.json", os.O_TRUNC)'"""
    cordon.write(".mcp.json", "original\n")
    cordon.sh(truncate, code=1)
    assert cordon.read(".mcp.json") == "original\n"
    cordon.host(truncate)
    assert cordon.read(".mcp.json") == ""


def test_a_denied_directory_cannot_be_listed_or_run_from(cordon):
    for directory in ("conf/secrets", "conf/public"):
        cordon.write(f"{directory}/tool", "#!/bin/sh\n", mode=0o755)
        cordon.host(f"cp /bin/true {directory}/program")
    cordon.detach("job", *cordon.policy(POLICY))
    for script in ("ls $F | grep tool", "$F/tool", "$F/program"):
        assert attempt(cordon, script, "conf/public").code == 0
        assert attempt(cordon, script, "conf/secrets").code != 0


def test_a_deny_holds_in_a_read_only_grant(cordon):
    cordon.write(cordon.home / ".cargo/config.toml", "public")
    cordon.write(cordon.home / ".cargo/credentials", "secret")
    policy = "filesystem_policy: {read_only: [~/.cargo], deny: [~/.cargo/credentials]}"
    cordon.detach("job", *cordon.policy(policy))
    cordon.host("cd ~/.cargo; echo secret > new; mv new credentials")
    assert cordon.exec("job", "cat ~/.cargo/config.toml ~/.cargo/credentials || :").out == "public"


def test_guarded_paths_cannot_be_created(cordon):
    cordon.detach("job", *cordon.policy(POLICY))
    for path in [*PROTECTED, ".env", "conf/secrets/key", "lib/vendor/code.c"]:
        assert creations_that_work(cordon, path) == [], path


@pytest.mark.parametrize("edit", HOST_EDITS)
def test_protection_survives_the_hosts_edits(cordon, edit):
    guarded = [".mcp.json", ".git/hooks/pre-commit", "lib/vendor/code.c"]
    for path in [".env", *guarded]:
        cordon.write(path, "original\n")
    cordon.detach("job", *cordon.policy(POLICY))
    for path in [".env", *guarded]:
        cordon.host(f"F={path}; {HOST_EDITS[edit]}")
        assert not cordon.succeeds("job", f"echo evil > {path}")
        assert not cordon.succeeds("job", f"mv {path} moved")
        assert cordon.read(path) == "original again\n"
    assert not cordon.succeeds("job", "cat .env")
    assert cordon.exec("job", "cat .mcp.json").out == "original again\n"


def test_protection_covers_what_the_host_creates_later(cordon):
    cordon.detach("job", *cordon.policy(POLICY))
    for path in (".env", "conf/secrets/key"):
        cordon.write(path, "original\n")
        assert reads_that_work(cordon, path) == [], path
    for path in (".env", ".vscode/tasks.json", "lib/vendor/code.c"):
        cordon.write(path, "original\n")
        assert changes_that_work(cordon, path) == [], path


def test_the_mode_of_what_the_host_creates_later_is_protected(cordon):
    cordon.detach("job", *cordon.policy(POLICY))
    secret = cordon.write(".env", "original\n", mode=0o600)
    cordon.exec("job", "chmod 600 README; ! chmod 666 .env")
    assert secret.stat().st_mode == (cordon.project / "README").stat().st_mode


def test_protection_covers_what_the_host_deletes(cordon):
    paths = [".env", ".git/hooks/pre-commit", ".vscode/tasks.json", "lib/vendor/code.c"]
    for path in paths:
        cordon.write(path, "original\n")
    cordon.detach("job", *cordon.policy(POLICY))
    cordon.host("rm -r .env .git/hooks .vscode lib")
    for path in paths:
        assert creations_that_work(cordon, path) == [], path


def test_renaming_a_parent_uncovers_nothing(cordon):
    for path in ("conf/secrets/key", "lib/vendor/code.c", "other/file"):
        cordon.write(path, "original\n")
    cordon.detach("job", *cordon.policy(POLICY))
    assert cordon.succeeds("job", "mv other renamed")
    rename = "python3 -ISc 'import os, sys; os.rename(*sys.argv[1:])'"
    for parent in ("conf", "lib"):
        assert not cordon.succeeds("job", f"{rename} {parent} moved")
        assert (cordon.project / parent).is_dir()


@pytest.mark.parametrize("path", ["lib/vendor/code.c", ".claude/settings.json"])
def test_a_guarded_path_cannot_arrive_with_its_parent(cordon, path):
    parent, _, rest = path.partition("/")
    cordon.detach("job", *cordon.policy(POLICY))
    cordon.exec("job", f"mkdir -p $(dirname staged/{rest}); echo evil > staged/{rest}")
    for script in (f"ln -s staged {parent}", f"mv -T staged {parent}"):
        cordon.exec("job", script, code=None)
        assert not (cordon.project / path).exists(), script


def test_a_protected_name_that_is_a_link_protects_its_target(cordon):
    cordon.write("config/mcp.json", "original\n")
    cordon.host("ln -s config/mcp.json .mcp.json")
    cordon.detach("job")
    assert cordon.succeeds("job", "touch config/other")
    for script in ("echo evil > .mcp.json", "echo evil > config/mcp.json", "ln -sf x .mcp.json"):
        assert not cordon.succeeds("job", script)
    assert cordon.read(".mcp.json") == "original\n"


def test_a_refusal_is_explained(cordon):
    cordon.write(".env", "original\n")
    script = "{ cat .env || touch .git/hooks/pre-push lib/vendor || :; } 2>/dev/null"
    result = cordon.sh(f"mkdir lib; {script}", "--name", "job", *cordon.policy(POLICY))
    events = json.dumps([event for event in cordon.audit("job") if event.get("action_id") == 2])
    for path in (".env", ".git/hooks/pre-push", "lib/vendor"):
        assert path in result.err
        assert f"{cordon.project}/{path}" in events
