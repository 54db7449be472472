"""OAuth grants, which are keys, and their codes and tokens. Only digests are stored."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal

from store.access import keys
from store.access.keys import Key
from store.database import Tx

Kind = Literal["code", "access", "refresh"]
SECONDS: dict[Kind, int] = {"code": 300, "access": 3600, "refresh": 30 * 86400}
# A client's windows share a refresh token, and each may use it before it learns of the new one.
_REUSE_SECONDS = 300


@dataclass(frozen=True)
class Token:
    workspace: str
    key_id: str
    client_id: str
    terms: dict[str, Any]
    expires_at: datetime


def create(tx: Tx, client_id: str, client_name: str, member_id: str | None, parent_id: str | None) -> Key:
    key, _ = keys.create(tx, f"{client_name} (OAuth)", ["mcp"], member_id)
    sql = "update keys set client_id = :client, parent_id = :parent where id = :id returning *"
    return tx.one(Key, sql, id=key.id, client=client_id, parent=parent_id)


def issue(tx: Tx, key_id: str, kind: Kind, terms: dict[str, Any] | None = None) -> str:
    secret, lifetime = keys.new_secret(), timedelta(seconds=SECONDS[kind])
    digest = keys.digest_of(secret)
    tx.insert("oauth_tokens", digest=digest, kind=kind, key_id=key_id, terms=terms or {}, expires_at=lifetime)
    return secret


def find(tx: Tx, kind: Kind, secret: str) -> Token | None:
    """Finds a spent token too, so that its reuse can be noticed."""
    return tx.first(
        Token,
        """select t.*, k.client_id from oauth_tokens t join keys k on k.id = t.key_id
           where t.digest = :digest and kind = :kind and expires_at > now() and not revoked""",
        digest=keys.digest_of(secret), kind=kind,
    )  # fmt: skip


def spend(tx: Tx, secret: str) -> bool:
    """Marks a token as used. False if it was used before, except for a refresh token used moments ago."""
    sql = """update oauth_tokens set spent = true, spent_at = coalesce(spent_at, now()) where digest = :digest
               and (not spent or kind = 'refresh' and spent_at > now() - make_interval(secs => :seconds))"""
    return tx.changes(sql, digest=keys.digest_of(secret), seconds=_REUSE_SECONDS)


def clear_expired(tx: Tx) -> None:
    """A grant goes with its last token, so that the list of keys stays true. The audit trail keeps its id."""
    tx.run("delete from oauth_tokens where expires_at <= now()")
    tx.run(
        "delete from keys where client_id is not null and not exists (select from oauth_tokens where key_id = keys.id)"
    )
