"""The checks of `spola doctor`, and what they find."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

State = Literal["ok", "skipped", "warning", "failed"]


@dataclass(frozen=True)
class Finding:
    check: str
    state: State
    detail: str
    remedy: str | None = None
    subject: str | None = None  # Which repository, model or calendar.
    workspace: str | None = None


def ok(check: str, detail: str) -> Finding:
    return Finding(check, "ok", detail)


def skipped(check: str, why: str) -> Finding:
    return Finding(check, "skipped", why)


def warning(check: str, detail: str, remedy: str) -> Finding:
    return Finding(check, "warning", detail, remedy)


def failed(check: str, detail: object, remedy: str) -> Finding:
    return Finding(check, "failed", str(detail), remedy)


@dataclass(frozen=True)
class Check:
    """`remedy` is for when `run` raises. What it had yielded by then, or by its deadline, still counts."""

    name: str
    run: Callable[[], Iterable[Finding]]
    remedy: str
    subject: str | None = None
    workspace: str | None = None
