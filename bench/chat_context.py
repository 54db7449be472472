"""How often a message that a reply answers is among the five inlined. `--fit` also derives the weights."""

import argparse
import math
import random
import re
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

from memory.chat import Cues, Said, cues, rank, wording

DATA = Path(__file__).resolve().parents[2] / "shared" / "data" / "chat"
WINDOW = 200
START = datetime(2020, 1, 1, tzinfo=UTC)
LINE = re.compile(r"\[(\d\d):(\d\d)\] +(?:<([^>]+)>|\* (\S+)) ?(.*)")

Ranker = Callable[[Said, Sequence[Said]], list[str]]


@dataclass(frozen=True)
class Reply:
    message: Said
    earlier: list[Said]
    answers: set[str]


def messages(log: Path) -> list[Said]:
    found, at = [], START
    for number, line in enumerate(log.read_text().removesuffix("\n").split("\n")):
        if match := LINE.match(line):
            # The logs give a time of day, some of them on a twelve-hour clock.
            at += timedelta(minutes=(int(match[1]) * 60 + int(match[2]) - at.hour * 60 - at.minute) % 720)
            nick = match[3] or match[4]
            found.append(Said(str(number), nick, (nick,), match[5], at))
        else:
            found.append(Said(str(number), "===", (), line, at))
    return found


def without_notices(chat: list[Said]) -> list[Said]:
    return [said for said in chat if said.author != "==="]


def evenly_spaced(chat: list[Said], seconds: int) -> list[Said]:
    return [replace(said, at=START + timedelta(seconds=seconds * number)) for number, said in enumerate(chat)]


def with_slack_mentions(chat: list[Said]) -> list[Said]:
    ids = {nick: f"U{number:06}" for number, nick in enumerate(dict.fromkeys(said.author for said in chat))}

    def mention(match: re.Match[str]) -> str:
        return f"@{ids[match[1]]}" if match[1] in ids else match[0]

    return [replace(said, author=ids[said.author], text=re.sub(r"^(\S+)[:,]", mention, said.text)) for said in chat]


FORMS: dict[str, Callable[[list[Said]], list[Said]]] = {
    "as logged": list,
    "join and leave notices dropped": without_notices,
    "one second apart": partial(evenly_spaced, seconds=1),
    "one minute apart": partial(evenly_spaced, seconds=60),
    "ids and @mentions": with_slack_mentions,
}


def replies(log: Path, form: Callable[[list[Said]], list[Said]] = list) -> list[Reply]:
    answers = defaultdict(set)
    for line in log.with_name(log.name.replace(".ascii.", ".annotation.")).read_text().splitlines():
        first, second = sorted(map(int, line.split()[:2]))
        if first != second:
            answers[str(second)].add(str(first))
    chat = form(messages(log))
    return [
        Reply(said, chat[max(0, index - WINDOW) : index], answers[said.id])
        for index, said in enumerate(chat)
        if said.id in answers
    ]


def hits(ranker: Ranker, cases: Iterable[Reply], first: int = 5) -> int:
    return sum(not case.answers.isdisjoint(ranker(case.message, case.earlier)[:first]) for case in cases)


def latest(message: Said, earlier: Sequence[Said]) -> list[str]:
    return [said.id for said in reversed(earlier)]


def fit(logs: Iterable[Path]) -> dict[str, float]:
    """A softmax over each reply's candidates, by AdaGrad, with a penalty on large weights.

    Each log is also seen with no useful times, so that order alone can stand in for them.
    """
    cases = [case for log in logs for form in (list, FORMS["one second apart"]) for case in replies(log, form)]
    tables: list[list[tuple[bool, Cues]]] = [
        [
            (said.id in case.answers, {name: value for name, value in found.items() if value})
            for said, found in cues(case.message, case.earlier)
        ]
        for case in cases
    ]
    tables = [table for table in tables if any(right for right, _ in table)]
    weights: dict[str, float] = defaultdict(float)
    squares: dict[str, float] = defaultdict(lambda: 1.0)
    order = random.Random(0)
    for _ in range(10):
        for table in order.sample(tables, len(tables)):
            odds = [math.exp(sum(weights[name] * value for name, value in found.items())) for _, found in table]
            total, right_total = sum(odds), sum(odd for odd, (right, _) in zip(odds, table, strict=True) if right)
            slope = {name: -1.0 * weight / len(tables) for name, weight in weights.items()}
            for odd, (right, found) in zip(odds, table, strict=True):
                pull = right * odd / right_total - odd / total
                for name, value in found.items():
                    slope[name] += pull * value
            for name, value in slope.items():
                squares[name] += value * value
                weights[name] += 0.4 * value / math.sqrt(squares[name])
    return {name: round(weight, 1) for name, weight in sorted(weights.items())}


def share(count: int, total: int) -> str:
    return f"{count} of {total} ({count / total:.1%})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fit", action="store_true", help="print the weights, and leave-one-file-out figures")
    fitting = parser.parse_args().fit
    logs = {log: replies(log) for log in sorted(DATA.glob("*.ascii.txt"))}
    if not logs:
        sys.exit("the public sample data is not beside this checkout, in ../shared/data/chat")
    cases = [case for found in logs.values() for case in found]
    print(f"the latest five: {share(hits(latest, cases), len(cases))}")
    print(f"ranked first: {share(hits(rank, cases, 1), len(cases))}")
    print("among the five ranked, on the files that the weights were fitted to:")
    for name, form in FORMS.items():
        changed = [case for log in logs for case in replies(log, form)]
        print(f"  {name}: {share(hits(rank, changed), len(changed))}")
    for name, cold in (("window already read", False), ("nothing cached", True)):
        started = time.process_time()
        for case in cases:
            if cold:
                wording.cache_clear()
            rank(case.message, case.earlier)
        print(f"one call, {name}: {(time.process_time() - started) / len(cases) * 1000:.2f} ms of CPU")
    if fitting:
        print("each file, with weights fitted to the others:")
        total = 0
        for log, held_out in logs.items():
            weights = fit(other for other in logs if other != log)
            count = hits(partial(rank, weights=weights), held_out)
            total += count
            print(f"  {log.name}: {share(count, len(held_out))}")
        print(f"  together: {share(total, len(cases))}\nweights fitted to all: {fit(logs)}")


if __name__ == "__main__":
    main()
