"""Each distinct model, by having it call a tool."""

import secrets
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from threading import Lock
from typing import get_args

from config.load import Config
from config.tables.models import NO_MODEL, ModelChoice, ModelRole
from kernel.models.api_errors import CALL_TOOLS
from kernel.models.base import ModelError, Prompt, ToolSpec, as_object
from kernel.models.caller import OverBudget, adapter_for
from kernel.models.prices import pricing_for
from ports.setup import Check, Finding, failed, ok, warning
from spola.setup.doctor.paying import payer_for
from store.database import Database
from store.tasks.entries import Note, Reply
from work.budget import caller_for

TOOL = ToolSpec(
    "confirm",
    "Confirms that tool calls work, by repeating the word that you were given.",
    {"type": "object", "properties": {"word": {"type": "string"}}, "required": ["word"]},
)
_TRIES = 2
_LONGEST_REPLY = 2000  # Reasoning counts against it.
_IMPORTING = Lock()  # Two threads that import one large SDK can each find it half made.
_CHECK_THE_FORMAT = "Check that `api` is the format this server speaks, that the model takes tools, and its `effort`."
_TRY_LATER = "Check base_url and the network, or try again later. A local server's base_url usually ends in /v1"

Ask = Callable[[Prompt], Reply]


def checks(config: Config, database: Database | None = None) -> list[Check]:
    """The calls count against the budget, once `database` has its tables."""

    def paid(choice: ModelChoice) -> Ask:
        if payer := payer_for(config, database):
            return partial(caller_for(choice, config.settings.budget).try_once, payer=payer)
        return _uncounted(choice)

    roles: dict[tuple[object, ...], tuple[ModelChoice, list[str]]] = {}
    unset = []
    for role in get_args(ModelRole):
        first = config.model(role)
        unset += [] if first else [role]
        for choice in (first, *first.fallbacks) if first else ():
            key = (choice.api, choice.base_url, choice.api_key, choice.headers, choice.name, choice.effort)
            roles.setdefault(key, (choice, []))[1].append(role if choice is first else f"{role}'s fallback")
    found = [check(choice, f"{choice.name} ({', '.join(users)})", paid) for choice, users in roles.values()]
    if unset:
        remedy = "Run `spola init`, or put the key in the environment or in secrets.env."
        subject = ", ".join(unset) if roles else None
        found.append(Check("model", lambda: [failed("model", NO_MODEL, remedy)], remedy, subject))
    return found


def _uncounted(choice: ModelChoice) -> Ask:
    model = adapter_for(choice)
    return lambda prompt: model.complete(prompt, choice.max_output)[0]


def check(choice: ModelChoice, subject: str, asking: Callable[[ModelChoice], Ask] = _uncounted) -> Check:
    brief = replace(choice, max_output=min(choice.max_output, _LONGEST_REPLY), fallbacks=())
    return Check("model", partial(_asked, brief, asking), _CHECK_THE_FORMAT, subject)


def _asked(choice: ModelChoice, asking: Callable[[ModelChoice], Ask]) -> Iterator[Finding]:
    with _IMPORTING:
        ask, priced = asking(choice), pricing_for(choice) is not None
    budget = "" if priced else "; no price is known, so budgets count tokens until you set its `price`"
    word = f"shuttle{secrets.randbelow(9000) + 1000}"
    request = Note(f'Call the tool {TOOL.name} with the word "{word}".')
    prompt = Prompt("This is a check of the connection. Answer with one tool call.", [TOOL], [request], "doctor")
    for attempt in range(_TRIES):
        began = time.monotonic()
        try:
            reply = ask(prompt)
        except OverBudget as error:
            yield warning("model", f"not tried: {error}", "Run this again when there is budget.")
            return
        except ModelError as error:
            about_tools = error.kind == "rejected" and "tool" in error.cause.lower()
            yield failed("model", error.cause, f"{CALL_TOOLS if about_tools else error.remedy or _TRY_LATER}.")
            return
        calls = [call for call in reply.calls if call.name == TOOL.name]
        if not calls:
            continue
        if attempt or as_object(calls[0].arguments).get("word") != word:
            how = "only when it was asked again" if attempt else "with the wrong arguments"
            yield warning(
                "model", f"it called the tool, but {how}{budget}", "Use a stronger model, above all for Workers."
            )
        else:
            yield ok("model", f"it called a tool in {time.monotonic() - began:.1f} s{budget}")
        return
    words = " ".join((reply.refusal or reply.text).split())[:120]
    said = f"it said: {words}" if words else "its answer held no text"
    yield failed("model", f"it answers, but did not call the tool in {_TRIES} tries; {said}", f"{CALL_TOOLS}.")
