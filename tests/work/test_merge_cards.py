"""The way of a card for a branch: through its review, to a decision, and into git."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import pytest

from config.errors import SpolaError
from config.load import load
from config.settings import Settings, Workspace
from ports.mandate import Mandate
from spola.control import decisions
from store import cards, outbox
from store.access import members
from store.access.members import Forbidden
from store.intake import subscriptions, triggers
from store.tasks import inbox, workers
from tests.repos import commit, git, make_repo
from work import people
from work.cards import card_reviews
from work.spaces import publications
from work.tasks import lifecycle
from work.tasks.tree import create_worker
from workers.checkout import filing

OPERATOR = people.operator("operator")


class Shop:
    def __init__(self, database, folder, make_trigger):
        self.database, self.repo, self.make_trigger = database, make_repo(folder / "shop"), make_trigger
        self.config, self.terms = load(home=folder / "home", environ={}), {}

    def start(self, tx, **request):
        repo = str(self.repo)
        return create_worker(tx, self.make_trigger(tx, **request), "a task", "a brief", repo, Mandate((repo,)))

    def publish(self, tx, worker, files, pull=None, **review):
        """Pushes a commit, and records it as the dispatcher would."""
        git(self.repo, "checkout", "-qB", worker.branch, workers.get(tx, worker.id).pushed_sha or "main")
        sha = commit(self.repo, files)
        git(self.repo, "checkout", "-q", "main")
        payload = {"repo": worker.repo, "branch": worker.branch, "base": "main", "sha": sha, "invited": False} | review
        words, result = {"title": "A change", "body": "Why.", "diff": ""}, {"pushed": sha} | (pull or {})
        row = SimpleNamespace(worker_id=worker.id, state="sent", result=result, payload=payload | words)
        publications.record(tx, row, awaited=True)
        return cards.open_for(tx, worker.id, "merge")

    def finish(self, tx, worker):
        """Returns the reviewer that this starts, if any."""
        lifecycle.report(tx, worker.id, "done", "Done.")
        return next((below for below in workers.under(tx, worker.id) if not below.ended), None)

    def decide(self, tx, card, action="approve", by=OPERATOR):
        settings = Settings(workspaces={"acme": Workspace(spaces={str(self.repo): self.terms})})
        return decisions.decide(tx, replace(self.config, settings=settings), by, card.id, action)


@pytest.fixture
def shop(database, tmp_path, make_trigger):
    return Shop(database, tmp_path, make_trigger)


@pytest.fixture
def tx(database):
    with database.tx("acme") as opened:
        opened.run("set local idle_in_transaction_session_timeout = 0")
        yield opened


def with_buttons(tx, worker):
    return [row.payload["text"] for row in outbox.of_thread(tx, worker.thread_id) if "card" in row.payload]


def test_a_review_that_gives_no_verdict_leaves_the_card_to_a_person(shop, tx):
    endings = {
        "gave no verdict (failed)": lambda reviewer: lifecycle.report(tx, reviewer.id, "failed", "Out of steps."),
        "gave no verdict (done)": lambda reviewer: lifecycle.report(tx, reviewer.id, "done", "Looks fine."),
        "gave no verdict (stopped)": lambda reviewer: lifecycle.stop(tx, reviewer.id, "It was stuck."),
        "there is no agent gone": lambda reviewer: None,
    }
    for note, end in endings.items():
        card = shop.publish(
            tx, author := shop.start(tx), {"a": note}, reviewer=note.partition("agent ")[2] or "reviewer", rounds=3
        )
        end(shop.finish(tx, author))
        assert cards.find(tx, card.id).state == "proposed"
        assert [note in text for text in with_buttons(tx, author)] == [True]


def test_a_push_that_lands_after_its_worker_has_ended_is_still_reviewed(shop, tx):
    shop.finish(tx, author := shop.start(tx))
    assert shop.publish(tx, author, {"a": "1"}, reviewer="reviewer", rounds=3).state == "reviewing"


def test_rounds_are_capped_and_an_author_may_stand_by_its_work(shop, tx):
    author = shop.start(tx)
    for version in "12":
        card = shop.publish(tx, author, {"a": version}, reviewer="reviewer", rounds=2)
        reviewer = shop.finish(tx, author)
        assert (reviewer.quiet, reviewer.mandate.write, with_buttons(tx, author)) == (True, False, [])
        with pytest.raises(SpolaError, match="being reviewed"):
            shop.decide(tx, card)
        card_reviews.conclude(tx, reviewer.id, "send_back", f"Do not push. Fault {version}.")
        if version == "1":
            assert "Fault 1." in inbox.pending(tx, author.id)[0].text
            assert (workers.get(tx, author.id).state, workers.get(tx, author.id).mandate.write) == ("ready", True)
    assert "Fault 1." in reviewer.brief
    assert (cards.find(tx, card.id).state, workers.get(tx, author.id).state) == ("proposed", "done")
    assert "still objects after 2 review(s)" in cards.find(tx, card.id).note
    shop.decide(tx, card)
    assert "Reviewed-by" not in git(shop.repo, "log", "-1", "--format=%B")

    card = shop.publish(tx, author := shop.start(tx), {"b": "1"}, reviewer="reviewer", rounds=2)
    card_reviews.conclude(tx, shop.finish(tx, author).id, "send_back", "A fault.")
    assert shop.finish(tx, author) is None
    assert ["published nothing new. Sent back: A fault." in text for text in with_buttons(tx, author)] == [True]


def test_a_later_push_or_a_rejection_voids_the_review(shop, tx):
    old = shop.publish(tx, author := shop.start(tx), {"a": "1"}, reviewer="reviewer", rounds=3)
    first = shop.finish(tx, author)
    lifecycle.reopen(tx, workers.get(tx, author.id))
    new = shop.publish(tx, author, {"a": "2"}, reviewer="reviewer", rounds=3)
    assert (workers.get(tx, first.id).state, new.state) == ("stopped", "draft")
    with pytest.raises(SpolaError, match=r"already superseded\. A later push"):
        shop.decide(tx, old)
    second = shop.finish(tx, author)
    assert shop.decide(tx, new, "reject").state == "rejected"
    assert (workers.get(tx, second.id).state, with_buttons(tx, author)) == ("stopped", [])
    assert sum("was rejected by operator" in row.payload["text"] for row in outbox.of_thread(tx, author.thread_id)) == 1


def test_only_the_approved_commit_is_merged_and_no_hook_of_the_tree_runs(shop, tx):
    hook = shop.repo / ".git" / "hooks" / "post-merge"
    hook.parent.mkdir(exist_ok=True)
    hook.write_text("#!/bin/sh\ntouch hooked\n")
    hook.chmod(0o755)
    card = shop.publish(tx, author := shop.start(tx), {"a": "read"})
    git(shop.repo, "checkout", "-q", author.branch)
    commit(shop.repo, {"a": "never read"})
    git(shop.repo, "checkout", "-q", "main")
    assert "later commits, which nobody approved" in shop.decide(tx, card).note
    assert (git(shop.repo, "rev-parse", "HEAD^2"), (shop.repo / "a").read_text()) == (card.proposal["sha"], "read")
    assert git(shop.repo, "status", "--porcelain") == ""


def test_the_policy_says_who_may_decide(shop, tx):
    one, two, three = (people.of_member(tx, members.add(tx, name, "member")) for name in ("One", "Two", "Three"))
    card = shop.publish(tx, author := shop.start(tx), {"a": "1"})
    tx.run("update workers set requester = :one where id = :id", one=one.member_id, id=author.id)
    for terms, person, complaint in [
        ({"approval": {"other_than_requester": True}}, one, "someone other than the requester"),
        ({"approval": {"approvers": ["Two"]}}, three, "only these may decide: Two"),
        ({"contributors": ["One", "Two"]}, three, "only the contributors"),
    ]:
        shop.terms = terms
        with pytest.raises(Forbidden, match=complaint):
            shop.decide(tx, card, by=person)
    assert not (shop.repo / "a").exists()
    shop.terms = {"approval": {"approvers": ["one", "two"], "other_than_requester": True}}
    assert shop.decide(tx, card, by=two).state == "merged"


def test_approvals_at_once_all_land(shop):
    with shop.database.tx("acme") as tx:
        tx.run("set local idle_in_transaction_session_timeout = 0")
        waiting = [shop.publish(tx, shop.start(tx), {name: name}) for name in "abc"]
    together = threading.Barrier(len(waiting))

    def approve(card):
        together.wait()
        with shop.database.tx("acme") as tx:
            return shop.decide(tx, card).state

    with ThreadPoolExecutor(len(waiting)) as pool:
        assert list(pool.map(approve, waiting)) == ["merged"] * 3
    assert ([(shop.repo / name).read_text() for name in "abc"], git(shop.repo, "status", "--porcelain")) == (
        list("abc"),
        "",
    )


def test_a_conflict_wakes_its_worker_once_and_never_one_that_was_stopped(shop, tx):
    ended, stopped = shop.start(tx), shop.start(tx)
    first, second = (shop.publish(tx, worker, {"checkout.py": "theirs"}) for worker in (ended, stopped))
    shop.finish(tx, ended), lifecycle.stop(tx, stopped.id, "Enough.")
    commit(shop.repo, {"checkout.py": "ours"})
    assert [shop.decide(tx, card).state for card in (first, first, second)] == ["conflicted"] * 3
    assert [(workers.get(tx, w.id).state, len(inbox.pending(tx, w.id))) for w in (ended, stopped)] == [
        ("ready", 1),
        ("stopped", 0),
    ]
    assert "To resolve it yourself: git -C" in cards.find(tx, second.id).note


def test_a_closed_pull_request_rejects_its_card_and_reopening_proposes_it_again(shop, tx):
    shop.publish(
        tx,
        author := shop.start(tx),
        {"a": "1"},
        pull={"url": "http://127.0.0.1/pull/1", "number": 1, "forge": "github"},
    )
    for kind in ("closed", "reopened"):
        card_reviews.follow_pull(tx, author, replace(shop.make_trigger(tx), kind=kind))
    assert sorted(card.state for card in cards.every(tx)) == ["proposed", "rejected"]


def test_a_thread_is_filed_only_as_far_as_the_spaces_readers_may_see_it(shop, tx):
    for audience, filed in [("team", True), ("private:slack:D0MEMBER", False)]:
        worker = replace(shop.start(tx, text="the words", audience=audience), reach="team")
        text = filing.thread(tx, worker, "A change")
        assert ("> the words" in text, "1 message(s) are not filed" in text) == (filed, not filed)


def test_a_stop_reaches_a_reviewer_under_an_ended_worker_and_nothing_wakes_its_author(shop, tx):
    card = shop.publish(tx, author := shop.start(tx), {"a": "1"}, reviewer="reviewer", rounds=3)
    reviewer = shop.finish(tx, author)
    assert [lifecycle.stop(tx, author.id, "Enough.") for _ in range(2)] == [True, False]
    assert (workers.get(tx, reviewer.id).state, cards.find(tx, card.id).state) == ("stopped", "proposed")

    root = shop.start(tx)
    child = create_worker(tx, triggers.get(tx, root.trigger_id), "a part", "Do.", root.repo, root.mandate, parent=root)
    shop.publish(tx, child, {"b": "1"}, reviewer="reviewer", rounds=3)
    reviewer = shop.finish(tx, child)
    lifecycle.stop(tx, root.id, "Enough.")
    assert workers.get(tx, reviewer.id).state == "stopped"
    assert not card_reviews.wake_author(tx, workers.get(tx, child.id), "It conflicts.")


def test_a_reviewer_cannot_keep_a_card_waiting_for_an_event(shop, tx):
    card = shop.publish(tx, author := shop.start(tx), {"a": "1"}, reviewer="coder", rounds=3)
    reviewer = shop.finish(tx, author)
    subscriptions.put(tx, subscriptions.Subscription(reviewer.id, None, "github.merged"))
    lifecycle.report(tx, reviewer.id, "waiting", "Until then.")
    assert cards.find(tx, card.id).state == "proposed"
