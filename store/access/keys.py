"""Keys for the routes that no vendor signs. Only their digests are stored."""

import hashlib
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from store.database import Tx, new_id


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


def new_secret() -> str:
    return f"spola_key_{secrets.token_hex(24)}"


def digest_of(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def create(
    tx: Tx, name: str, scopes: Sequence[str], member_id: str | None = None, spaces: Sequence[str] = ()
) -> tuple[Key, str]:
    secret = new_secret()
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
