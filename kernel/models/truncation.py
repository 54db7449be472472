"""Ollama cuts a prompt that is longer than its window, and answers as if it had not. Only its count of tokens tells."""

import re
from collections.abc import Iterator
from urllib.parse import urlsplit

from config.tables.models import ModelChoice
from kernel.models.base import Json, ModelError, Prompt
from store.tasks.entries import Reply

_OLLAMA_PORT = 11434
# A prompt that was cut inside a message fills the window, or half of it, to within a few tokens.
_WINDOWS, _MARGIN = [2**power for power in range(11, 19)], 4
_MOST_CHARACTERS_A_TOKEN = 4.5  # Of English prose. Code and other languages have fewer.
_WORD = re.compile(r"[^\W_]+")


def require_whole(choice: ModelChoice, prompt: Prompt, body: Json, tokens_read: int) -> None:
    """Other servers count in ways of their own, so of them only a count that lands on a window's size is doubted."""
    if not (choice.base_url and tokens_read):
        return
    fewest = 0.0
    if any(abs(tokens_read - window) <= _MARGIN for window in _WINDOWS):
        fewest = sum(len(" ".join(text.split())) for text in _texts(prompt)) / _MOST_CHARACTERS_A_TOKEN
    elif body.get("system_fingerprint") == "fp_ollama" or urlsplit(choice.base_url).port == _OLLAMA_PORT:
        fewest = sum(len(_WORD.findall(text)) for text in _texts(prompt))
    if tokens_read < fewest:
        raise ModelError(
            "overflow",
            f"the model's server read only {tokens_read:,} tokens of a longer prompt: its context window is too small",
            remedy=f"Raise the server's context length to {choice.context} (for Ollama, set OLLAMA_CONTEXT_LENGTH), "
            "or set the model's `context` to the length that the server has",
        )


def _texts(prompt: Prompt) -> Iterator[str]:
    yield prompt.system
    for tool in prompt.tools:
        yield f"{tool.name} {tool.description} {tool.schema.get('properties', '')}"
    for message in prompt.messages:
        yield message.text
        if isinstance(message, Reply):
            yield from (call.arguments for call in message.calls)
