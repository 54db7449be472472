"""The graph of a ModernBERT encoder."""

from typing import Any

import numpy
from onnx import TensorProto

from memory.embeddings.onnx_graph import Encoder

_NEEDED = {"global_rope_theta", "local_rope_theta", "global_attn_every_n_layers", "local_attention"}
_BIASES = ("attention_bias", "mlp_bias", "norm_bias")


class ModernBert(Encoder):
    @staticmethod
    def fits(config: dict[str, Any]) -> bool:
        plain = config.get("hidden_activation") in ("gelu", "silu") and not any(map(config.get, _BIASES))
        return plain and config.get("model_type") == "modernbert" and config.keys() >= _NEEDED

    def _encoded(self, ids: str, places: str) -> str:
        config = self._config
        state = self._norm(self._words(ids, "embeddings.tok_embeddings.weight"), "embeddings.norm")
        down = self._op("Unsqueeze", places, [1])
        near = self._op("LessOrEqual", self._op("Abs", self._op("Sub", places, down)), config["local_attention"] // 2)
        window = self._op("Where", near, numpy.float32(0), numpy.float32(-1e9))
        far_turns, near_turns = (self._turns(down, config[f"{reach}_rope_theta"]) for reach in ("global", "local"))
        for number in range(config["num_hidden_layers"]):
            name = f"layers.{number}"
            turns, mask = (near_turns, window) if number % config["global_attn_every_n_layers"] else (far_turns, None)
            normed = self._norm(state, f"{name}.attn_norm") if number else state
            state = self._op("Add", state, self._attention(normed, f"{name}.attn", turns, mask))
            state = self._op("Add", state, self._gated(self._norm(state, f"{name}.mlp_norm"), f"{name}.mlp"))
        return self._norm(state, "final_norm")

    @property
    def _head_size(self) -> int:
        return int(self._config["hidden_size"] // self._config["num_attention_heads"])

    def _turns(self, places: str, theta: float) -> tuple[str, str]:
        """The cosines and sines of the angles by which a token's place turns its queries and keys."""
        speeds = float(theta) ** -(numpy.arange(0, self._head_size, 2) / self._head_size)
        angles = self._op("Mul", self._op("Cast", places, to=TensorProto.FLOAT), speeds.astype("float32"))
        return self._op("Cos", angles), self._op("Sin", angles)

    def _attention(self, state: str, name: str, turns: tuple[str, str], mask: str | None) -> str:
        heads, size = self._config["num_attention_heads"], self._head_size
        joined = self._op(
            "Reshape", self._product(state, self._weight(f"{name}.Wqkv.weight")), [1, -1, 3 * heads, size]
        )
        by_head = self._op("Transpose", joined, perm=[0, 2, 1, 3])
        query, key, value = (self._op("Slice", by_head, [at * heads], [(at + 1) * heads], [1]) for at in range(3))
        query, key = (self._op("RotaryEmbedding", part, [0], *turns, domain="com.microsoft") for part in (query, key))
        scores = self._op("FusedMatMul", query, key, transB=1, alpha=size**-0.5, domain="com.microsoft")
        shares = self._op("Softmax", self._op("Add", scores, mask) if mask else scores)
        mixed = self._op("Transpose", self._op("MatMul", shares, value), perm=[0, 2, 1, 3])
        return self._product(self._op("Reshape", mixed, [-1, heads * size]), self._weight(f"{name}.Wo.weight"))

    def _gated(self, state: str, name: str) -> str:
        both, size = self._product(state, self._weight(f"{name}.Wi.weight")), self._config["intermediate_size"]
        inner, gate = (self._op("Slice", both, [at], [at + size], [1]) for at in (0, size))
        if self._config["hidden_activation"] == "gelu":
            inner = self._op("Gelu", inner)
        else:
            inner = self._op("Mul", inner, self._op("Sigmoid", inner))
        return self._product(self._op("Mul", inner, gate), self._weight(f"{name}.Wo.weight"))

    def _norm(self, state: str, name: str) -> str:
        scale = self._weight(f"{name}.weight")
        return self._op("LayerNormalization", state, scale, epsilon=self._config.get("norm_eps", 1e-5))
