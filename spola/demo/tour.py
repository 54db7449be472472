"""Offers the console's link, and keeps the demo up for whoever is looking at it."""

import select
import sys
import time

from spola.cli import output
from spola.control.access import sign_in
from spola.control.client import operator
from spola.demo.repository import WORKSPACE
from spola.demo.stage import Stage
from spola.demo.transcript import tell
from store.access import sign_ins
from store.database import Database

_UNOPENED_SECONDS, _OPENED_MINUTES = 20, 15


def offer(stage: Stage, database: Database, words: str) -> None:
    tell(words)
    output.say(f"  {sign_in.link_for_operator(database, stage.config, operator())}", "cyan")


def linger(stage: Stage, database: Database) -> None:
    """Only at a terminal, and it ends by itself."""
    if not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()):
        return
    output.say()
    if not _was_opened(database):
        offer(
            stage,
            database,
            f"To look around in the console, open this within {_UNOPENED_SECONDS} s. Enter ends the demo.",
        )
        deadline = time.monotonic() + _UNOPENED_SECONDS
        while not _was_opened(database):
            if _enter_within(0.5) or time.monotonic() > deadline:
                return
    tell(f"The console stays up for {_OPENED_MINUTES} minutes, or until you press Enter.")
    _enter_within(_OPENED_MINUTES * 60)


def _was_opened(database: Database) -> bool:
    with database.tx(WORKSPACE) as tx:
        return sign_ins.has_sessions(tx)


def _enter_within(seconds: float) -> bool:
    if pressed := bool(select.select([sys.stdin], [], [], seconds)[0]):
        sys.stdin.readline()
    return pressed
