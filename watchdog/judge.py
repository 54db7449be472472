"""Asks the model about Workers, on threads of its own, so that no patrol waits for it."""

import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Annotated

import structlog

from config.process.backoff import retry_delay
from config.settings import Settings
from config.tables.values import Folded
from kernel.context import BYTES_PER_TOKEN
from kernel.models.base import ModelError, Prompt, prompt_file
from kernel.models.caller import Caller, Halted, OverBudget, Payer
from kernel.spill import clip
from kernel.tools import Parameters, ToolError, parse, spec_of
from store.database import Database, StoreDown
from store.tasks import patrols, workers
from store.tasks.entries import Note, Reply
from store.tasks.patrols import Action, Verdict
from watchdog import escalation, signals
from watchdog.history import WorkerStatus, status_of
from watchdog.moves import Move, brief, given_to

log = structlog.get_logger()

_TIMEOUT_SECONDS = 60
_AT_ONCE = 4
_FAILURES_BEFORE_ALARM = 3
_SHOWN_MOVES = 20


class Judge:
    def __init__(self, database: Database, settings: Settings, caller: Caller) -> None:
        self.problem: str | None = None  # It holds no workspace's data.
        self._database, self._settings, self._caller = database, settings, caller
        self._threads = ThreadPoolExecutor(_AT_ONCE, "judge")
        self._asking: set[tuple[str, str]] = set()
        self._failures = 0

    def consider(self, workspace: str, worker_id: str) -> None:
        """Returns at once."""
        if (workspace, worker_id) not in self._asking:
            self._asking.add((workspace, worker_id))
            self._threads.submit(self._guarded, workspace, worker_id)

    def _guarded(self, workspace: str, worker_id: str) -> None:
        try:
            with suppress(StoreDown):
                self._judge(workspace, worker_id)
        except Exception:
            log.exception("a Worker could not be judged", worker=worker_id)
        finally:
            self._asking.discard((workspace, worker_id))

    def _judge(self, workspace: str, worker_id: str) -> None:
        with self._database.tx(workspace) as tx:
            status = status_of(tx, worker_id, self._settings)
            if not (escalation.is_ready_for_model(status) and worker_id in patrols.active(tx)):
                return
            upto = status.history.moves[-1].seq
            if not patrols.claim_reading(tx, worker_id, upto, _TIMEOUT_SECONDS + 5):
                return
            shown = max(upto, status.history.opened_at)
            worker, choice = workers.get(tx, worker_id), self._caller.choice
            goal = f"{worker.title}\n\n{worker.brief}" + ("" if worker.mandate.write else "\n\nThe task is read-only.")
            room = max(choice.context - choice.max_output, 2000) * BYTES_PER_TOKEN * 2 // 3
            prompt = question(goal, patrols.messages(tx, worker_id, 5), status, room, f"watchdog-{workspace}")
        payer = Payer(self._database, workspace, worker_id, worker_id, worker.trigger_id)
        verdict, pause = self._ask(prompt, payer, shown)
        with self._database.tx(workspace) as tx:
            if verdict:
                escalation.from_model(tx, worker_id, self._settings, verdict)
            patrols.end_reading(tx, worker_id, upto if verdict else 0, pause)

    def _ask(self, prompt: Prompt, payer: Payer, shown: int) -> tuple[Verdict | None, float]:
        """Also returns how long to leave this Worker alone, which holds for every Watchdog."""
        interval = self._settings.watchdog.interval
        late = threading.Event()
        timer = threading.Timer(_TIMEOUT_SECONDS, late.set)
        timer.start()
        try:
            if verdict := verdict_in(self._caller.call(prompt, payer, late), shown):
                self._failures, self.problem = 0, None
                return verdict, interval / 2
            error = ModelError("rejected", "it gave no verdict")
        except OverBudget:
            return None, interval
        except Halted:
            error = ModelError("busy", f"no answer came in {_TIMEOUT_SECONDS} s")
        except ModelError as failure:
            error = failure
        finally:
            timer.cancel()
        log.warning("the Watchdog's model gave no verdict", error=error)
        self._failures += 1
        if error.kind == "denied":
            self.problem = "The provider of the Watchdog's model refuses the key, the model's name or the account."
        elif self._failures >= _FAILURES_BEFORE_ALARM:
            self.problem = "The Watchdog's model gives no verdicts. The code signals still act."
        return None, retry_delay(self._failures, first=interval / 2, longest=interval * 8, at_least=error.retry_after)


class Answer(Parameters):
    """Say whether the Worker is advancing, and what to do if it is not."""

    action: Annotated[Action, Folded]
    reason: str = "It gave no reason."


def question(goal: str, messages: Sequence[str], status: WorkerStatus, room: int, cache_key: str) -> Prompt:
    """`room` is in characters. This needs no store, so the benchmark can use it."""
    moves = status.history.after(status.history.rebuilt_at)[-_SHOWN_MOVES:]
    share = min(room // 2 // _SHOWN_MOVES, 800)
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
    given, result = clip(move.given, share // 4), clip(move.result, share // 2)
    return f"{said}{move.tool} {given}\nAfter {move.seconds:.0f} s: {result}"


def verdict_in(reply: Reply, judged: int) -> Verdict | None:
    """The first valid verdict, if there is one."""
    for call in reply.calls:
        if call.name == "verdict" and reply.ending == "complete":
            with suppress(ToolError):
                answer = parse(call.name, Answer, call.arguments)
                return Verdict("model", answer.action, brief(answer.reason, 600), judged)
    return None
