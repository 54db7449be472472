"""A test double of an OpenAI-compatible /embeddings endpoint. It is no model: a text's vector counts the topics in it."""

import hashlib

from tests.doubles.server import Double, Response

TOPICS = [("deploy", "ship"), ("invoice", "bill"), ("holiday", "vacation")]


class EmbeddingsDouble(Double):
    def __init__(self):
        super().__init__()
        self.longest = 10_000

    def settings(self, model="double"):
        return {"embeddings": "endpoint", "embeddings_url": f"{self.url}/v1", "embeddings_model": model}

    def handle(self, request):
        assert request.path == "/v1/embeddings"
        texts, model = request.data["input"], request.data["model"]
        if max(map(len, texts)) > self.longest:
            return Response({"error": {"message": "the input is too long"}}, 400)
        data = [{"index": index, "embedding": vector_of(text, model)} for index, text in enumerate(texts)]
        return Response({"data": data[::-1], "usage": {"prompt_tokens": 10 * len(texts)}})


def vector_of(text, model):
    """The model `mirror` gives the topics the other way round."""
    topics = [float(any(word in text.lower() for word in topic)) for topic in TOPICS]
    noise = [(byte - 127.5) / 4000 for byte in hashlib.shake_128(text.encode()).digest(253)]
    return (topics[::-1] if model == "mirror" else topics) + noise
