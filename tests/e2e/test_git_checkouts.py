"""Submodules and linked worktrees, and the worktree that `run --worktree` makes."""

import pytest

COMMIT = "echo more >> README; git commit -qam inside"
GIT = "git -c protocol.file.allow=always"


def subject(cordon, cwd, revision="HEAD"):
    return cordon.host(f"git log -1 --format=%s {revision}", cwd=cwd).out.strip()


def refuse(*actions):
    return "\n".join(f"if ({action}); then exit 9; fi" for action in actions)


@pytest.fixture
def linked(cordon):
    """A second checkout. Both have the submodules `lib` and `third/party`."""
    origin, tree = cordon.repository(cordon.outside / "origin"), cordon.home / "linked"
    cordon.host(f"""
        {GIT} submodule -q add {origin} lib; {GIT} submodule -q add {origin} third/party
        git commit -qm modules; git worktree add -q -b topic {tree}
        {GIT} -C {tree} submodule -q update --init
    """)
    return tree


@pytest.fixture(params=["main", "linked"])
def checkout(request, cordon, linked):
    return cordon.project if request.param == "main" else linked


def git_dir(cordon, cwd):
    return cordon.host("git rev-parse --absolute-git-dir", cwd=cwd).out.strip()


def test_a_submodule_commits_from_its_superproject(cordon, checkout):
    module = git_dir(cordon, checkout / "lib")
    guarded = refuse(f"touch {module}/hooks/pre-commit", "git -C lib config core.pager x")
    cordon.sh(f"(cd lib; {COMMIT}); git commit -qam outer\n{guarded}", cwd=checkout)
    assert (subject(cordon, checkout / "lib"), subject(cordon, checkout)) == ("inside", "outer")
    assert cordon.host("git status --short", cwd=checkout).out == ""


def test_inside_a_submodule_only_its_own_git_directory_is_there(cordon, checkout):
    module, outer = git_dir(cordon, checkout / "lib"), git_dir(cordon, checkout)
    others = (f"cat {outer}/HEAD", f"ls {outer}/modules/third", "cat ../README")
    guarded = (f"touch {module}/hooks/pre-commit", "git config core.pager x", "rm .git")
    cordon.sh(f"{COMMIT}\n{refuse(*others, *guarded)}", cwd=checkout / "lib")
    assert subject(cordon, checkout / "lib") == "inside"
    cordon.host("; ".join((*others, *guarded)), cwd=checkout / "lib")


def test_what_a_submodules_git_would_run_is_protected(cordon, checkout):
    lib = checkout / "third/party"
    cordon.host(
        f"""
        git config core.hooksPath .githooks; git config include.path $PWD/shared.inc
        mkdir .githooks; ln -s $PWD/hook.sh {git_dir(cordon, lib)}/hooks/pre-push
        """,
        cwd=lib,
    )
    planted = [f"touch {lib}/{name}" for name in (".githooks/update", "shared.inc", "hook.sh")]
    cordon.sh(f"touch {lib}/other\n{refuse(*planted)}", cwd=checkout)
    cordon.host("; ".join(planted))


def test_a_submodules_agent_and_editor_settings_are_protected(cordon, checkout):
    cordon.write(checkout / "lib/cordon.yaml", "")
    planted = ["mkdir lib/.claude", "touch third/party/.mcp.json", "rm lib/cordon.yaml"]
    cordon.sh(f"mkdir -p lib/src/.vscode\n{refuse(*planted)}", cwd=checkout)
    lifted = cordon.policy("filesystem_policy: {read_write: [./lib/cordon.yaml]}")
    cordon.sh("echo >> lib/cordon.yaml", *lifted, cwd=checkout)
    cordon.host("; ".join(planted), cwd=checkout)


def test_a_linked_worktree_leaves_the_other_checkouts_alone(cordon, linked):
    before = cordon("policy", "compile", cwd=linked).out
    cordon.host("git worktree add -q ../sibling")
    assert cordon("policy", "compile", cwd=linked).out == before
    git = cordon.project / ".git"
    changes = [
        f"echo 'ref: refs/heads/topic' > {git}/HEAD",
        f"rm {git}/index",
        f"mkdir {git}/rebase-merge",
        f"touch {git}/modules/lib/note",
        f"rm {git}/worktrees/sibling/index",
    ]
    assert cordon.sh(f"{COMMIT}; git gc -q; git branch new", cwd=linked).err == ""
    cordon.sh(refuse(*changes), cwd=linked)
    both = cordon.policy("filesystem_policy: {read_write: [~/project, ~/sibling]}")
    cordon.sh("; ".join(changes), *both, cwd=linked)


