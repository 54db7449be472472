"""Builds in the parent what each part would otherwise build on first use, while people wait, and keep a copy of."""

from kernel import tools
from ports.events import Trigger
from store import database
from store.access.members import Member
from store.intake.schedules import Schedule
from store.intake.subscriptions import Subscription
from store.intake.threads import Thread
from store.knowledge.prompts import Version
from store.outbox import Row
from store.spend import Total
from store.tasks import entries
from store.tasks.checkpoints import Checkpoint
from store.tasks.inbox import Item
from store.tasks.sessions import Flags, Session
from store.tasks.workers import Worker

# What a request's way reads from the store.
_ROWS = (Checkpoint, Flags, Item, Member, Row, Schedule, Session, Subscription, Thread, Total, Trigger, Version, Worker)


def build_caches() -> None:
    tools.describe_all()
    entries.adapter()
    for kind in _ROWS:
        database.shape(kind)
