"""The console's one-time links and browser sessions. Only their digests are stored."""

import secrets
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from store.access.keys import digest_of
from store.database import Tx

Kind = Literal["link", "session"]


@dataclass(frozen=True)
class Holder:
    """A member, someone known only by their `identity` in a chat, or with a name alone the operator."""

    member_id: str | None = None
    identity: str | None = None
    name: str | None = None


def new_secret() -> str:
    return secrets.token_hex(32)


def add(tx: Tx, kind: Kind, secret: str, holder: Holder, seconds: float) -> None:
    tx.insert("sign_ins", digest=digest_of(secret), kind=kind, expires_at=timedelta(seconds=seconds), **vars(holder))


def clear_expired(tx: Tx) -> None:
    tx.run("delete from sign_ins where expires_at <= now()")


def session(tx: Tx, secret: str) -> Holder | None:
    sql = "select * from sign_ins where digest = :digest and kind = 'session' and expires_at > now()"
    return tx.first(Holder, sql, digest=digest_of(secret))


def take(tx: Tx, kind: Kind, secret: str) -> Holder | None:
    """Deletes it as it reads it, so it can be used only once."""
    sql = "delete from sign_ins where digest = :digest and kind = :kind and expires_at > now() returning *"
    return tx.first(Holder, sql, digest=digest_of(secret), kind=kind)


def has_sessions(tx: Tx) -> bool:
    return tx.exists("select from sign_ins where kind = 'session' and expires_at > now()")
