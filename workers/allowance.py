"""What a Worker may use up before a person must say "continue", and the warning that comes before the end."""

import time

from config.settings import Budget
from config.tables.workers import Workers
from store.database import Tx
from store.tasks import sessions
from store.tasks.workers import Worker
from work.budget import TOKEN_CAPS

_WARN_AT = 0.8


class LimitReached(Exception):
    """Its text is for the requester."""


class Allowance:
    def __init__(self, worker: Worker, limits: Workers, budget: Budget) -> None:
        self._id, self._root, self._limits, self._budget = worker.id, worker.root, limits, budget
        self._counted = time.monotonic()
        self._warned: set[str] = set()

    def take_step(self, tx: Tx, tree: tuple[str, float]) -> list[str]:
        """Counts a step and the time since the last. Returns warnings for the model, or raises LimitReached.

        `tree` is the size limit that the tree is nearest to, and the share of it in use.
        """
        elapsed, self._counted = time.monotonic() - self._counted, time.monotonic()
        steps, seconds, dollars, tokens = sessions.count_step(tx, self._id, elapsed, f"task:{self._root}")
        spent = max(dollars / (self._budget.task or 1), tokens / TOKEN_CAPS["task"])
        if steps > self._limits.iterations:
            raise LimitReached(f"I used all {self._limits.iterations} steps that a task gets (workers.iterations).")
        if seconds > self._limits.time:
            raise LimitReached(f"I used all {self._limits.time / 60:g} minutes that a task gets (workers.time).")
        if tree[1] > 1:
            raise LimitReached(f"My files have grown past their limit (workers.{tree[0]}).")
        used = {
            "Your files are near their size limit; remove what is not needed.": ("tree", tree[1]),
            f"You have {self._limits.iterations - steps} steps left.": ("steps", steps / self._limits.iterations),
            f"You have {(self._limits.time - seconds) / 60:.0f} minutes left.": ("time", seconds / self._limits.time),
            "You have used most of this task's budget.": ("money", spent),
        }
        near = {text: name for text, (name, share) in used.items() if share >= _WARN_AT}
        fresh = [text for text, name in near.items() if name not in self._warned]
        self._warned = set(near.values())
        return [f"{text} Wrap up: publish what is sound, and report." for text in fresh]
