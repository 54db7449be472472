"""Keys for the routes that no vendor signs, and OAuth grants, which are keys with tokens. Only digests are stored."""

import hashlib
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal

from store.database import Tx, new_id

TokenKind = Literal["code", "access", "refresh"]
TOKEN_SECONDS: dict[TokenKind, int] = {"code": 300, "access": 3600, "refresh": 30 * 86400}
# A client's windows share a refresh token, and each may use it before it learns of the new one.
_REUSE_SECONDS = 300


@dataclass(frozen=True)
class Key:
    id: str
    name: str
    scopes: tuple[str, ...]
    member_id: str | None
    revoked: bool
    created_at: datetime
    parent_id: str | None = None
    client_id: str | None = None  # Set if the key is an OAuth grant.
    spaces: tuple[str, ...] = ()

    @property
    def is_confined(self) -> bool:
        """Whether it reaches only its `spaces`. Else it acts as a person: its member, or the operator who granted it."""
        return bool(self.spaces) or not (self.member_id or self.client_id)


@dataclass(frozen=True)
class Token:
    workspace: str
    key_id: str
    client_id: str
    terms: dict[str, Any]
    expires_at: datetime


def _new_secret() -> str:
    return f"spola_key_{secrets.token_hex(24)}"


def digest_of(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def create(
    tx: Tx, name: str, scopes: Sequence[str], member_id: str | None = None, spaces: Sequence[str] = ()
) -> tuple[Key, str]:
    secret = _new_secret()
    key = tx.create(
        Key, "keys", id=new_id("key"), name=name, digest=digest_of(secret), scopes=sorted(set(scopes)),
        member_id=member_id, spaces=sorted(set(spaces)),
    )  # fmt: skip
    return key, secret


def with_secret(tx: Tx, secret: str) -> Key | None:
    return tx.first(Key, "select * from keys where digest = :digest and not revoked", digest=digest_of(secret))


def check(tx: Tx, secret: str, scope: str) -> Key | None:
    key = with_secret(tx, secret)
    return key if key and scope in key.scopes else None


def in_force(tx: Tx, key_id: str) -> Key | None:
    return tx.first(Key, "select * from keys where id = :id and not revoked", id=key_id)


def every(tx: Tx) -> list[Key]:
    return tx.all(Key, "select * from keys order by created_at")


def revoke(tx: Tx, key_id: str) -> Key | None:
    """Also revokes the OAuth grants that were authorised with this key."""
    tx.run("update keys set revoked = true where parent_id = :id", id=key_id)
    return tx.first(Key, "update keys set revoked = true where id = :id returning *", id=key_id)


def create_grant(tx: Tx, client_id: str, client_name: str, member_id: str | None, parent_id: str | None) -> Key:
    key, _ = create(tx, f"{client_name} (OAuth)", ["mcp"], member_id)
    sql = "update keys set client_id = :client, parent_id = :parent where id = :id returning *"
    return tx.one(Key, sql, id=key.id, client=client_id, parent=parent_id)


def issue_token(tx: Tx, key_id: str, kind: TokenKind, terms: dict[str, Any] | None = None) -> str:
    secret, lifetime = _new_secret(), timedelta(seconds=TOKEN_SECONDS[kind])
    digest = digest_of(secret)
    tx.insert("oauth_tokens", digest=digest, kind=kind, key_id=key_id, terms=terms or {}, expires_at=lifetime)
    return secret


def find_token(tx: Tx, kind: TokenKind, secret: str) -> Token | None:
    """Finds a spent token too, so that its reuse can be noticed."""
    sql = """select t.*, k.client_id from oauth_tokens t join keys k on k.id = t.key_id
             where t.digest = :digest and kind = :kind and expires_at > now() and not revoked"""
    return tx.first(Token, sql, digest=digest_of(secret), kind=kind)


def spend_token(tx: Tx, secret: str) -> bool:
    """Marks a token as used. False if it was used before, except for a refresh token used moments ago."""
    sql = """update oauth_tokens set spent = true, spent_at = coalesce(spent_at, now()) where digest = :digest
               and (not spent or kind = 'refresh' and spent_at > now() - make_interval(secs => :seconds))"""
    return tx.changes(sql, digest=digest_of(secret), seconds=_REUSE_SECONDS)


def clear_expired_grants(tx: Tx) -> None:
    """A grant goes with its last token, so that the list of keys stays true. The audit trail keeps its id."""
    tx.run("delete from oauth_tokens where expires_at <= now()")
    sql = (
        "delete from keys where client_id is not null and not exists (select from oauth_tokens where key_id = keys.id)"
    )
    tx.run(sql)
