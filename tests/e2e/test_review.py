"""The review profile: writes go to an overlay, `diff` shows them and `apply` takes them."""

import os
import random

import pytest

REVIEW = ("--profile", "review")
TREE = (
    r"find . -name .git -prune -o -type f -printf '%p %m ' -exec cksum {} \; -o -printf '%p %l\n'"
)
EVERY_KIND = r"""
    echo more >> a; rm b; chmod +x c; printf 'x\0\1\377' > binary; printf 'y\0' > old.bin
    ln -s a link; printf bare > 'odd "é name'; touch empty same
    rm -r dir; mkdir dir; echo new > dir/new; rm -r gone; mkdir -p deep/er; seq 9 > deep/er/f
    rm to-dir; mkdir to-dir; echo in > to-dir/f; rm -r to-file; echo flat > to-file
    ln -sf a to-link
"""


@pytest.fixture(autouse=True)
def files(cordon):
    names = "a b c same old.bin dir/old gone/sub/f to-dir to-file/f to-link"
    cordon.host(f"for f in {names}; do mkdir -p $(dirname $f); echo $f > $f; done")
    cordon.host("git add -A; git commit -qm files")


def review(cordon, script, *flags):
    return cordon.sh(script, "--name", "r", *REVIEW, *flags)


def tree(cordon):
    return sorted(cordon.host(TREE).out.splitlines())


def listed(cordon, *paths):
    changes = cordon("diff", "r", "--json", *paths).json()["changes"]
    return {change["path"]: change["change"] for change in changes}


def refused(cordon, *args):
    return cordon(*args, "--json", code=125).json()["error"]["code"]


@pytest.mark.parametrize("how", ["apply", "git apply"])
def test_every_kind_of_change_arrives_only_when_it_is_taken(cordon, how):
    before = tree(cordon)
    result = review(cordon, EVERY_KIND + TREE)
    assert "changes are waiting" in result.err
    assert tree(cordon) == before
    changes = listed(cordon)
    assert (changes["a"], changes["b"], changes["link"]) == ("modified", "deleted", "added")
    assert "same" not in changes
    if how == "apply":
        cordon("apply", "r")
    else:
        cordon.host("git apply", input=cordon("diff", "r").stdout)
    assert tree(cordon) == sorted(result.out.splitlines())
    assert os.stat(cordon.project / "deep/er/f").st_uid == os.stat(cordon.project).st_uid
    assert listed(cordon) == {}
    cordon("rm", "r")


def test_a_second_apply_leaves_the_hosts_later_work(cordon):
    review(cordon, "echo 1 >> a; rm b; mkdir new; echo 1 > new/f")
    cordon("apply", "r")
    cordon.host("echo mine > a; echo back > b; echo built > new/g")
    before = tree(cordon)
    assert "nothing to apply" in cordon("apply", "r").err
    assert tree(cordon) == before


def test_it_lasts_across_start_and_can_be_applied_again(cordon):
    review(cordon, "echo x >> a")
    cordon("start", "-a", "r")
    cordon("apply", "r")
    cordon("start", "-a", "r")
    assert cordon.read("a") == "a\nx\nx\n"
    cordon("apply", "r")
    assert cordon.read("a") == "a\nx\nx\nx\n"


@pytest.mark.parametrize(
    ("inside", "outside"),
    [
        ("echo 1 > a", "cp -p a t; echo z > a; touch -r t a"),
        ("sed -i s/a/1/ a", "rm a"),
        ("rm a", "echo mine >> a"),
        ("echo 1 > new", "echo mine > new"),
        ("rm -r dir", "echo mine > dir/mine"),
        ("echo 1 > to-file/f", "mv to-file away; mv gone/sub to-file"),
    ],
)
def test_a_conflict_applies_nothing(cordon, inside, outside):
    review(cordon, f"{inside}; echo 2 > c")
    cordon.host(outside)
    before = tree(cordon)
    assert "on the host too" in cordon("diff", "r").err
    assert refused(cordon, "apply", "r") == "apply_conflict"
    assert tree(cordon) == before
    cordon("apply", "r", "c")
    assert cordon.read("c") == "2\n"


def test_paths_choose_and_the_hosts_other_work_is_no_conflict(cordon):
    review(cordon, "echo 1 > a; echo 1 > dir/old; mkdir -p n/m; echo 1 > n/m/f; echo 1 > n/g")
    cordon.host("echo mine > other; sed -i s/b/mine/ b")
    assert listed(cordon, "dir") == {"dir/old": "modified"}
    assert refused(cordon, "apply", "r", "a", "tpyo") == "not_found"
    cordon("apply", "r", "old", "../n/m/f", cwd=cordon.project / "dir")
    assert listed(cordon) == {"a": "modified", "n/g": "added"}
    cordon("apply", "r")
    assert [cordon.read(name) for name in ("a", "b", "n/m/f")] == ["1\n", "mine\n", "1\n"]


