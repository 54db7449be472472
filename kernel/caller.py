"""The one way to call a model, and the one layer that retries: reserve, call, fall back, record."""

import contextlib
import contextvars
import threading
import time
from concurrent.futures import Future
from dataclasses import dataclass, replace

import structlog

from config import tracing
from config.models import ModelChoice
from config.settings import Budget
from kernel import budget, images
from kernel.context import bound_to, size_of, size_of_prompt
from kernel.models.adapters import adapter_for
from kernel.models.base import ModelError, Prompt, prefix_of, refused
from kernel.prices import cost_of, pricing_for
from store import spend
from store.database import Database, StoreDown, Tx
from store.spend import Usage
from store.tasks.entries import Reply

log = structlog.get_logger()

# Waits between rounds of the chain. Anything longer is sat out by parking the session, which holds no process.
_PAUSES = (0.5, 1.5)
_LONGEST_PAUSE = 3
# How long a model that failed goes to the back of the chain.
_DISFAVOUR_SECONDS = 60
_NEAR_A_CAP_SECONDS = 60
_PASSING = ("busy", "late", "garbled")  # Another try may mend these.
_OF_ONE_MODEL = (*_PASSING, "denied", "unusable")  # Another model may mend these. The most hopeful come first.


class Halted(Exception):
    """The run was told to stop where it is."""


@dataclass(frozen=True)
class Payer:
    database: Database
    workspace: str
    session_id: str | None = None
    task: str | None = None  # The root of the Worker's tree.
    trigger_id: str | None = None  # The request that the call serves.
    unasked: bool | None = None  # Whether nobody asked for the task, where that is known.


class _Link:
    """One model of the chain, and what this process last heard from it."""

    def __init__(self, choice: ModelChoice) -> None:
        self.choice, self.model, self.price = choice, adapter_for(choice), pricing_for(choice)
        self.not_before = self.disfavoured_until = 0.0
        self.unreadable: dict[str, set[int]] = {}  # The images that it has refused, by the session.


@dataclass(frozen=True)
class Booking:
    """Money that is reserved for one try of one model."""

    link: _Link
    held: budget.Reservation
    size: int

    def used_by(self, error: Exception) -> Usage | None:
        """A try that may have run and gave no count is charged all that it could have used."""
        if not isinstance(error, ModelError):
            return None
        return error.usage or (Usage(self.size, 0, 0, self.held.max_output) if error.may_have_run else None)


@dataclass(frozen=True)
class Bill:
    """What a try used. Its reservation stays charged until this is settled."""

    payer: Payer
    limits: Budget
    booking: Booking
    usage: Usage | None
    seconds: float
    is_settled: bool = False

    def settle(self, tx: Tx) -> None:
        if self.is_settled:
            return
        used, link, payer = self.usage or Usage(), self.booking.link, self.payer
        cost, tokens = cost_of(used, link.price), used.input_tokens + used.output_tokens
        if self.usage:
            spend.record_call(
                tx, payer.session_id, payer.trigger_id, link.choice.role, link.choice.name, used, cost, self.seconds
            )
        budget.settle(tx, self.limits, self.booking.held, cost, tokens, payer.trigger_id)

    def settle_alone(self) -> None:
        with self.payer.database.tx(self.payer.workspace) as tx:
            self.settle(tx)


Answer = tuple[Reply, Bill]


