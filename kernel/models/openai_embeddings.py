"""An OpenAI-compatible /embeddings endpoint."""

from collections.abc import Sequence

import openai

from config.models import ModelChoice
from kernel.models import wire
from kernel.models.base import ModelError
from kernel.models.endpoint import Endpoint


class OpenAIEmbeddings:
    def __init__(self, choice: ModelChoice) -> None:
        self._name, self._endpoint = choice.name, Endpoint(openai, choice, "/embeddings")

    def embed(self, texts: Sequence[str], timeout: float) -> tuple[list[list[float]], int]:
        """The vectors in the order of the texts, and the tokens that the endpoint counted, or 0."""
        request = wire.encode({"model": self._name, "input": list(texts), "encoding_format": "float"})
        try:
            body = self._endpoint.post(request, timeout)
            rows = [item["embedding"] for item in sorted(body["data"], key=lambda item: item.get("index", 0))]
            return rows, int((body.get("usage") or {}).get("prompt_tokens") or 0)
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise ModelError("busy", f"the answer holds no embeddings ({error!r}); check embeddings_url") from None
