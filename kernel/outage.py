"""Which failures pass if a session waits, and what people are told meanwhile. No model is needed to say it."""

from dataclasses import dataclass

from kernel.budget import OverBudget
from kernel.models.base import ModelError

DELAYED = "This is delayed: I cannot get an answer from my model right now. I have kept it, and will go on by myself."
DENIED = (
    "This is delayed: my model's provider refuses the key, the model's name or the account. An admin needs to look."
)


@dataclass(frozen=True)
class Outage:
    notice: str
    retry_after: float = 0


def outage_of(error: Exception) -> Outage | None:
    if isinstance(error, OverBudget) and error.period in ("day", "month"):
        return Outage(f"This is delayed: {error}. I have kept it, and will go on when there is budget.")
    if isinstance(error, ModelError) and error.kind in ("busy", "denied"):
        return Outage(DELAYED if error.kind == "busy" else DENIED, error.retry_after)
    return None