def test_a_failure_midway_is_undone(cordon):
    if cordon.account.is_root:
        pytest.skip("root can write anywhere")
    review(cordon, "echo 1 > a; rm b; rm -r gone; echo 1 > to-file/new")
    cordon.host("chmod 555 to-file")
    before = tree(cordon)
    assert refused(cordon, "apply", "r") == "apply_failed"
    assert tree(cordon) == before


def test_only_what_was_shown_is_taken_from_a_running_sandbox(cordon):
    cordon.detach("r", *REVIEW)
    cordon.exec("r", "echo good > a")
    assert refused(cordon, "apply", "r") == "apply_unseen"
    assert "+good" in cordon("diff", "r").out
    cordon.exec("r", "echo evil > a")
    cordon("stop", "r")
    assert refused(cordon, "apply", "r") == "apply_unseen"
    assert "+evil" in cordon("diff", "r").out
    cordon("apply", "r")
    assert cordon.read("a") == "evil\n"


def test_no_link_is_followed(cordon):
    outside = cordon.directory_in("/var/tmp")
    cordon.write(outside / "secret", "hidden")
    cordon.detach("r", *REVIEW)
    cordon.exec("r", f"ln -s {outside} out; ln -s {outside}/secret s")
    assert "hidden" not in cordon("diff", "r").out
    cordon("apply", "r")
    cordon.exec("r", "rm out; mkdir out; echo 1 > out/f")
    cordon("diff", "r")
    assert refused(cordon, "apply", "r", "out/f") == "apply_conflict"
    cordon("apply", "r")
    assert cordon.read("out/f") == "1\n"
    assert os.listdir(outside) == ["secret"]


def test_deny_and_protection_hold(cordon):
    cordon.write(".env", "secret")
    flags = cordon.policy("filesystem_policy: {deny: [./.env]}")
    script = """
        for f in .env .mcp.json .git/hooks/pre-commit; do (echo x > $f) && exit 1; done
        cat .env && exit 1
        mkdir hk; echo x > hk/pre-commit; echo 1 > a; git config user.name other
    """
    review(cordon, script, *flags)
    cordon.host("git config core.hooksPath hk")
    left = cordon("apply", "r", ".", ".git", "--json").json()["protected"]
    assert left == [".git/config", "hk/pre-commit"]
    assert cordon.read("a") == "1\n"
    assert not (cordon.project / "hk").exists()


def test_commits_stay_inside_unless_the_git_directory_is_named(cordon):
    review(cordon, "echo 1 > a; git commit -qam inside")
    assert listed(cordon) == {"a": "modified"}
    assert "commits were made inside" in cordon("diff", "r").err
    cordon("apply", "r", "a")
    assert cordon.host("git log -1 --format=%s").out == "files\n"
    assert refused(cordon, "rm", "r") == "changes_waiting"
    cordon("apply", "r", ".git")
    assert cordon.host("git fsck; git status -s; git log -1 --format=%s").out == "inside\n"
    cordon("rm", "r")


FEATURE = "git checkout -qb feature; echo work > a; git commit -qam feature"


@pytest.mark.parametrize(
    ("script", "work"),
    [
        (f"{FEATURE}; git checkout -q -", "feature"),
        (f"{FEATURE}; git checkout -q -; git pack-refs --all", "feature"),
        (f"{FEATURE}; git branch -m refs/remotes/a; git checkout -qb b HEAD~", "refs/remotes/a"),
        (f"{FEATURE}; git tag v1; git reset -q --hard HEAD~", "v1"),
        (f"{FEATURE}; git tag v1; git reset -q --hard HEAD~; git gc -q", "v1"),
        ("echo work > a; git stash -q", "stash"),
        (f"git worktree add -q --detach /tmp/w; cd /tmp/w; {FEATURE}", "feature"),
    ],
    ids=["branch", "packed", "odd name", "tag", "packed tag", "stash", "worktree"],
)
def test_rm_keeps_commits_whose_work_apply_did_not_bring(cordon, script, work):
    assert "name the Git directory" in review(cordon, script).err
    assert "nothing to apply" in cordon("apply", "r").err
    assert f"commits in {cordon.project}/.git that" in cordon("rm", "r", code=125).err
    cordon("apply", "r", cordon.project / ".git")
    cordon("rm", "r")
    assert cordon.host(f"git show {work}:a").out == "work\n"


