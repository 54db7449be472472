"""Which failures a session waits out, and the notice that people get meanwhile. No notice needs a model."""

from dataclasses import dataclass

from kernel.models.base import ErrorKind, ModelError
from kernel.models.caller import OverBudget, Payer
from store import outbox
from store.intake import triggers

_KEPT = "I have kept it, and will go on by myself."
DELAYED = f"This is delayed: I cannot get an answer from my model right now. {_KEPT}"
_DENIED = (
    "This is delayed: my model's provider refuses the key, or the account has no credit left. "
    "An admin needs to look: `spola doctor` names the cause and its remedy."
)
_NO_IMAGE = (
    "My model cannot read an image that came with this, so I am going on without it. If it matters, describe it."
)
_A_DAY = 2880  # Delays, of at least half a minute each.
# The notice, and the number of delays in a row after which a session stops waiting.
_WAITS: dict[ErrorKind, tuple[str, int]] = {
    "busy": (DELAYED, _A_DAY),
    "late": (f"This is delayed: my model gave no complete answer within its `timeout`. {_KEPT}", _A_DAY),
    "denied": (_DENIED, _A_DAY),
    "garbled": (DELAYED, 1),
}


@dataclass(frozen=True)
class Outage:
    notice: str
    retry_after: float = 0
    denied: bool = False  # The provider refuses the key or the account, so waiting alone will not help.


def outage_of(error: Exception, delays: int | None = None) -> Outage | None:
    """None means that the work fails, with the error's text as its cause and remedy.

    `delays` is how often the session has waited since its last step, and None for background work. Nobody could ask
    for that work again, so it also waits for wrong settings to be fixed. It does not keep paying for garbled answers.
    """
    if isinstance(error, OverBudget) and error.period in ("day", "month"):
        return Outage(f"This is delayed: {error}. I have kept it, and will go on when there is budget.")
    if not isinstance(error, ModelError):
        return None
    notice, patience = _WAITS.get(error.kind, (_DENIED, 0))
    waits = error.kind in ("busy", "late", "denied", "unusable") if delays is None else delays < patience
    return Outage(notice, error.retry_after, denied=error.kind == "denied") if waits else None


def tell_of_refused_image(payer: Payer) -> None:
    with payer.database.tx(payer.workspace) as tx:
        if payer.trigger_id and (about := triggers.find(tx, payer.trigger_id)):
            outbox.notice(tx, about, "images", _NO_IMAGE)
