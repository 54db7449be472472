"""The secret that a request shows, and the workspace that it belongs to."""

from collections.abc import Callable, Mapping
from typing import TypeVar

from spola.web.front import Front
from store.database import Tx

T = TypeVar("T")


def secret_in(headers: Mapping[str, str]) -> str:
    scheme, _, secret = headers.get("authorization", "").partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else ""


def in_any_workspace(front: Front, look: Callable[[Tx], T | None]) -> T | None:
    """A secret does not say whose it is, and nothing can read across workspaces."""
    for workspace in front.config.settings.workspaces:
        with front.database.tx(workspace) as tx:
            if found := look(tx):
                return found
    return None
