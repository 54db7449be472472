"""What the two OpenAI wire formats share."""

from store.tasks.entries import Image

FILTERED = "The provider's content filter stopped the reply."


def data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{image.base64}"
