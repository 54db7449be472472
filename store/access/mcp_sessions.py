"""The sessions that MCP clients open. Each write names one, and takes its audience and its source from it."""

from dataclasses import dataclass

from ports import audience
from store.database import Tx, new_id

_DAYS, _MOST_A_CREDENTIAL = 30, 1000
_EXPIRED = f"created_at < now() - interval '{_DAYS} days'"


@dataclass(frozen=True)
class McpSession:
    id: str
    agent: str
    initiative_id: str | None
    audience: str

    @property
    def private(self) -> bool:
        return self.audience != audience.TEAM


def create(
    tx: Tx, credential: str, member_id: str | None, agent: str, initiative_id: str | None, seen_by: str
) -> McpSession:
    """Clients never close a session, so the oldest sessions of a credential are deleted to make room."""
    sql = """delete from mcp_sessions where id in (
                 select id from mcp_sessions where credential = :credential order by created_at desc offset :kept)"""
    tx.run(sql, credential=credential, kept=_MOST_A_CREDENTIAL - 1)
    return tx.create(
        McpSession, "mcp_sessions", id=new_id("ses"), credential=credential, member_id=member_id, agent=agent,
        initiative_id=initiative_id, audience=seen_by,
    )  # fmt: skip


def clear_expired(tx: Tx) -> None:
    tx.run(f"delete from mcp_sessions where {_EXPIRED}")


def find(tx: Tx, credential: str, session_id: str) -> McpSession | None:
    sql = f"select * from mcp_sessions where id = :id and credential = :credential and not {_EXPIRED}"
    return tx.first(McpSession, sql, id=session_id, credential=credential)
