"""What a policy would have done with stored messages or a chat's export, and its cost. It sends and stores nothing."""

import itertools
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from config.errors import SpolaError
from config.load import Config
from config.settings import Workspace
from integrations import registry
from kernel.context import size_of_prompt
from kernel.models.base import ModelError, Prompt
from kernel.models.caller import Caller, OverBudget, Payer
from kernel.models.prices import pricing_for
from kernel.spill import clip
from memory import chat, inline
from memory.chat import Said, rank
from ports import audience
from ports.events import Event
from ports.source import Origin
from router import model_policy
from router.routes import unaddressed
from store.database import Tx
from store.intake import triggers
from store.spend import Usage

_OUTPUT_TOKENS_PER_VERDICT = 45
_TRIES = 3


@dataclass
class Line:
    """One message, and its verdict so far."""

    event: Event
    audience: str
    id: str
    verdict: str
    reason: str
    context: list["Line"] = field(default_factory=list)
    before: str | None = None  # The verdict that it got when it arrived.
    watched: bool = False  # The team's rules can change its verdict.
    by_model: bool = False

    @property
    def ts(self) -> str:
        return self.event.message.message_id or self.id


@dataclass(frozen=True)
class Estimate:
    policy_calls: int
    tokens: int
    dollars: float | None

    def __str__(self) -> str:
        price = "" if self.dollars is None else f", about ${self.dollars:.4f}"
        return f"{self.policy_calls} calls, about {self.tokens:,} tokens{price}"


def as_draft(settings: Workspace, rules: Sequence[str]) -> Workspace:
    """A replay shows what watching would do, so `mention` applies only where a channel or repository sets it."""
    return settings.model_copy(update={"mode": "shadow", "rules": tuple(rules) or settings.rules})


def rated(event: Event, origin: Origin, settings: Workspace) -> tuple[str, str]:
    if origin.own:
        return "dropped", "it is Spola's own post"
    if origin.addressed and not event.automated:
        return ("dropped", origin.refusal) if origin.refusal else ("explicit", "it is addressed to Spola")
    decided = unaddressed(event, origin, settings)
    return "inferred" if decided.to == "triage" else "dropped", decided.reason


def of_store(tx: Tx, settings: Workspace, limit: int) -> list[Line]:
    """The latest stored Triggers. Only those that the team's rules can affect are judged again."""
    lines: dict[str, Line] = {}
    for item in reversed(triggers.latest(tx, limit)):
        if item.source in ("worker", "system") or item.erased or item.message.context:
            continue
        verdict, reason = str(item.verdict or "dropped"), item.reason or ""
        if item.marks.watched:
            verdict, reason = rated(item, Origin(item.audience, item.author_name, watched=True), settings)
        context = [lines[found] for found in chat.related(tx, item) if found in lines]
        lines[item.id] = Line(item, item.audience, item.id, verdict, reason, context, item.verdict, item.marks.watched)
    return list(lines.values())


def _batches(lines: Sequence[Line], settings: Workspace) -> Iterator[list[Line]]:
    """Batches them as the model policy would: by audience, within the batch window."""
    waiting = [line for line in lines if line.verdict == "inferred"]
    waiting.sort(key=lambda line: (line.audience, line.event.at))
    for _, group in itertools.groupby(waiting, lambda line: line.audience):
        batch: list[Line] = []
        for line in group:
            seconds = (line.event.at - batch[0].event.at).total_seconds() if batch else 0
            if len(batch) == model_policy.BATCH or seconds > settings.batch_window:
                yield batch
                batch = []
            batch.append(line)
        yield batch


def _shown(line: Line) -> str:
    event = line.event
    where = event.data.channel_name or event.data.repo or event.source
    head = f'id="{line.id}" from="{inline.attribute(event.author_name or event.author)}" channel="{inline.attribute(where)}"'
    return f"<trigger {head}>\n{inline.quoted(clip(event.text, 1200))}\n</trigger>"


