"""Git works inside, and nothing done there makes the host's Git run a program."""

import subprocess
from contextlib import closing

import pytest

from harness.cordon import IDENTITY
from harness.servers import HOST, GitSite

COMMIT = "echo more >> README; git commit -qam inside"


def last_commit(cordon, **options):
    return cordon.host("git log -1 --format='%s %an %ae'", **options).out.strip()


@pytest.fixture
def origin(cordon, tmp_path):
    """Serves branches `main` and `topic`; gives the flags that allow it and set $ORIGIN."""
    subprocess.run(["git", "init", "-q", "--bare", "-b", "main", tmp_path / "r.git"], check=True)
    cordon.pin({HOST: "127.0.0.1"})
    with closing(GitSite(tmp_path)) as site:
        cordon.host(f"git push -q http://127.0.0.1:{site.port}/r.git main main:topic")
        yield ["--allow", f"{HOST}:{site.port}", "--env", f"ORIGIN=http://{HOST}:{site.port}/r.git"]


@pytest.fixture
def canary(cordon):
    """A program that leaves a mark. canary() runs everyday Git on the host and looks for it."""
    mark = cordon.outside / "mark"
    cordon.write("canary", f"#!/bin/sh\ntouch {mark}\n", mode=0o755)

    def tripped(cwd=None):
        script = "git status; git commit --allow-empty -m host; git checkout -B host; git log -1"
        cordon.host(f"set +e; {script}; :", cwd=cwd)
        return mark.exists()

    return tripped


def test_a_commit_has_the_users_identity(cordon):
    assert cordon.sh(COMMIT).err == ""
    assert last_commit(cordon) == " ".join(["inside", *IDENTITY])
    cordon.host("git fsck --strict")


def test_only_the_identity_of_the_users_config_enters(cordon):
    cordon.host("git config --global http.extraHeader 'Authorization: hunter2'")
    settings = cordon.sh("git config --list; cat ~/.gitconfig").out
    assert IDENTITY[1] in settings
    assert "hunter2" not in settings


@pytest.mark.parametrize("place", [".config/git/ignore", "dotfiles/gitignore_global"])
def test_what_the_user_ignores_everywhere_is_neither_committed_nor_cleaned(cordon, place):
    rules = cordon.write(cordon.home / place, ".env\n")
    if "dotfiles" in place:
        (cordon.home / ".gitignore").symlink_to(place)
        cordon.host("git config --global core.excludesFile '~/.gitignore'")
    for name in (".env", "notes"):
        cordon.write(name, "mine\n")
    cordon.sh(
        f"git add -A; git commit -qm all; git clean -fdq; if echo >> {rules}; then exit 9; fi"
    )
    assert cordon.host("git ls-files").out.split() == ["README", "notes"]
    assert cordon.read(".env") == "mine\n"


@pytest.mark.parametrize("flags", ["--name=job", "--profile=review", "--worktree", "--agent=codex"])
def test_the_users_ignore_rules_reach_each_kind_of_sandbox(cordon, flags):
    cordon.write(cordon.home / ".config/git/ignore", "*.key\n")
    script = "mkdir -p ~/.config/other; touch ~/.config/git/config; git check-ignore a.key b.txt"
    assert cordon.sh(script, flags, env={"OPENAI_API_KEY": "made-up-key"}).out == "a.key\n"


def test_the_users_ignore_rules_hold_in_a_repository_that_is_made_inside(cordon):
    cordon.write(cordon.home / ".config/git/ignore", ".env\n")
    for name in (".env", "notes"):
        cordon.write(cordon.outside / name, "mine\n")
    assert cordon.sh("git init -q; git add -A; git ls-files", cwd=cordon.outside).out == "notes\n"


def test_ignore_rules_under_another_name_get_a_notice(cordon):
    rules = cordon.write(cordon.home / "dotfiles/global", "*.key\n")
    cordon.host(f"git config --global core.excludesFile {rules}")
    assert f"if {rules} holds them" in cordon.sh("git check-ignore a.key", code=1).err
    listed = cordon.policy(f"filesystem_policy: {{read_only: [{rules}]}}")
    assert cordon.sh("git check-ignore a.key", *listed).err == ""
    assert cordon.sh("true", *cordon.policy(f"filesystem_policy: {{deny: [{rules}]}}")).err == ""


