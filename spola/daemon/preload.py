"""Builds in the parent what each part would otherwise build on first use, while people wait, and keep a copy of."""

from kernel import tools
from store import database, entries
from store.checkpoints import Checkpoint
from store.inbox import Mail
from store.members import Member
from store.outbox import Row
from store.prompts import Version
from store.schedules import Schedule
from store.sessions import Flags, Session
from store.spend import Total
from store.subscriptions import Subscription
from store.threads import Thread
from store.triggers import Trigger
from store.workers import Worker

# What a request's way reads from the store.
_ROWS = (Checkpoint, Flags, Mail, Member, Row, Schedule, Session, Subscription, Thread, Total, Trigger, Version, Worker)


def build_caches() -> None:
    tools.describe_all()
    entries.adapter()
    for kind in _ROWS:
        database.shape(kind)
