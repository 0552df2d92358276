"""What a sandbox sees of the host's files, and what it may change."""

import os
from pathlib import Path

import pytest


def snapshot(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


@pytest.fixture(params=["home", "/tmp", "/var/tmp", "elsewhere"])
def project(request, cordon):
    """Home and the temporary directories are the sandbox's own, so each is a case by itself."""
    if request.param == "elsewhere":
        cordon.project = cordon.repository(cordon.root / "srv/project")
    elif request.param != "home":
        cordon.project = cordon.repository(cordon.directory_in(request.param) / "project")
    return cordon.project


def test_the_project_is_shared_at_the_same_path(cordon, project):
    assert cordon.sh("pwd; cat README; mkdir d; echo new > d/f").out == f"{project}\nhello\n"
    assert cordon.read("d/f") == "new\n"
    for made in (project / "d", project / "d/f"):
        assert (made.stat().st_uid, made.stat().st_gid) == (cordon.account.uid, cordon.account.gid)


def test_what_lies_beside_the_project_is_out_of_sight(cordon, project):
    cordon.write(project.parent / "beside", "secret")
    assert cordon.sh("test ! -e ../beside; touch ../stray 2>/dev/null || :").out == ""
    assert not (project.parent / "stray").exists()


def test_hooks_are_protected_wherever_the_project_is(cordon, project):
    cordon.sh("touch .git/note; ! touch .git/hooks/pre-commit")
    assert not (project / ".git/hooks/pre-commit").exists()


def test_the_read_only_profile_changes_nothing(cordon, project):
    before = snapshot(project)
    script = """
        cat README; git status --short; echo x > /tmp/scratch; echo x > ~/scratch
        for attempt in 'echo x >> README' 'touch new' 'rm README' 'mv README x' 'mkdir d' \\
                'chmod 600 README' 'touch README' 'truncate -s0 README'; do
            if sh -c "$attempt" 2>/dev/null; then echo "allowed: $attempt"; fi
        done
    """
    assert cordon.sh(script, "--profile", "read-only").out == "hello\n"
    assert snapshot(project) == before


def test_a_run_leaves_no_stray_file(cordon, project):
    flags = cordon.policy("filesystem_policy: {deny: [./.env, ./a/b], read_only: [./vendor]}")
    before = snapshot(project), snapshot(cordon.home)
    cordon.detach("job", *flags)
    assert (snapshot(project), snapshot(cordon.home)) == before
    assert cordon.exec("job", "ls -A").out.split() == [".git", "README"]
    cordon("rm", "--force", "job")
    assert (snapshot(project), snapshot(cordon.home)) == before


def test_home_and_temporary_directories_are_each_sandboxes_own(cordon):
    key = cordon.write(cordon.home / ".ssh/id_ed25519", "secret")
    shared = [cordon.directory_in(place) for place in ("/tmp", "/var/tmp", "/dev/shm")]
    places = " ".join(map(str, [key.parent, *shared]))
    script = f"for d in {places}; do test ! -e $d; mkdir $d; touch $d/mine; done"
    flags = cordon.policy("filesystem_policy: {read_write: [/tmp, /var/tmp]}")
    cordon.detach("other")
    cordon.exec("other", script)
    cordon.sh(script)
    cordon.sh(script, *flags)
    assert not any((place / "mine").exists() for place in [key.parent, *shared])


def test_the_system_is_read_only(cordon):
    mounts = cordon.python(
        """
        import os
        for path in ("/usr", "/etc", "."):
            print(bool(os.statvfs(path).f_flag & os.ST_RDONLY))
        """
    )
    assert mounts.out.split() == ["True", "True", "False"]


def test_there_is_no_real_device(cordon):
    assert cordon.sh("find /dev -type b; head -c 4 /dev/urandom | wc -c").out == "4\n"


def test_grants_give_what_they_say(cordon):
    docs, cache = cordon.outside / "docs", cordon.home / ".cache/tool"
    for directory in (docs, cache, cordon.outside / "other"):
        cordon.write(directory / "file", "old\n")
    single = cordon.write(cordon.outside / "single", "old\n")
    policy = f"filesystem_policy: {{read_only: [{docs}], read_write: [~/.cache/tool, {single}]}}"
    cordon.detach("granted", *cordon.policy(policy))
    cordon.detach("plain")
    for path in (docs / "file", cache / "file", single):
        assert cordon.succeeds("granted", f"cat {path}")
        assert not cordon.succeeds("plain", f"cat {path}")
    assert not cordon.succeeds("granted", f"echo new > {docs}/file")
    assert not cordon.succeeds("granted", f"cat {cordon.outside}/other/file")
    cordon.exec("granted", f"echo new > {cache}/file; echo new > {single}")
    assert [p.read_text() for p in (docs / "file", cache / "file", single)] == [
        "old\n",
        "new\n",
        "new\n",
    ]


def test_a_grant_may_be_named_by_a_link(cordon):
    cordon.write(cordon.outside / "real/file", "found")
    cordon.host(f"ln -s {cordon.outside}/real ~/link")
    flags = cordon.policy("filesystem_policy: {read_only: [~/link]}")
    assert cordon.sh("cat ~/link/file", *flags).out == "found"


def test_a_link_in_the_project_leads_nowhere_new(cordon):
    secret = cordon.write(cordon.outside / "secret", "old")
    cordon.host(f"ln -s {secret} link; cat link")
    cordon.sh("if cat link || echo new > link; then exit 9; fi")
    assert secret.read_text() == "old"


def test_the_working_directory_can_be_left_out(cordon):
    flags = cordon.policy("filesystem_policy: {include_workdir: false}")
    cordon.sh(f"test ! -e {cordon.project}/README", *flags)


def test_a_writable_directory_can_lie_in_a_read_only_one(cordon):
    cordon.account.mkdir(cordon.project / "out")
    flags = cordon.policy("filesystem_policy: {read_only: [.], read_write: [./out]}")
    cordon.sh("touch out/new; ! touch new", *flags)
    assert os.listdir(cordon.project / "out") == ["new"]


def test_a_missing_path_is_skipped_unless_required(cordon):
    grant = f"filesystem_policy: {{read_only: [{cordon.outside}/absent]}}\n"
    cordon.sh("true", *cordon.policy(grant + "landlock: {compatibility: best_effort}"))
    required = cordon.policy(grant + "landlock: {compatibility: hard_requirement}")
    result = cordon.sh("echo ran", *required, code=125)
    assert f"{cordon.outside}/absent" in result.err
    assert result.out == ""


@pytest.mark.parametrize("kind", ["read_only", "read_write"])
def test_no_grant_exposes_cordons_own_files(cordon, kind):
    cordon.write(cordon.config / "node.yaml", "hosts: {}\n")
    note = cordon.write(cordon.root / "note", "x")
    cordon.detach("job", *cordon.policy(f"filesystem_policy: {{{kind}: [{cordon.root}]}}"))
    assert cordon.succeeds("job", f"cat {note}")
    for path in (cordon.config / "node.yaml", Path(cordon.inspect("job")["policy"]["file"])):
        assert path.is_file()
        assert not cordon.succeeds("job", f"cat {path}")
    assert not cordon.succeeds("job", f"echo > {cordon.config}/policy.yaml")
    assert not cordon.succeeds("job", f"mv {cordon.config.parent} {cordon.root}/moved")
    ask_node = f"curl -sf --unix-socket {cordon.sockets}/node.sock localhost/v1/node"
    cordon.host(ask_node)
    cordon.exec("job", ask_node, code=7)


def test_a_set_uid_bit_cannot_be_left_for_the_host(cordon):
    cordon.sh("cp /bin/true tool; chmod 755 tool; ! chmod 4755 tool")
    cordon.python("import os; os.open('made', os.O_CREAT, 0o6755)", code=None)
    assert not any(path.stat().st_mode & 0o6000 for path in cordon.project.iterdir())


@pytest.mark.parametrize("account", ["root"], indirect=True)
def test_a_sandbox_sees_a_mount_made_after_the_node_started(cordon):
    script = """
        mkdir volume
        cordon run -- true
        mount -t tmpfs tmpfs volume
        echo mounted > volume/file
        cordon run -- sh -ec 'cat volume/file; touch volume/new'
        ls volume
        cordon node stop
    """
    result = cordon.command(["unshare", "--mount", "sh", "-ec", script])
    assert result.out.split()[:3] == ["mounted", "file", "new"]