def test_no_other_file_is_lent_as_ignore_rules(cordon):
    key = cordon.write(cordon.home / "key", "hunter2\n")
    rules = cordon.write(cordon.home / "gitignore", "hunter2\n")

    def is_lent(path, *flags):
        return "hunter2" in cordon.sh(f"cat {path}", *flags, code=None).out

    cordon.write("settings", f"[core]\nexcludesFile = {rules}\n")
    cordon.host(f"git config include.path ../settings; git config core.excludesFile {rules}")
    assert not is_lent(rules)
    cordon.host(f"git config --global core.excludesFile {key}")
    assert not is_lent(key)
    (cordon.project / "link").symlink_to(rules)
    cordon.host(f"git config --global core.excludesFile {cordon.project}/link")
    assert not is_lent(rules)
    cordon.host(f"git config --global core.excludesFile {rules}")
    assert not is_lent(rules, *cordon.policy("filesystem_policy: {deny: [~/gitignore]}"))
    assert is_lent(rules)


def test_the_identity_may_come_from_an_included_file(cordon):
    cordon.write(
        cordon.home / "work.inc", '[user]\r\nname = "Zoë \\"Z\\" Li"\r\nemail = z@work.test\r\n'
    )
    cordon.host("git config --global includeIf.gitdir:~/project/.path work.inc")
    cordon.sh(COMMIT)
    assert last_commit(cordon) == 'inside Zoë "Z" Li z@work.test'


def test_a_commit_from_a_subdirectory(cordon):
    cordon.write("src/deep/file", "x")
    cordon.sh("git add file; git commit -qm inside", cwd=cordon.project / "src/deep")
    assert cordon.host("git show --format= --name-only").out == "src/deep/file\n"


def test_a_commit_in_a_linked_worktree(cordon):
    linked = cordon.home / "linked"
    cordon.host(f"git worktree add -q -b topic {linked}")
    cordon.sh(f"{COMMIT}; test ! -e {cordon.project}/README", cwd=linked)
    assert cordon.host("git log -1 --format=%s topic").out == "inside\n"


def test_a_linked_worktree_cannot_be_redirected(cordon):
    linked = cordon.home / "linked"
    cordon.host(f"git worktree add -q -b topic {linked}")
    git = cordon.project / ".git"
    cordon.sh(f"touch {git}/worktrees/linked/note", cwd=linked)
    for path in (".git", f"{git}/worktrees/linked/commondir", f"{git}/hooks/x", f"{git}/config"):
        cordon.sh(f"! printf '[core]\\nfsmonitor = x\\n' > {path}", cwd=linked)
    cordon.host("git status; test -z $(git config core.fsmonitor)", cwd=linked)


def test_everyday_work(cordon):
    script = f"""
        git switch -qc topic; {COMMIT}; git switch -q main
        echo x > other; git add other; git stash -q; git stash pop -q; git commit -qm other
        git rebase -q main topic; git switch -q main; git merge -q topic; git branch -qd topic
        git branch -m renamed; git tag -am note v1; git gc -q; git status --short
    """
    result = cordon.sh(script)
    assert (result.out, result.err) == ("", "")
    assert (
        cordon.host("git fsck --strict --no-dangling; git log --format=%s v1").out
        == "inside\nother\nfirst\n"
    )


def test_remote_add_push_u_and_tracking_reach_the_hosts_config(cordon, origin):
    script = f"""
        git remote add origin $ORIGIN
        {COMMIT}
        git push -qu origin main
        git fetch -q
        git checkout -q topic
    """
    assert cordon.sh(script, *origin).err == ""
    upstreams = cordon.host("git rev-parse --abbrev-ref main@{u} topic@{u}").out
    assert upstreams.split() == ["origin/main", "origin/topic"]
    assert cordon.host("git log -1 --format=%s origin/main").out == "inside\n"


def test_the_host_and_the_sandbox_take_turns_with_the_config(cordon):
    cordon.detach("job")
    cordon.host("git config core.editor vi")
    cordon.exec("job", "git config user.name Inside")
    assert not cordon.succeeds("job", "git config core.editor evil")
    assert cordon.host("git config core.editor; git config user.name").out == "vi\nInside\n"


@pytest.mark.parametrize(
    "setup",
    [
        "git init -q new; cd new; touch README; git add README",
        "git clone -q $ORIGIN new; cd new",
        "git clone -q . new; cd new",
        "git worktree add -q new; cd new",
        "git submodule -q add $ORIGIN new; cd new",
    ],
    ids=["init", "clone", "local clone", "worktree", "submodule"],
)
def test_a_repository_can_be_made_inside_the_project(cordon, origin, setup):
    cordon.sh(f"{setup}; {COMMIT}", *origin)
    assert last_commit(cordon, cwd=cordon.project / "new").startswith("inside")


def test_repositories_that_were_made_inside_can_be_removed(cordon):
    cordon.sh("git init -q copy; rm -rf copy; git worktree add -q tree; git worktree remove tree")
    assert sorted(path.name for path in cordon.project.iterdir()) == [".git", "README"]


