"""Finds the Trigger that a model refused. A model goes on refusing every prompt that holds it.

The cause may be any Trigger of the batch, or what was shown beside it. So each is tried alone, and then with nothing
beside it. One that is still refused is left out of every later prompt.
"""

from store import triggers
from store.database import Tx
from store.triggers import Trigger


def goes_bare(trigger: Trigger) -> bool:
    """Whether it is shown without earlier messages, the board and the memory."""
    return bool(trigger.detail.get("bare"))


def is_the_cause(tx: Tx, trigger: Trigger, alone: bool) -> bool:
    """Records a refusal of a prompt that held this Trigger. False means that it should be tried again."""
    if alone:
        triggers.add_facts(tx, trigger.id, {"declined" if goes_bare(trigger) else "bare": True})
    return alone and goes_bare(trigger)
