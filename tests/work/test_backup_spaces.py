"""The repositories that Spola made, in a backup."""

import gzip
import shutil
from pathlib import Path

import pytest

from config.errors import SpolaError
from config.settings import Workspace
from config.tables.spaces import Terms
from ports.mandate import Mandate
from store import spaces
from store.backup import backups
from store.tasks import workers
from tests.repos import commit, git, make_repo
from work.restore import restore
from work.tasks.tree import create_worker


def state(repo):
    files = {path.name: path.read_bytes() for path in repo.iterdir() if path.is_file()}
    return git(repo, "show-ref", "--head"), git(repo, "status", "--porcelain", "--branch"), files


@pytest.fixture
def handbook(database, tmp_path, make_trigger):
    repo = make_repo(tmp_path / "old/spaces/acme/team/handbook", {"leave.md": "20 days\r\n", "gone.md": "soon"})
    git(repo, "branch", "spola/earlier")
    commit(repo, {"pay.md": "monthly"})
    git(repo, "tag", "first")
    (repo / "gone.md").unlink()
    (repo / "pay.md").write_text("weekly")
    (repo / "draft.md").write_bytes(b"\nend\n\0")
    with database.tx("acme") as tx:
        for path in (repo, "/srv/their-own"):
            spaces.put(tx, Workspace(), str(path), Terms())
        create_worker(tx, make_trigger(tx), "Write", "", str(repo), Mandate((str(repo),)))
    return repo


def test_a_space_comes_back_whole_in_another_data_folder(database, handbook, tmp_path):
    detached = make_repo(tmp_path / "old/spaces/acme/mbr_1/journal")
    git(detached, "checkout", "-q", "--detach")
    commit(detached, {"today.md": "on no branch"})
    before, told = [state(handbook), state(detached)], []
    taken = backups.take(database, tmp_path / "b", tmp_path / "old", told.append)
    assert (taken.repositories.included, taken.repositories.elsewhere) == (
        [str(detached), str(handbook)],
        ["/srv/their-own"],
    )
    assert [state(handbook), state(detached)] == before
    shutil.rmtree(tmp_path / "old")

    journal, moved = restore(database, taken.file, tmp_path / "new", "operator", ["acme"], told.append).repositories
    assert moved == str(tmp_path / "new/spaces/acme/team/handbook")
    assert [state(Path(moved)), state(Path(journal))] == before
    assert [path.name for path in (tmp_path / "new/spaces").iterdir()] == ["acme"]
    with database.tx("acme") as tx:
        (worker,) = workers.every(tx)
        assert (spaces.stored_as(tx, moved), worker.repo, worker.mandate.repos) == (moved, moved, (moved,))
    assert {"the space handbook", "100%, the space handbook"} <= set(told)


def test_later_work_is_set_aside_and_a_bad_file_touches_no_repository(database, handbook, tmp_path):
    home, before = tmp_path / "old", state(handbook)
    broken = make_repo(home / "spaces/acme/team/broken")
    shutil.rmtree(broken / ".git/objects")
    taken = backups.take(database, tmp_path / "b", home)
    assert list(taken.repositories.failed) == [str(broken)]
    commit(handbook, {"later.md": "after the backup"})
    later, whole = state(handbook), gzip.decompress(taken.file.read_bytes())

    for spoilt in (whole[:-4], whole.replace(b'"path":"acme/team', b'"path":"../team')):
        (tmp_path / "bad").write_bytes(gzip.compress(spoilt))
        with pytest.raises(SpolaError, match="cut short or damaged"):
            restore(database, tmp_path / "bad", home, "operator", ["acme"])
    assert state(handbook) == later

    aside = restore(database, taken.file, home, "operator", ["acme"]).repositories[str(handbook)]
    assert (state(handbook), state(Path(aside))) == (before, later)
