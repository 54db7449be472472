"""Spaces, with their documents and history."""

from dataclasses import dataclass

from starlette.responses import Response

from config.errors import SpolaError
from spola.control import spaces
from spola.web.console.visit import Page, Visit
from store.database import StoreDown
from store.reports import overview
from work.spaces.contents import Document

_FIRST_CHANGES, _MOST_LISTED = 12, 300


@dataclass(frozen=True)
class Entry:
    name: str
    path: str  # A folder's ends in a slash.
    size: int | None


def listing(visit: Visit) -> Response:
    with visit.tx() as tx:
        found = [spaces.summary(tx, space) for space in spaces.visible(tx, visit.settings, visit.person)]
    return visit.page("spaces.html", spaces=found)


def _within(folder: str, documents: list[Document]) -> list[Entry]:
    """Folders first."""
    entries = set()
    for document in documents:
        if document.path.startswith(folder):
            name, slash, _ = document.path[len(folder) :].partition("/")
            entries.add(Entry(name + slash, folder + name + slash, None if slash else document.size))
    return sorted(entries, key=lambda entry: (entry.size is not None, entry.name.lower()))


def show(visit: Visit) -> Response:
    config, person, tab = visit.front.config, visit.person, visit.query("tab")
    path, trouble = visit.request.query_params.get("path", ""), None
    with visit.tx() as tx:
        space = spaces.find(tx, visit.settings, person, visit.query("name"))
        values = {"space": spaces.summary(tx, space), "may_ask": spaces.may_ask(tx, person, space)}
        try:
            if tab == "history":
                limit = min(visit.number("limit") or _FIRST_CHANGES, _MOST_LISTED)
                changes = spaces.history(tx, config, person, space.repo, limit, fresh=False)
                values |= {"changes": changes, "more": limit * 4 if len(changes) == limit < _MOST_LISTED else None}
            elif tab == "work":
                values["workers"] = overview.listed(tx, person, 20, repo=space.repo)
            elif path and not path.endswith("/"):
                values["text"] = tx.redact(spaces.read(tx, config, person, space.repo, path, fresh=False))
            else:
                entries = _within(path, spaces.documents(tx, config, person, space.repo, fresh=False))
                values |= {"entries": entries[:_MOST_LISTED], "left_out": max(len(entries) - _MOST_LISTED, 0)}
        except StoreDown:
            raise
        except SpolaError as error:
            trouble = tx.redact(str(error))
    visit.space = space.repo
    return visit.page("space.html", tab=tab, path=path, trouble=trouble, **values)


def fetch(visit: Visit) -> Response:
    with visit.tx() as tx:
        spaces.documents(tx, visit.front.config, visit.person, visit.query("name"))
    return visit.done("")


PAGES = [Page("spaces", listing), Page("space", show, {"fetch": fetch})]
