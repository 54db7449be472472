"""Where a Trigger goes, and why."""

from dataclasses import dataclass
from typing import Literal

from router.commands import Command


@dataclass(frozen=True)
class Route:
    to: Literal[
        "nowhere", "refusal", "erasure", "later", "announcement", "hand-over", "command", "workers", "triage", "router"
    ]
    reason: str
    workers: tuple[str, ...] = ()
    command: Command | None = None
    remark: str = ""  # For the Workers.
    awaited: bool = False  # The Router had asked its author a question.
    watched: bool = False  # It is dropped by a setting, so a replay under other settings may judge it again.
