"""An OpenAI-compatible /embeddings endpoint."""

from collections.abc import Sequence

from config.models import ModelChoice
from kernel.models.base import ModelError
from kernel.models.openai_client import client_for, send


class OpenAIEmbeddings:
    def __init__(self, choice: ModelChoice) -> None:
        self._name, self._create = choice.name, client_for(choice).embeddings.with_raw_response.create

    def embed(self, texts: Sequence[str], timeout: float) -> tuple[list[list[float]], int]:
        """The vectors in the order of the texts, and the tokens that the endpoint counted, or 0."""
        request = {"model": self._name, "input": list(texts), "encoding_format": "float", "timeout": timeout}
        try:
            body = send(self._create, request, "input")
            rows = [item["embedding"] for item in sorted(body["data"], key=lambda item: item.get("index", 0))]
            return rows, int((body.get("usage") or {}).get("prompt_tokens") or 0)
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise ModelError("busy", f"the answer holds no embeddings ({error!r}); check embeddings_url") from None
