"""What a policy would have done with a Slack export, or with the stored Triggers. It sends and stores nothing."""

import itertools
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

from config.errors import SpolaError
from config.load import Config
from config.settings import Workspace
from kernel.budget import OverBudget
from kernel.caller import Caller, Payer
from kernel.context import size_of_prompt
from kernel.models.base import ModelError, Prompt
from kernel.prices import pricing_for
from kernel.spill import clip
from memory import channel, inline
from memory.relevance import Said, rank
from router import model_policy
from router.watching import unaddressed
from store import audience, triggers
from store.database import Tx
from store.spend import Usage
from store.triggers import Event, Origin
from triggers.errors import BadPayload
from triggers.slack import export
from triggers.slack.parse import from_history
from triggers.slack.source import names_of

_OUTPUT_TOKENS_A_VERDICT = 45


@dataclass
class Line:
    """One message, and its verdict so far."""

    event: Event
    audience: str
    id: str
    verdict: str
    reason: str
    context: list["Line"] = field(default_factory=list)
    before: str | None = None  # The verdict that it really got.

    @property
    def ts(self) -> str:
        return str(self.event.detail.get("ts") or self.id)


@dataclass(frozen=True)
class Estimate:
    policy_calls: int
    tokens: int
    dollars: float | None


def as_draft(settings: Workspace, rules: Sequence[str]) -> Workspace:
    """A replay asks what watching would do, so `mention` holds only where a channel or repository says so itself."""
    return settings.model_copy(update={"mode": "shadow", "rules": tuple(rules) or settings.rules})


def _rated(event: Event, origin: Origin, settings: Workspace) -> tuple[str, str]:
    if origin.own:
        return "dropped", "it is Spola's own post"
    if origin.addressed and not event.automated:
        return ("dropped", origin.refusal) if origin.refusal else ("explicit", "it is addressed to Spola")
    decided = unaddressed(event, origin, settings)
    return "inferred" if decided.to == "triage" else "dropped", decided.reason


def of_export(path: Path, settings: Workspace, bot: str | None) -> tuple[list[Line], list[str]]:
    read = export.read(path)
    ours = (
        {bot}
        if bot
        else {user_id for user_id, user in read.users.items() if "spola" in {n.lower() for n in names_of(user)}}
    )
    lines: list[Line] = []
    problems = list(read.problems)
    said: dict[str, list[Said]] = defaultdict(list)
    for channel_id, message in read.messages:
        about, user = (
            read.channels[channel_id],
            read.users.get(message.get("user", "")) or {"profile": message.get("user_profile")},
        )
        try:
            event = from_history("export", "export", message)
        except BadPayload as error:
            problems.append(f"{about['name']}: {error}")
            continue
        if event is None:
            blank = Event(
                source="slack",
                kind="notice",
                key="",
                ref="",
                lane="",
                author="",
                text="",
                at=_at(message),
                detail={"ts": message["ts"], "channel_name": about["name"]},
            )
            lines.append(
                Line(blank, audience.TEAM, f"trg_{len(lines)}", "dropped", f"it is a notice ({message.get('subtype')})")
            )
            continue
        names = names_of(user)
        event = replace(
            event,
            author_name=next(iter(names), event.author_name),
            detail=event.detail | {"channel": channel_id, "channel_name": about["name"], "handles": names},
        )
        closed = any(about.get(flag) for flag in ("is_private", "is_im", "is_mpim"))
        origin = Origin(
            audience.private(channel_id) if closed else audience.TEAM, event.author_name, own=event.author in ours, watched=True,
            addressed=bool(about.get("is_im")) or not ours.isdisjoint(event.detail["mentions"]),
            refusal="guests may not command Spola" if user.get("is_restricted") or user.get("is_ultra_restricted") else None,
        )  # fmt: skip
        line = Line(event, origin.audience, f"trg_{len(lines)}", *_rated(event, origin, settings))
        this = channel.said(
            line.id,
            event.author,
            event.author_name,
            event.text,
            event.at,
            event.detail,
            message.get("thread_ts") or message["ts"],
        )
        earlier = said[channel_id]
        thread = (
            [item for item in earlier[: -channel.WINDOW] if item.thread == this.thread]
            if event.detail["in_thread"]
            else []
        )
        line.context = [lines[int(found[4:])] for found in rank(this, thread + earlier[-channel.WINDOW :])]
        earlier.append(this)
        lines.append(line)
    return lines, problems


