"""What a checkpoint holds, and what a clone gets from its mirror. Real sandbox and git, with no model."""

from store.tasks import workers
from tests.repos import commit, git
from tests.workers.desk import desk  # noqa: F401

# ruff: noqa: F811


def checkpoint(at):
    """Takes one. Returns the stored bundle."""
    at.working_copy.changed()
    at.working_copy.settle()
    with at.database.tx("acme") as tx:
        return workers.checkpoint_bundle(tx, at.worker.id)


def stored(at, path):
    """The file as the next checkpoint holds it, and the subject of the commit that this builds on."""
    (bundle := at.source.parent / "bundle").write_bytes(checkpoint(at))
    git(at.source, "fetch", "-q", str(bundle), "refs/spola/checkpoint")
    return git(at.source, "show", f"FETCH_HEAD:{path}"), git(at.source, "log", "-1", "--format=%s", "FETCH_HEAD^")


def test_each_new_state_is_stored_once_and_the_clones_git_state_is_untouched(desk):
    at = desk({"note": b"one"})
    assert stored(at, "note") == ("one", "Stock the shop")
    for change, expected in {
        "printf two >note": ("two", "Stock the shop"),
        "git commit -qam Second": ("two", "Second"),
        "printf six >note; git add note; printf ten >note": ("ten", "Second"),
        "git reset -q --hard": ("two", "Second"),
    }.items():
        before = at.sh(f"{change}; git status --porcelain; git for-each-ref")
        assert stored(at, "note") == expected
        assert at.sh("git status --porcelain; git for-each-ref; rm ~/.spola/checkpoint") == before
        checkpoint(at)
        at.sh("test ! -e ~/.spola/checkpoint")


def test_changes_too_large_for_a_checkpoint_are_measured_and_leave_the_last_one(desk):
    at = desk({"note": b"one"})
    last = checkpoint(at)
    at.sh("truncate -s 500M large")
    assert checkpoint(at) == last
    setting, share = at.working_copy.checkpoints.fullest
    assert (setting, round(share, 1)) == ("tree_size", 0.5)


def test_a_fetch_brings_new_and_rewritten_branches_and_may_be_repeated(desk):
    at = desk({"note": b"one"})
    git(at.source, "commit", "-q", "--amend", "-m", "Reworded")
    git(at.source, "checkout", "-qb", "other")
    commit(at.source, {"note": "two"})
    at.spaces.sync(str(at.source))
    for _ in range(2):
        at.working_copy.clone.fetch()
        assert at.sh("git log -1 --format=%s origin/main; git show origin/other:note") == "Reworded\ntwo"
    at.sh("git fsck --no-dangling")
