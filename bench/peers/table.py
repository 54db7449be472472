"""The figures, their targets, and the Markdown table."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bench.peers.rows import Sample


@dataclass(frozen=True)
class Figure:
    title: str
    digits: int = 0
    ratio: float | None = None  # The most, against the best peer.


FIGURES = {
    "first": Figure("Message in to first model request, ms", 1, ratio=0.6),
    "first_worker": Figure("– to the first request that can use tools (Spola: the Worker's), ms", 1),
    "step_read": Figure("One tool step, file read, ms", 1, ratio=1),
    "step_shell": Figure("One tool step, shell, ms", 1, ratio=1),
    "step_shell_thinking": Figure("– shell, when the model takes 0.2 s and not 0, ms", 1),
    "step_opening": Figure("– a task's first step (Spola: with its clone and sandbox), ms", 1),
    "many_shown": Figure("20 tasks at once: until the chats show every outcome, s", 2, ratio=1),
    "many_wall": Figure("– until the model's last answer, s", 2),
    "many": Figure("– the part of that which is not model calls, s", 2),
    "question": Figure("A question during a 20 s tool: above the model's latency, ms"),
    "bytes": Figure("Bytes in the first request (Spola: the larger)"),
    "bytes_router": Figure("– the Router's"),
    "bytes_worker": Figure("– the Worker's"),
    "resume": Figure("SIGKILL of everything to the task running again, s", 2),
}


def markdown(samples: Mapping[str, Sequence[Sample]]) -> str:
    """`samples` are by product. A cell is the median over all rounds."""
    lines = [["", *samples, "Ratio", "Target", "Holds"], ["---"] * (len(samples) + 4)]
    for key, figure in FIGURES.items():
        found = {name: [sample for sample in theirs if sample.figure == key] for name, theirs in samples.items()}
        if any(found.values()):
            lines.append(
                [figure.title, *(_cell(figure, theirs) for theirs in found.values()), *_verdict(figure, found)]
            )
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def median_of(samples: Sequence[Sample]) -> float | None:
    values = [sample.value for sample in samples if sample.value is not None]
    return statistics.median(values) if values else None


def _cell(figure: Figure, samples: Sequence[Sample]) -> str:
    median, short = median_of(samples), [sample.shortfall for sample in samples if sample.shortfall]
    parts = [] if median is None else [f"{median:,.{figure.digits}f}"]
    if short:
        parts.append(short[0] if len(short) == len(samples) else f"{short[0]} in {len(short)} of {len(samples)}")
    return "; ".join(parts)


def best_peer(found: Mapping[str, Sequence[Sample]]) -> float | None:
    """A peer counts with the rounds in which it did the thing."""
    done = [[sample for sample in theirs if not sample.shortfall] for name, theirs in found.items() if name != "spola"]
    return min((median for median in map(median_of, done) if median), default=None)


def _verdict(figure: Figure, found: Mapping[str, Sequence[Sample]]) -> list[str]:
    """Spola must do the thing in every round."""
    ours, best = found.get("spola", ()), best_peer(found)
    value = median_of(ours)
    ratio = value / best if value is not None and best else None
    shown = "" if ratio is None else f"{ratio:.2f}x"
    if not figure.ratio:
        return [shown, "", ""]
    if any(sample.shortfall for sample in ours):
        holds = "no"
    else:
        holds = "not compared" if ratio is None else "yes" if ratio <= figure.ratio else "no"
    return [shown, f"{figure.ratio:g}x", holds]
