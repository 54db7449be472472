"""When the digest of a Worker that has ended lets other Workers go first."""

import pytest

from ports.mandate import Mandate
from router import policy
from store.tasks import jobs
from work.tasks import lifecycle
from work.tasks.tree import create_worker


def digest_beside(tx, make_trigger, others, ago):
    """Of a Worker that ended so many seconds ago, while the others are in these states."""
    first, *rest = (create_worker(tx, make_trigger(tx), "Fix", "Fix.", None, Mandate()) for _ in (0, *others))
    for worker, state in zip(rest, others, strict=True):
        sql = "update sessions set state = :state, lease_until = case when :leased then now() end where id = :id"
        tx.run(sql, id=worker.id, state=state, leased=state == "running")
    tx.run("update triggers set received_at = now() - interval '1 hour'")
    lifecycle.report(tx, first.id, "done", "Done.")
    tx.run("update sessions set updated_at = now() - make_interval(secs => :ago) where id = :id", id=first.id, ago=ago)
    return tx.value("select id from chores")


# Each is judged in one transaction, in which the clock stands still.
@pytest.mark.parametrize(
    ("others", "ago", "runs"),
    [
        (["ready"], 30, False),
        (["ready"], 61, True),
        (["running"] * 4, 0, False),
        (["running"] * 4, 7, True),
        (["running"] * 3 + ["waiting"], 0, True),
    ],
)
def test_it_yields_to_a_queue_or_a_burst_but_not_for_long(database, make_trigger, others, ago, runs):
    with database.tx("acme") as tx:
        assert bool(jobs.claim(tx, digest_beside(tx, make_trigger, others, ago))) is runs
        assert jobs.is_imminent(tx, "digest", tx.values("select subject from chores"))


def test_a_new_request_brings_it_back_at_once_so_that_its_task_opens_with_the_facts(database, make_trigger):
    with database.tx("acme") as tx:
        digest = digest_beside(tx, make_trigger, ["ready"] * 5, 1)
        assert jobs.claim(tx, digest) is None
        tx.wakes.clear()
        policy.to_router(tx, make_trigger(tx), "it is addressed to Spola", has_model=True)
        assert f"chore acme {digest}" in tx.wakes
        assert jobs.claim(tx, digest).attempts == 1
