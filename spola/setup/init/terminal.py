"""Questions on a terminal. Ctrl-C and Ctrl-D pass through, as KeyboardInterrupt and EOFError."""

import getpass
import select
import sys
from collections.abc import Mapping

from spola.cli import output


def heading(text: str) -> None:
    output.say(f"\n{text}", "bold")


def tell(text: str, style: str = "") -> None:
    output.hanging("  ", text, style)


def link(url: str) -> None:
    output.say(f"\n{url}\n", "cyan")


def ask(question: str, default: str = "") -> str:
    return input(f"  {question}{f' [{output.plain(default)}]' if default else ''}: ").strip() or default


def ask_secret(question: str, default: str = "") -> str:
    hint = "hidden; Enter keeps the last one" if default else "hidden"
    return getpass.getpass(f"  {question} ({hint}): ").strip() or default


def choose(question: str, choices: Mapping[str, str], default: str = "") -> str:
    """By its number or its name. Enter takes `default`, or else the first."""
    names = list(choices)
    width = max(map(len, names))
    tell(question)
    for number, name in enumerate(names, 1):
        output.hanging(f"    {number}  {name:<{width}}  ", choices[name])
    numbered = {str(number): name for number, name in enumerate(names, 1)}
    while True:
        answer = ask("Choose", default if default in choices else names[0]).lower()
        begun = [name for name in names if name.startswith(answer)]
        if chosen := numbered.get(answer) or (answer in choices and answer) or (len(begun) == 1 and begun[0]):
            return chosen
        tell(f"Type a number from 1 to {len(names)}, or a name.", "yellow")


def line_within(seconds: float) -> str | None:
    """What was typed, if Enter is pressed in that time."""
    return input().strip() if select.select([sys.stdin], [], [], seconds)[0] else None
