"""The process that holds the ONNX model. It imports nothing of Spola's, which keeps it small and quick to start.

It answers one line of JSON on each connection, and ends when none is open or when it has long been idle.
"""

import contextlib
import ctypes
import hashlib
import json
import os
import socket
import sys
import threading
import time
from pathlib import Path
from typing import Any, NoReturn

_GRAPHS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")  # The first found.
_TOKENIZER, _POOLING = "tokenizer.json", "1_Pooling/config.json"
_MOST_TOKENS = 256
_LOAD_SECONDS = 900


def fetched(name: str, cache: Path) -> Path:
    """Once it is there, the hub is not asked again."""
    note = cache / f"{name.replace('/', '--')}.complete"
    if note.exists() and (known := cache / note.read_text()).joinpath(_TOKENIZER).exists():
        return known

    from huggingface_hub import hf_hub_download, model_info

    cache.mkdir(parents=True, exist_ok=True)
    info = model_info(name, timeout=20)
    files = {file.rfilename for file in info.siblings or []}
    graph = next((graph for graph in _GRAPHS if graph in files), None)
    if graph is None or _TOKENIZER not in files:
        raise ValueError(f"it needs {_TOKENIZER} and one of {', '.join(_GRAPHS)}")
    for file in [*files & {graph, f"{graph}_data", _POOLING}, _TOKENIZER]:
        folder = Path(hf_hub_download(name, file, revision=info.sha, cache_dir=cache)).parent
    note.write_text(str(folder.relative_to(cache)))
    return folder


class Model:
    def __init__(self, folder: Path) -> None:
        graph = next((folder / name for name in _GRAPHS if (folder / name).is_file()), None)
        if graph is None or not (folder / _TOKENIZER).is_file():
            raise ValueError(f"the folder needs {_TOKENIZER} and one of {', '.join(_GRAPHS)}")

        import onnxruntime  # type: ignore[import-untyped]
        from tokenizers import Tokenizer, Truncation

        tokenizer = Tokenizer.from_file(folder / _TOKENIZER)
        tokenizer.padding, tokenizer.truncation = None, Truncation(max_length=_MOST_TOKENS)
        self._tokenizer = tokenizer.compile()
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.enable_cpu_mem_arena = 1, False
        self._session = onnxruntime.InferenceSession(str(graph), options, providers=["CPUExecutionProvider"])
        self._inputs = [wanted.name for wanted in self._session.get_inputs()]
        outputs = [given.name for given in self._session.get_outputs()]
        self._output = "sentence_embedding" if "sentence_embedding" in outputs else outputs[0]
        pooling = json.loads((folder / _POOLING).read_text()) if (folder / _POOLING).exists() else {}
        self._by_first_token = bool(pooling.get("pooling_mode_cls_token"))
        # By content, since other weights may come to stand under the same name.
        self.identity = " ".join(map(_digest, [*sorted(graph.parent.glob(f"{graph.name}*")), folder / _TOKENIZER]))
        self.identity += " first" if self._by_first_token else " mean"

    def embed(self, text: str) -> Any:
        """One at a time: a quantized model's answer would depend on the rest of a batch."""
        import numpy

        ids = numpy.array([self._tokenizer.encode(text).ids], dtype="int64")
        given = {"input_ids": ids, "attention_mask": numpy.ones_like(ids), "token_type_ids": numpy.zeros_like(ids)}
        result = self._session.run([self._output], {name: given[name] for name in self._inputs})[0][0]
        return (result if result.ndim == 1 else result[0] if self._by_first_token else result.mean(axis=0)).tolist()


def _digest(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:16]


class Helper:
    def __init__(self, listener: socket.socket) -> None:
        self._listener, self._open, self._used = listener, set[socket.socket](), time.monotonic()
        self._model: Model
        self.loaded = threading.Event()

    def serve(self) -> None:
        while True:
            connection, _ = self._listener.accept()
            self._open.add(connection)
            threading.Thread(target=self._attend, args=(connection,), daemon=True).start()

    def hold(self, model: Model, idle_seconds: float) -> None:
        """Returns when it has been idle for that long."""
        self._model, self._used = model, time.monotonic()
        self.loaded.set()
        while (left := self._used + idle_seconds - time.monotonic()) > 0:
            time.sleep(left)

    def _attend(self, connection: socket.socket) -> None:
        with connection, contextlib.suppress(OSError, ValueError), connection.makefile("rb") as stream:
            request = json.loads(stream.readline())
            threading.Thread(target=self._answer, args=(connection, request), daemon=True).start()
            stream.read()
        self._open.remove(connection)
        if not self._open:
            os._exit(0)

    def _answer(self, connection: socket.socket, request: dict[str, Any]) -> None:
        answer: dict[str, Any] = {"loading": True}
        if self.loaded.wait(request["patience"]):
            self._used = time.monotonic()
            try:
                answer = {"model": self._model.identity, "rows": list(map(self._model.embed, request["texts"]))}
            except Exception as error:  # noqa: BLE001 - told to the caller
                answer = {"error": _brief(error)}
        with contextlib.suppress(OSError):
            connection.sendall(json.dumps(answer).encode() + b"\n")


def _brief(error: Exception) -> str:
    return " ".join(str(error).split())[:300] or type(error).__name__


def main(listener: str, source: str, name: str, cache: str, failure: str, idle_seconds: str) -> None:
    def give_up(why: str) -> NoReturn:
        Path(failure).write_text(why)
        os._exit(1)

    helper = Helper(socket.socket(fileno=int(listener)))
    threading.Thread(target=helper.serve, daemon=True).start()
    threading.Thread(target=lambda: helper.loaded.wait(_LOAD_SECONDS) or give_up("it took too long")).start()
    try:
        model = Model(Path(name) if source == "folder" else fetched(name, Path(cache)))
    except Exception as error:  # noqa: BLE001 - the edge of the process
        give_up(_brief(error))
    with contextlib.suppress(AttributeError):  # glibc would keep what loading has freed.
        ctypes.CDLL(None).malloc_trim(0)
    helper.hold(model, float(idle_seconds))
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
