"""Compaction: one rare, large step that replaces old exchanges with a summary."""

from collections.abc import Sequence
from dataclasses import replace

from kernel.context import BYTES_PER_TOKEN, IMAGES_LOST, size_of, without_reasoning
from kernel.models.base import Prompt, prompt_file
from kernel.spill import clip
from store.tasks.entries import Compaction, Message, Note, Reply, Result

# Shares of the room that the system prompt and the reply leave. Together they stay well under it.
_PINNED, _SUMMARY, _TAIL = 0.25, 0.15, 0.25


def split(messages: Sequence[Message], room: int) -> tuple[list[Message], list[Message]]:
    """(old, kept). The cut never falls before a result, and whatever the model has not answered yet is kept."""
    replies = [index for index, message in enumerate(messages) if isinstance(message, Reply)]
    cuts = [index for index, message in enumerate(messages) if not isinstance(message, Result)]
    unanswered = [index for index in cuts if not replies or index > replies[-1]]
    cut = unanswered[0] if unanswered else replies[-1]
    size = sum(map(size_of, messages[cut:]))
    for index in reversed([index for index in cuts if 0 < index < cut]):
        size += sum(map(size_of, messages[index:cut]))
        if size > room * _TAIL:
            break
        cut = index
    return list(messages[:cut]), list(messages[cut:])


def summary_prompt(old: Sequence[Message], room: int, cache_key: str) -> Prompt:
    transcript = clip("\n\n".join(map(_as_text, old)), _characters(room, 0.8))
    return Prompt(
        prompt_file(__file__, "summary.md"), (), [Note(f"<transcript>\n{transcript}\n</transcript>")], cache_key
    )


def compact(pinned: str, summary: str | None, kept: Sequence[Message], room: int) -> Compaction:
    """With no summary this is a rebuild from tables. Every section is capped, so the result always fits."""
    opening = [
        "Your earlier context was cleared. This is where things stand.",
        clip(pinned, _characters(room, _PINNED)),
    ]
    if summary:
        opening.append(f"<summary>\n{clip(summary, _characters(room, _SUMMARY))}\n</summary>")
    tail = [without_reasoning(message) for message in kept]
    if sum(map(size_of, tail)) > room * _TAIL:
        tail = [_shrunk(message, _characters(room, _TAIL) // len(tail)) for message in tail]
    if not summary:
        tail = [_shrunk(message, len(message.text)) if isinstance(message, Note) else message for message in tail]
    return Compaction((Note("\n\n".join(opening)), *tail), rebuilt=not summary)


def _characters(room: int, share: float) -> int:
    return int(room * share * BYTES_PER_TOKEN)


def _shrunk(message: Message, limit: int) -> Message:
    if isinstance(message, Note):
        lost = IMAGES_LOST if message.images else ""
        return replace(message, text=clip(message.text, limit) + lost, images=())
    if isinstance(message, Reply):
        calls = tuple(call if len(call.arguments) <= limit else replace(call, arguments="{}") for call in message.calls)
        thought = message.reasoning and replace(message.reasoning, text=clip(message.reasoning.text, limit))
        return replace(message, text=clip(message.text, limit), calls=calls, reasoning=thought)
    return replace(message, text=clip(message.text, limit))


def _as_text(message: Message) -> str:
    if isinstance(message, Reply):
        calls = "".join(f"\n{call.name} {clip(call.arguments, 600)}" for call in message.calls)
        return f"AGENT: {message.text}{calls}"
    return f"RESULT: {clip(message.text, 1500)}" if isinstance(message, Result) else f"MESSAGE: {message.text}"
