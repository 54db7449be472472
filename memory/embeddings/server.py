"""The process that holds a local embedding model, so that the processes of the daemon and of its runs need not.

It is run as a script, and imports nothing of Spola's. It answers one line of JSON on each connection.
"""

import contextlib
import fcntl
import hashlib
import json
import os
import socket
import sys
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

_GRAPHS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")  # The smallest first.
_TOKENIZER = ("tokenizer.json", "tokenizer_config.json")
_POOLING = "1_Pooling/config.json"
_UNRELATED = Path(__file__).with_name("unrelated.txt")  # Sentences that have nothing to do with each other.
_BIASED = 0.5  # A cosine that unrelated texts reach only if all of a model's vectors lean one way.


def graph_in(folder: Path) -> str | None:
    """The folder's ONNX file. None unless the folder holds a whole model."""
    if not all((folder / name).is_file() for name in _TOKENIZER):
        return None
    return next((name for name in _GRAPHS if (folder / name).is_file()), None)


def download(name: str, folder: Path) -> None:
    """The tokenizer comes last, so that an interrupted download does not pass for a whole model."""
    from huggingface_hub import hf_hub_download, model_info

    info = model_info(name, timeout=20)
    offered = {file.rfilename for file in info.siblings or []}
    graph = next((graph for graph in _GRAPHS if graph in offered), None)
    for file in (graph, f"{graph}_data", _POOLING, *_TOKENIZER):
        if file and file in offered:
            hf_hub_download(name, file, revision=info.sha, local_dir=folder)


class Model:
    def __init__(self, folder: Path) -> None:
        graph = graph_in(folder)
        if graph is None:
            raise ValueError(f"it needs {', '.join(_TOKENIZER)} and one of {', '.join(_GRAPHS)}")

        from fastembed import TextEmbedding
        from fastembed.common.model_description import ModelSource, PoolingType

        settings = json.loads((folder / _POOLING).read_bytes()) if (folder / _POOLING).exists() else {}
        pooling = PoolingType.CLS if settings.get("pooling_mode_cls_token") else PoolingType.MEAN
        # With `specific_model_path`, fastembed uses neither the source nor the number of dimensions.
        TextEmbedding.add_custom_model("local", pooling, True, ModelSource(hf="local"), dim=0, model_file=graph)
        self._model = TextEmbedding(
            "local", str(folder), threads=1, specific_model_path=str(folder), enable_cpu_mem_arena=False
        )
        # Other weights may come to have the same name, so the content identifies the model.
        files = [*sorted(folder.glob(f"{graph}*")), folder / _TOKENIZER[0], _UNRELATED]
        self.identity = " ".join([*map(_digest, files), pooling.value])
        self._bias = self._measure_bias()

    def embed(self, texts: Sequence[str]) -> list[list[float]]:
        return [(vector - self._bias).tolist() for vector in self._vectors(texts)]

    def _measure_bias(self) -> Any:
        """The part that all its vectors share. Without it, unrelated texts score near 0 in any model."""
        sentences = _UNRELATED.read_text(encoding="utf-8").splitlines()
        first, second = self._vectors(sentences[:2])
        return sum(self._vectors(sentences)) / len(sentences) if first @ second >= _BIASED else 0

    def _vectors(self, texts: Sequence[str]) -> list[Any]:
        """One at a time, since a quantised model's vector would depend on the rest of a batch."""
        return list(self._model.embed(texts, batch_size=1))


def _digest(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:16]


def _exit_when_unused(users: Path) -> None:
    """Each client holds a shared lock on the file, so this process cannot outlive them, however they end."""
    fcntl.flock(users.open(), fcntl.LOCK_EX)
    os._exit(0)


def main(descriptor: str, idle_seconds: str, users: str, failure: str, folder: str, name_on_hub: str) -> None:
    listener = socket.socket(fileno=int(descriptor))
    listener.settimeout(float(idle_seconds))
    threading.Thread(target=_exit_when_unused, args=(Path(users),), daemon=True).start()
    try:
        if name_on_hub:
            download(name_on_hub, Path(folder))
        model = Model(Path(folder))
    except Exception as error:
        Path(failure).write_text(" ".join(str(error).split())[:300] or type(error).__name__)
        raise
    with contextlib.suppress(TimeoutError):  # The listener has been idle.
        while True:
            connection, _ = listener.accept()
            # A client may leave at any point.
            with contextlib.suppress(OSError, json.JSONDecodeError), connection, connection.makefile("rb") as stream:
                connection.settimeout(5)
                rows = model.embed(json.loads(stream.readline()))
                connection.sendall(json.dumps([model.identity, rows]).encode() + b"\n")
    os._exit(0)  # At once: a client that connects during the interpreter's shutdown would get no answer.


if __name__ == "__main__":
    main(*sys.argv[1:])
