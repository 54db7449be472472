"""One outbox row on its way out."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from store.intake.threads import Thread
from store.intake.triggers import Trigger
from store.outbox import Row


def show_command(row_or_thread_id: str, workspace: str | None) -> str:
    return f"`spola outbox show {row_or_thread_id}{f' --workspace {workspace}' if workspace else ''}`"


@dataclass(frozen=True)
class Delivery:
    row: Row
    thread: Thread
    about: Trigger  # What it answers.
    # Where the message that this row edits stands, or the remote task that it is for, if there is one.
    target: dict[str, Any] | None
    # Records a part that has gone, so that a retry goes on from there.
    save: Callable[[dict[str, Any]], None]
    # The Worker's checkpoint, for a push from a host whose mirror lacks its commits.
    commits: Callable[[], bytes | None] = lambda: None
    workspace: str | None = None  # Only where there are several, so that a command has to name it.

    @property
    def command(self) -> str:
        """Prints the row's whole text."""
        return show_command(self.row.id, self.workspace)

    @property
    def uncertain(self) -> bool:
        """An earlier try may have arrived although we never heard so. Look before sending."""
        return self.row.attempts > 1
