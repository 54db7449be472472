"""The messages that code obeys, with no model."""

import re
from dataclasses import dataclass

_COMMAND = re.compile(
    r"(?:please )?(stop|cancel|status|pause|resume|mute|unmute)(?: (all|everything|wrk_\w+))?(?: please)?"
)
_WHY = re.compile(
    r"[\s:,]*why(?: did(?: not|n['’]t)? you(?: not)? \w+(?: to)?)?(?: this| that)?[\s:?]*((?:trg|wrk)_\w+|https://\S+/archives/\w+/p\d+\S*)[\s?.)]*",
    re.IGNORECASE | re.DOTALL,
)
_WHY_SILENT = re.compile(
    r"why (?:did(?: not|n't) you|no|did you not) (?:answer|reply|respond|react)(?: to)?(?: th\w+| me| here)?"
)


@dataclass(frozen=True)
class Command:
    name: str
    argument: str | None


def command_in(words: str) -> Command | None:
    """Only a message that is nothing but a command: "stop using floats" is a request."""
    if len(words) > 500:
        return None
    if why := _WHY.fullmatch(words):
        return Command("why", why[1])
    plain = " ".join(re.sub(r"[.,:;!?`*]", " ", words.replace("’", "'")).lower().split())
    if _WHY_SILENT.fullmatch(plain):
        return Command("why", None)
    match = _COMMAND.fullmatch(plain)
    return (
        Command(match[1].replace("cancel", "stop"), match[2] and match[2].replace("everything", "all"))
        if match
        else None
    )
