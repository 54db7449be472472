"""Schedules: made from plain language, edited, paused and run."""

from datetime import UTC, datetime
from functools import partial

from starlette.responses import Response

from kernel.caller import Payer
from spola.control import schedules, schedules_language
from spola.web.console.visit import Handler, Page, Visit
from store import agents
from store.intake import schedules as stored
from store.intake.patterns import Pattern
from store.intake.schedules import State


def listing(visit: Visit) -> Response:
    with visit.tx() as tx:
        found = [item for item in schedules.listed(tx, visit.person) if item.action != "deadline"]
        names = [agent.name for agent in agents.every(tx)]
    return visit.page("schedules.html", schedules=found, agents=names, repos=visit.repos(to_ask=True))


def _pattern(visit: Visit, now: datetime) -> Pattern:
    visit.person.require("member", "add or edit a schedule")  # Before a model is paid for.
    zone = visit.typed("zone").strip() or visit.settings.time_zone
    payer = Payer(visit.front.database, visit.workspace)
    return schedules_language.read(visit.typed("when")[:500], zone, now, partial(visit.front.caller, "router"), payer)


def add(visit: Visit) -> Response:
    now, remind = datetime.now(UTC), visit.typed("kind") == "reminder"
    repo, agent = (None if remind else visit.typed(name) or None for name in ("repo", "agent"))
    pattern = _pattern(visit, now)
    with visit.tx() as tx:
        added = schedules.add(
            tx, visit.front.config, visit.person, "console", pattern, visit.typed("text"), now, remind=remind, repo=repo,
            agent=agent, read_only=visit.typed("kind") == "read-only",
        )  # fmt: skip
    return visit.done("Scheduled. Check that the next runs are what you meant.", visit.url("schedules", added.id))


def show(visit: Visit) -> Response:
    with visit.tx() as tx:
        schedule = schedules.find(tx, visit.person, visit.id)
        slots = stored.slots(tx, schedule.id, 20)
    visit.space = schedule.repo
    return visit.page("schedule.html", schedule=schedule, slots=slots, when=_as_typed(schedule.pattern))


def _as_typed(pattern: Pattern) -> str:
    return {"interval": "every ", "event": "on "}.get(pattern.kind, "") + pattern.text


def edit(visit: Visit) -> Response:
    now = datetime.now(UTC)
    with visit.tx() as tx:
        old = schedules.find(tx, visit.person, visit.id).pattern
    # A one-off that waits while paused may lie in the past, where no new pattern can.
    same = (visit.typed("when"), visit.typed("zone")) == (_as_typed(old), old.zone)
    pattern = None if same else _pattern(visit, now)
    with visit.tx() as tx:
        schedules.edit(tx, visit.person, "console", visit.id, pattern, visit.typed("text"), now)
    return visit.done("Saved.")


def _set_state(state: State, notice: str, visit: Visit) -> Response:
    with visit.tx() as tx:
        schedules.set_state(tx, visit.person, visit.id, state)
    return visit.done(notice)


def run(visit: Visit) -> Response:
    with visit.tx() as tx:
        trigger_id = schedules.run(tx, visit.person, visit.id, datetime.now(UTC))
    return visit.done(f"It runs now, as {trigger_id}.")


_ACTIONS: dict[str, Handler] = {
    "edit": edit,
    "run": run,
    "pause": partial(_set_state, "paused", "Paused."),
    "resume": partial(_set_state, "active", "Resumed."),
    "remove": partial(_set_state, "removed", "Removed. Its record stays."),
}
PAGES = [Page("schedules", listing, {"add": add}), Page("schedules/{id}", show, _ACTIONS)]
