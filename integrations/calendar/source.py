"""Anyone who can send an invitation can write in a calendar, so its text is posted by code and commands nothing."""

from store.database import Tx
from store.intake.triggers import Origin, Trigger


class CalendarSource:
    def identify(self, trigger: Trigger) -> Origin:
        name = trigger.author_name or trigger.author or "a calendar"
        return Origin(trigger.audience, name, announce=True, refusal="a calendar may not command Spola")

    def gather(self, trigger: Trigger, whole_thread: bool) -> None:
        """A reminder holds all there is."""

    def acknowledge(self, tx: Tx, trigger: Trigger) -> None:
        """Nobody is waiting for a receipt."""

    def refuse(self, tx: Tx, trigger: Trigger, why: str) -> None:
        """A reminder asks for nothing."""