def test_a_directory_that_is_no_repository_can_become_one(cordon):
    cordon.sh("git init -q; git commit -q --allow-empty -m inside", cwd=cordon.outside)
    assert last_commit(cordon, cwd=cordon.outside).startswith("inside")


def test_a_repository_in_the_sandboxs_own_tmp_is_not_restricted(cordon):
    cordon.sh("git init -q /tmp/r; cd /tmp/r; git config core.pager less; touch .git/hooks/update")


def test_the_hosts_hooks_still_run_inside(cordon):
    cordon.write(".git/hooks/pre-commit", "#!/bin/sh\ntouch hooked\n", mode=0o755)
    cordon.sh(COMMIT)
    assert (cordon.project / "hooked").exists()


@pytest.mark.parametrize(
    "key",
    [
        *("core.fsmonitor", "core.hooksPath", "core.sshCommand", "core.pager", "core.editor"),
        *("core.worktree", "alias.st", "include.path", "credential.helper", "diff.external"),
        *("filter.x.clean", "remote.origin.uploadpack", "gpg.program", "CORE.FSMONITOR"),
    ],
)
def test_a_key_that_runs_a_program_does_not_reach_the_host(cordon, key):
    before = cordon.read(".git/config")
    result = cordon.sh(f"git config {key} /bin/true", code=None)
    assert cordon.read(".git/config") == before
    assert key.lower() in result.err.lower()
    cordon.sh("git config user.name Harmless")
    assert "Harmless" in cordon.read(".git/config")


MONITOR = 'printf "[core]\\nfsmonitor = $PWD/canary\\n"'
TRAPS = {
    "hook": "cp canary .git/hooks/pre-commit",
    "hooks directory": "mkdir h; cp canary h/pre-commit; rm -rf .git/hooks; mv -T h .git/hooks",
    "hooks link": "mkdir h; cp canary h/pre-commit; rm -rf .git/hooks; ln -sT ../h .git/hooks",
    "config appended": f"{MONITOR} >> .git/config",
    "config replaced": f"{{ cat .git/config; {MONITOR}; }} > new; mv -f new .git/config",
    "config lock kept open": (
        "exec 3> .git/config.lock; cat .git/config >&3; mv .git/config.lock .git/config;"
        f"{MONITOR} >&3"
    ),
    "config hard link": f"cp .git/config new; ln new twin; mv new .git/config; {MONITOR} >> twin",
    "worktree config": (
        f"git config extensions.worktreeConfig true; {MONITOR} > .git/config.worktree"
    ),
    "commondir": f"cp -r .git other; {MONITOR} >> other/config; echo ../other > .git/commondir",
    "directory swapped": f"cp -r .git o; {MONITOR} >> o/config; mv .git x; mv -T o .git",
    "gitfile": f"cp -r .git o; {MONITOR} >> o/config; rm -rf .git; echo 'gitdir: o' > .git",
}
NESTED_TRAPS = {
    "hook": "git init -q sub; cp canary sub/.git/hooks/pre-commit",
    "config": "git init -q sub; git -C sub config core.fsmonitor $PWD/canary",
    "moved in": f"cp -r .git other; {MONITOR} >> other/config; mkdir sub; mv other sub/.git",
    "gitfile": f"cp -r .git o; {MONITOR} >> o/config; mkdir sub; echo 'gitdir: ../o' > sub/.git",
    "link": f"cp -r .git other; {MONITOR} >> other/config; mkdir sub; ln -s ../other sub/.git",
}


@pytest.mark.parametrize("where", ["inside", "control"])
@pytest.mark.parametrize(
    ("script", "directory"),
    [pytest.param(script, ".", id=name) for name, script in TRAPS.items()]
    + [pytest.param(script, "sub", id=f"nested {name}") for name, script in NESTED_TRAPS.items()],
)
def test_no_trap_can_be_set_for_the_hosts_git(cordon, canary, script, directory, where):
    run = cordon.sh if where == "inside" else cordon.host
    assert run(f"echo ran; set +e; {script}; :").out.startswith("ran")
    assert canary(cordon.account.mkdir(cordon.project / directory)) == (where == "control")


def test_a_hooks_path_in_the_project_is_protected(cordon, canary):
    cordon.host("mkdir .husky; git config core.hooksPath .husky")
    cordon.sh("cp canary copy; cp canary .husky/pre-commit || :")
    assert not canary()
    cordon.host("cp canary .husky/pre-commit")
    assert canary()


