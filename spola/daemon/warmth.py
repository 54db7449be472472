"""Builds in the parent what each part would otherwise build on first use, while people wait, and keep a copy of."""

from kernel import tools
from store import agents, database, entries, inbox, outbox, sessions, spend, sweep, threads, triggers, workers


def warm() -> None:
    tools.describe_all()
    entries.adapter()
    for kind in (
        triggers.Trigger, threads.Thread, sessions.Session, workers.Worker, inbox.Mail, outbox.Row, spend.Total,
        agents.Installed, sweep.Abandoned,
    ):  # fmt: skip
        database.shape(kind)
