"""Spaces, with their documents and history."""

from dataclasses import dataclass

from starlette.responses import Response

from config.errors import SpolaError
from spola.control import spaces
from spola.web.console.page_request import Page, PageRequest
from store.database import StoreDown
from store.reports import overview
from work.spaces.contents import Document

_FIRST_CHANGES, _MOST_LISTED = 12, 300


@dataclass(frozen=True)
class Entry:
    name: str
    path: str  # A folder's ends in a slash.
    size: int | None


def listing(request: PageRequest) -> Response:
    with request.tx() as tx:
        found = [spaces.summary(tx, space) for space in spaces.visible(tx, request.settings, request.person)]
    return request.render("spaces.html", spaces=found)


def _within(folder: str, documents: list[Document]) -> list[Entry]:
    """Folders first."""
    entries = set()
    for document in documents:
        if document.path.startswith(folder):
            name, slash, _ = document.path[len(folder) :].partition("/")
            entries.add(Entry(name + slash, folder + name + slash, None if slash else document.size))
    return sorted(entries, key=lambda entry: (entry.size is not None, entry.name.lower()))


def show(request: PageRequest) -> Response:
    config, person, tab = request.config, request.person, request.query("tab")
    path, problem = request.http.query_params.get("path", ""), None
    with request.tx() as tx:
        space = spaces.find(tx, request.settings, person, request.query("name"))
        values = {"space": spaces.summary(tx, space), "may_ask": spaces.may_ask(tx, person, space)}
        try:
            if tab == "history":
                limit = min(request.number("limit") or _FIRST_CHANGES, _MOST_LISTED)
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
            problem = tx.redact(str(error))
    request.space = space.repo
    return request.render("space.html", tab=tab, path=path, problem=problem, **values)


def fetch(request: PageRequest) -> Response:
    request.read(spaces.documents, request.config, request.person, request.query("name"))
    return request.redirect("")


PAGES = [Page("spaces", listing), Page("space", show, {"fetch": fetch})]
