"""Prompts are files beside the code that uses them."""

from functools import cache
from pathlib import Path


@cache
def prompt_file(module_file: str, name: str) -> str:
    return (Path(module_file).parent / name).read_text(encoding="utf-8").strip()
