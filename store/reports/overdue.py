"""Finds what has waited past its deadline. spola.control.housekeeping ends it."""

from datetime import timedelta

from store.database import Tx
from store.tasks.a2a_tasks import ENDED, Task

_BATCH = 200
_SINCE_LAST_STEP = "(select max(at) from card_steps where card_id = c.id) < now() - cast(:age as interval)"


def replays(tx: Tx, age: timedelta) -> list[str]:
    """Cards whose replay is late, or has no job left that would do it."""
    return tx.values(
        f"""select id from cards c where kind = 'prompt' and state = 'reviewing'
              and ({_SINCE_LAST_STEP} or not exists (select from chores where kind = 'replay' and subject = c.id))
            limit {_BATCH}""",
        age=age,
    )


def reviews(tx: Tx, age: timedelta) -> list[str]:
    sql = f"select id from cards c where kind = 'merge' and state = 'reviewing' and {_SINCE_LAST_STEP} limit {_BATCH}"
    return tx.values(sql, age=age)


def undecided(tx: Tx, age: timedelta) -> list[str]:
    """Leaves out cards that end by themselves: with their pull request, or with the Worker that waits for them."""
    return tx.values(
        f"""select id from cards c where state in ('proposed', 'conflicted') and kind not in ('action', 'workflow')
              and proposal ->> 'url' is null and {_SINCE_LAST_STEP} limit {_BATCH}""",
        age=age,
    )


def idle_workers(tx: Tx, age: timedelta, only: str | None = None) -> list[str]:
    """Root Workers whose whole tree has been idle, unless they have a wake-up time or an open pull request."""
    return tx.values(
        f"""select id from sessions s join workers w using (workspace, id)
            where s.state in ('waiting', 'suspended') and not w.quiet and w.parent is null and id = coalesce(:only, id)
              and w.pull_state is distinct from 'open' and not exists (
                  select from sessions t where (t.id = s.id or t.root = s.id)
                    and (t.updated_at >= now() - cast(:age as interval) or t.state = 'waiting' and t.wake_at > now()))
            limit {_BATCH}""",
        age=age, only=only,
    )  # fmt: skip


def a2a_tasks(tx: Tx, age: timedelta) -> list[Task]:
    return tx.all(
        Task,
        """select * from a2a_tasks where state <> all(:ended) and updated_at < now() - cast(:age as interval)
           for no key update skip locked""",
        ended=list(ENDED), age=age,
    )  # fmt: skip
