"""An OpenAI-compatible /embeddings endpoint."""

from collections.abc import Sequence

import openai

from config.tables.models import ModelChoice
from kernel.models.base import Json
from kernel.models.endpoint import Endpoint, client_for
from kernel.models.usage import chat_usage
from store.spend import Usage


class OpenAIEmbeddings:
    def __init__(self, choice: ModelChoice) -> None:
        create = client_for(openai, choice).embeddings.with_raw_response.create
        self._name = choice.name
        self._endpoint = Endpoint(openai, choice, create, chat_usage)

    def embed(self, texts: Sequence[str], timeout: float) -> tuple[list[list[float]], Usage]:
        """The vectors are in the order of the texts."""
        request = {"model": self._name, "input": list(texts), "encoding_format": "float"}
        return self._endpoint.call(request, _vectors, "holds no embeddings", timeout)


def _vectors(body: Json) -> list[list[float]]:
    return [item["embedding"] for item in sorted(body["data"], key=lambda item: item.get("index", 0))]
