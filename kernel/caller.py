"""The one way to call a model: reserve, call, retry what is brief, record."""

import threading
import time
from concurrent.futures import Future
from dataclasses import dataclass, replace

import structlog

from config.models import ModelChoice
from config.settings import Budget
from kernel import budget
from kernel.context import bound_to, size_of_prompt
from kernel.models.adapters import adapter_for
from kernel.models.base import ModelError, Prompt, prefix_of
from kernel.prices import pricing_for
from store import spend
from store.database import Database
from store.entries import Reply
from store.spend import Usage

log = structlog.get_logger()

# Waits between tries. Anything longer is sat out by parking the session, which holds no process.
_PAUSES = (0.5, 1.5)
_LONGEST_PAUSE = 3


class Halted(Exception):
    """The run was told to stop where it is."""


@dataclass(frozen=True)
class Payer:
    database: Database
    workspace: str
    session_id: str | None = None
    task: str | None = None


class Caller:
    """Holds an unused client until its first call, so it can be built before a fork."""

    def __init__(self, choice: ModelChoice, limits: Budget) -> None:
        self.choice = choice
        self._limits = limits
        self._model = adapter_for(choice)
        self._price = pricing_for(choice)

    def call(self, prompt: Prompt, payer: Payer, halt: threading.Event) -> Reply:
        """Raises ModelError, OverBudget or Halted."""
        prefix = prefix_of(self.choice, prompt)
        prompt = replace(prompt, messages=bound_to(prefix, prompt.messages))
        pauses = iter(_PAUSES)
        while True:
            try:
                return replace(self._until_halted(prompt, payer, halt), prefix=prefix)
            except ModelError as error:
                log.warning("model call failed", model=self.choice.name, error=error)
                pause = next(pauses, None)
                if error.kind != "busy" or pause is None or error.retry_after > _LONGEST_PAUSE:
                    raise
                if halt.wait(max(pause, error.retry_after)):
                    raise Halted from None

    def _until_halted(self, prompt: Prompt, payer: Payer, halt: threading.Event) -> Reply:
        """A call cannot be cancelled, so it runs aside. If abandoned, it still records what it cost."""
        answer: Future[Reply] = Future()

        def work() -> None:
            try:
                answer.set_result(self._metered(prompt, payer))
            except Exception as error:  # noqa: BLE001 - raised again in the thread that waits
                answer.set_exception(error)

        thread = threading.Thread(target=work, daemon=True, name="model call")
        thread.start()
        while thread.is_alive():
            thread.join(0.1)
            if halt.is_set():
                raise Halted
        return answer.result()

    def _metered(self, prompt: Prompt, payer: Payer) -> Reply:
        size = size_of_prompt(prompt)
        most = Usage(input_tokens=size, cache_write_tokens=size, output_tokens=self.choice.max_output)
        with payer.database.tx(payer.workspace) as tx:
            held = budget.reserve(tx, self._limits, payer.task, self._cost(most), size + most.output_tokens)
        began, usage = time.monotonic(), None
        try:
            reply, usage = self._model.complete(prompt)
        except (KeyError, IndexError, TypeError, ValueError, AttributeError) as error:
            problem = f"the answer is not in the {self.choice.api} format ({error!r}); check api and base_url"
            raise ModelError("busy", problem) from error
        else:
            if usage == Usage():
                usage = Usage(input_tokens=size, output_tokens=len(str(reply.native)) // 4)
            return replace(reply, tokens=usage.input_tokens + usage.output_tokens)
        finally:
            used = usage or Usage()
            with payer.database.tx(payer.workspace) as tx:
                budget.settle(tx, held, self._cost(used), used.input_tokens + used.output_tokens)
                if usage:
                    seconds = time.monotonic() - began
                    spend.record_call(
                        tx, payer.session_id, self.choice.role, self.choice.name, usage, self._cost(usage), seconds
                    )

    def _cost(self, usage: Usage) -> float | None:
        return self._price(usage) if self._price else None
