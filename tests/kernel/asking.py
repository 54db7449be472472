"""Asks scripted models, which are test doubles, through the Caller."""

import threading
from dataclasses import replace

from config.settings import Budget
from config.tables.models import ModelChoice, Price
from kernel.models.base import Prompt, ToolSpec
from kernel.models.caller import Payer
from store import spend
from store.tasks.entries import Note
from tests.doubles.server import Response
from work.budget import caller_for

TOOLS = [ToolSpec("look", "Looks.", {"type": "object", "properties": {"at": {"type": "string"}}})]
PRICE = Price(input=10, output=100)
ONE_CALL = (1000 * 10 + 50 * 100) / 1e6


def choice_of(model, api="openai-chat", **keys):
    return ModelChoice("worker", **{**model.settings(api), "price": PRICE, **keys})


def chain(models, api="openai-chat"):
    first, second = (choice_of(model, api) for model in models)
    return caller_for(replace(first, fallbacks=(replace(second, name="other"),)), Budget())


def ask(caller, database, *messages, halt=None, system="Be brief.", trigger=None):
    prompt = Prompt(system, TOOLS, messages or [Note("go")], "key")
    return caller.call(prompt, Payer(database, "acme", trigger_id=trigger), halt or threading.Event())


def spent(database):
    """Today's account, and the number of recorded calls."""
    with database.tx("acme") as tx:
        return spend.total(tx, spend.periods()[0]), tx.value("select count(*) from model_calls")


def failure(status, message, **fields):
    return Response({"error": {"message": message, **fields}}, status)


def alone(model, api="openai-chat", budget=None, **keys):
    return caller_for(choice_of(model, api, **keys), budget or Budget())
