"""The messages that a session shows its model: their size, their shape, and where they may be cut."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from kernel.models.base import Prompt
from store.entries import Call, Compaction, Entry, Message, Note, Reply, Result

# Code and logs run to about three bytes a token, prose to four. Guessing high is the safe side.
BYTES_PER_TOKEN = 3
_IMAGE_TOKENS = 1600


@dataclass(frozen=True)
class Step:
    """One reply of the model, and the results of its calls so far."""

    reply: Reply
    results: tuple[Result, ...]

    @property
    def open_calls(self) -> list[Call]:
        answered = {result.call_id for result in self.results}
        return [call for call in self.reply.calls if call.id not in answered]


def messages_of(log: Sequence[Entry]) -> list[Message]:
    messages: list[Message] = []
    for entry in log:
        if isinstance(entry, Compaction):
            messages = list(entry.messages)
        else:
            messages.append(entry)
    return messages


def last_step(messages: Sequence[Message]) -> Step | None:
    """The step that the messages end on. None if something was said to the model since."""
    results: list[Result] = []
    for message in reversed(messages):
        if isinstance(message, Note):
            return None
        if isinstance(message, Reply):
            return Step(message, tuple(reversed(results)))
        results.append(message)
    return None


def is_whole(messages: Sequence[Message]) -> bool:
    """Whether every call is followed at once by its result, and no result lacks its call. The APIs refuse the rest."""
    awaited: set[str] = set()
    for message in messages:
        if isinstance(message, Result):
            if message.call_id not in awaited:
                return False
            awaited.remove(message.call_id)
        elif awaited:
            return False
        elif isinstance(message, Reply):
            awaited = {call.id for call in message.calls}
    return not awaited and bool(messages) and isinstance(messages[0], Note)


def without_reasoning(message: Message) -> Message:
    return replace(message, native=[], prefix="", tokens=0) if isinstance(message, Reply) else message


def bound_to(prefix: str, messages: Sequence[Message]) -> list[Message]:
    """Drops reasoning up to the last reply written under another prefix. The oldest may go; a middle one may not."""
    foreign = [i for i, message in enumerate(messages) if isinstance(message, Reply) and message.prefix != prefix]
    cut = foreign[-1] + 1 if foreign else 0
    return [*map(without_reasoning, messages[:cut]), *messages[cut:]]


def tokens_in(text: str) -> int:
    return (len(text) if text.isascii() else len(text.encode(errors="replace"))) // BYTES_PER_TOKEN + 4


def size_of(message: Message) -> int:
    size = tokens_in(message.text)
    if isinstance(message, Note):
        return size + _IMAGE_TOKENS * len(message.images)
    if isinstance(message, Reply):
        return size + sum(tokens_in(call.arguments) + 10 for call in message.calls)
    return size


def size_of_prompt(prompt: Prompt) -> int:
    """Our own estimate, raised to the vendor's count where that was higher."""
    size = tokens_in(prompt.system) + sum(tokens_in(f"{tool.description}{tool.schema}") for tool in prompt.tools)
    for message in prompt.messages:
        size = max(size + size_of(message), message.tokens if isinstance(message, Reply) else 0)
    return size
