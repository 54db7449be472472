"""What a check says, and how checks are run so that none can hide or hold up another."""

import threading
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from config.errors import SpolaError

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
    """`remedy` is for when `run` raises a SpolaError or does not end. What it had yielded by then still counts."""

    name: str
    run: Callable[[], Iterable[Finding]]
    remedy: str
    subject: str | None = None
    workspace: str | None = None


def run_all(checks: Sequence[Check], seconds: float, tell: Callable[[str], None] = lambda _: None) -> list[Finding]:
    """Side by side. A check that outlasts `seconds` fails, and its thread is left to end with the process."""
    found: list[list[Finding]] = [[] for _ in checks]
    threads = [threading.Thread(target=_collect, args=pair, daemon=True) for pair in zip(checks, found, strict=True)]
    for thread in threads:
        thread.start()
    deadline = time.monotonic() + seconds
    while (
        busy := [index for index, thread in enumerate(threads) if thread.is_alive()]
    ) and time.monotonic() < deadline:
        tell(", ".join(dict.fromkeys(checks[index].name for index in busy)))
        threads[busy[0]].join(0.1)
    findings = []
    for index, check in enumerate(checks):
        late = [failed(check.name, f"no answer within {seconds:g} s", check.remedy)] if index in busy else []
        findings += [
            replace(item, subject=item.subject or check.subject, workspace=check.workspace)
            for item in [*found[index], *late]
        ]
    return findings


def _collect(check: Check, found: list[Finding]) -> None:
    try:
        for finding in check.run():
            found.append(finding)
    except SpolaError as error:
        found.append(failed(check.name, error, check.remedy))
    except Exception as error:  # noqa: BLE001 - the edge of a check: a server that is not what the settings say can answer anything
        found.append(failed(check.name, f"the check broke off: {type(error).__name__}: {error}", check.remedy))
