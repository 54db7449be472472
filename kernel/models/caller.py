"""The one way to call a model: reserve the cost, call, settle, and retry or fall back if the call fails."""

import contextlib
import threading
import time
from collections.abc import Callable
from concurrent.futures import wait
from dataclasses import dataclass, replace
from typing import Protocol

import structlog
import tenacity

from config.process import background, tracing
from config.tables.models import ModelChoice
from kernel.context import bound_to, image_keys, size_of, size_of_prompt, without_images
from kernel.models.adapters import adapter_for
from kernel.models.base import ModelError, Prompt, prefix_of, refused
from kernel.models.prices import Pricing, cost_of, pricing_for
from store.database import Database, StoreDown
from store.spend import ModelCall, Usage
from store.tasks.entries import Reply

log = structlog.get_logger()

_ROUNDS = 3
_PAUSE = tenacity.wait_exponential(multiplier=0.5, exp_base=3)
_LONGEST_PAUSE = 3  # For a longer wait the session is parked, so that it holds no process.
_DEMOTED_SECONDS = 60  # For this long, a model that failed is tried after its fallbacks.
_TEMPORARY = ("busy", "late", "garbled")  # Another try may succeed.
_OF_ONE_MODEL = (*_TEMPORARY, "denied", "unusable")  # Another model may succeed. The least serious come first.


class Halted(Exception):
    """The run was told to stop where it is."""


class OverBudget(Exception):
    def __init__(self, period: str, cap: str, remedy: str = "") -> None:
        remedy = remedy or f"raise budget.{period}"
        super().__init__(f"the {period} budget of {cap} does not cover another model call; {remedy}")
        self.period = period


@dataclass(frozen=True)
class Payer:
    """Whose budgets a call counts against."""

    database: Database
    workspace: str
    session_id: str | None = None
    task: str | None = None  # The root of the Worker's tree.
    trigger_id: str | None = None  # The request that the call serves.


@dataclass(frozen=True)
class Reservation:
    accounts: list[str]
    dollars: float
    unpriced_tokens: int
    max_output: int  # The longest reply that it covers.


class Ledger(Protocol):
    """The budgets, whose rules are in `work`."""

    def reserve(
        self, payer: Payer, price: Pricing | None, input_tokens: int, max_output: int, reported_cost: float = 0
    ) -> Reservation:
        """Charges the most that a call can cost, or raises OverBudget. `reported_cost` is that of the call before."""

    def settle(self, payer: Payer, reservation: Reservation, call: ModelCall) -> None:
        """Records the call, and replaces the reservation with its real cost."""


class _Candidate:
    """The first model or one of its fallbacks, with what this process has learned of it."""

    def __init__(self, choice: ModelChoice) -> None:
        self.choice = choice
        self.model = adapter_for(choice)
        self.price = pricing_for(choice)
        self.not_before = self.demoted_until = 0.0
        self.refused_images: dict[str, set[int]] = {}  # By the prompt's cache key.

    def complete(self, prompt: Prompt, max_output: int, hidden_images: set[int]) -> tuple[Reply, Usage]:
        prefix, messages = prefix_of(self.choice, prompt), prompt.messages
        if hidden_images:  # Reasoning is also bound to the images before it, so hiding some makes another prefix.
            prefix += f"-{len(hidden_images)}"
            messages = [without_images(message, hidden_images) for message in messages]
        reply, usage = self.model.complete(replace(prompt, messages=bound_to(prefix, messages)), max_output)
        return replace(reply, prefix=prefix), usage


