"""The guards that hold for a forge whose own Source has none."""

from datetime import UTC, datetime

import pytest

from config.settings import Workspace
from ports.events import Arrival, Event, Message, Place
from ports.forge import Remote
from ports.source import Origin, Source
from ports.vendors import Vendor
from router.policy import Policy
from store import outbox
from store.intake import triggers
from tests.repos import commit, git, make_repo
from work.spaces.mirrors import Mirror

ON_THE_FORGE = {"github": {"token": "made-up", "api_url": "http://127.0.0.1:1", "repos": ["acme/shop", "acme/vault"]}}


class Plain(Source):
    def identify(self, trigger):
        refusal = "you are a stranger" if trigger.author == "mallory" else None
        return Origin(trigger.audience, trigger.author, addressed=True, refusal=refusal)


def judged(database, author="ada", repo="acme/shop"):
    """The Trigger of a comment, and what was said to it."""
    place = Place.on_forge("github", repo, 1, "team")
    event = Event(
        source="github", kind="comment", key="one", ref="one", lane="lane", author=author, text="fix it",
        at=datetime.now(UTC), data=Message(repo=repo, number=1),
    )  # fmt: skip
    with database.tx("acme") as tx:
        trigger_id = triggers.record(tx, Arrival(event, place))
    Policy(database, "acme", Workspace.model_validate(ON_THE_FORGE), {"github": Plain()}, None, True).drain("lane")
    with database.tx("acme") as tx:
        return triggers.get(tx, trigger_id), outbox.about(tx, trigger_id)


def test_a_request_reaches_only_the_repository_that_it_was_made_in(database):
    trigger, _ = judged(database)
    assert (trigger.state, trigger.mandate.repos) == ("queued", ("acme/shop",))


def test_a_forge_cannot_vouch_for_a_repository_that_is_elsewhere(database):
    trigger, said = judged(database, repo="/srv/notes")
    assert (trigger.reason, trigger.mandate, said) == ("this workspace's /srv/notes is not on GitHub", None, [])


def test_a_stranger_gets_no_answer(database):
    trigger, said = judged(database, author="mallory")
    assert (trigger.reason, said) == ("you are a stranger", [])


@pytest.mark.parametrize(
    ("given", "named"),
    [
        ({"table": "anvil", "is_forge": True, "ci_paths": (".anvil",)}, "pull_path"),
        ({"table": "anvil", "is_forge": True, "pull_path": "/changes"}, "ci_paths"),
        ({"table": "chat", "is_chat": True}, "table"),
        ({"direct_messages": "private:"}, "private:anvil:"),
    ],
)
def test_a_vendor_that_would_miss_a_guard_is_refused(given, named):
    with pytest.raises(ValueError, match=named):
        Vendor(name="anvil", **given)


def test_a_forge_names_where_it_keeps_a_pull_request(tmp_path):
    origin, mirror = make_repo(tmp_path / "shop"), Mirror(tmp_path, "acme", "acme/shop")
    remote = Remote(str(origin), "main", public=False, pull_ref="refs/changes/{number}")
    mirror.fetch(remote)
    git(origin, "update-ref", "refs/changes/7", sha := commit(origin, {"new.txt": "new"}))
    assert mirror.fetch_pull(remote, 7) == sha == git(mirror.path, "rev-parse", "refs/pull/7/head")
