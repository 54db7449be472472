"""What an integration adds to `spola init` and `spola doctor`.

An answer is named after its flag (`--repo`), or, if it is a secret, after its environment variable.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol

from pydantic import TypeAdapter, ValidationError

Question = Callable[[str], str]  # Given what Enter should mean.
Reading = Callable[[str], str]  # Tidies an answer, or raises a ValueError that says what is wrong with it.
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


class Terminal(Protocol):
    def tell(self, text: str, style: str = "") -> None: ...
    def link(self, url: str) -> None: ...
    def ask(self, question: str, default: str = "") -> str: ...
    def ask_secret(self, question: str, default: str = "") -> str: ...
    def choose(self, question: str, choices: Mapping[str, str], default: str = "") -> str: ...
    def line_within(self, seconds: float) -> str | None: ...


class Interview(Protocol):
    interactive: bool
    terminal: Terminal

    def known(self, name: str) -> str | None: ...
    def answer(self, name: str, question: Question | None, default: str = "", read: Reading = str) -> str: ...
    def learn(self, answers: dict[str, str]) -> None: ...
    def until_sound(self, gather: Callable[[], Sequence[Check]], names: Callable[[], Sequence[str]]) -> None: ...


class Step(Protocol):
    TEMPLATE: Path  # Its table of the settings file, in Jinja.

    def lacks(self, interview: Interview) -> list[str]:
        """What must still be given, where there is no terminal to ask on."""

    def settle(self, interview: Interview) -> None:
        """Takes its answers, and checks them."""

    def first_use(self, answers: Mapping[str, str]) -> tuple[list[str], str] | None:
        """What is left to do by hand, and where to mention Spola then. None if the step was left out."""


def as_type(kind: Any, wanted: str | None = None) -> Reading:
    """Holds an answer to the type that the settings will hold it to."""

    def read(answer: str) -> str:
        if re.match(r"https?://[^/]*:[^/]*@", answer):
            raise ValueError("holds a password, which would stand in the settings; leave it out of the address")
        try:
            TypeAdapter(kind).validate_python(answer)
        except ValidationError as error:
            raise ValueError(wanted or error.errors()[0]["msg"].removeprefix("Value error, ")) from None
        return answer

    return read


def as_token(answer: str) -> str:
    token = answer.strip().strip("\"'")
    if not token:
        raise ValueError("is empty")
    if not (token.isascii() and token.isprintable()) or " " in token:
        raise ValueError("holds a space or an unusual character; copy it again")
    return token
