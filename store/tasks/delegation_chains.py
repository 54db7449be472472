"""The workspaces that a task has been delegated through. It travels with the task, so that a cycle is seen."""

from collections.abc import Sequence

from store.database import Tx

# The key in a message's metadata, and in its Trigger's detail.
KEY = "spola.chain"
LONGEST = 4


def own_id(tx: Tx) -> str:
    return str(tx.value("select a2a_id from workspaces"))


def onward(tx: Tx, worker_id: str) -> list[str]:
    """For a Worker's own delegation: every chain that reached it or its ancestors, and then this workspace."""
    arrived = tx.values(
        """with recursive line as (
               select id, parent, thread_id from workers where id = :id
               union select w.id, w.parent, w.thread_id from workers w join line on w.id = line.parent)
           select detail -> cast(:key as text) from triggers
           where source = 'a2a' and jsonb_exists(detail, :key) and thread_id in (
               select thread_id from line
               union select thread_id from subscriptions where worker_id in (select id from line))
           order by seq""",
        id=worker_id, key=KEY,
    )  # fmt: skip
    return [*dict.fromkeys(link for chain in arrived for link in chain), own_id(tx)]


def too_long(chain: Sequence[str]) -> str | None:
    if len(chain) <= LONGEST:
        return None
    return f"the chain of delegations is too long: it would have {len(chain)} links, and may have {LONGEST}"


def refusal(tx: Tx, chain: Sequence[str]) -> str | None:
    """Why this workspace does not take a task that came by this chain."""
    if own_id(tx) in chain:
        return "this is a cycle of delegations: the task has been delegated by this same agent before"
    return too_long(chain)
