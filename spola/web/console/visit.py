"""One request of a signed-in person, in one workspace, and the page that answers it."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from urllib.parse import quote, urlencode
from zoneinfo import ZoneInfo

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from config.errors import UsageError
from config.settings import Workspace
from spola.control import experiences, spaces
from spola.web.console.experiences.catalogue import Shelf, shelf
from spola.web.console.experiences.definition import Experience
from spola.web.console.rendering import render
from spola.web.console.visitors import Visitor, cookie_name, keep
from spola.web.front import Front
from store import cards, workspaces
from store.access.people import Person
from store.database import Tx, clean


@dataclass
class Visit:
    front: Front
    request: Request
    visitor: Visitor
    workspace: str
    form: dict[str, str] = field(default_factory=dict)
    problem: str | None = None  # Why its form was refused. The page shows that, and keeps what was typed.
    space: str | None = None  # The one that the page is about, whose experience it wears.

    @property
    def person(self) -> Person:
        return self.visitor.people[self.workspace]

    @property
    def settings(self) -> Workspace:
        return self.front.config.settings.workspaces[self.workspace]

    @cached_property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.settings.time_zone)

    @cached_property
    def shelf(self) -> Shelf:
        return shelf(self.front.config.home / self.front.config.settings.console.experiences)

    @cached_property
    def skin(self) -> str:
        with self.tx() as tx:
            return self.shelf.key_of(experiences.in_force(tx, self.person, self.space))

    @property
    def experience(self) -> Experience:
        return self.shelf.experiences[self.skin]

    @property
    def id(self) -> str:
        return clean(self.request.path_params["id"])

    def tx(self) -> AbstractContextManager[Tx]:
        return self.front.database.tx(self.workspace)

    def repos(self, to_ask: bool = False) -> list[str]:
        """The spaces that the person may see, or those in which they may ask for work."""
        with self.tx() as tx:
            found = spaces.visible(tx, self.settings, self.person)
            return [space.repo for space in found if not to_ask or spaces.may_ask(tx, self.person, space)]

    def typed(self, name: str, otherwise: str = "") -> str:
        return self.form.get(name, otherwise)

    def query(self, name: str) -> str:
        return clean(self.request.query_params.get(name, "")).strip()

    def number(self, name: str) -> int | None:
        given = self.query(name)
        if given and not (given.isascii() and given.isdigit() and len(given) < 18):
            raise UsageError(f"{name} must be a whole number, not {given[:40]!r}")
        return int(given) if given else None

    def moment(self, name: str) -> datetime | None:
        """With no offset, it is in the workspace's time zone."""
        if not (given := self.query(name)):
            return None
        try:
            at = datetime.fromisoformat(given)
            return at.replace(tzinfo=at.tzinfo or self.zone).astimezone(UTC)
        except (ValueError, OverflowError):
            raise UsageError(f"{name} must be a date like 2030-01-31, not {given[:40]!r}") from None

    def url(self, *path: str, **query: object) -> str:
        given = urlencode({name: value for name, value in query.items() if value not in (None, "")})
        return f"/w/{self.workspace}/{'/'.join(quote(part, safe='') for part in path)}{'?' if given else ''}{given}"

    def varied(self, **changes: object) -> str:
        """This page's address, with some of its query changed."""
        query = {name: value for name, value in (dict(self.request.query_params) | changes).items() if value}
        return quote(self.request.scope["path"]) + (f"?{urlencode(query)}" if query else "")

    def page(self, template: str, /, **values: object) -> Response:
        with self.tx() as tx:
            paused = workspaces.is_paused(tx)
            to_decide = cards.count_waiting(tx, self.person.audiences)
        name = cookie_name(self.front, "notice")
        # A page that refreshes itself in another tab must not take the notice that this one is about to show.
        notice = None if "x-refresh" in self.request.headers else self.request.cookies.get(name)
        response = render(
            template, visit=self, url=self.url, person=self.person, words=self.experience.words, paused=paused,
            to_decide=to_decide, notice=notice, now=datetime.now(UTC), **values,
        )  # fmt: skip
        return keep(self.front, response, "notice", "", 0) if notice else response

    def done(self, notice: str, to: str | None = None) -> Response:
        response = RedirectResponse(to or self.varied(), 303)
        return keep(self.front, response, "notice", quote(notice[:250], safe=""), 30) if notice else response


Handler = Callable[[Visit], Response]


@dataclass(frozen=True)
class Page:
    """A GET shows it. A POST to the same address does the action that its `do` names."""

    path: str
    show: Handler
    actions: Mapping[str, Handler] = field(default_factory=dict)
