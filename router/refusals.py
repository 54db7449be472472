"""Finds the Trigger that a model refused. A model goes on refusing every prompt that holds it.

The cause may be any Trigger of the batch, or what was shown beside it. So each is tried alone, and then with nothing
beside it. One that is still refused is left out of every later prompt.
"""

from store.database import Tx
from store.intake import triggers
from store.intake.triggers import Marks, Trigger


def is_the_cause(tx: Tx, trigger: Trigger, alone: bool) -> bool:
    """Records a refusal of a prompt that held this Trigger. False means that it should be tried again."""
    if alone:
        triggers.mark(tx, trigger.id, Marks(declined=True) if trigger.marks.bare else Marks(bare=True))
    return alone and trigger.marks.bare
