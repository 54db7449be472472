"""Makes an ONNX graph, with weights of one byte, from an encoder that is published as safetensors."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import numpy
import onnx
from onnx import TensorProto, helper, numpy_helper

_MOST_WEIGHT = 64  # With more, a sum of two products overflows 16 bits on an x86 processor without VNNI.


class Encoder(ABC):
    """Of one text at a time, so it needs no mask for padding. A `str` names a value in the graph."""

    def __init__(self, config: dict[str, Any], weights: Any) -> None:
        self._config, self._weights, self._kind = config, weights, config["model_type"]
        self._names = {name.removeprefix(f"{self._kind}."): name for name in weights.keys()}  # noqa: SIM118 - no dict
        self._graph = onnx.GraphProto(name="encoder")

    @staticmethod
    @abstractmethod
    def fits(config: dict[str, Any]) -> bool:
        """Whether a model with this config.json is one that it can make."""

    @abstractmethod
    def _encoded(self, ids: str, places: str) -> str:
        """A row for each token."""

    def save(self, file: Path) -> None:
        """The weights go in a file of their own, which the runtime maps rather than reads."""
        ids = self._op("Squeeze", "input_ids", [0])
        places = self._op("Range", 0, self._op("Squeeze", self._op("Shape", ids)), 1)
        result = self._op("Unsqueeze", self._encoded(ids, places), [0])
        self._graph.input.append(helper.make_tensor_value_info("input_ids", TensorProto.INT64, [1, "tokens"]))
        self._graph.output.append(helper.make_tensor_value_info(result, TensorProto.FLOAT, None))
        sets = [helper.make_opsetid("", 20), helper.make_opsetid("com.microsoft", 1)]
        model = helper.make_model(self._graph, opset_imports=sets, ir_version=9)
        data = file.with_name(f"{file.name}_data")
        data.unlink(missing_ok=True)  # It would be appended to.
        onnx.save(model, file, save_as_external_data=True, location=data.name, size_threshold=4096)

    def _words(self, ids: str, name: str) -> str:
        table, scales = _quantised(self._weight(name), 127)
        rows = self._op("Cast", self._op("Gather", table, ids), to=TensorProto.FLOAT)
        return self._op("Mul", rows, self._op("Gather", scales, ids))

    def _product(self, state: str, weight: Any) -> str:
        """Each token is scaled by itself: a few have values so large that a shared scale would erase the others."""
        weight, scales = _quantised(weight, _MOST_WEIGHT)
        largest = self._op("Add", self._op("ReduceMax", self._op("Abs", state), [1]), numpy.float32(1e-12))
        scaled = self._op("Div", state, largest)
        product = self._op("DynamicQuantizeMatMul", scaled, weight.T, scales[:, 0], domain="com.microsoft")
        return self._op("Mul", product, largest)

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
