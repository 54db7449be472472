"""Fields that all of GitHub's payloads share."""

from datetime import UTC, datetime
from typing import Any

from ports import audience

Json = dict[str, Any]


def time_of(text: str | None) -> datetime:
    at = datetime.fromisoformat(text) if text else datetime.now(UTC)
    return at if at.tzinfo else at.replace(tzinfo=UTC)


def is_bot(user: Json) -> bool:
    return user.get("type") == "Bot" or str(user.get("login")).endswith("[bot]")


def audience_of(payload: Json) -> str:
    """A repository is public only where its payload says so."""
    return audience.PUBLIC if payload["repository"].get("private") is False else audience.TEAM
