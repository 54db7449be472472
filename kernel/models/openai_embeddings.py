"""An OpenAI-compatible /embeddings endpoint."""

from collections.abc import Sequence

import openai

from config.models import ModelChoice
from kernel.models import wire
from kernel.models.base import Json
from kernel.models.endpoint import Endpoint
from kernel.models.usage import chat_usage
from store.spend import Usage


class OpenAIEmbeddings:
    def __init__(self, choice: ModelChoice) -> None:
        self._name, self._endpoint = choice.name, Endpoint(openai, choice, "/embeddings", chat_usage)

    def embed(self, texts: Sequence[str], timeout: float) -> tuple[list[list[float]], Usage]:
        """The vectors are in the order of the texts."""
        request = wire.encode({"model": self._name, "input": list(texts), "encoding_format": "float"})
        return self._endpoint.post(request, _rows, "holds no embeddings", timeout)


def _rows(body: Json) -> list[list[float]]:
    return [item["embedding"] for item in sorted(body["data"], key=lambda item: item.get("index", 0))]