class Caller:
    """Holds unused clients until its first call, so it can be built before a fork."""

    def __init__(self, choice: ModelChoice, limits: Budget) -> None:
        self.choice = choice
        self._limits = limits
        self._chain = [_Link(item) for item in (choice, *choice.fallbacks)]
        self._near_a_cap_until = 0.0

    def call(self, prompt: Prompt, payer: Payer, halt: threading.Event) -> Reply:
        """Raises ModelError, OverBudget or Halted. A refusal is a Reply, once no fallback has answered."""
        reply, bill = self.ask(prompt, payer, halt)
        bill.settle_alone()
        return reply

    def ask(self, prompt: Prompt, payer: Payer, halt: threading.Event) -> Answer:
        """As `call`, for one who settles the bill in the transaction that stores the reply."""
        pauses = iter(_PAUSES)
        while True:
            try:
                return self._round(prompt, payer, halt)
            except ModelError as error:
                pause = next(pauses, None)
                if error.kind not in _PASSING or pause is None or error.retry_after > _LONGEST_PAUSE:
                    raise
                if halt.wait(max(pause, error.retry_after)):
                    raise Halted from None

    def try_once(self, prompt: Prompt, payer: Payer) -> Reply:
        """One paid try of the first model, for a check."""
        reply, bill = self._try(self._chain[0], prompt, payer, threading.Event())
        bill.settle_alone()
        return reply

    def _reserve(self, link: _Link, prompt: Prompt, payer: Payer) -> Booking:
        before = next((message for message in reversed(prompt.messages) if isinstance(message, Reply)), None)
        size = size_of_prompt(prompt)
        # One very dear call must not keep its session waiting on every later day.
        at_least = min(before.reported_cost if before else 0, min(self._limits.day, self._limits.month) * 0.8)
        need = (link.price, size, link.choice.max_output, at_least)
        if self._near_a_cap_until <= time.monotonic() and not (payer.task and payer.unasked is None):
            try:
                with payer.database.tx(payer.workspace) as tx:
                    accounts = budget.accounts_of(payer.task, bool(payer.unasked))
                    return Booking(link, budget.reserve_ample(tx, self._limits, accounts, *need), size)
            except budget.NearACap:
                self._near_a_cap_until = time.monotonic() + _NEAR_A_CAP_SECONDS
        with payer.database.tx(payer.workspace) as tx:
            return Booking(link, budget.reserve(tx, self._limits, payer.task, *need), size)

    def _round(self, prompt: Prompt, payer: Payer, halt: threading.Event) -> Answer:
        """Tries each model once, but none before the time that its Retry-After named."""
        errors = []
        refusal: Answer | None = None
        for link in sorted(self._chain, key=lambda link: link.disfavoured_until > time.monotonic()):
            if (wait := link.not_before - time.monotonic()) > 0:
                errors.append(ModelError("busy", f"{link.choice.name} asked us to wait", wait))
                continue
            try:
                reply, bill = self._try(link, prompt, payer, halt)
                if reply.ending != "refused":
                    return reply, bill
                log.warning("a model refused", model=link.choice.name, reason=reply.refusal)
                bill.settle_alone()
                refusal = refusal or (reply, replace(bill, is_settled=True))
            except budget.OverBudget:
                if not refusal:
                    raise
            except ModelError as error:
                log.warning("model call failed", model=link.choice.name, error=error)
                if error.kind in _OF_ONE_MODEL:
                    link.not_before = time.monotonic() + error.retry_after
                    link.disfavoured_until = time.monotonic() + _DISFAVOUR_SECONDS
                    errors.append(error)
                elif not refusal:
                    raise
        if refusal:
            return refusal
        raise min(errors, key=lambda error: (_OF_ONE_MODEL.index(error.kind), error.retry_after))

    def _try(self, link: _Link, prompt: Prompt, payer: Payer, halt: threading.Event) -> Answer:
        booking = self._reserve(link, prompt, payer)
        with tracing.span("model.call", None, role=link.choice.role, model=link.choice.name) as annotate:
            reply, bill = self._until_halted(booking, prompt, payer, halt)
            annotate(tokens=reply.tokens)
        return reply, bill

    def _until_halted(self, booking: Booking, prompt: Prompt, payer: Payer, halt: threading.Event) -> Answer:
        """A call cannot be cancelled, so it runs aside. If abandoned, it still records what it cost."""
        answer: Future[Answer] = Future()

        def work() -> None:
            try:
                answer.set_result(self._metered(booking, prompt, payer))
            except Exception as error:  # noqa: BLE001 - raised again in the thread that waits
                answer.set_exception(error)

        thread = threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True, name="model call")
        thread.start()
        while True:
            thread.join(0.1)
            if halt.is_set():
                answer.add_done_callback(_settle_abandoned)
                raise Halted
            if not thread.is_alive():
                return answer.result()

    def _metered(self, booking: Booking, prompt: Prompt, payer: Payer) -> Answer:
        began = time.monotonic()
        try:
            reply, usage = _complete_or_drop_images(booking, prompt, payer)
        except Exception as error:
            bill = Bill(payer, self._limits, booking, booking.used_by(error), time.monotonic() - began)
            if isinstance(error, ModelError) and error.kind == "refused":
                return refused(error), bill
            bill.settle_alone()
            raise
        if not usage.input_tokens:
            written = usage.output_tokens or max(size_of(reply), len(str(reply.native)) // 4)
            usage = replace(usage, input_tokens=booking.size, output_tokens=written)
        reply = replace(reply, tokens=usage.input_tokens + usage.output_tokens, reported_cost=usage.reported_cost or 0)
        return reply, Bill(payer, self._limits, booking, usage, time.monotonic() - began)


def _complete_or_drop_images(booking: Booking, prompt: Prompt, payer: Payer) -> tuple[Reply, Usage]:
    link, shown = booking.link, images.keys_of(prompt.messages)
    known = link.unreadable.get(prompt.cache_key, set())
    try:
        return _complete(booking, prompt, shown & known)
    except ModelError as error:
        if not error.about_images or shown <= known:
            raise
        log.warning("a model refused an image", model=link.choice.name, error=error)
    answer = _complete(booking, prompt, shown)
    link.unreadable[prompt.cache_key] = shown
    with contextlib.suppress(StoreDown), payer.database.tx(payer.workspace) as tx:  # The answer is paid for.
        images.tell(tx, payer.trigger_id)
    return answer


def _complete(booking: Booking, prompt: Prompt, hidden: set[int]) -> tuple[Reply, Usage]:
    """Reasoning is bound to the images before it too, so hiding some makes another prefix."""
    prefix, messages = prefix_of(booking.link.choice, prompt), prompt.messages
    if hidden:
        prefix, messages = f"{prefix}-{len(hidden)}", images.without(hidden, messages)
    shown = replace(prompt, messages=bound_to(prefix, messages))
    reply, usage = booking.link.model.complete(shown, booking.held.max_output)
    return replace(reply, prefix=prefix), usage


def _settle_abandoned(answer: Future[Answer]) -> None:
    if answer.exception() is None:
        with contextlib.suppress(StoreDown):
            answer.result()[1].settle_alone()
