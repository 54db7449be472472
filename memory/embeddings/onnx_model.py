"""One ONNX model and its tokenizer. Its libraries are imported late, so that its process can answer while they load."""

import hashlib
import json
from pathlib import Path
from typing import Any

_GRAPHS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")  # The first found.
TOKENIZER, _POOLING = "tokenizer.json", "1_Pooling/config.json"
_ASSORTED = Path(__file__).with_name("assorted.txt")  # Sentences that have nothing to do with each other.
_CROWDED = 0.5  # A cosine that unrelated texts reach only where all of a model's vectors lean one way.


class Model:
    def __init__(self, folder: Path) -> None:
        graph = next((folder / name for name in _GRAPHS if (folder / name).is_file()), None)
        if graph is None or not (folder / TOKENIZER).is_file():
            raise ValueError(f"the folder needs {TOKENIZER} and one of {', '.join(_GRAPHS)}")

        import onnxruntime  # type: ignore[import-untyped]

        from memory.embeddings.onnx_tokens import splitter

        self._split = splitter(folder / TOKENIZER)
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.enable_cpu_mem_arena = 1, False
        options.enable_mem_pattern = False  # It would keep a plan for each length of text.
        self._session = onnxruntime.InferenceSession(str(graph), options, providers=["CPUExecutionProvider"])
        self._inputs = [wanted.name for wanted in self._session.get_inputs()]
        outputs = [given.name for given in self._session.get_outputs()]
        self._output = "sentence_embedding" if "sentence_embedding" in outputs else outputs[0]
        pooling = json.loads((folder / _POOLING).read_text()) if (folder / _POOLING).exists() else {}
        self._by_first_token = bool(pooling.get("pooling_mode_cls_token"))
        # By content, since other weights may come to stand under the same name.
        self.identity = " ".join(map(_digest, [*sorted(graph.parent.glob(f"{graph.name}*")), folder / TOKENIZER]))
        self.identity += " first" if self._by_first_token else " mean"
        self._centre = self._common_part()
        self.identity += "" if self._centre is None else f" {_digest(_ASSORTED)}"

    def embed(self, text: str, most_tokens: int | None = None) -> Any:
        vector = self._vector(text, most_tokens)
        return (vector if self._centre is None else _unit(vector - self._centre)).tolist()

    def _common_part(self) -> Any:
        """Without it unrelated texts are near 0 in any model, so one floor fits, and two models' cosines can be added."""
        first, second, *others = _ASSORTED.read_text(encoding="utf-8").splitlines()
        vectors = [self._vector(first), self._vector(second)]
        if vectors[0] @ vectors[1] < _CROWDED:
            return None
        vectors += map(self._vector, others)
        return sum(vectors) / len(vectors)

    def _vector(self, text: str, most_tokens: int | None = None) -> Any:
        """One at a time: a quantized model's answer would depend on the rest of a batch."""
        import numpy

        tokens = self._split(text)
        if most_tokens and len(tokens) > most_tokens:
            del tokens[most_tokens - 1 : -1]  # The last one closes the text.
        ids = numpy.array([tokens], dtype="int64")
        given = {"input_ids": ids, "attention_mask": numpy.ones_like(ids), "token_type_ids": numpy.zeros_like(ids)}
        result = self._session.run([self._output], {name: given[name] for name in self._inputs})[0][0]
        return _unit(result if result.ndim == 1 else result[0] if self._by_first_token else result.mean(axis=0))


def _unit(vector: Any) -> Any:
    return vector / (vector @ vector) ** 0.5


def _digest(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:16]
