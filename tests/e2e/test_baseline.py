"""A driver says what its workloads need before the policy is admitted, and never after."""

import json

import pytest

from harness.cordon import eventually
from harness.lab import ON, Lab
from harness.state import Provided, digest_of, error_of, hosts_policy, kill_node, receipts

DARWIN = {
    "read_only": ["/Library", "/System", "/private/etc", "/usr/lib"],
    "read_write": ["/private/tmp", "/private/var/folders"],
}
ADVERTS = {
    "darwin": {"os": "darwin", "filesystem_baseline": DARWIN},
    "empty": {"os": "linux", "filesystem_baseline": {"read_only": [], "read_write": []}},
    "absent": {"os": "linux"},
}


@pytest.fixture
def lab(cordon):
    return Lab(cordon)


@pytest.fixture
def darwin(lab):
    lab.order(advert=ADVERTS["darwin"])
    return lab


def files(cordon, *flags):
    return cordon("policy", "compile", *flags).json()["filesystem_policy"]


def baseline_of(cordon, granted):
    """What is granted, besides the project."""
    project = str(cordon.project)
    return {
        access: [path for path in granted[access] if not path.startswith(project)]
        for access in ("read_only", "read_write")
    }


def kept_files(cordon, name="job"):
    with open(cordon.inspect(name)["policy"]["file"]) as file:
        return json.load(file)["filesystem_policy"]


def agreed(cordon, lab, name="job"):
    """The (revision, provider_revision) that the record, the supervisor and the driver all have."""

    def status():
        sandbox = cordon.inspect(name)
        members = ("digest", "revision", "provider_revision")
        views = {
            tuple(sandbox[view].get(member) for member in members)
            for view in ("policy", "enforced", "place")
        }
        return len(views) == 1 and sandbox["enforced"]["status"] == "loaded" and sandbox

    policy = eventually(status, "one status")["policy"]
    assert policy["digest"] == digest_of(policy["file"]) == lab.places()[0].read_text()
    return policy["revision"], policy["provider_revision"]


def test_darwin_paths_survive_and_no_linux_default_joins_them(cordon, darwin):
    assert baseline_of(cordon, files(cordon, *ON)) == DARWIN
    assert baseline_of(cordon, files(cordon, *ON, "--", "python3")) == DARWIN


def test_an_absent_baseline_is_the_linux_default_and_an_empty_one_is_none(cordon, lab):
    lab.order(advert=ADVERTS["absent"])
    default = baseline_of(cordon, files(cordon, *ON))
    assert "/usr" in default["read_only"]
    assert "/tmp" in default["read_write"]
    assert default == baseline_of(cordon, files(cordon))
    lab.order(advert=ADVERTS["empty"])
    assert baseline_of(cordon, files(cordon, *ON)) == {"read_only": [], "read_write": []}


@pytest.mark.parametrize("kind", ["empty", "absent"])
def test_the_sandbox_has_its_baseline_and_no_more(cordon, lab, kind):
    lab.order(advert=ADVERTS[kind])
    lab.detach("job")
    for path in ("/usr/bin", "/proc/self", "/tmp"):
        seen = cordon("exec", "job", "--", "./busybox", "ls", path, code=None)
        assert seen.code == (0 if kind == "absent" else 1), seen


def test_the_order_and_spelling_of_a_baseline_change_no_digest(cordon, darwin):
    first = cordon("policy", "compile", *ON).stdout
    jumbled = {key: [f"/{path}/" for path in reversed(paths)] * 2 for key, paths in DARWIN.items()}
    darwin.order(advert={"os": "darwin", "filesystem_baseline": jumbled})
    assert cordon("policy", "compile", *ON).stdout == first
    darwin.detach("job")
    assert darwin.calls("create")[0]["filesystem_baseline"] == jumbled


@pytest.mark.parametrize("listed", ["/private/tmp", "/private"])
def test_an_authors_read_only_stays_read_only(cordon, darwin, listed):
    granted = files(cordon, *ON, *cordon.policy(f"filesystem_policy: {{read_only: [{listed}]}}"))
    assert listed in granted["read_only"]
    assert "/private/tmp" not in granted["read_write"]
    assert ("/private/var/folders" in granted["read_write"]) == (listed == "/private/tmp")


def test_a_locked_workspace_judges_a_baseline_like_any_grant(cordon, darwin):
    workspace = cordon.config / "policy.yaml"
    cordon.write(workspace, "locked: [filesystem_policy]")
    error = error_of(cordon, "policy", "compile", *ON)
    assert error["code"] == "rule_locked"
    assert "/private/tmp" in error["message"]
    assert error_of(cordon, "run", *ON, "--", "true")["code"] == "rule_locked"
    assert not darwin.calls("create")

    cordon.write(
        workspace, json.dumps({"locked": ["filesystem_policy"], "filesystem_policy": DARWIN})
    )
    assert baseline_of(cordon, files(cordon, *ON)) == DARWIN


@pytest.mark.parametrize("path", ["relative", "/a/../b", 7])
def test_a_baseline_that_is_no_list_of_paths_is_refused(cordon, lab, path):
    lab.order(advert={"os": "linux", "filesystem_baseline": {"read_only": [path]}})
    assert error_of(cordon, "policy", "compile", *ON)["code"] == "driver_failed"


