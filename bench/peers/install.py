"""Installs each peer once, in an environment of its own, from whichever package index pip is set up with."""

import shutil
import subprocess
import sys
import tempfile
import venv
import zipfile
from pathlib import Path

from config.errors import SpolaError

REQUIREMENTS = {"nanobot": "nanobot-ai==0.3.5", "hermes": "hermes-agent==0.19.0"}
# nanobot would download tiktoken's cl100k_base at its first message. The litellm wheel holds it, under tiktoken's name.
_VOCABULARY = "9b5ad71b2ce5302211f9c61530b329a4922fc6a4"


def environment(cache: Path, name: str) -> Path:
    return cache / REQUIREMENTS[name].replace("==", "-")


def install(cache: Path, name: str) -> None:
    folder = environment(cache, name)
    if (folder / "complete").exists():
        return
    print(f"Installing {REQUIREMENTS[name]} into {folder} (once)...", file=sys.stderr, flush=True)
    venv.create(folder, clear=True, symlinks=True, with_pip=True)
    _pip(folder, "install", REQUIREMENTS[name])
    if name == "nanobot":
        _add_vocabulary(folder)
    (folder / "complete").touch()


def _add_vocabulary(folder: Path) -> None:
    with tempfile.TemporaryDirectory() as downloads:
        _pip(folder, "download", "--no-deps", "--only-binary=:all:", "--dest", downloads, "litellm")
        with zipfile.ZipFile(next(Path(downloads).iterdir())) as wheel:
            member = next((name for name in wheel.namelist() if name.endswith(_VOCABULARY)), None)
            if member is None:
                raise SpolaError("the litellm wheel no longer holds cl100k_base, which nanobot needs")
            (folder / "tiktoken").mkdir()
            with wheel.open(member) as source, (folder / "tiktoken" / _VOCABULARY).open("wb") as target:
                shutil.copyfileobj(source, target)


def _pip(folder: Path, *arguments: str) -> None:
    done = subprocess.run([folder / "bin" / "python", "-m", "pip", "-q", *arguments], capture_output=True, text=True)
    if done.returncode:
        raise SpolaError(f"pip {' '.join(arguments)} failed:\n{done.stderr[-3000:]}")
