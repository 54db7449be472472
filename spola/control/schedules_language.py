"""Plain language as a pattern. A model is asked once, and code checks its answer like a typed pattern."""

import threading
from collections.abc import Callable
from datetime import datetime
from zoneinfo import ZoneInfo

from pydantic import Field

from config.errors import SpolaError, UsageError
from config.models import NO_MODEL
from kernel.caller import Caller, OverBudget, Payer
from kernel.models.base import ModelError, Prompt, as_object
from kernel.prompt_files import prompt_file
from kernel.tools import Outcome, Parameters, Tool
from store.intake import filters, patterns
from store.intake.patterns import Pattern
from store.tasks.entries import Note


class Answer(Parameters):
    """Give the pattern."""

    when: str
    zone: str | None = Field(None, description="An IANA name, only if the words name a time zone")


def read(when: str, zone: str, now: datetime, caller: Callable[[], Caller | None], payer: Payer) -> Pattern:
    """A model is asked only if code cannot read it. Call it outside any transaction."""
    try:
        return patterns.parse(when, zone, now)
    except patterns.NotAPattern as error:
        if not when.strip():
            raise UsageError("say when it should run") from None
        if (model := caller()) is None:
            raise UsageError(f"{error}. Plain language needs a model, and {NO_MODEL}") from None
    return pattern_for(when, patterns.zone_named(zone), now, model, payer)


def pattern_for(words: str, zone: str, now: datetime, caller: Caller, payer: Payer) -> Pattern:
    kinds = "; ".join(f"{source}: {', '.join(names) or 'any'}" for source, names in filters.KINDS.items())
    note = Note(f"It is {now.astimezone(ZoneInfo(zone)):%A %Y-%m-%d %H:%M} in {zone}.\nEvents: {kinds}\n\n{words}")
    tool = Tool("pattern", Answer, lambda answer: Outcome(answer.when))
    prompt = Prompt(prompt_file(__file__, "schedules.md"), [tool.spec], [note], "schedules")
    try:
        reply = caller.call(prompt, payer, threading.Event())
    except (ModelError, OverBudget) as error:
        raise SpolaError(
            f"the model could not read {words!r}: {error}. A pattern needs none: {patterns.SYNTAX}"
        ) from None
    answer = as_object(reply.calls[0].arguments) if reply.calls else {}
    if not answer.get("when"):
        raise UsageError(f"the model found no pattern in {words!r}. {reply.text[:300]} Write {patterns.SYNTAX}")
    try:
        return patterns.parse(str(answer["when"]), str(answer.get("zone") or zone), now)
    except UsageError as error:
        raise UsageError(f"the model read {words!r} as {answer['when']!r}, but {error}") from None
