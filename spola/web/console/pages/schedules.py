"""Schedules: made from plain language, edited, paused and run."""

from datetime import UTC, datetime

from starlette.responses import Response

from spola.control import schedules
from spola.web.console.page_request import Page, PageRequest, action
from store import agents
from store.intake import schedules as stored
from store.intake.schedules import Pattern


def listing(request: PageRequest) -> Response:
    found = [item for item in request.run(schedules.listed) if item.action != "deadline"]
    names = [agent.name for agent in request.read(agents.every)]
    return request.render("schedules.html", schedules=found, agents=names, repos=request.repos(to_ask=True))


def _pattern(request: PageRequest, now: datetime) -> Pattern:
    zone = request.typed("zone").strip() or request.settings.time_zone
    return schedules.read_pattern(request, request.typed("when")[:500], zone, now)


def add(request: PageRequest) -> Response:
    now, remind = datetime.now(UTC), request.typed("kind") == "reminder"
    repo, agent = (None if remind else request.typed(name) or None for name in ("repo", "agent"))
    added = request.read(
        schedules.add, request.config, request.person, "console", _pattern(request, now), request.typed("text"), now,
        remind=remind, repo=repo, agent=agent, read_only=request.typed("kind") == "read-only",
    )  # fmt: skip
    notice = "Scheduled. Check that the next runs are what you meant."
    return request.redirect(notice, request.url("schedules", added.id))


def show(request: PageRequest) -> Response:
    schedule = request.run(schedules.find, request.id)
    slots = request.read(stored.slots, schedule.id, 20)
    request.space = schedule.repo
    return request.render("schedule.html", schedule=schedule, slots=slots, when=_as_typed(schedule.pattern))


def _as_typed(pattern: Pattern) -> str:
    return {"interval": "every ", "event": "on "}.get(pattern.kind, "") + pattern.text


def edit(request: PageRequest) -> Response:
    now, old = datetime.now(UTC), request.run(schedules.find, request.id).pattern
    # A one-off that waits while paused may lie in the past, where no new pattern can.
    same = (request.typed("when"), request.typed("zone")) == (_as_typed(old), old.zone)
    pattern = None if same else _pattern(request, now)
    request.run(schedules.edit, "console", request.id, pattern, request.typed("text"), now)
    return request.redirect("Saved.")


def run(request: PageRequest) -> Response:
    trigger_id = request.run(schedules.run, request.id, datetime.now(UTC))
    return request.redirect(f"It runs now, as {trigger_id}.")


_ACTIONS = {
    "edit": edit,
    "run": run,
    "pause": action(schedules.set_state, "Paused.", "paused"),
    "resume": action(schedules.set_state, "Resumed.", "active"),
    "remove": action(schedules.set_state, "Removed. Its record stays.", "removed"),
}
PAGES = [Page("schedules", listing, {"add": add}), Page("schedules/{id}", show, _ACTIONS)]
