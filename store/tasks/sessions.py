"""Sessions and their leases. Only the holder of the newest fencing token may write. Times are the database's."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

from config.process.backoff import retry_delay
from store.database import Database, Tx, new_id

Role = Literal["router", "worker"]
State = Literal["ready", "running", "waiting", "suspended", "done", "failed", "stopped"]

ENDED = ("done", "failed", "stopped")
LEASE_SECONDS = 10


class LeaseLost(Exception):
    """The session was stopped, suspended or taken over. This run must write nothing more."""


@dataclass(frozen=True)
class Session:
    id: str
    role: Role
    audience: str
    state: State
    fence: int
    crashes: int
    delays: int
    root: str | None  # The Worker at the top of its tree, unless it is that one.


@dataclass(frozen=True)
class Flags:
    """What a run checks before each step."""

    paused: bool
    stale: bool


@dataclass(frozen=True)
class Lease:
    database: Database
    workspace: str
    session: Session

    @contextmanager
    def tx(self) -> Iterator[Tx]:
        """A transaction that locks the session's row and renews the lease. Raises LeaseLost before the block runs."""
        with self.database.tx(self.workspace) as tx:
            if self.session.root:
                tx.run("select from sessions where id = :id for no key update", id=self.session.root)
            renew = """update sessions set lease_until = now() + make_interval(secs => :seconds)
                       where id = :id and fence = :fence and state = 'running'"""
            if not tx.changes(renew, id=self.session.id, fence=self.session.fence, seconds=LEASE_SECONDS):
                raise LeaseLost(self.session.id)
            yield tx


def create(tx: Tx, session_id: str, role: Role, audience: str, parent: str | None = None) -> None:
    sql = """insert into sessions (id, role, audience, state, root, created_at)
             values (:id, :role, :audience, 'ready', (select coalesce(root, id) from sessions where id = :parent),
                     clock_timestamp())"""
    tx.run(sql, id=session_id, role=role, audience=audience, parent=parent)
    tx.wake(role, session_id)


def router_for(tx: Tx, audience: str) -> Session:
    find = "select * from sessions where role = 'router' and audience = :audience"
    if session := tx.first(Session, find, audience=audience):
        return session
    tx.insert("sessions", "do nothing", id=new_id("rtr"), role="router", audience=audience, state="waiting")
    return tx.one(Session, find, audience=audience)


def claim(
    database: Database, workspace: str, session_id: str, owner: str, caps: Mapping[str, int] | None = None
) -> Lease | None:
    """The one way to start a run, whether the session is new, woken or abandoned. `caps` limit the runs of each agent."""
    with database.tx(workspace) as tx:
        if caps and _agent_is_full(tx, session_id, caps):
            return None
        sql = """update sessions
                 set crashes = crashes + (state = 'running')::int, state = 'running', fence = fence + 1, owner = :owner,
                     lease_until = now() + make_interval(secs => :seconds), wake_at = null, updated_at = now()
                 where id = :id and (state in ('ready', 'running') and coalesce(lease_until, not_before) <= now()
                                     or state = 'waiting' and wake_at <= now())
                   and not (select paused from workspaces)
                 returning *"""
        session = tx.first(Session, sql, id=session_id, owner=owner, seconds=LEASE_SECONDS)
        tx.name = f"{session.role}'s claim" if session else ""
    return Lease(database, workspace, session) if session else None


def _agent_is_full(tx: Tx, worker_id: str, caps: Mapping[str, int]) -> bool:
    agent = tx.value("select agent from workers where id = :id", id=worker_id)
    if agent not in caps:
        return False
    tx.lock(f"agent {agent}")
    sql = """select count(*) from sessions s join workers w using (workspace, id)
             where s.state = 'running' and s.lease_until > now() and w.agent = :agent"""
    return int(tx.value(sql, agent=agent)) >= caps[agent]


def interrupted_workers(tx: Tx) -> list[str]:
    """The Workers whose process died, or lost its lease."""
    return tx.values("select id from sessions where role = 'worker' and state = 'running' and lease_until <= now()")


