"""Each distinct model, by having it call a tool."""

import secrets
import time
from collections.abc import Iterator
from functools import partial
from threading import Lock
from typing import get_args

from config.load import Config
from config.models import NO_MODEL, ModelChoice
from config.settings import ModelRole
from kernel.models.adapters import adapter_for
from kernel.models.base import ModelError, Prompt, ToolSpec, as_object
from kernel.prices import pricing_for
from spola.setup.doctor.findings import Check, Finding, failed, ok, warning
from store.entries import Note

TOOL = ToolSpec(
    "confirm",
    "Confirms that tool calls work, by repeating the word that you were given.",
    {"type": "object", "properties": {"word": {"type": "string"}}, "required": ["word"]},
)
_TRIES = 2
_LONGEST_REPLY = 2000  # Reasoning counts against it.
_IMPORTING = Lock()  # Two threads that import one large SDK can each find it half made.
_REMEDIES = {
    "denied": "Check the key, the model's name and base_url, and that the account has credit and may use this model.",
    "busy": "Check base_url and the network, or try again later. A local server's base_url usually ends in /v1.",
    "rejected": "Check that `api` is the format this server speaks, that the model takes tools, and its `effort`.",
    "overflow": "Raise the server's context length, or lower this model's `max_output`.",
}
_NO_TOOLS = (
    "Choose a model that calls tools. A local server may need them switched on: vLLM has --enable-auto-tool-choice, "
    "llama.cpp has --jinja, and Ollama needs a template with a section for tools."
)


def checks(config: Config) -> list[Check]:
    roles: dict[tuple[object, ...], tuple[ModelChoice, list[str]]] = {}
    unset = []
    for role in get_args(ModelRole):
        first = config.model(role)
        unset += [] if first else [role]
        for choice in (first, *first.fallbacks) if first else ():
            key = (choice.api, choice.base_url, choice.api_key, choice.name, choice.effort)
            roles.setdefault(key, (choice, []))[1].append(role if choice is first else f"{role}'s fallback")
    found = [check(choice, f"{choice.name} ({', '.join(users)})") for choice, users in roles.values()]
    if unset:
        remedy = "Run `spola init`, or put the key in the environment or in secrets.env."
        subject = ", ".join(unset) if roles else None
        found.append(Check("model", lambda: [failed("model", NO_MODEL, remedy)], remedy, subject))
    return found


def check(choice: ModelChoice, subject: str) -> Check:
    return Check("model", partial(_asked, choice), _REMEDIES["rejected"], subject)


def _asked(choice: ModelChoice) -> Iterator[Finding]:
    with _IMPORTING:
        model, priced = adapter_for(choice), pricing_for(choice) is not None
    budget = "" if priced else "; no price is known, so budgets count tokens until you set its `price`"
    word = f"shuttle{secrets.randbelow(9000) + 1000}"
    request = Note(f'Call the tool {TOOL.name} with the word "{word}".')
    prompt = Prompt("This is a check of the connection. Answer with one tool call.", [TOOL], [request], "doctor")
    for attempt in range(_TRIES):
        began = time.monotonic()
        try:
            reply, _ = model.complete(prompt, min(choice.max_output, _LONGEST_REPLY))
        except ModelError as error:
            about_tools = error.kind != "busy" and "tool" in str(error).lower()
            yield failed("model", error, _NO_TOOLS if about_tools else _REMEDIES[error.kind])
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
    said = f"it said: {' '.join(reply.text.split())[:120]}" if reply.text.strip() else "its answer held no text"
    yield failed("model", f"it answers, but did not call the tool in {_TRIES} tries; {said}", _NO_TOOLS)
