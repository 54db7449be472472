"""What is new in one of GitHub's lists since the last look. An unchanged list costs one 304."""

import hashlib
import json
from dataclasses import dataclass, field
from datetime import datetime

import structlog

from integrations.github.api import GitHubApi
from integrations.github.events.fields import Json, time_of
from integrations.github.rest import MOST_PAGES, PAGE, Answer

log = structlog.get_logger()

# Timestamps are whole seconds, so two changes can share one. An item has changed when one of these has.
_TELLING = ("updated_at", "state", "status", "conclusion", "run_attempt", "body", "requested_reviewers")


@dataclass(frozen=True)
class Listing:
    path: str
    key: str | None = None  # Where the answer holds its items, if it is not an array.
    query: Json = field(default_factory=dict)
    ours: bool = False  # It is about work of Spola's, so nothing in it is too old.

    @property
    def newest_first(self) -> bool:
        return bool(self.key or self.query)


@dataclass(frozen=True)
class Change:
    item: Json
    recent: bool  # It was made after Spola first looked at this repository.


def changes(api: GitHubApi, repo: str, listing: Listing, cursor: Json, began: datetime) -> tuple[list[Change], Json]:
    """Oldest first, with the cursor to store once they are. The first look takes only what changed since `began`."""
    answer = api.page(repo, listing.path, listing.query | {"per_page": PAGE}, cursor.get("etag"))
    if answer.data is None:
        return [], cursor
    since = time_of(cursor["latest"]) if "latest" in cursor else began
    items = _pages(api, repo, listing, answer, since)
    top = max((item["id"] for item in items), default=0)
    # Ids only grow, so they tell what is new even where GitHub's clock and ours disagree.
    floor = 0 if listing.ours else cursor.get("floor", top)
    highest, seen = cursor.get("highest", floor), cursor.get("seen", {})

    def is_news(item: Json) -> bool:
        if str(item["id"]) in seen:
            return bool(seen[str(item["id"])] != _digest(item))
        return listing.ours or item["id"] > highest or _changed_at(item) >= since

    found = [
        Change(item, item["id"] > floor or time_of(item.get("created_at") or _changed_at(item).isoformat()) >= began)
        for item in sorted(filter(is_news, items), key=lambda item: (_changed_at(item), item["id"]))
    ]
    is_all = len(items) < PAGE and not answer.goes_on(listing.key)  # An ETag covers the first page alone.
    return found, {
        "etag": answer.headers.get("etag") if listing.newest_first or is_all else None,
        "latest": max([since, *map(_changed_at, items)]).isoformat(),
        "floor": floor,
        "highest": max(highest, top),
        "seen": {str(item["id"]): _digest(item) for item in items},
    }


def vanished(before: Json, after: Json) -> list[int]:
    """The ids that have left a list between two cursors, less those that are older than all of a full page."""
    now = {int(name) for name in after.get("seen", {})}
    oldest = min(now) if len(now) >= PAGE else 0
    return sorted(found for found in map(int, before.get("seen", {})) if found not in now and found > oldest)[-PAGE:]


def _pages(api: GitHubApi, repo: str, listing: Listing, answer: Answer, since: datetime) -> list[Json]:
    found: list[Json] = []
    for page in range(1, MOST_PAGES + 1):
        if page > 1:
            answer = api.page(repo, listing.path, listing.query | {"per_page": PAGE, "page": page})
        items = answer.items(listing.key)
        # A combined status names its commit once, for all that it lists.
        found += [{"sha": answer.data.get("sha")} | item for item in items] if listing.key == "statuses" else items
        if not answer.goes_on(listing.key) or (listing.newest_first and items and _changed_at(items[-1]) < since):
            return found
    log.warning("a list has more news than is read, and the oldest is left out", repo=repo, list=listing.path)
    return found


def _digest(item: Json) -> str:
    return hashlib.sha256(json.dumps([item.get(name) for name in _TELLING]).encode()).hexdigest()[:10]


def _changed_at(item: Json) -> datetime:
    times = (item.get(name) for name in ("updated_at", "submitted_at", "completed_at", "created_at"))
    return time_of(next(filter(None, times), "1970-01-01"))
