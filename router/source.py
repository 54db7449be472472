"""What the policy needs from the source of a Trigger."""

from typing import Protocol

from store.database import Tx
from store.intake.triggers import Origin, Trigger


class Source(Protocol):
    def identify(self, trigger: Trigger) -> Origin:
        """May call out. A ServiceError that passes has the Trigger judged again later."""

    def gather(self, trigger: Trigger, whole_thread: bool) -> None:
        """Fetches what a model will need: files, logs, and earlier messages that never arrived."""

    def acknowledge(self, tx: Tx, trigger: Trigger) -> None: ...

    def refuse(self, tx: Tx, trigger: Trigger, why: str) -> None: ...