@pytest.mark.parametrize(
    "script",
    ["echo work > a; git commit -qam a; git update-ref refs/remotes/origin/a HEAD", FEATURE],
    ids=["same branch", "new branch"],
)
@pytest.mark.parametrize("linked", [False, True], ids=["checkout", "worktree"])
def test_rm_lets_commits_go_once_apply_has_brought_their_work(cordon, script, linked):
    tree = cordon.outside / "linked" if linked else cordon.project
    if linked:
        cordon.host(f"git worktree add -q -b side {tree}")
    cordon.sh(script, "--name", "r", *REVIEW, cwd=tree)
    cordon("apply", "r")
    cordon.host("git checkout -qb mine; git commit -qam mine", cwd=tree)
    cordon("rm", "r")
    assert cordon.read(tree / "a") == "work\n"


def test_rm_names_the_git_directory_of_a_linked_worktree(cordon):
    linked = cordon.outside / "linked"
    cordon.host(f"git worktree add -q -b side {linked}")
    cordon.sh("echo work > a; git stash -q", "--name", "r", *REVIEW, cwd=linked)
    cordon("apply", "r")
    assert f"commits in {cordon.project}/.git that" in cordon("rm", "r", code=125).err
    cordon("apply", "r", cordon.project / ".git", cwd=linked)
    cordon("rm", "r")
    assert cordon.host("git show stash:a").out == "work\n"


def test_commits_can_be_taken_after_the_hosts_git_has_rewritten_its_index(cordon):
    review(cordon, "echo 1 > a; git commit -qam inside")
    cordon.host("touch -d yesterday README; git status")
    assert ".git/logs" in cordon("apply", "r", ".", ".git", code=125).err
    assert "left out" not in cordon("apply", "r", ".", ".git/objects", ".git/refs", ".git/logs").err
    assert cordon.host("git reset -q; git status -s; git log -1 --format=%s").out == "inside\n"
    cordon("rm", "r")


def test_other_grants_are_kept_aside_too(cordon):
    other = cordon.directory_in("/var/tmp")
    flags = cordon.policy(f"filesystem_policy: {{read_write: [{other}]}}")
    review(cordon, f"echo 1 > {other}/f", *flags)
    assert os.listdir(other) == []
    assert listed(cordon) == {os.path.relpath(other / "f", cordon.project): "added"}
    cordon("apply", "r")
    assert cordon.read(other / "f") == "1\n"
    flags = cordon.policy(f"filesystem_policy: {{read_write: [{other}/f]}}")
    assert "review_unsupported" in cordon.sh("true", *REVIEW, *flags, code=125).err


def test_rm_discards_only_by_force(cordon):
    review(cordon, "echo 1 > a")
    assert refused(cordon, "rm", "r") == "changes_waiting"
    assert refused(cordon, "rm", "--stopped") == "changes_waiting"
    assert "discarded" in cordon("rm", "-f", "r").err
    assert review(cordon, "touch a").err == ""
    cordon("rm", "r")
    cordon.sh("true", "--name", "r")
    assert refused(cordon, "diff", "r") == "not_review"


def test_a_terminal_gets_text_and_attributes_are_not_obeyed(cordon, terminal):
    review(cordon, r"printf 'x\033[2Jy\n' > a; echo '* -diff' > .gitattributes")
    assert b"+x\x1b[2Jy" in cordon("diff", "r").stdout
    terminal("cordon", "diff", "r").expect("x1b")


def test_an_untrusted_project_cannot_leave_review(cordon):
    cordon.write(cordon.config / "policy.yaml", "profile: review")
    for profile in ("workspace-write", "read-only"):
        cordon.write("cordon.yaml", f"profile: {profile}")
        assert cordon("policy", "compile").json()["profile"] == "review"


def test_a_linked_worktree_commits_without_changing_its_repository(cordon):
    linked = cordon.outside / "linked"
    cordon.host(f"git worktree add -q -b side {linked}")
    snapshot = "find .git -type f -exec cksum {} + | sort"
    before = cordon.host(snapshot).out
    cordon.sh("echo 1 > a; git commit -qam inside", "--name", "r", *REVIEW, cwd=linked)
    assert cordon.host(snapshot).out == before
    cordon("apply", "r", ".", cordon.project / ".git", cwd=linked)
    assert cordon.host("git status -s; git log -1 --format=%s", cwd=linked).out == "inside\n"