def _question(batch: Sequence[Line], settings: Workspace) -> Prompt:
    ids = {line.id for line in batch}
    context = {other.id: _shown(other) for line in batch for other in line.context if other.id not in ids}
    earlier = "\n".join(["<earlier>", *context.values(), "</earlier>"]) if context else ""
    return model_policy.question(
        settings, (line.event.data for line in batch), [earlier], [*map(_shown, batch)], "replay"
    )


def estimate(lines: Sequence[Line], settings: Workspace, config: Config) -> Estimate:
    """The model policy's cost alone, with no cache. What Workers would then spend cannot be known."""
    calls = [
        Usage(size_of_prompt(_question(b, settings)), 0, 0, _OUTPUT_TOKENS_PER_VERDICT * len(b))
        for b in _batches(lines, settings)
    ]
    price = pricing_for(config.policy_model) if config.policy_model else None
    tokens = sum(call.input_tokens + call.output_tokens for call in calls)
    return Estimate(len(calls), tokens, sum(map(price, calls)) if price else None)


def ask_the_model(
    lines: Sequence[Line], settings: Workspace, caller: Caller, payer: Payer, halt: threading.Event,
    tell: Callable[[str], None] = lambda _: None,
) -> None:  # fmt: skip
    """Judges the lines in full batches, which is cheaper than live batches. The workspace's budget pays for it.

    If it fails, the lines keep the verdicts that they have got so far.
    """
    batches = list(_batches(lines, settings.model_copy(update={"batch_window": float("inf")})))
    for number, batch in enumerate(batches, 1):
        tell(place := f"batch {number:,} of {len(batches):,}")
        try:
            _judge(batch, settings, caller, payer, halt)
        except (ModelError, OverBudget) as error:
            raise SpolaError(f"the replay stopped at {place}: {error}") from None


def _judge(batch: list[Line], settings: Workspace, caller: Caller, payer: Payer, halt: threading.Event) -> None:
    for _ in range(_TRIES):
        found = model_policy.verdicts(caller.call(_question(batch, settings), payer, halt))
        for line in batch:
            if verdict := found.get(line.id):
                line.verdict, line.by_model = "inferred" if verdict.verdict == "act" else "dropped", True
                line.reason = f"the model policy says {verdict.verdict}: {verdict.reason}"
            else:
                line.reason = "the model policy gave no verdict"
        if not (batch := [line for line in batch if not line.by_model]):
            return


def lines_of(
    path: Path, settings: Workspace, bot: str | None, tell: Callable[[str], None]
) -> tuple[list[Line], list[str]]:
    """Also returns what could not be read."""
    problems: list[str] = []
    lines: dict[str, Line] = {}
    histories = defaultdict[str, _History](_History)
    exports = (registry.load(vendor).read_export(path, bot, problems) for vendor in registry.VENDORS if vendor.is_chat)
    messages = list(next(filter(None, exports)))
    for number, message in enumerate(messages):
        tell(f"message {number + 1:,} of {len(messages):,}")
        event, origin, line_id = message.event, message.origin, f"trg_{number}"
        if origin is None:
            lines[line_id] = Line(
                replace(event, text=""), audience.TEAM, line_id, "dropped", f"it is a notice ({event.text})"
            )
            continue
        earlier = histories[event.data.channel].add(chat.said_of(line_id, event, message.thread))
        context = [lines[found] for found in earlier]
        lines[line_id] = Line(event, origin.audience, line_id, *rated(event, origin, settings), context)
    return list(lines.values()), problems


class _History:
    """One channel's recent messages, and by their thread those that are older."""

    def __init__(self) -> None:
        self._recent: list[Said] = []
        self._older: dict[str | None, list[Said]] = defaultdict(list)

    def add(self, this: Said) -> list[str]:
        """Returns the ids of its context."""
        found = rank(this, self._older.get(this.thread, []) + self._recent)
        self._recent.append(this)
        if len(self._recent) > chat.WINDOW:
            oldest = self._recent.pop(0)
            self._older[oldest.thread].append(oldest)
        return found
