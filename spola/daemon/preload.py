"""Fills caches before the fork, so that the processes share them and none builds its own while people wait."""

import platform

from config.agent_folders import Agent, shipped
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
from store.tasks.inbox import Item
from store.tasks.sessions import Flags, Session
from store.tasks.workers import Checkpoint, Worker

# The rows that are read between a request and its outcome.
_ROWS = (Checkpoint, Flags, Item, Member, Row, Schedule, Session, Subscription, Thread, Total, Trigger, Version, Worker)


def build_caches() -> None:
    tools.describe_all()
    entries.adapter()
    shipped()
    platform.platform()  # The model SDKs send it in a header, and its first call runs a program.
    for kind in (Agent, *_ROWS):
        database.shape(kind)