class Caller:
    """Opens no connection until its first call, so it can be built before a fork."""

    def __init__(self, choice: ModelChoice, ledger: Ledger, on_refused_image: Callable[[Payer], None]) -> None:
        self.choice = choice
        self._ledger = ledger
        self._on_refused_image = on_refused_image
        self._candidates = [_Candidate(item) for item in (choice, *choice.fallbacks)]

    def call(self, prompt: Prompt, payer: Payer, halt: threading.Event) -> Reply:
        """Raises ModelError, OverBudget or Halted. A refusal is a Reply, once no fallback has answered."""

        def sleep(seconds: float) -> None:
            if halt.wait(seconds):
                raise Halted

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_may_pass_soon),
            stop=tenacity.stop_after_attempt(_ROUNDS),
            wait=_pause,
            sleep=sleep,
            reraise=True,
        )
        return retrying(self._try_each, prompt, payer, halt)

    def try_once(self, prompt: Prompt, payer: Payer) -> Reply:
        """One paid try of the first model, for a check."""
        return self._try(self._candidates[0], prompt, payer)

    def _try_each(self, prompt: Prompt, payer: Payer, halt: threading.Event) -> Reply:
        """Tries each model once, but none before the time that its Retry-After named."""
        errors = []
        refusal: Reply | None = None
        for candidate in sorted(self._candidates, key=lambda each: each.demoted_until > time.monotonic()):
            name = candidate.choice.name
            if (seconds := candidate.not_before - time.monotonic()) > 0:
                errors.append(ModelError("busy", f"{name} asked us to wait", seconds))
                continue
            try:
                reply = self._try_until_halted(candidate, prompt, payer, halt)
                if reply.ending != "refused":
                    return reply
                log.warning("a model refused", model=name, reason=reply.refusal)
                refusal = refusal or reply
            except OverBudget:
                if not refusal:
                    raise
            except ModelError as error:
                log.warning("model call failed", model=name, error=error)
                if error.kind in _OF_ONE_MODEL:
                    candidate.not_before = time.monotonic() + error.retry_after
                    candidate.demoted_until = time.monotonic() + _DEMOTED_SECONDS
                    errors.append(error)
                elif not refusal:
                    raise
        if refusal:
            return refusal
        raise min(errors, key=lambda error: (_OF_ONE_MODEL.index(error.kind), error.retry_after))

    def _try_until_halted(self, candidate: _Candidate, prompt: Prompt, payer: Payer, halt: threading.Event) -> Reply:
        """A request cannot be cancelled. If it is abandoned, its thread still records what it cost."""
        with tracing.span("model.call", None, role=candidate.choice.role, model=candidate.choice.name) as annotate:
            answer = background.start(lambda: self._try(candidate, prompt, payer))
            while not (answer.done() or halt.is_set()):
                wait([answer], timeout=0.1)
            if halt.is_set():
                raise Halted
            annotate(tokens=answer.result().tokens)
            return answer.result()

    def _try(self, candidate: _Candidate, prompt: Prompt, payer: Payer) -> Reply:
        choice, size = candidate.choice, size_of_prompt(prompt)
        costs = (message.reported_cost for message in reversed(prompt.messages) if isinstance(message, Reply))
        reservation = self._ledger.reserve(payer, candidate.price, size, choice.max_output, next(costs, 0))
        usage, began = Usage(), time.monotonic()
        try:
            reply, usage = self._complete(candidate, prompt, payer, reservation.max_output)
            if not usage.input_tokens:  # The server counted nothing, so our estimates stand in.
                written = usage.output_tokens or max(size_of(reply), len(str(reply.native)) // 4)
                usage = replace(usage, input_tokens=size, output_tokens=written)
            return replace(reply, tokens=usage.tokens, reported_cost=usage.reported_cost or 0)
        except ModelError as error:
            usage = error.billed(at_most=Usage(size, output_tokens=reservation.max_output))
            if error.kind != "refused":
                raise
            return refused(error)
        finally:
            call = ModelCall(choice.role, choice.name, usage, cost_of(usage, candidate.price), time.monotonic() - began)
            self._ledger.settle(payer, reservation, call)

    def _complete(self, candidate: _Candidate, prompt: Prompt, payer: Payer, max_output: int) -> tuple[Reply, Usage]:
        """A model that refuses the prompt's images is asked again without them."""
        shown = image_keys(prompt.messages)
        known = candidate.refused_images.get(prompt.cache_key, set())
        try:
            return candidate.complete(prompt, max_output, shown & known)
        except ModelError as error:
            if not error.about_images or shown <= known:
                raise
            log.warning("a model refused an image", model=candidate.choice.name, error=error)
        answer = candidate.complete(prompt, max_output, shown)
        candidate.refused_images[prompt.cache_key] = shown
        with contextlib.suppress(StoreDown):  # The answer is paid for, and matters more than the notice.
            self._on_refused_image(payer)
        return answer


def _may_pass_soon(error: BaseException) -> bool:
    return isinstance(error, ModelError) and error.kind in _TEMPORARY and error.retry_after <= _LONGEST_PAUSE


def _pause(state: tenacity.RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    return max(_PAUSE(state), error.retry_after if isinstance(error, ModelError) else 0)
