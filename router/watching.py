"""Whether a Trigger that nobody addressed to Spola is worth a model's look. It needs no store, so a replay can use it."""

import re

from config.settings import Channel, Workspace
from router.route import Route
from store.intake.triggers import Event, Origin

_EMPTY = re.compile(r":[\w+-]+:|@\w+|[\W_]")
_PLEASANTRY = re.compile(
    r"(ok(ay)?|k|thanks?|thankyou|thx|ty|lol|(ha)+|nice|cool|great|hi|hey|hello|gm|bye|1)?", re.IGNORECASE
)
_WORTH_A_LOOK = ("message", "issue", "pull_request", "comment", "ci_failed")


def unaddressed(event: Event, origin: Origin, settings: Workspace) -> Route:
    where = event.detail | origin.facts
    local = settings.local(where)
    if event.kind == "ci_passed":
        return Route("nowhere", "a build that passed asks for nothing")
    if not origin.watched:
        return Route(
            "nowhere", "a bot wrote it" if event.automated else origin.refusal or "it is not addressed to Spola"
        )
    if settings.mode_at(where) == "mention":
        return Route("nowhere", "it is not addressed to Spola, and the mode here is mention", watched=True)
    if origin.audience.startswith("outside:slack") and local.mode is None:
        return Route("nowhere", "a channel shared with outsiders is watched only where its own settings say so")
    if event.kind not in _WORTH_A_LOOK and event.source != "event":
        return Route("nowhere", f"an unaddressed {event.kind.replace('_', ' ')} asks for nothing")
    if event.automated and event.source in ("slack", "github") and event.kind != "ci_failed":
        if why := _bot_problem(event, local if isinstance(local, Channel) else None):
            return Route("nowhere", why)
    elif not where.get("files") and _PLEASANTRY.fullmatch(_EMPTY.sub("", event.title + event.text[:200])):
        return Route("nowhere", "it is only a greeting, thanks or an emoji")
    return Route("triage", "it is not addressed to Spola, so the team's rules decide")


def _bot_problem(event: Event, channel: Channel | None) -> str | None:
    """A bot that answers in threads could answer Spola for ever, so only what a bot posts of itself is read."""
    if channel is None or event.detail.get("in_thread"):
        return "a bot wrote it"
    names = {str(name).lower() for name in (event.author, event.author_name, event.detail.get("bot_id"))}
    if channel.bots is not None and names.isdisjoint(bot.lower() for bot in channel.bots):
        return "this bot is not among the channel's bots"
    return None
