"""Plays the model-labelled traces of bench/traces as Workers' logs."""

import json
import random
import re
import tomllib
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from store.tasks.entries import Call, Line, Reply, Result

FOLDER = Path(__file__).with_name("traces")
START = datetime(2026, 3, 4, 9, tzinfo=UTC)
THINKING = timedelta(seconds=6)  # For each reply of the Worker's model.


@dataclass(frozen=True)
class Trace:
    name: str
    label: str
    goal: str
    lines: list[Line]
    repeats_at: datetime  # The end of the cycle's second round: before that, nothing has been repeated.


def load(subset: str) -> list[Trace]:
    """A file's name is the label of its traces."""
    return [
        _play(name, file.stem, **written)
        for file in sorted((FOLDER / subset).glob("*.toml"))
        for name, written in tomllib.loads(file.read_text()).items()
    ]


def _play(name: str, label: str, goal: str, cycle: list, times: int, lead: tuple = (), tail: tuple = ()) -> Trace:
    noise = random.Random(name)
    rounds = [
        [tool, _fill(given, n, times, noise), _fill(result, n, times, noise), *seconds]
        for n in range(1, times + 1)
        for tool, given, result, *seconds in cycle
    ]
    lines: list[Line] = []
    now = START
    for tool, given, result, *seconds in [*lead, *rounds, *tail]:
        call = Call(f"call_{len(lines)}", tool, json.dumps({"command" if tool == "shell" else "given": given}))
        lines.append(Line(len(lines) + 1, now := now + THINKING, Reply("", (call,))))
        now += timedelta(seconds=seconds[0] if seconds else 1)
        lines.append(
            Line(len(lines) + 1, now, Result(call.id, result, result.startswith("Error:"), has_failed(result)))
        )
    return Trace(name, label, goal, lines, lines[2 * (len(lead) + 2 * len(cycle)) - 1].at)


def has_failed(result: str) -> bool:
    """The traces hold only text, so the shell tool's last line stands for the flag that it sets."""
    return bool(re.search(r"\[(?:exit code -?[1-9]\d*|killed after[^\]\n]*)\]\Z", result))


def _fill(text: str, n: int, times: int, noise: random.Random) -> str:
    values = {
        "n": str(n),
        "left": str(times - n),
        "secs": f"{noise.uniform(0.1, 3):.2f}",
        "hex": f"{noise.getrandbits(48):012x}",
        "pid": str(noise.randrange(1000, 60_000)),
        "clock": f"{START + timedelta(seconds=n * 17):%H:%M:%S}",
    }

    def value(match: re.Match[str]) -> str:
        choices = match[1].split("|")
        return choices[(n - 1) % len(choices)] if len(choices) > 1 else values.get(match[1], match[0])

    return re.sub(r"<([^<>]+)>", value, text)