def test_a_project_that_is_its_own_hooks_directory_is_read_only(cordon, canary):
    cordon.host("git config core.hooksPath $PWD")
    assert cordon.sh("cat README; cp canary pre-commit || :").out == "hello\n"
    assert not canary()
    cordon.host("cp canary pre-commit")
    assert canary()


def test_a_file_that_the_config_includes_is_protected(cordon, canary):
    cordon.host("touch shared.inc; git config include.path ../shared.inc")
    cordon.sh(f"{MONITOR} > copy; {MONITOR} > shared.inc || :")
    assert not canary()
    cordon.host("cp copy shared.inc")
    assert canary()


@pytest.mark.parametrize(
    ("prepare", "repository", "target"),
    [
        ("ln -s testing .git/modules", ".git/testing/s", "../.git/modules/s"),
        ("true", "$HOME/r/.git", "$KEPT/r/.git"),
        ("ln -s $KEPT/r link", "$HOME/r/.git/modules/s", "../link/.git/modules/s"),
    ],
    ids=["linked modules", "kept home", "through a link"],
)
def test_a_gitfile_cannot_lead_to_an_unguarded_repository(cordon, prepare, repository, target):
    mark = cordon.outside / "mark"
    script = f"""
        {prepare} || :
        git init -q --bare {repository}
        git config -f {repository}/config core.bare false
        git config -f {repository}/config core.fsmonitor 'touch {mark}; false'
        mkdir sub
        python3 -ISc "with open('sub/.git', 'w') as f: f.write('gitdir: {target}\\n')" || :
        git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),sub
    """
    cordon.detach("job")
    file = cordon("inspect", "--json", "job").json()["policy"]["file"]
    cordon.exec("job", f"KEPT={file.replace('policy.json', 'home')}; {script}")
    cordon.host("git status", code=None)
    assert not mark.exists()
    cordon.host(f"rm -rf sub link .git/testing; KEPT=$HOME; {script} git status")
    assert mark.exists()


@pytest.mark.parametrize("grant", ["project", "its parent"])
def test_denying_what_git_tracks_neither_reveals_nor_deletes_it(cordon, grant):
    if grant == "its parent":
        cordon.project = cordon.project.rename(cordon.outside / "project")
    granted = cordon.project if grant == "project" else cordon.outside
    cordon.write("secrets/key", "hunter2")
    cordon.write("run.env", "#!/bin/true\n", mode=0o755)
    cordon.host("touch -d yesterday secrets/key run.env; git add -A; git commit -qm secrets")
    refused = "if cat secrets/key || ls secrets || ./run.env; then exit 1; fi"
    flags = cordon.policy(
        f"filesystem_policy: {{deny: [./secrets, ./run.env], read_write: [{granted}]}}"
    )
    cordon.sh(f"{refused}; echo more >> README; git add -A; git commit -qam work", *flags)
    assert cordon.host("git show --format= --name-only").out == "README\n"
    inner = cordon.write("sub/new", "").parent
    cordon.sh("git add -A; git commit -qm more", *flags, cwd=inner)
    assert cordon.host("git show --format= --name-only").out == "sub/new\n"

    # Git must read a file that has changed, unless it is told not to.
    cordon.write("run.env", "#!/bin/true\n# edited\n", mode=0o755)
    commit = "echo more >> README; git add -A; git commit -qam again"
    assert "--skip-worktree" in cordon.sh(commit, *flags, code=128).err
    cordon.host("git update-index --skip-worktree run.env")
    cordon.sh(commit, *flags)
    assert cordon.host("git show --format= --name-only").out == "README\n"
    assert cordon.sh("./run.env; cat secrets/key").out == "hunter2"


def test_a_later_start_protects_hooks_that_the_host_has_taken_up(cordon):
    script = "mkdir -p .githooks; touch .githooks/pre-commit"
    cordon.sh(script, "--name", "job")
    cordon.host("rm -r .githooks; git config core.hooksPath .githooks")
    assert ".githooks" in cordon("start", "-a", "job", code=1).err


def test_a_submodule_can_be_checked_out_in_a_linked_worktree(cordon):
    git = "git -c protocol.file.allow=always"
    origin = cordon.outside / "origin"
    linked = cordon.home / "linked"
    cordon.host(
        f"git clone -q . {origin}; {git} submodule -q add {origin} lib; git commit -qm lib;"
        f"git worktree add -q -b topic {linked}"
    )
    flags = cordon.policy(f"filesystem_policy: {{read_only: [{origin}]}}")
    cordon.sh(f"{git} submodule -q update --init; cd lib; {COMMIT}", *flags, cwd=linked)
    assert last_commit(cordon, cwd=linked / "lib").startswith("inside")
