"""Scores each line of a log by how much it helps to find the cause of the failure."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cache
from itertools import pairwise

from triggers.logs.signs import LIBRARY, ROUTINE, Sign, punctuation_of, sign_of, wording_of

# How the common CI systems begin a step, and what they run once the job is over.
_STEP = re.compile(r"##\[group\]Run |##\[section\]Starting: |Executing \"step_script\"|\[Pipeline\] \{ \(")
_EPILOGUE = re.compile(
    r"Post job cleanup|Cleaning up (?:orphan|project dir)|Running after.script|Uploading artifacts for"
)
_JOB = "Complete job name: "
_COMMAND = re.compile(r"\$ \S|\+ [a-z./]|> \S|#\d+ \[.*\] RUN ")
_FIGURES = re.compile(r"\d+")
_VAGUE = ("error", "trouble", "hint", "warning")
_STRONG = 6
_REACH = 14


def scores(lines: Sequence[str]) -> list[float]:
    """Takes the lines that are not blank. An empty string stands for a stretch that was not read."""
    signs = list(map(cache(sign_of), lines))
    steps = _steps(lines)
    weights = _weights(lines, signs, steps)
    novelty = _novelty(lines, signs, weights)
    own = [sign.strength * weight * new for sign, weight, new in zip(signs, weights, novelty, strict=True)]
    _discount_repeated_kinds(own, signs)
    near = [0.0] * len(lines)
    for index, sign in enumerate(signs):
        if sign.strength >= _STRONG and own[index] > 2:
            # A tool explains itself after an error, and before it exits.
            _spread(near, lines, index, 1, own[index] * (0.0 if sign.kind == "exit" else 0.75), 0.9)
            _spread(near, lines, index, -1, own[index] * 0.75, 0.92 if sign.kind == "exit" else 0.84)
    end = max((index for index, weight in enumerate(weights) if weight == 1 and lines[index]), default=len(lines) - 1)
    found = []
    for index, sign in enumerate(signs):
        ending = 3 * 0.96 ** (end - index) if index <= end else 0.0
        beside = max(near[index], ending) * novelty[index]
        if sign in (ROUTINE, LIBRARY) or (index and signs[index - 1] is LIBRARY and not sign.strength):
            beside *= 0.6 if sign is not ROUTINE and near[index] > 5 else 0.25
        found.append(max(own[index], beside) + 0.25 * min(own[index], beside))
    last = [(index, 1.0) for index in range(max(0, end - 2), end + 1)]
    for index, score in [*_headings(lines, signs, steps), *last]:
        found[index] = max(found[index], score)
    return found


def _begins_step(line: str) -> bool:
    return bool(not line or _STEP.match(line) or _EPILOGUE.match(line))


def _steps(lines: Sequence[str]) -> list[range]:
    starts = [index for index, line in enumerate(lines) if _begins_step(line)]
    edges = sorted({0, *starts, len(lines)})
    return [range(start, end) for start, end in pairwise(edges)]


def _failed(step: range, signs: Sequence[Sign]) -> bool:
    return any(signs[index].kind in ("exit", "annotation") for index in step)


def _printed_script(step: range, lines: Sequence[str]) -> range:
    """The step's script and settings, which a `##[group]` log prints before it runs them."""
    if not lines[step.start].startswith("##[group]"):
        return range(0)
    return range(step.start, next((index for index in step if lines[index] == "##[endgroup]"), step.start))


def _weights(lines: Sequence[str], signs: Sequence[Sign], steps: Sequence[range]) -> list[float]:
    """An error counts for less in a step that is known to have passed, in a script's text and in the clean-up."""
    weights = [1.0] * len(lines)
    failed = [_failed(step, signs) for step in steps]
    # GitLab and Jenkins give their verdict after the clean-up, where it says nothing about the steps before.
    marked = any(bad and lines[step.start].startswith("##[") for step, bad in zip(steps, failed, strict=True))
    for step, bad in zip(steps, failed, strict=True):
        read_to_its_end = step.stop == len(lines) or bool(lines[step.stop])
        if _EPILOGUE.match(lines[step.start]):
            weights[step.start : step.stop] = [1.0 if signs[i].kind in ("exit", "annotation") else 0.2 for i in step]
        elif marked and not bad and read_to_its_end:
            weights[step.start : step.stop] = [0.4] * len(step)
        for index in _printed_script(step, lines):
            weights[index] *= 0.3
    return weights


def _novelty(lines: Sequence[str], signs: Sequence[Sign], weights: Sequence[float]) -> list[float]:
    """Less for each line that repeats another's form, and far less for one that repeats all but its figures."""
    shapes = [(weight, _FIGURES.sub("", line).strip()) for line, weight in zip(lines, weights, strict=True)]
    totals = Counter(shapes)
    seen: Counter[tuple[str, float, str | bytes]] = Counter()
    found = []
    for line, sign, (weight, shape) in zip(lines, signs, shapes, strict=True):
        costs: dict[tuple[str, float, str | bytes], float] = {("shape", weight, shape): 0.5}
        if sign.strength:
            costs["wording", weight, wording_of(line)] = 0.02 if sign.kind in ("failed test", "frame") else 0.1
        if sign.kind in _VAGUE:
            costs["punctuation", weight, punctuation_of(line.encode())] = 0.1
        # A line that a log repeats very often is noise, even the first time.
        background = 0.6 if totals[weight, shape] > 20 else 1.0
        found.append(background / (1 + sum(cost * seen[key] for key, cost in costs.items())))
        seen.update(costs.keys())
    return found


def _discount_repeated_kinds(own: list[float], signs: Sequence[Sign]) -> None:
    """Of many failures of one kind, the first few and the last say the most."""
    kinds: dict[str, list[int]] = {}
    for index, sign in enumerate(signs):
        if own[index] > 0.5 * sign.strength > 0:
            kinds.setdefault(sign.kind, []).append(index)
    for indexes in kinds.values():
        for place, index in enumerate(indexes):
            own[index] *= 0.6 + 0.4 * 0.9 ** min(place, 2 * (len(indexes) - 1 - place) + 1)


def _spread(near: list[float], lines: Sequence[str], index: int, direction: int, score: float, decay: float) -> None:
    for other in range(index + direction, index + direction * (_REACH + 1), direction):
        if not 0 <= other < len(lines) or _begins_step(lines[other]):
            return
        near[other] = max(near[other], score)
        score *= decay


def _headings(lines: Sequence[str], signs: Sequence[Sign], steps: Sequence[range]) -> list[tuple[int, float]]:
    """What was being run: the job, the steps that failed and how they began, and the last command before the first failure."""
    found = [(index, 8.0) for index, line in enumerate(lines) if line.startswith(_JOB)][:1]
    failed = [step for step in steps if _STEP.match(lines[step.start]) and _failed(step, signs)]
    for step in failed[:4]:
        found.append((step.start, 9.0))
        script = _printed_script(step, lines)[2:10]
        end = next((index for index in script if lines[index].startswith(("shell: ", "env:", "with:"))), script.stop)
        found += [(index, 4.0) for index in range(script.start, end)]
        output = step[len(_printed_script(step, lines)) + 1 :][:6]
        found += [(index, 2.5) for index in output if signs[index] is not ROUTINE]
    searched = failed[0] if failed else range(len(lines))
    first = max(searched, key=lambda index: signs[index].strength)
    commands = [index for index in range(searched.start, first) if _COMMAND.match(lines[index])]
    return found + [(index, 6.0) for index in commands[-1:]]
