"""The one way to call a model, and the one layer that retries: reserve, call, fall back, record."""

import contextvars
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
from store import spend, tracing
from store.database import Database
from store.entries import Reply
from store.spend import Usage

log = structlog.get_logger()

# Waits between rounds of the chain. Anything longer is sat out by parking the session, which holds no process.
_PAUSES = (0.5, 1.5)
_LONGEST_PAUSE = 3
# How long a model that failed goes to the back of the chain.
_DISFAVOUR_SECONDS = 60


class Halted(Exception):
    """The run was told to stop where it is."""


@dataclass(frozen=True)
class Payer:
    database: Database
    workspace: str
    session_id: str | None = None
    task: str | None = None  # The root of the Worker's tree.
    trigger_id: str | None = None  # The request that the call serves.


class _Link:
    """One model of the chain, and what this process last heard from it."""

    def __init__(self, choice: ModelChoice) -> None:
        self.choice, self.model, self.price = choice, adapter_for(choice), pricing_for(choice)
        self.not_before = self.disfavoured_until = 0.0

    def cost(self, usage: Usage) -> float | None:
        return self.price(usage) if self.price else None


class Caller:
    """Holds unused clients until its first call, so it can be built before a fork."""

    def __init__(self, choice: ModelChoice, limits: Budget) -> None:
        self.choice = choice
        self._limits = limits
        self._chain = [_Link(item) for item in (choice, *choice.fallbacks)]

    def call(self, prompt: Prompt, payer: Payer, halt: threading.Event) -> Reply:
        """Raises ModelError, OverBudget or Halted."""
        pauses = iter(_PAUSES)
        while True:
            try:
                return self._round(prompt, payer, halt)
            except ModelError as error:
                pause = next(pauses, None)
                if error.kind != "busy" or pause is None or error.retry_after > _LONGEST_PAUSE:
                    raise
                if halt.wait(max(pause, error.retry_after)):
                    raise Halted from None

    def _round(self, prompt: Prompt, payer: Payer, halt: threading.Event) -> Reply:
        """Tries each model once, but none before the time that its Retry-After named."""
        errors = []
        for link in sorted(self._chain, key=lambda link: link.disfavoured_until > time.monotonic()):
            if (wait := link.not_before - time.monotonic()) > 0:
                errors.append(ModelError("busy", f"{link.choice.name} asked us to wait", wait))
                continue
            try:
                with tracing.span("model.call", None, role=link.choice.role, model=link.choice.name) as annotate:
                    reply = self._until_halted(link, prompt, payer, halt)
                    annotate(tokens=reply.tokens)
                return reply
            except ModelError as error:
                log.warning("model call failed", model=link.choice.name, error=error)
                if error.kind not in ("busy", "denied"):
                    raise
                link.not_before = time.monotonic() + error.retry_after
                link.disfavoured_until = time.monotonic() + _DISFAVOUR_SECONDS
                errors.append(error)
        raise min(errors, key=lambda error: (error.kind != "busy", error.retry_after))

    def _until_halted(self, link: _Link, prompt: Prompt, payer: Payer, halt: threading.Event) -> Reply:
        """A call cannot be cancelled, so it runs aside. If abandoned, it still records what it cost."""
        answer: Future[Reply] = Future()

        def work() -> None:
            try:
                answer.set_result(self._metered(link, prompt, payer))
            except Exception as error:  # noqa: BLE001 - raised again in the thread that waits
                answer.set_exception(error)

        thread = threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True, name="model call")
        thread.start()
        while thread.is_alive():
            thread.join(0.1)
            if halt.is_set():
                raise Halted
        return answer.result()

    def _metered(self, link: _Link, prompt: Prompt, payer: Payer) -> Reply:
        choice, size, prefix = link.choice, size_of_prompt(prompt), prefix_of(link.choice, prompt)
        with payer.database.tx(payer.workspace) as tx:
            held = budget.reserve(tx, self._limits, payer.task, link.price, size, choice.max_output)
        began, usage = time.monotonic(), None
        try:
            reply, usage = link.model.complete(
                replace(prompt, messages=bound_to(prefix, prompt.messages)), held.max_output
            )
        except (KeyError, IndexError, TypeError, ValueError, AttributeError) as error:
            problem = f"the answer is not in the {choice.api} format ({error!r}); check api and base_url"
            raise ModelError("busy", problem) from error
        else:
            if usage == Usage():
                usage = Usage(input_tokens=size, output_tokens=len(str(reply.native)) // 4)
            return replace(reply, prefix=prefix, tokens=usage.input_tokens + usage.output_tokens)
        finally:
            used = usage or Usage()
            cost, tokens = link.cost(used), used.input_tokens + used.output_tokens
            with payer.database.tx(payer.workspace) as tx:
                budget.settle(tx, self._limits, held, cost, tokens, payer.trigger_id)
                if usage:
                    seconds = time.monotonic() - began
                    spend.record_call(
                        tx, payer.session_id, payer.trigger_id, choice.role, choice.name, usage, cost, seconds
                    )
