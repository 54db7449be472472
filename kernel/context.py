"""The messages that a session shows its model: their size, their shape, and where they may be cut."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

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


@dataclass(frozen=True)
class _Tally:
    """What is known of a run of messages. Each further one adds to it, with no look at those before."""

    estimate: int = 0
    floor: int = 0  # The highest count of the vendor's, plus our estimate of what came after it.
    awaited: frozenset[str] = frozenset()
    is_broken: bool = False

    def then(self, message: Message) -> "_Tally":
        size, counted, awaited = size_of(message), 0, self.awaited
        if isinstance(message, Result):
            fits, awaited = message.call_id in awaited, awaited - {message.call_id}
        else:
            fits = not awaited
        if isinstance(message, Reply):
            counted, awaited = message.tokens, frozenset(call.id for call in message.calls)
        return _Tally(self.estimate + size, max(self.floor + size, counted), awaited, self.is_broken or not fits)


class Transcript(tuple[Message, ...]):
    """A context's messages with their tally, so that a late step costs no more than an early one."""

    tally = _Tally()

    def then(self, entry: Entry) -> "Transcript":
        if isinstance(entry, Compaction):
            return messages_of(entry.messages)
        longer = Transcript((*self, entry))
        longer.tally = self.tally.then(entry)
        return longer


def _tally(messages: Sequence[Message]) -> _Tally:
    return messages.tally if isinstance(messages, Transcript) else reduce(_Tally.then, messages, _Tally())


def messages_of(log: Sequence[Entry]) -> Transcript:
    messages: list[Message] = []
    for entry in log:
        if isinstance(entry, Compaction):
            messages = list(entry.messages)
        else:
            messages.append(entry)
    transcript = Transcript(messages)
    transcript.tally = _tally(messages)
    return transcript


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
    tally = _tally(messages)
    return not (tally.is_broken or tally.awaited) and bool(messages) and isinstance(messages[0], Note)


def without_reasoning(message: Message) -> Message:
    """Drops what is bound to the context that it was written in. `Reply.reasoning` is not, and stays."""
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
        size += tokens_in(message.reasoning.text) if message.reasoning else 0
        return size + sum(tokens_in(call.arguments) + 10 for call in message.calls)
    return size


def size_of_prompt(prompt: Prompt) -> int:
    """Our own estimate, raised to the vendor's count where that was higher."""
    size = tokens_in(prompt.system) + sum(tokens_in(f"{tool.description}{tool.schema}") for tool in prompt.tools)
    tally = _tally(prompt.messages)
    return max(size + tally.estimate, tally.floor)
