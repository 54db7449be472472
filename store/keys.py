"""Keys for the routes that no vendor signs. Only their digests are stored."""

import hashlib
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from store.database import Tx
from store.ids import new_id


@dataclass(frozen=True)
class Key:
    id: str
    name: str
    scopes: tuple[str, ...]
    member_id: str | None
    revoked: bool
    created_at: datetime
    parent_id: str | None = None


def new_secret() -> str:
    return f"spola_key_{secrets.token_hex(24)}"


def digest_of(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def create(tx: Tx, name: str, scopes: Sequence[str], member_id: str | None = None) -> tuple[Key, str]:
    secret = new_secret()
    sql = "insert into keys (id, name, digest, scopes, member_id) values (:id, :name, :digest, :scopes, :member) returning *"
    key = tx.one(
        Key, sql, id=new_id("key"), name=name, digest=digest_of(secret), scopes=sorted(set(scopes)), member=member_id
    )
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
    """With the OAuth grants that were given by it."""
    tx.run("update keys set revoked = true where parent_id = :id", id=key_id)
    return tx.first(Key, "update keys set revoked = true where id = :id returning *", id=key_id)
