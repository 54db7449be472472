"""Kills the daemon at every named point around a commit or a send, with a scripted model."""

import contextlib
import json

import httpx
import pytest

from tests.doubles.model import call, dispatch
from tests.doubles.slack import MENTION, signed
from tests.world import DONE, FIX, PUBLISH, until

SHARDS = 3


def work(prompt):
    """As a model would, it repeats a step whose outcome it does not know."""
    known = [result for result in prompt.results if "outcome unknown" not in result]
    return (FIX, PUBLISH, DONE)[min(len(known), 2)]


@pytest.mark.long
@pytest.mark.parametrize("shard", range(SHARDS))
@pytest.mark.processes
def test_each_request_ends_once_wherever_the_daemon_dies(world, shard):
    world.env["SPOLA_CRASH_POINTS"] = str(world.folder)
    world.settings["workers"]["concurrency"] = 1
    world.model.router = lambda p: dispatch(p) + [call("reply", trigger=t.id, text=f"Said: {t.text}") for t in p.batch]
    world.model.worker = work
    world.start().mention("a first task, to find the points")
    world.settle()
    points = sorted(set((world.folder / "passed").read_text().splitlines()))
    assert {"before commit of a Trigger", "after sending a publish", "after commit of result of report"} <= set(points)

    for point in points[shard::SHARDS]:
        pulls = len(world.github.pulls)
        (world.folder / "armed").write_text(point)
        envelope = world.slack.envelope(thread := world.slack.write(f"{MENTION} task {pulls}"))
        body = json.dumps(envelope).encode()
        with contextlib.suppress(httpx.TransportError):
            world.http.post("/hooks/acme/slack", content=body, headers=signed(body))
        until(lambda: world.daemon.poll() is not None)
        world.start().deliver(envelope)  # As Slack would, having had no answer.
        world.settle()

        posts = world.slack.posts(thread)
        assert (len(world.github.pulls), "".join(posts).count("/pull/")) == (pulls + 1, 1), (point, posts)
        assert (len(posts), sum("The total is fixed." in post for post in posts)) == (3, 1), (point, posts)
