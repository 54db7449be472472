"""The model, served on loopback by conda-forge's ollama. Both are downloaded once, into Spola's cache."""

import contextlib
import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

import httpx
import psutil
from huggingface_hub import snapshot_download

from config.process import paths
from config.process.programs import installed
from tests.ports import free_port
from tests.world import until

WEIGHTS = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
NAME, CONTEXT = "smollm2", 8192
_FILES = ["config.json", "generation_config.json", "model.safetensors", "tokenizer*.json", "special_tokens_map.json"]


@contextlib.contextmanager
def serving(niceness: int, threads: int) -> Iterator[str]:
    """Yields the server's address."""
    program = installed("ollama", ["ollama 0.24.* cpu*"]) / "bin" / "ollama"
    folder = paths.cache_folder() / "real-model"
    folder.mkdir(exist_ok=True)
    url = f"http://127.0.0.1:{free_port()}"
    env = {
        "PATH": os.defpath,
        "HOME": str(folder),
        "OLLAMA_HOST": url,
        "OLLAMA_NO_CLOUD": "1",
        "OLLAMA_KEEP_ALIVE": "-1",
        "OLLAMA_LOAD_TIMEOUT": "30m",
        "OLLAMA_CONTEXT_LENGTH": str(CONTEXT),
    }
    log = folder / "server.log"
    with log.open("w") as output:
        server = subprocess.Popen(
            ["nice", "-n", str(niceness), program, "serve"], env=env, stdout=output, stderr=output
        )

    def answers() -> bool:
        if server.poll() is not None:
            raise SystemExit(f"ollama ended at its start; see {log}")
        with contextlib.suppress(httpx.TransportError):
            return httpx.get(url, trust_env=False).is_success
        return False

    try:
        until(answers, 600)
        _create(program, folder, env, threads)
        yield url
    finally:
        _end(server.pid)


def _create(program: Path, folder: Path, env: dict[str, str], threads: int) -> None:
    """The weights are imported once. The template is laid over them each time, so that an edit to it counts."""

    def create(name: str, recipe: str, *options: str) -> None:
        (folder / "Modelfile").write_text(recipe)
        done = subprocess.run([program, "create", name, *options], cwd=folder, env=env, capture_output=True, text=True)
        if done.returncode:
            raise SystemExit(f"ollama could not create {name}: {done.stderr[-300:]}")

    if subprocess.run([program, "show", "weights"], env=env, capture_output=True).returncode:
        print(f"Downloading and importing {WEIGHTS} (3.4 GB, once)...", flush=True)
        download = folder / "download"  # Plain files: ollama refuses the links in the hub's own cache.
        snapshot_download(WEIGHTS, allow_patterns=_FILES, local_dir=download)
        create("weights", f"FROM {download}", "--quantize", "q8_0")
        shutil.rmtree(download)
    # The model's own template has no place for tools. This one has the form that its makers trained it on.
    template = Path(__file__).with_name("chat.tmpl").read_text()
    create(NAME, f'FROM weights\nTEMPLATE """{template}"""\nPARAMETER stop <|im_end|>\nPARAMETER num_thread {threads}')


def _end(pid: int) -> None:
    """The server, and the runner that it started."""
    with contextlib.suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        root.suspend()
        processes = [*root.children(recursive=True), root]
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs(processes, 30)
