"""Makes an ONNX graph, with weights of one byte, from a BERT or MPNet encoder that is published as safetensors."""

import math
from pathlib import Path
from typing import Any

import numpy
import onnx
from onnx import TensorProto, helper, numpy_helper
from safetensors import safe_open

_ATTENTION = {
    "bert": ("self.query", "self.key", "self.value", "output.dense", "output.LayerNorm"),
    "mpnet": ("attn.q", "attn.k", "attn.v", "attn.o", "LayerNorm"),
}
_MPNET_FIRST_POSITION, _MPNET_FARTHEST = 2, 128
_MOST_WEIGHT = 64  # With more, a sum of two products overflows 16 bits on an x86 processor without VNNI.


class Encoder:
    """Of one text at a time, so it needs no mask. A `str` names a value in the graph."""

    def __init__(self, config: dict[str, Any], weights: Any) -> None:
        self._config, self._weights, self._kind = config, weights, config["model_type"]
        self._names = {name.removeprefix(f"{self._kind}."): name for name in weights.keys()}  # noqa: SIM118 - no dict
        self._graph = onnx.GraphProto(name="encoder")

    def model(self) -> onnx.ModelProto:
        ids = self._op("Squeeze", "input_ids", [0])
        length = self._op("Squeeze", self._op("Shape", ids))
        places = self._op("Range", 0, length, 1)
        positions = self._weight("embeddings.position_embeddings.weight")
        if self._kind == "mpnet":
            positions, bias = positions[_MPNET_FIRST_POSITION:], self._distance_bias(places, len(positions))
        else:
            positions, bias = positions + self._weight("embeddings.token_type_embeddings.weight")[0], None
        state = self._op("Add", self._words(ids), self._op("Gather", positions, places))
        state = self._norm(state, "embeddings.LayerNorm")
        for number in range(self._config["num_hidden_layers"]):
            state = self._layer(state, f"encoder.layer.{number}", bias)
        result = self._op("Unsqueeze", state, [0])
        self._graph.input.append(helper.make_tensor_value_info("input_ids", TensorProto.INT64, [1, "tokens"]))
        self._graph.output.append(helper.make_tensor_value_info(result, TensorProto.FLOAT, None))
        sets = [helper.make_opsetid("", 20), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(self._graph, opset_imports=sets, ir_version=9)

    def _words(self, ids: str) -> str:
        table, scales = _quantised(self._weight("embeddings.word_embeddings.weight"), 127)
        rows = self._op("Cast", self._op("Gather", table, ids), to=TensorProto.FLOAT)
        return self._op("Mul", rows, self._op("Gather", scales, ids))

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
        """Each token is scaled by itself: a few have values so large that a shared scale would erase the others."""
        weight, scales = _quantised(self._weight(f"{name}.weight"), _MOST_WEIGHT)
        largest = self._op("Add", self._op("ReduceMax", self._op("Abs", state), [1]), numpy.float32(1e-12))
        scaled = self._op("Div", state, largest)
        product = self._op("DynamicQuantizeMatMul", scaled, weight.T, scales[:, 0], domain="com.microsoft")
        return self._op("Add", self._op("Mul", product, largest), self._weight(f"{name}.bias"))

    def _norm(self, state: str, name: str) -> str:
        scale, shift = self._weight(f"{name}.weight"), self._weight(f"{name}.bias")
        return self._op("LayerNormalization", state, scale, shift, epsilon=self._config["layer_norm_eps"])

    def _weight(self, name: str) -> Any:
        if name not in self._names:
            raise ValueError(f"model.safetensors lacks {name}")
        return self._weights.get_tensor(self._names[name]).astype("float32", copy=False)

    def _op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        names = [given if isinstance(given, str) else self._constant(given) for given in inputs]
        self._graph.node.append(helper.make_node(kind, names, [name := f"v{len(self._graph.node)}"], **attributes))
        return name

    def _constant(self, value: Any) -> str:
        name = f"c{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(numpy.asarray(value), name))
        return name


def _quantised(values: Any, most: int) -> tuple[Any, Any]:
    """Whole numbers, and a scale for each row. It uses up `values`, which may be large."""
    scales = numpy.maximum(values.max(axis=-1, keepdims=True), -values.min(axis=-1, keepdims=True)) / most + 1e-12
    values /= scales
    return values.round(out=values).astype("int8"), scales


def convertible(config: dict[str, Any]) -> bool:
    plain = config.get("hidden_act") == "gelu" and config.get("position_embedding_type", "absolute") == "absolute"
    return plain and config.get("model_type") in _ATTENTION and "auto_map" not in config


def convert(config: dict[str, Any], safetensors: Path, graph: Path) -> None:
    """The weights go in a file of their own, which the runtime maps rather than reads."""
    with safe_open(safetensors, "numpy") as weights:
        model = Encoder(config, weights).model()
    data = graph.with_name(f"{graph.name}_data")
    data.unlink(missing_ok=True)  # It would be appended to.
    onnx.save(model, graph, save_as_external_data=True, location=data.name, size_threshold=4096)
