"""The model policy's question and answer. It needs no store, so a replay can use it."""

from collections.abc import Iterable, Sequence
from typing import Literal

from pydantic import ValidationError

from config.settings import Workspace
from kernel.models.base import Prompt, as_object, prompt_file
from kernel.tools import Parameters, spec_of
from ports.events import Data
from router import arguments
from store.tasks.entries import Note, Reply

BATCH = 20
_JUDGE = "All above is context. Give a verdict on each of the following alone."  # Small models judged the context.


class Triage(Parameters):
    """Give one Trigger its verdict."""

    trigger: str
    verdict: Literal["act", "ignore"]
    reason: str = "no reason given"


def taught(settings: Workspace, learned: str) -> Workspace:
    """With the rules that the team has approved on cards, one a line, after the written ones."""
    rules = (line.strip().removeprefix("- ") for line in learned.splitlines() if line.strip())
    return settings.model_copy(update={"rules": (*settings.rules, *rules)}) if learned else settings


def question(
    settings: Workspace,
    places: Iterable[Data],
    earlier: Sequence[str],
    shown: Sequence[str],
    cache_key: str,
) -> Prompt:
    """The workspace's rules stand in the system prompt, which the cache holds; a channel's own come with the batch."""
    rules = "\n".join(f"- {rule}" for rule in settings.rules) or "None are written."
    system = f"{prompt_file(__file__, 'triage.md')}\n\nThe team's rules:\n{rules}"
    local = (
        f"- In {place.channel_name or place.channel or place.repo}: {rule}"
        for place in places
        for rule in settings.local(place).rules
    )
    extra = "\n".join(dict.fromkeys(local))
    batch = "\n\n".join(
        filter(None, [extra and f"Further rules:\n{extra}", *earlier, _JUDGE if any(earlier) else "", *shown])
    )
    return Prompt(system, [spec_of("triage", Triage)], [Note(batch)], cache_key)


def verdicts(reply: Reply) -> dict[str, Triage]:
    """Whatever is not a valid verdict is no verdict: its Trigger is asked about again."""
    found = {}
    for call in reply.calls:
        given = {name: value for name, value in as_object(call.arguments).items() if value is not None}
        try:
            verdict = Triage.model_validate(given | {"verdict": str(given.get("verdict")).strip().lower()})
        except ValidationError:
            continue
        if call.name == "triage":
            found[arguments.trigger_id(verdict.trigger)] = verdict
    return found