def lock(tx: Tx, session_id: str) -> Session:
    """Posting to its inbox, parking and stopping all take this lock first, so none of them misses another.

    The root of a tree is locked before any Worker in it. Whoever holds one may therefore lock the rest in any order.
    """
    sql = """with held as materialized (
                 select * from sessions where id in (:id, (select root from sessions where id = :id))
                 order by root nulls first for no key update)
             select * from held where id = :id"""
    return tx.one(Session, sql, id=session_id)


def lock_routers(tx: Tx) -> None:
    """Waits for any action that a Router is committing. Routers are always locked before Workers."""
    tx.run("select from sessions where role = 'router' and state in ('ready', 'running') order by id for no key update")


def set_state(tx: Tx, session_id: str, state: State, after: float = 0) -> None:
    """Leaves `running`, which voids the lease. A `ready` or `waiting` session is due `after` so many seconds, if given."""
    sql = """update sessions set state = :state, lease_until = null, owner = null, updated_at = now(),
                                 not_before = now() + make_interval(secs => :after),
                                 wake_at = case when :timed then now() + make_interval(secs => :after) end
             where id = :id returning role"""
    role = tx.value(sql, id=session_id, state=state, after=after, timed=state == "waiting" and after > 0)
    if state == "ready" and not after:
        tx.wake(role, session_id)


def hasten(tx: Tx, session: Session) -> None:
    """Makes a ready session due now, if it was delayed."""
    if tx.changes("update sessions set not_before = now() where id = :id and not_before > now()", id=session.id):
        tx.wake(session.role, session.id)


def delay(tx: Tx, session: Session, at_least: float = 0) -> None:
    """Retries the session after an outage, with exponential back-off up to 30 seconds."""
    delays = tx.value("update sessions set delays = delays + 1 where id = :id returning delays", id=session.id)
    set_state(tx, session.id, "ready", after=retry_delay(delays, first=2, longest=30, at_least=at_least))


def advanced(tx: Tx, session_id: str) -> None:
    """A whole step was finished, so earlier crashes and outages no longer count."""
    tx.run("update sessions set crashes = 0, delays = 0 where id = :id and crashes + delays > 0", id=session_id)


def count_step(tx: Tx, worker_id: str, elapsed: float, account: str) -> tuple[int, float, float, int]:
    """Returns the Worker's steps and seconds, and the account's dollars and unpriced tokens.

    A person's instruction resets the steps to zero, and the seconds then start again too.
    """
    sql = """update workers set seconds = case steps when 0 then 0 else seconds + :elapsed end, steps = steps + 1,
                                unchanged_steps = unchanged_steps + 1
             where id = :id returning steps, seconds, (select dollars from spend where account = :account),
                                      (select unpriced_tokens from spend where account = :account)"""
    steps, seconds, dollars, tokens = tx.run(sql, id=worker_id, elapsed=elapsed, account=account).one()
    return steps, seconds, float(dollars or 0), tokens or 0


def prompt_of(tx: Tx, session_id: str) -> str | None:
    return tx.scalar(str, "select text from session_prompts where session_id = :id", id=session_id)


def set_prompt(tx: Tx, session_id: str, text: str) -> None:
    tx.insert("session_prompts", session_id=session_id, text=text)


def has_entries(tx: Tx, session_id: str) -> bool:
    return tx.exists("select from entries where session_id = :id", id=session_id)


def mark_stale(tx: Tx, session_id: str) -> None:
    """Its next step starts from a context rebuilt from tables."""
    tx.update("sessions", session_id, stale=True)


def take_flags(tx: Tx, session_id: str) -> Flags:
    """Reads the flags, and clears `stale`."""
    flags = tx.one(Flags, "select (select paused from workspaces), stale from sessions where id = :id", id=session_id)
    if flags.stale:
        tx.update("sessions", session_id, stale=False)
    return flags


def expire(tx: Tx, owners: str) -> int:
    """Ends the leases of owners with that prefix. They are known to be gone, so their work need not wait."""
    sql = "update sessions set lease_until = now() where state = 'running' and starts_with(owner, :owners)"
    return tx.run(sql, owners=owners).rowcount