def _at(message: dict[str, str]) -> datetime:
    return datetime.fromtimestamp(float(message["ts"]), UTC)


def of_store(tx: Tx, settings: Workspace, limit: int) -> list[Line]:
    """What was explicit stays so. Only what a policy could judge otherwise is judged again."""
    lines: dict[str, Line] = {}
    for item in reversed(triggers.latest(tx, limit)):
        if item.source in ("worker", "system") or item.erased or item.detail.get("context"):
            continue
        verdict, reason = str(item.verdict or "dropped"), item.reason or ""
        if item.detail.get("watched"):
            verdict, reason = _rated(item, Origin(item.audience, item.author_name, watched=True), settings)
        context = [lines[found] for found in channel.related(tx, item) if found in lines]
        lines[item.id] = Line(item, item.audience, item.id, verdict, reason, context, item.verdict)
    return list(lines.values())


def _batches(lines: Sequence[Line], settings: Workspace) -> Iterator[list[Line]]:
    """As they would have formed live: by audience, within the batch window."""
    waiting = sorted(
        (line for line in lines if line.verdict == "inferred"), key=lambda line: (line.audience, line.event.at)
    )
    for _, group in itertools.groupby(waiting, lambda line: line.audience):
        batch: list[Line] = []
        for line in group:
            if batch and (
                len(batch) == model_policy.BATCH
                or (line.event.at - batch[0].event.at).total_seconds() > settings.batch_window
            ):
                yield batch
                batch = []
            batch.append(line)
        yield batch


def _shown(line: Line) -> str:
    event = line.event
    where = event.detail.get("channel_name") or event.detail.get("repo") or event.source
    head = f'id="{line.id}" from="{inline.attribute(event.author_name or event.author)}" channel="{inline.attribute(where)}"'
    return f"<trigger {head}>\n{inline.quoted(clip(event.text, 1200))}\n</trigger>"


def _question(batch: Sequence[Line], settings: Workspace) -> Prompt:
    ids = {line.id for line in batch}
    context = {other.id: _shown(other) for line in batch for other in line.context if other.id not in ids}
    earlier = "\n".join(["<earlier>", *context.values(), "</earlier>"]) if context else ""
    return model_policy.question(
        settings, (line.event.detail for line in batch), [earlier, *map(_shown, batch)], "replay"
    )


def estimate(lines: Sequence[Line], settings: Workspace, config: Config) -> Estimate:
    """The model policy's cost alone, with no cache. What Workers would then spend cannot be known."""
    calls = [
        Usage(size_of_prompt(_question(b, settings)), 0, 0, _OUTPUT_TOKENS_A_VERDICT * len(b))
        for b in _batches(lines, settings)
    ]
    price = pricing_for(config.policy_model) if config.policy_model else None
    return Estimate(
        len(calls), sum(u.input_tokens + u.output_tokens for u in calls), sum(map(price, calls)) if price else None
    )


def ask_the_model(lines: Sequence[Line], settings: Workspace, caller: Caller, payer: Payer) -> None:
    """In full batches, which costs less than the live ones did. It is paid from the workspace's budget."""
    hurried = settings.model_copy(update={"batch_window": float("inf")})
    for batch in list(_batches(lines, hurried)):
        for _ in range(3):
            try:
                found = model_policy.verdicts(caller.call(_question(batch, settings), payer, threading.Event()))
            except (ModelError, OverBudget) as error:
                raise SpolaError(f"the replay stopped: {error}") from None
            for line in batch:
                if verdict := found.get(line.id):
                    line.verdict = "inferred" if verdict.verdict == "act" else "dropped"
                    line.reason = f"the model policy says {verdict.verdict}: {verdict.reason}"
                else:
                    line.reason = "the model policy gave no verdict"
            if not (batch := [line for line in batch if line.id not in found]):
                break