def test_a_mount_beneath_a_grant_refuses_the_launch(cordon):
    if not cordon.account.is_root:
        pytest.skip("only root can mount there")
    script = "mount -t tmpfs none dir; cordon run --profile review -- true; cordon node stop"
    assert "review_unsupported" in cordon.command(["unshare", "-m", "sh", "-c", script]).err


@pytest.mark.parametrize("how", ["apply", "git apply"])
def test_random_changes_arrive_as_they_were_made(cordon, how):
    chance = random.Random(how)

    def changes():
        for _ in range(60):
            path = "/".join(chance.choices(["p", "q r", "s\t\\"], k=chance.randint(1, 3)))
            text = "".join(chance.choices([r"\n", "x", r"\r", "-- ", r"\377", r"\000"], k=3))
            fresh = f"rm -rf '{path}'; mkdir -p '{os.path.dirname(path) or '.'}' &&"
            yield chance.choice(
                [
                    f"{fresh} printf %b '{text}' > '{path}'",
                    f"{fresh} ln -s nowhere/{chance.random()} '{path}'",
                    f"test -f '{path}' && printf %b '{text}' >> '{path}'",
                    f"test -f '{path}' && chmod +x '{path}'",
                ]
            )

    prune = "find . -name .git -prune -o -type d -empty -print0 | xargs -0r rmdir -p"
    cordon.host("\n".join(["set +e", *changes(), prune, "true"]))
    inside = review(cordon, "\n".join(["set +e", *changes(), prune, TREE])).stdout
    assert listed(cordon)
    if how == "apply":
        cordon("apply", "r")
    else:
        cordon.host("git apply", input=cordon("diff", "r").stdout)
    assert sorted(cordon.host(TREE).stdout.splitlines()) == sorted(inside.splitlines())


def test_holes_fill_neither_the_disk_nor_the_day(cordon):
    review(cordon, "truncate -s 1T vast; truncate -s 4M s; echo x >> s; truncate -s 8M s")
    assert refused(cordon, "apply", "r") == "review_unreadable"
    cordon("apply", "r", "s")
    applied = cordon.project / "s"
    assert applied.read_bytes() == (bytes(4 << 20) + b"x\n").ljust(8 << 20, b"\0")
    assert applied.stat().st_blocks * 512 < 1 << 20


def rewrite_as_format_1(base):
    """Two strings for an entry, in the order that directories gave them."""
    _, grant, since, *entries = base.read_bytes()[:-1].split(b"\0")
    random.Random(1).shuffle(entries)
    pairs = [part for entry in entries for part in entry.split(b" ", 1)[::-1]]
    base.write_bytes(b"\0".join([b"cordon layer 1", grant, since, *pairs, b""]))


@pytest.mark.parametrize("earlier", [False, True])
def test_each_file_that_the_project_had_is_found_in_its_list(cordon, earlier):
    stems = ["0", "1 2", " ", "n", "n-", "n.d/n", "n.d.x", "n.d/n n", "n0", "é", "~"]
    had = [f"{stem}{number or ''}x" for stem in stems for number in range(12)]
    for path in had:
        cordon.write(path, "old")
    new = [f"{path}y" for path in had[::7]]
    review(cordon, "".join(f"echo new > '{path}'\n" for path in had + new))
    (base,) = cordon.state.glob("sandboxes/*/review/*/base")
    written = base.read_bytes()
    if earlier:
        rewrite_as_format_1(base)
        assert refused(cordon, "rm", "r") == "changes_waiting"
    for path in had[::5]:
        (cordon.project / path).unlink()
    for path in new[::2]:
        cordon.write(path, "the host's")
    changes = cordon("diff", "r", "--json").json()["changes"]
    conflicts = dict.fromkeys(had[::5], "deleted") | dict.fromkeys(new[::2], "created")
    assert {each["path"]: each.get("conflict") for each in changes} == (
        dict.fromkeys(had + new) | conflicts
    )
    assert base.read_bytes() == written
    cordon("apply", "r", had[1])
    assert cordon.read(had[1]) == "new\n"


@pytest.mark.parametrize("damage", ["later", "cut", "empty"])
def test_a_list_that_cannot_be_read_is_not_taken_for_an_empty_one(cordon, damage):
    review(cordon, "echo more >> a")
    (base,) = cordon.state.glob("sandboxes/*/review/*/base")
    text = base.read_bytes()
    later = text.replace(b"cordon layer 2", b"cordon layer 3")
    base.write_bytes({"later": later, "cut": text[:-1], "empty": b""}[damage])
    assert refused(cordon, "apply", "r") == "state_unusable"
