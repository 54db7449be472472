"""The question to the Watchdog's model, and its answer. It needs no store, so the benchmark can use it."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated

from config.tables.values import Folded
from kernel.models.base import Prompt, prompt_file
from kernel.spill import clip
from kernel.tools import Parameters, ToolError, parse, spec_of
from store.tasks.entries import Note, Reply
from store.tasks.patrols import Action, Verdict
from watchdog import signals
from watchdog.history import WorkerStatus
from watchdog.moves import Move, brief, given_to

_MOVES = 20


class Answer(Parameters):
    """Say whether the Worker is advancing, and what to do if it is not."""

    action: Annotated[Action, Folded]
    reason: str = "It gave no reason."


def question(goal: str, messages: Sequence[str], status: WorkerStatus, room: int, cache_key: str) -> Prompt:
    """`room` is in characters."""
    moves = status.history.after(status.history.rebuilt_at)[-_MOVES:]
    share = min(room // 2 // _MOVES, 800)
    running = [f"Running now: {call.name} {brief(given_to(call), 200)}" for call in status.history.open_calls[:1]]
    sections = {
        "goal": clip(goal, min(room // 5, 6000)),
        "later_messages": clip("\n".join(clip(text, 600) for text in messages), room // 10),
        "facts": "\n".join(_facts(status)),
        "steps": "\n\n".join([*(_shown(move, share) for move in moves), *running]),
    }
    text = "\n\n".join(f"<{tag}>\n{body.replace('</', '‹/')}\n</{tag}>" for tag, body in sections.items() if body)
    return Prompt(prompt_file(__file__, "judge.md"), [spec_of("verdict", Answer)], [Note(text)], cache_key)


def _facts(status: WorkerStatus) -> list[str]:
    counters = status.counters
    facts = [f"It has used {counters.steps} of its {status.step_limit} steps and {status.spent:.0%} of its budget."]
    if status.should_write:
        facts.append(f"Steps since a file last changed: {counters.unchanged_steps}.")
    if counters.crashes or counters.delays:
        facts.append(f"Failed resumes in a row: {counters.crashes}. API outages in a row: {counters.delays}.")
    if signal := signals.in_moves(status.history.after(status.history.rebuilt_at)):
        facts.append(signal.text)
    return [*facts, *(f"Earlier remedy, {remedy.action}: {brief(remedy.reason, 200)}" for remedy in status.remedies)]


def _shown(move: Move, share: int) -> str:
    said = f"Worker: {brief(move.said, share // 4)}\n" if move.said.strip() else ""
    return (
        f"{said}{move.tool} {clip(move.given, share // 4)}\nAfter {move.seconds:.0f} s: {clip(move.result, share // 2)}"
    )


def verdict_in(reply: Reply, judged: int) -> Verdict | None:
    """The first valid verdict, if there is one."""
    for call in reply.calls:
        if call.name == "verdict" and reply.ending == "complete":
            with suppress(ToolError):
                answer = parse(call.name, Answer, call.arguments)
                return Verdict("model", answer.action, brief(answer.reason, 600), judged)
    return None
