"""An agent, as its folder describes it."""

from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from config.settings import ModelRole

DEFAULT = "coder"


@dataclass(frozen=True)
class Agent:
    name: str
    description: str
    prompt: str
    model: ModelRole = "worker"
    tools: tuple[str, ...] | None = None  # None is every tool that needs no asking for.
    limits: dict[str, Any] = field(default_factory=dict)  # Keys of [workers]. They can only lower the settings' own.
    subscriptions: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()  # What its sandbox may reach, besides the settings' own.


@cache
def shipped() -> dict[str, Agent]:
    prompt = (Path(__file__).parent / "agents" / "coder" / "prompt.md").read_text(encoding="utf-8").strip()
    return {DEFAULT: Agent(DEFAULT, "Reads and changes a repository, runs its tests and opens a pull request.", prompt)}