def test_a_baseline_cannot_ask_for_cordons_own_files(cordon, lab):
    def advertise(path):
        baseline = {"read_write": [str(path)]}
        lab.order(advert={"os": "linux", "shares_files": True, "filesystem_baseline": baseline})

    advertise(cordon.outside)
    assert str(cordon.outside) in files(cordon, *ON)["read_write"]
    for path in ("/", cordon.state, cordon.state / "sandboxes"):
        advertise(path)
        assert error_of(cordon, "policy", "compile", *ON)["code"] == "grant_refused"


def test_no_grant_follows_a_link_from_where_the_baseline_writes(cordon, lab):
    cache = cordon.account.mkdir(cordon.root / "cache")
    (cache / "tool").symlink_to(cordon.outside)
    flags = (*ON, *cordon.policy(f"filesystem_policy: {{read_only: [{cache}/tool]}}"))

    def advertise(access):
        baseline = {access: [str(cache)]}
        lab.order(advert={"os": "linux", "shares_files": True, "filesystem_baseline": baseline})

    advertise("read_only")
    assert str(cordon.outside) in files(cordon, *flags)["read_only"]
    advertise("read_write")
    assert error_of(cordon, "policy", "compile", *flags)["code"] == "grant_refused"


def test_a_copy_of_a_worktree_is_said_to_have_no_git(cordon, darwin):
    cordon.host("git worktree add -q ../tree")
    assert "Git will not work" in cordon("policy", "compile", *ON, cwd=cordon.home / "tree").err
    assert "Git" not in cordon("policy", "compile", *ON).err


def test_each_path_names_its_layer_and_no_file_is_rewritten(cordon, darwin):
    text = "filesystem_policy: {read_only: [/Applications]}\n"
    flags = cordon.policy(text)
    darwin.detach("job", *flags)
    rows = cordon("policy", "show", "job", "--layers", "--json").json()
    layers = {row["path"]: row["layer"] for row in rows}
    assert layers["/System"] == layers["/private/tmp"] == "baseline"
    assert layers["/Applications"] == "project"
    assert cordon.read(flags[1]) == text


@pytest.mark.parametrize("kind", ADVERTS)
def test_one_digest_through_reloads_provider_changes_and_restarts(cordon, lab, kind, cleanup):
    lab.order(advert=ADVERTS[kind])
    provided = Provided(cordon, "key")
    cleanup.callback(provided.close)
    lab.detach("job", "--provider", "key")
    first = kept_files(cordon)
    (create,) = lab.calls("create")
    assert create["policy"] == cordon.read(cordon.inspect("job")["policy"]["file"])
    assert create.get("filesystem_baseline") == ADVERTS[kind].get("filesystem_baseline")
    assert receipts(cordon, "job")[0]["policy_digest"] == create["digest"]
    revision, providers = agreed(cordon, lab)

    cordon("policy", "set", "job", hosts_policy(cordon, 9))
    assert agreed(cordon, lab)[0] == revision + 1
    cordon("provider", "disable", "key")
    status = agreed(cordon, lab)
    assert status[1] > providers
    kill_node(cordon)
    assert agreed(cordon, lab) == status
    cordon("allow", "job", "other.example.test")
    assert agreed(cordon, lab) == (status[0] + 1, status[1])
    assert kept_files(cordon) == first
    cordon("receipts", "job", "--verify")


def test_a_running_sandbox_keeps_the_baseline_that_it_was_admitted_with(cordon, darwin):
    darwin.detach("job")
    first = kept_files(cordon)
    darwin.order(
        advert={"os": "darwin", "filesystem_baseline": {**DARWIN, "read_write": ["/Users"]}}
    )
    cordon("allow", "job", "other.example.test")
    assert kept_files(cordon) == first

    cordon("stop", "job")
    assert error_of(cordon, "start", "job")["code"] == "baseline_changed"
    assert len(darwin.calls("create")) == 1
    darwin.order(advert=ADVERTS["darwin"])
    cordon("start", "job")


def test_a_relaunch_takes_the_new_baseline(cordon, darwin):
    darwin.detach("job")
    darwin.order(
        advert={"os": "darwin", "filesystem_baseline": {**DARWIN, "read_write": ["/Users"]}}
    )
    shown = cordon("policy", "set", "job", hosts_policy(cordon), "--relaunch").out
    assert any(line.startswith("widens") and "/Users" in line for line in shown.splitlines())
    assert "/Users" in kept_files(cordon)["read_write"]
    assert agreed(cordon, darwin)[0] == 2


def test_the_backend_refuses_to_attach_under_another_baseline(cordon, lab):
    lab.bring_busybox()
    run = ("run", *ON, "--", "./busybox", "true")
    lab.order(advert=ADVERTS["darwin"], late=ADVERTS["empty"])
    assert error_of(cordon, *run)["code"] == "baseline_changed"
    assert not lab.calls("stream")
    lab.order(advert=ADVERTS["darwin"])
    cordon(*run)
