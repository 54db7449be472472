"""The messages that a session sends to its model: their size, and whether the APIs would accept them."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, replace

from kernel.models.base import Prompt
from store.tasks.entries import Call, Compaction, Entry, Message, Note, Reply, Result

# Code and logs have about three bytes per token, and prose four. It is safer to overestimate the tokens.
BYTES_PER_TOKEN = 3
_IMAGE_TOKENS = 1600
IMAGES_LOST = "\n[Its images could not be passed to this model.]"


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
    """A compaction replaces all the messages before it."""
    messages: list[Message] = []
    for entry in log:
        if isinstance(entry, Compaction):
            messages = list(entry.messages)
        else:
            messages.append(entry)
    return messages


def last_step(messages: Sequence[Message]) -> Step | None:
    """The step that the messages end on. None if a note follows the last reply."""
    results: list[Result] = []
    for message in reversed(messages):
        if isinstance(message, Note):
            return None
        if isinstance(message, Reply):
            return Step(message, tuple(reversed(results)))
        results.append(message)
    return None


def is_whole(messages: Sequence[Message]) -> bool:
    """Whether each call is directly followed by its result and each result has a call, as the APIs require."""
    if not messages or not isinstance(messages[0], Note):
        return False
    unanswered: set[str] = set()
    for message in messages:
        if isinstance(message, Result):
            if message.call_id not in unanswered:
                return False
            unanswered.remove(message.call_id)
        elif unanswered:
            return False
        elif isinstance(message, Reply):
            unanswered = {call.id for call in message.calls}
    return not unanswered


def without_reasoning(message: Message) -> Message:
    """Drops the fields that are valid only in the original context. `Reply.reasoning` is valid anywhere, and stays."""
    return replace(message, native=[], prefix="", tokens=0) if isinstance(message, Reply) else message


def bound_to(prefix: str, messages: Sequence[Message]) -> list[Message]:
    """Drops reasoning up to the last reply with another prefix. The APIs let only the oldest reasoning be left out."""
    foreign = [i for i, message in enumerate(messages) if isinstance(message, Reply) and message.prefix != prefix]
    cut = foreign[-1] + 1 if foreign else 0
    return [*map(without_reasoning, messages[:cut]), *messages[cut:]]


def image_keys(messages: Sequence[Message]) -> set[int]:
    return {hash(image) for message in messages if isinstance(message, Note) for image in message.images}


def without_images(message: Message, keys: Container[int]) -> Message:
    if not isinstance(message, Note):
        return message
    shown = tuple(image for image in message.images if hash(image) not in keys)
    return message if shown == message.images else replace(message, text=message.text + IMAGES_LOST, images=shown)


def tokens_in(text: str) -> int:
    return len(text.encode(errors="replace")) // BYTES_PER_TOKEN + 4


def size_of(message: Message) -> int:
    size = tokens_in(message.text)
    if isinstance(message, Note):
        return size + _IMAGE_TOKENS * len(message.images)
    if isinstance(message, Reply):
        size += tokens_in(message.reasoning.text) if message.reasoning else 0
        return size + sum(tokens_in(call.arguments) + 10 for call in message.calls)
    return size


def size_of_prompt(prompt: Prompt) -> int:
    """An estimate in tokens, raised to the vendor's count at each reply where that count was higher."""
    size = tokens_in(prompt.system) + sum(tokens_in(f"{tool.description}{tool.schema}") for tool in prompt.tools)
    for message in prompt.messages:
        size += size_of(message)
        if isinstance(message, Reply):
            size = max(size, message.tokens)
    return size
