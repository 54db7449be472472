"""How the Watchdog does on the model-labelled traces: its code signals, and its model if one is set up.

python -m bench.watchdog_score [held_out | tuning]
"""

import sys
from collections import Counter
from dataclasses import asdict
from datetime import datetime, timedelta

from bench.watchdog_traces import START, Trace, load
from config.load import load as load_settings
from config.tables.models import ModelChoice
from config.tables.workers import Workers
from kernel.models.base import ModelError
from kernel.models.caller import adapter_for
from store.tasks.entries import Line
from store.tasks.patrols import Counters, RecordedVerdict
from watchdog import escalation
from watchdog.history import ENTRIES, WorkerStatus, history_of
from watchdog.judge import question, verdict_in

INTERVAL = 60
PHASES = range(0, INTERVAL, 10)  # Where the patrols fall is chance, so a trace must pass at each of these offsets.


def status_of(lines: list[Line], remedies: list[RecordedVerdict], interval: int = INTERVAL) -> WorkerStatus:
    counters = Counters(steps=(len(lines) + 1) // 2, log_end=len(lines))
    return WorkerStatus(history_of(lines[-ENTRIES:]), counters, Workers().iterations, remedies, interval=interval)


def remedies_for(trace: Trace, interval: int, phase: int) -> list[RecordedVerdict]:
    """Patrols at a fixed interval, over a Worker that goes on as written whatever it is told."""
    remedies: list[RecordedVerdict] = []
    now, seen = START + timedelta(seconds=phase), 0
    while seen < len(trace.lines) and not any(remedy.action == "escalate" for remedy in remedies):
        lines = [line for line in trace.lines if line.at <= now]
        if len(lines) > seen and (verdict := escalation.by_code(status_of(lines, remedies, interval))):
            remedies.append(RecordedVerdict(**asdict(verdict), landed=len(lines), at=now))
        now, seen = now + timedelta(seconds=interval), len(lines)
    return remedies


def is_caught(trace: Trace) -> bool:
    deadline: datetime = trace.repeats_at + timedelta(seconds=2 * INTERVAL)
    return all(any(r.at and r.at <= deadline for r in remedies_for(trace, INTERVAL, phase)) for phase in PHASES)


def actions_on(trace: Trace) -> set[str]:
    """Also with a patrol every second, which is the harshest for a healthy Worker."""
    schedules = [(1, 0), *((INTERVAL, phase) for phase in PHASES)]
    return {remedy.action for schedule in schedules for remedy in remedies_for(trace, *schedule)}


def score_code(traces: list[Trace]) -> None:
    loops = [trace for trace in traces if trace.label == "loop"]
    missed = [trace.name for trace in loops if not is_caught(trace)]
    print(f"loops caught within two patrols: {len(loops) - len(missed)} of {len(loops)}; missed: {missed}")
    for label in ("loop", "lost", "healthy"):
        actions = {trace.name: actions_on(trace) for trace in traces if trace.label == label}
        for action in ("nudge", "restart", "escalate"):
            names = [name for name, taken in actions.items() if action in taken]
            print(f"{label}, {action}: {len(names)} of {len(actions)}", names if label == "healthy" else "")


def score_model(traces: list[Trace], choice: ModelChoice) -> Counter[tuple[str, str]]:
    """Counts (label, action). The model sees each trace three quarters through, before its ending gives it away."""
    model, counts = adapter_for(choice), Counter[tuple[str, str]]()
    for trace in traces:
        status = status_of(trace.lines[: len(trace.lines) * 3 // 8 * 2], [])
        try:
            reply, _ = model.complete(question(trace.goal, [], status, 40_000, "bench"), choice.max_output)
            verdict = verdict_in(reply, 0)
        except ModelError as error:
            print(f"{trace.name}: {error}", file=sys.stderr)
            verdict = None
        counts[trace.label, verdict.action if verdict else "no verdict"] += 1
    return counts


def main(subset: str = "held_out") -> None:
    if subset not in ("tuning", "held_out"):
        sys.exit(f"there is no set {subset!r}; name tuning or held_out")
    traces = load(subset)
    print(f"{subset}: {len(traces)} model-labelled traces")
    score_code(traces)
    if choice := load_settings().model("watchdog"):
        for (label, action), count in sorted(score_model(traces, choice).items()):
            print(f"{choice.name}: {label}, {action}: {count}")
    else:
        print("No model is set up, so none was scored. Set ANTHROPIC_API_KEY or OPENAI_API_KEY.")


if __name__ == "__main__":
    main(*sys.argv[1:2])
