"""Generic hooks, with no daemon."""

import json

import pytest

from config.settings import Workspace
from ports.errors import BadPayload
from spola.control import health
from store import outbox
from store.access import keys
from store.intake import triggers
from triggers.hooks import HookReceiver


def test_d9_a_key_that_was_given_spaces_reports_on_no_other(database):
    with database.tx("acme") as tx:
        _, secret = keys.create(tx, "ci", ["hooks"], spaces=["acme/shop"])
    receiver, headers = HookReceiver(database, "acme", Workspace()), {"authorization": f"Bearer {secret}"}
    with pytest.raises(BadPayload, match="was not given acme/vault"):
        receiver.ci(json.dumps({"repo": "acme/vault", "branch": "main", "status": "failed"}).encode(), headers)
    receiver.event(b'{"text": "deployed", "repo": "Acme/Shop"}', headers)
    with database.tx("acme") as tx:
        assert [item.data.spaces for item in triggers.latest(tx, 5)] == [("acme/shop",)]


def test_status_tells_of_posts_about_a_hook_that_had_no_channel(database):
    with database.tx("acme") as tx:
        _, secret = keys.create(tx, "monitor", ["hooks"])
    HookReceiver(database, "acme", Workspace()).event(b'{"text": "disk full"}', {"authorization": f"Bearer {secret}"})
    with database.tx("acme") as tx:
        assert health.status(tx)["warnings"] == []
        outbox.say(tx, triggers.latest(tx, 1)[0], "The disk is full.")
        post = tx.value("update outbox set state = 'sent' returning id")
        (warning,) = health.status(tx)["warnings"]
    assert "slack.home_channel" in warning and f"spola outbox show {post}" in warning
