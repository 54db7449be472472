"""Request bodies as bytes. Each request repeats the last, so a message or a tool is encoded once and kept."""

import json
import weakref
from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

T = TypeVar("T")

_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))


def encode(value: object) -> bytes:
    return _ENCODER.encode(value).encode(errors="replace")


def array(pieces: Iterable[bytes]) -> bytes:
    return _joined(b"[", ((piece,) for piece in pieces), b"]")


def body(fields: dict[str, object]) -> bytes:
    """A value in bytes is JSON already."""
    pairs = (
        (encode(name), b":", value if isinstance(value, bytes) else encode(value)) for name, value in fields.items()
    )
    return _joined(b"{", pairs, b"}")


def _joined(opening: bytes, members: Iterable[tuple[bytes, ...]], closing: bytes) -> bytes:
    """In one copy, since a history can hold a megabyte."""
    parts = [part for member in members for part in (b",", *member)]
    return b"".join([opening, *parts[1:], closing])


class Kept(Generic[T]):
    """The array elements that `shape` makes of an immutable thing, for as long as that thing lives."""

    def __init__(self, shape: Callable[[T], list[dict[str, object]]]) -> None:
        self._shape = shape
        self._known: dict[int, tuple[bytes, weakref.ref[T]]] = {}

    def __call__(self, thing: T) -> bytes:
        key = id(thing)
        if (known := self._known.get(key)) is None:
            piece = encode(self._shape(thing))[1:-1]
            known = self._known[key] = piece, weakref.ref(thing, lambda _: self._known.pop(key, None))
        return known[0]
