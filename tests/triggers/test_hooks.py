"""Generic hooks, with no daemon."""

import json

import pytest

from config.settings import Workspace
from store import keys, triggers
from triggers.errors import BadPayload
from triggers.hooks import HookReceiver


def test_d9_a_key_that_was_given_spaces_reports_on_no_other(database):
    with database.tx("acme") as tx:
        _, secret = keys.create(tx, "ci", ["hooks"], spaces=["acme/shop"])
    receiver, headers = HookReceiver(database, "acme", Workspace()), {"authorization": f"Bearer {secret}"}
    with pytest.raises(BadPayload, match="was not given acme/vault"):
        receiver.ci(json.dumps({"repo": "acme/vault", "branch": "main", "status": "failed"}).encode(), headers)
    receiver.event(b'{"text": "deployed", "repo": "Acme/Shop"}', headers)
    with database.tx("acme") as tx:
        assert [item.detail["spaces"] for item in triggers.latest(tx, 5)] == [["acme/shop"]]
