"""Splits a text into a model's tokens."""

import json
import re
from array import array
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer, Truncation
from tokenizers.models import Unigram

_MOST_TOKENS = 256
_UNKNOWN = "\0"


def splitter(file: Path) -> Callable[[str], list[int]]:
    if re.search(rb'"type":\s*"Unigram"', file.read_bytes()):  # Parsing a large file only to learn that takes a second.
        described = json.loads(file.read_bytes())
        if not described["model"].get("byte_fallback"):
            return _Pieces(described).split
    tokenizer = Tokenizer.from_file(file)
    tokenizer.padding, tokenizer.truncation = None, Truncation(max_length=_MOST_TOKENS)
    compiled = tokenizer.compile()
    return lambda text: list(compiled.encode(text).ids)


class _Pieces:
    """Compiled whole, a multilingual vocabulary takes 300 MB and over a second. So each text gets the part that it holds."""

    def __init__(self, described: dict[str, Any]) -> None:
        vocabulary, self._unknown = described["model"]["vocab"], described["model"]["unk_id"]
        self._scores = array("d", (score for _, score in vocabulary))
        self._ids = {piece: number for number, (piece, _) in enumerate(vocabulary)}
        self._longest = max(map(len, self._ids))
        self._signs = [_UNKNOWN, *(piece for piece in self._ids if len(piece) == 1 and piece != _UNKNOWN)]
        by_sign = {"type": "Unigram", "unk_id": 0, "vocab": [(sign, 0.0) for sign in self._signs]}
        changes: dict[str, Any] = {"model": by_sign, "added_tokens": [], "padding": None, "truncation": None}
        self._normaliser = Tokenizer.from_str(json.dumps(described | changes)).compile()
        self._frame = list(self._normaliser.encode("").ids)

    def split(self, text: str) -> list[int]:
        signs = self._normaliser.encode(text, add_special_tokens=False).ids
        text = "".join(self._signs[sign] for sign in signs[: _MOST_TOKENS * self._longest])
        parts = {text[at : at + length] for at in range(len(text)) for length in range(1, self._longest + 1)}
        held = {part: self._ids[part] for part in sorted(parts - {_UNKNOWN}) if part in self._ids}
        model = Unigram([(_UNKNOWN, 0.0), *((part, self._scores[number]) for part, number in held.items())], unk_id=0)
        numbers = [self._unknown, *held.values()]
        ids = [numbers[place] for place in Tokenizer(model).compile().encode(text).ids]
        return [*self._frame[:-1], *ids[: _MOST_TOKENS - len(self._frame)], *self._frame[-1:]]
