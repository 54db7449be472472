"""A model that cannot take an image goes on without it."""

from collections.abc import Container, Sequence
from dataclasses import replace

from store.tasks.entries import Image, Message, Note

LOST = "\n[Its images could not be passed to this model.]"


def keys_of(messages: Sequence[Message]) -> set[int]:
    return {_key(image) for message in messages if isinstance(message, Note) for image in message.images}


def without(keys: Container[int], messages: Sequence[Message]) -> list[Message]:
    return [_without(keys, message) if isinstance(message, Note) else message for message in messages]


def _key(image: Image) -> int:
    return hash(image.base64)


def _without(keys: Container[int], note: Note) -> Note:
    shown = tuple(image for image in note.images if _key(image) not in keys)
    return note if shown == note.images else replace(note, text=note.text + LOST, images=shown)
