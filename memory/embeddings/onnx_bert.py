"""The graph of a BERT or MPNet encoder."""

import math
from typing import Any

import numpy

from memory.embeddings.onnx_graph import Encoder

_ATTENTION = {
    "bert": ("self.query", "self.key", "self.value", "output.dense", "output.LayerNorm"),
    "mpnet": ("attn.q", "attn.k", "attn.v", "attn.o", "LayerNorm"),
}
_MPNET_FIRST_POSITION, _MPNET_FARTHEST = 2, 128


class Bert(Encoder):
    @staticmethod
    def fits(config: dict[str, Any]) -> bool:
        plain = config.get("hidden_act") == "gelu" and config.get("position_embedding_type", "absolute") == "absolute"
        return plain and config.get("model_type") in _ATTENTION

    def _encoded(self, ids: str, places: str) -> str:
        positions = self._weight("embeddings.position_embeddings.weight")
        if self._kind == "mpnet":
            positions, bias = positions[_MPNET_FIRST_POSITION:], self._distance_bias(places, len(positions))
        else:
            positions, bias = positions + self._weight("embeddings.token_type_embeddings.weight")[0], None
        words = self._words(ids, "embeddings.word_embeddings.weight")
        state = self._op("Add", words, self._op("Gather", positions, places))
        state = self._norm(state, "embeddings.LayerNorm")
        for number in range(self._config["num_hidden_layers"]):
            state = self._layer(state, f"encoder.layer.{number}", bias)
        return state

    def _distance_bias(self, places: str, most: int) -> str:
        """What MPNet adds to each head's attention, by the bucket of the distance between two tokens."""
        table, distances = self._weight("encoder.relative_attention_bias.weight"), numpy.arange(-most, most)
        half, exact, far = len(table) // 2, len(table) // 4, numpy.abs(distances)
        steps = numpy.log(numpy.maximum(far, exact) / exact) / math.log(_MPNET_FARTHEST / exact) * (half - exact)
        buckets = numpy.where(far < exact, far, numpy.minimum(exact + (steps + 1e-6).astype(int), half - 1))
        between = self._op("Sub", self._op("Add", places, most), self._op("Unsqueeze", places, [1]))
        return self._op("Gather", table[buckets + half * (distances > 0)].T, between, axis=1)

    def _layer(self, state: str, name: str, bias: str | None) -> str:
        query, key, value, output, norm = (f"{name}.attention.{part}" for part in _ATTENTION[self._kind])
        heads = self._config["num_attention_heads"]

        def by_head(part: str, order: list[int]) -> str:
            return self._op("Transpose", self._op("Reshape", self._dense(state, part), [0, heads, -1]), perm=order)

        scores = self._op("MatMul", by_head(query, [1, 0, 2]), by_head(key, [1, 2, 0]))
        scores = self._op("Mul", scores, numpy.float32((self._config["hidden_size"] / heads) ** -0.5))
        shares = self._op("Softmax", self._op("Add", scores, bias) if bias else scores)
        mixed = self._op("Transpose", self._op("MatMul", shares, by_head(value, [1, 0, 2])), perm=[1, 0, 2])
        state = self._norm(self._op("Add", state, self._dense(self._op("Reshape", mixed, [0, -1]), output)), norm)
        inner = self._op("Gelu", self._dense(state, f"{name}.intermediate.dense"))
        state = self._op("Add", state, self._dense(inner, f"{name}.output.dense"))
        return self._norm(state, f"{name}.output.LayerNorm")

    def _dense(self, state: str, name: str) -> str:
        return self._op("Add", self._product(state, self._weight(f"{name}.weight")), self._weight(f"{name}.bias"))

    def _norm(self, state: str, name: str) -> str:
        scale, shift = self._weight(f"{name}.weight"), self._weight(f"{name}.bias")
        return self._op("LayerNormalization", state, scale, shift, epsilon=self._config["layer_norm_eps"])
