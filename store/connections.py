"""Checks and configures a new connection."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import psycopg
from psycopg import sql

Connection = psycopg.Connection[Any]

_OLDEST_VERSION = 15
_PLAIN_ROLE = "spola_app"


class Unfit(Exception):
    """The server cannot be used. The text names the cause and the remedy."""


def require_own_session(connection: Connection, connect: Callable[[], Connection]) -> None:
    """Refuses a pooler in transaction mode. A pooler reports a made-up process id, and in that mode shares backends."""
    if _backend(connection) == connection.info.backend_pid:
        return
    with connect() as other:
        turns = [(_backend(connection), _backend(connection), _backend(other)) for _ in range(3)]
    ours, theirs = {pid for turn in turns for pid in turn[:2]}, {turn[2] for turn in turns}
    if len(ours) > 1 or len(theirs) > 1 or ours == theirs:
        raise Unfit(
            "store.database_url leads to a pooler, such as PgBouncer, in transaction mode. That carries no LISTEN and "
            "no session settings. Use the server's direct address, or the pooler's session mode"
        )


def _backend(connection: Connection) -> int:
    # A prepared statement would fail behind the very pooler that this is meant to detect.
    ((pid,),) = connection.execute("select pg_backend_pid()", prepare=False)
    return int(pid)


def prepare(connection: Connection) -> None:
    if (version := connection.info.server_version // 10_000) < _OLDEST_VERSION:
        raise Unfit(f"version {version} is too old. Use PostgreSQL {_OLDEST_VERSION} or later")
    if (encoding := connection.info.parameter_status("server_encoding")) != "UTF8":
        raise Unfit(f"the database's encoding is {encoding}, which cannot hold every message. Make one with UTF8")
    # A frozen process must not keep a session's row locked beyond its lease. No query is long enough to gain from JIT.
    connection.execute("set idle_in_transaction_session_timeout = '10s'; set timezone = 'UTC'; set jit = off")
    ((user, is_superuser, bypasses, read_only),) = connection.execute(
        "select rolname, rolsuper, rolbypassrls, current_setting('transaction_read_only') from pg_roles where rolname = user"
    )
    if read_only == "on":
        raise Unfit("it is read-only. Point store.database_url at the primary, and let its role write")
    if is_superuser or bypasses:
        try:
            _become_plain(connection, user)
        except psycopg.errors.InsufficientPrivilege as error:
            raise Unfit(
                f"the role {user} has BYPASSRLS, so row-level security would not keep workspaces apart, and it cannot "
                f"become a plain role ({error.diag.message_primary}). Give store.database_url a role without "
                "BYPASSRLS that owns its database"
            ) from None


def _become_plain(connection: Connection, user: str) -> None:
    """Switches to a role without privileges, made on first use. An owner that is no superuser needs one of its own."""
    ((may_share,),) = connection.execute(
        "select current_setting('is_superuser') = 'on' or pg_has_role(to_regrole(%s), 'member')", [_PLAIN_ROLE]
    )
    name = _PLAIN_ROLE if may_share else f"{_PLAIN_ROLE}_{user}".encode()[:63].decode(errors="ignore")
    role = sql.Identifier(name)
    with connection.transaction():
        connection.execute("select pg_advisory_xact_lock(hashtext(%s))", [name])
        if not connection.execute("select from pg_roles where rolname = %s", [name]).rowcount:
            # The lock covers one database, and roles belong to the whole server.
            with suppress(psycopg.errors.DuplicateObject, psycopg.errors.UniqueViolation), connection.transaction():
                connection.execute(sql.SQL("create role {}").format(role))
                if not may_share:
                    connection.execute(sql.SQL("grant {} to session_user").format(role))
        for (schema,) in connection.execute(
            "select current_schema() where not has_schema_privilege(%s, current_schema(), 'create')", [name]
        ).fetchall():
            connection.execute(sql.SQL("grant usage, create on schema {} to {}").format(sql.Identifier(schema), role))
    connection.execute(sql.SQL("set role {}").format(role))
