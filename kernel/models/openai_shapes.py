"""What the two OpenAI wire formats share."""

from kernel.models.base import Json
from store.entries import Image
from store.spend import Usage

FILTERED = "The provider's content filter stopped the reply."


def usage_of(body: Json, inputs: str, outputs: str) -> Usage:
    """Cached tokens are a part of the input here, not an addition to it."""
    counts = body.get("usage") or {}
    details = counts.get(f"{inputs}_details") or {}
    cached, written = details.get("cached_tokens") or 0, details.get("cache_write_tokens") or 0
    return Usage(counts.get(inputs) or 0, cached, written, counts.get(outputs) or 0)


def data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{image.base64}"
