"""Carries a verdict out. The Worker's session is locked throughout, so two Watchdogs cannot both do so."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import structlog

from config.settings import Settings
from kernel.spill import clip
from memory.inline import quoted
from store import workspaces
from store.database import Tx
from store.tasks import inbox, patrols, sessions
from store.tasks.patrols import Verdict
from watchdog import ladder
from watchdog.chart import Chart, chart_of
from watchdog.likeness import Gist
from watchdog.trail import Move, brief
from work.tasks import lifecycle

log = structlog.get_logger()

_TIMES = {1: "once", 2: "twice"}


def from_code(tx: Tx, worker_id: str, settings: Settings) -> None:
    """Reads the signals again under the lock, so that the remedy rests on the log as it stands."""
    if _is_at_work(tx, worker_id):
        chart = chart_of(tx, worker_id, settings)
        if verdict := ladder.by_code(chart):
            _carry_out(tx, worker_id, chart, verdict, None)


def from_model(tx: Tx, worker_id: str, settings: Settings, verdict: Verdict) -> None:
    at_work = _is_at_work(tx, worker_id)
    chart = chart_of(tx, worker_id, settings)
    void = None
    if verdict.action != "fine":
        void = ladder.objection(chart, verdict) if at_work else "it is no longer at work"
    _carry_out(tx, worker_id, chart, verdict if void else ladder.capped(chart, verdict), void)


def _is_at_work(tx: Tx, worker_id: str) -> bool:
    return sessions.lock(tx, worker_id).state in ("ready", "running") and not workspaces.is_paused(tx)


def _carry_out(tx: Tx, worker_id: str, chart: Chart, verdict: Verdict, void: str | None) -> None:
    verdict = replace(verdict, reason=tx.redact(verdict.reason))
    if not patrols.record(tx, worker_id, verdict, chart.vitals.log_end, void) or verdict.action == "fine":
        return
    log.info("a Worker is not advancing", worker=worker_id, judge=verdict.judge, action=verdict.action, void=void)
    if void:
        return
    match verdict.action:
        case "nudge":
            inbox.post(tx, worker_id, _nudge(verdict), sender=inbox.WATCHDOG)
        case "restart":
            sessions.mark_stale(tx, worker_id)
            note = _hand_over(chart, verdict, patrols.messages(tx, worker_id, 8))
            inbox.post(tx, worker_id, note, sender=inbox.WATCHDOG)
            sessions.set_state(tx, worker_id, "ready")
        case "escalate":
            lifecycle.stop(tx, worker_id, tx.redact(_account(chart, verdict)))


def _nudge(verdict: Verdict) -> str:
    return (
        f"From the Watchdog: you seem not to be advancing. {quoted(verdict.reason)}\n"
        "If that is what the task needs, go on. Otherwise find the cause and try another way, "
        "or report what blocks you."
    )


def _hand_over(chart: Chart, verdict: Verdict, messages: Sequence[str]) -> str:
    parts = [
        f"From the Watchdog: this is a hand-over note. An earlier attempt at this task was not advancing, so you start with "
        f"a fresh context. {verdict.reason}",
        "Its files and commits are still in your folder: look at them first. Its background commands have ended. "
        "Take another way, or report what blocks you.",
        _tried(chart, "It had tried:", 8),
        "\n- ".join(["It had also been told:", *(clip(text, 600) for text in messages)]) if messages else "",
    ]
    return quoted("\n\n".join(filter(None, parts)))


def _account(chart: Chart, verdict: Verdict) -> str:
    counts = {"nudged": chart.count("nudge"), "restarted": chart.count("restart")}
    given = " and ".join(f"{verb} it {_TIMES.get(count, f'{count} times')}" for verb, count in counts.items() if count)
    parts = [
        f"The Watchdog found that it was not advancing. {verdict.reason}",
        _tried(chart, "What was tried:", 4),
        (f"The Watchdog had {given}. " if given else "") + "The work so far is kept; tell me how to go on.",
    ]
    return "\n\n".join(filter(None, parts))


def _tried(chart: Chart, heading: str, limit: int) -> str:
    moves = [] if chart.vitals.stale else chart.trail.after(chart.trail.rebuilt_at)
    keys = [(gist.call, gist.told, gist.move.failed) for gist in map(Gist, moves)]
    counts = Counter(keys)
    latest = sorted(dict(zip(keys, moves, strict=True)).items(), key=lambda item: item[1].seq)[-limit:]
    return "\n- ".join([heading, *(_line(move, counts[key]) for key, move in latest)]) if latest else ""


def _line(move: Move, count: int) -> str:
    ending = f": failed with `{brief(' '.join(move.result.splitlines()[-2:]), 160)}`" if move.failed else ""
    return f"{move}, {_TIMES.get(count, f'{count} times')}{ending}"