def test_worktree_gives_the_run_a_branch_of_its_own(cordon):
    cordon.write("src/.vscode/tasks.json", "{}")
    cordon.host("git add src; git commit -qm src; echo unsaved > README")
    script = f"test -f .vscode/tasks.json; pwd; cd ..; {COMMIT}; touch draft"
    result = cordon.sh(script, "--worktree", cwd=cordon.project / "src")
    (tree,) = (cordon.home / "project.worktrees").iterdir()
    assert result.out == f"{tree}/src\n"
    assert f"{tree}, on the new branch cordon/{tree.name}" in result.err
    assert subject(cordon, cordon.project, f"cordon/{tree.name}") == "inside"
    assert (subject(cordon, cordon.project), cordon.read("README")) == ("src", "unsaved\n")
    assert cordon.host("git status --short", cwd=tree).out == "?? draft\n"


def test_worktree_never_discards_work(cordon):
    cordon.sh(f"{COMMIT}; echo work > draft; exit 3", "--worktree", "--name", "fix", code=3)
    cordon("rm", "fix")
    again = ("run", "--worktree", "--name", "fix", "--json", "true")
    assert "worktree_exists" in cordon(*again, code=125).out
    assert cordon.read("../project.worktrees/fix/draft") == "work\n"
    cordon.host("git worktree remove --force ../project.worktrees/fix")
    assert "already exists" in cordon(*again, code=125).out
    assert subject(cordon, cordon.project, "cordon/fix") == "inside"


@pytest.mark.parametrize(
    ("slip", "code"),
    [
        (["--provider", "nope"], "provider_unknown"),
        (["--agent", "nope"], "agent_unknown"),
        (["--on", "nope"], "driver_unknown"),
        (["--allow", "a..b"], "policy_invalid"),
        (["--image", "./nope"], "image_unreadable"),
        ([], "name_taken"),
    ],
)
def test_a_slip_leaves_no_worktree_in_the_way_of_the_next_try(cordon, slip, code):
    flags = ["--worktree", "--name", "fix"]
    if not slip:
        cordon.sh("true", "--name", "fix")
    assert f"[{code}]" in cordon.sh("true", *flags, *slip, code=125).err
    if not slip:
        cordon("rm", "fix")
    assert cordon.sh("git branch --show-current", *flags).out == "cordon/fix\n"


PLANTED = {
    "post-checkout": "git config core.hooksPath $PWD; ln -s planted post-checkout",
    "reference-transaction": "git config core.hooksPath $PWD; ln -s planted reference-transaction",
    "post-index-change": "git config core.hooksPath $PWD; ln -s planted post-index-change",
    "monitor": "git config core.fsmonitor $PWD/planted",
    "filter": "git config --global filter.a=b.smudge $PWD/planted",
    "filter on the new branch": (
        "git config -f ~/inc filter.a=b.smudge $PWD/planted;"
        "git config --global includeIf.onbranch:cordon/.path inc"
    ),
    "git on the PATH": "mkdir bin; ln -s ../planted bin/git",
    "fetch of a missing object": (
        "git config core.sshCommand $PWD/planted; git remote add origin ssh://localhost/r;"
        "git config remote.origin.promisor true;"
        "rm -f .git/objects/$(git rev-parse HEAD:README | sed 's|..|&/|')"
    ),
}


@pytest.mark.parametrize("setup", PLANTED.values(), ids=PLANTED)
def test_worktree_runs_nothing_that_a_workload_could_have_written(cordon, setup):
    mark = cordon.outside / "mark"
    cordon.write("planted", f"#!/bin/sh\ntouch {mark}\n", mode=0o755)
    cordon.write(".gitattributes", "README filter=a=b\n")
    cordon.host(f"git add -A; git commit -qm planted; {setup}")
    env = {"PATH": f"{cordon.project}/bin:{cordon.env['PATH']}"}
    result = cordon.sh("cat README", "--worktree", env=env, code=None)
    assert not mark.exists()
    assert "left unfinished" in result.err if "promisor" in setup else result.out == "hello\n"
    cordon.host("git worktree add -b cordon/control ../control; git status", env=env, code=None)
    assert mark.exists()


def test_worktree_keeps_the_policy_of_the_checkout_it_came_from(cordon):
    cordon.write(cordon.outside / "data", "granted")
    policy = f"filesystem_policy: {{deny: [./README], read_only: [{cordon.outside}]}}"
    cordon.write("cordon.yaml", policy)
    cordon.sh(refuse("cat README", f"ls {cordon.outside}"), "--worktree")
    cordon("policy", "trust")
    script = f"{refuse('cat README')}; cat {cordon.outside}/data"
    assert cordon.sh(script, "--worktree").out == "granted"
    cordon.host("git add cordon.yaml; git commit -qm policy")
    assert "only narrows" not in cordon.sh(script, "--worktree").err


def test_worktree_refuses_what_it_cannot_do(cordon):
    def refusal(*flags, **options):
        return cordon.sh("true", "--worktree", *flags, code=125, **options).err

    assert "not a git repository" in refusal(cwd=cordon.outside)
    cordon.host("git init -q", cwd=cordon.outside)
    assert "with a commit" in refusal(cwd=cordon.outside)
    assert "cannot name a worktree" in refusal("--name", "../up")
    cordon.host(f"ln -s {cordon.outside} ../project.worktrees")
    assert "not a directory of yours" in refusal()
    assert cordon.host("git branch --format='%(refname:short)'").out == "main\n"
