"""Fetches a model from the hub into a folder, which appears whole or not at all.

A process of its own, given the name and the folder, so that the memory that it takes is given back. It prints why it failed.
"""

import fcntl
import json
import os
import shutil
import sys
import threading
from pathlib import Path

from huggingface_hub import hf_hub_download, model_info
from safetensors import safe_open

from memory.embeddings.onnx_bert import Bert
from memory.embeddings.onnx_modernbert import ModernBert

_QUANTISED, _PLAIN = ("onnx/model_quantized.onnx", "model_quantized.onnx"), ("onnx/model.onnx", "model.onnx")
_TOKENIZER, _POOLING, _CONFIG, _WEIGHTS = "tokenizer.json", "1_Pooling/config.json", "config.json", "model.safetensors"


def fetch(name: str, folder: Path) -> None:
    """A graph made here is preferred to a published one that is not quantised, which is four times as large."""
    info = model_info(name, timeout=20)
    files = {file.rfilename for file in info.siblings or []}

    def download(file: str) -> Path:
        return Path(hf_hub_download(name, file, revision=info.sha, local_dir=folder))

    if _TOKENIZER not in files:
        raise ValueError(f"{name} has no {_TOKENIZER}")
    graph = next((graph for graph in _QUANTISED + _PLAIN if graph in files), None)
    config = (
        json.loads(download(_CONFIG).read_text()) if graph not in _QUANTISED and {_CONFIG, _WEIGHTS} <= files else {}
    )
    wanted = {_TOKENIZER, _POOLING}
    encoder = next((kind for kind in (Bert, ModernBert) if kind.fits(config) and "auto_map" not in config), None)
    if encoder:
        with safe_open(download(_WEIGHTS), "numpy") as weights:
            encoder(config, weights).save(folder / "model_quantized.onnx")
        (folder / _WEIGHTS).unlink()
    elif graph:
        wanted |= {graph, f"{graph}_data"}
    else:
        raise ValueError(f"{name} has neither an ONNX file nor the {_WEIGHTS} of a BERT, MPNet or ModernBERT model")
    for file in wanted & files:
        download(file)


def main(name: str, folder: Path) -> None:
    threading.Thread(target=lambda: os.read(0, 1) or os._exit(1), daemon=True).start()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_name(f"{folder.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Data folders share the cache.
        if not (folder / _TOKENIZER).exists():
            fetch(name, partial := folder.with_name(f"{folder.name}.partial"))
            shutil.rmtree(folder, ignore_errors=True)
            partial.rename(folder)


if __name__ == "__main__":
    try:
        main(sys.argv[1], Path(sys.argv[2]))
    except Exception as error:  # noqa: BLE001 - the edge of the process
        print(error)
        sys.exit(1)
