"""`spola ask` on a local repository, with no Slack and no GitHub, and a scripted model."""

import io
import re
import signal
import sys

import pytest

from spola.cli.app import run
from spola.daemon.embedded import Embedded
from tests.doubles.model import call, echo, error, steps
from tests.repos import BUGGY, FIXED, commit, git, make_repo
from tests.world import DONE, FIX, PUBLISH, SPOLA


@pytest.fixture
def local(world):
    world.settings["workspaces"] = {"acme": {}}
    world.model.worker = steps(FIX, PUBLISH, DONE)
    return world


def fix(world, repo):
    (card,) = set(re.findall(r"spola cards approve (crd_\w+)", world.run("ask", "fix the total", "--repo", repo)))
    return card


def test_it_starts_a_daemon_leaves_a_branch_and_approving_merges_it(embedded_world):
    world, shop = embedded_world, embedded_world.source
    world.command, world.settings["workspaces"] = SPOLA, {"acme": {}}
    world.model.worker = steps(FIX, DONE)
    (shop / "AGENTS.md").write_text("my uncommitted edit")
    (shop / "notes.txt").write_text("untracked")
    dirty = git(shop, "status", "--porcelain")
    card = fix(world, "shop")

    world.command = None
    (worker,) = world.json("workers", "list")
    assert git(shop, "show", f"{worker['branch']}:checkout.py") == FIXED.strip()
    assert ((shop / "checkout.py").read_text(), git(shop, "status", "--porcelain")) == (BUGGY, dirty)
    assert not (world.home / "servers/postgresql/postmaster.pid").exists()
    with Embedded(world.home):  # The commands that follow share one start of the store.
        assert [listed["id"] for listed in world.json("cards", "list")] == [card]
        assert "+    return price * quantity" in world.run("cards", "show", card)
        assert world.json("cards", "approve", card)["state"] == "merged"
    assert ((shop / "checkout.py").read_text(), git(shop, "status", "--porcelain")) == (FIXED, dirty)


def test_a_merge_spares_uncommitted_work_a_conflict_changes_nothing_and_any_clone_will_do(local):
    shop, other = local.source, make_repo(local.folder / "other")
    card = fix(local.start(), shop)
    commit(shop, {"docs/a.txt": "main moved on"})
    git(local.folder, "clone", "-q", "--depth", "1", f"file://{shop}", "my shop é")
    (shop / "checkout.py").write_text("work in progress")
    assert "git -C" in local.run("cards", "approve", card, code=1)
    assert (shop / "checkout.py").read_text() == "work in progress"
    git(shop, "checkout", "checkout.py")
    local.run("cards", "approve", card)
    assert ((shop / "checkout.py").read_text(), git(shop, "status", "--porcelain")) == (FIXED, "")
    assert (shop / "docs/a.txt").exists()

    # A shallow clone, with spaces in its path, named by a subfolder.
    local.run("cards", "approve", fix(local, local.folder / "my shop é" / "docs"))
    assert (local.folder / "my shop é" / "checkout.py").read_text() == FIXED

    card = fix(local, other)
    head = commit(other, {"checkout.py": "something else"})
    assert "conflicted" in local.run("cards", "approve", card, code=1)
    assert (git(other, "rev-parse", "HEAD"), git(other, "status", "--porcelain")) == (head, "")


def test_exit_codes(local):
    local.model.worker = steps(call("report", status="failed", text="No luck."))
    assert "No luck." in local.start().run("ask", "fix it", code=1)
    local.model.worker = steps([call("shell", command="echo x >new; mkdir .git/rebase-merge"), DONE])
    assert "were not published (a merge or rebase is unfinished" in local.run("ask", "add it", "--repo", local.source)
    local.model.worker = steps([call("shell", command="echo '*.cfg' >.gitignore; echo x >site.cfg"), DONE])
    assert "Left out, as ignored or empty: site.cfg" in local.run("ask", "add it", "--repo", local.source)
    local.model.router = echo
    assert local.json("ask", "hello")["answers"] == ["Heard: hello"]
    local.model.router = lambda prompt: []
    assert "gave no answer" in local.run("ask", "thanks", code=1)
    local.model.router = lambda prompt: error(401, "invalid key")
    assert "refuses the key" in local.run("ask", "hello", code=1)
    assert "not a git repository" in local.run("ask", "fix it", "--repo", local.home, code=2)
    assert "neither a folder nor" in local.run("ask", "fix it", "--repo", "no/where", code=2)
    assert "no workspace 'nope'" in local.run("status", "--workspace", "nope", code=2)
    local.stop()
    local.settings["models"] = {}
    assert "no model is configured" in local.run("ask", "fix it", code=2)


class Keyboard(io.StringIO):
    def isatty(self):
        return True


def test_at_a_terminal_a_question_can_be_answered_and_a_statement_ends_the_conversation(local, monkeypatch, capsys):
    replies = iter(["Which shop? Name one.", "It is open."])
    local.model.router = lambda prompt: next(replies)
    local.start()
    monkeypatch.setattr(sys, "stdin", keyboard := Keyboard("the big one\nnever read\n"))
    monkeypatch.setattr(sys, "argv", ["spola", "ask", "is the shop open"])
    handler = signal.getsignal(signal.SIGTERM)
    with pytest.raises(SystemExit, match="0"):
        run()
    signal.signal(signal.SIGTERM, handler)
    assert "spola: It is open." in capsys.readouterr().out
    assert "the big one" in local.model.asked("router")[-1].news
    assert keyboard.read() == "never read\n"


@pytest.mark.processes
def test_up_refuses_a_second_daemon_and_wrong_settings(local):
    assert "already running" in local.start().run("up", code=1)
    local.stop()
    local.settings["wrkers"] = {}
    assert "did you mean workers?" in local.run("up", code=2)
