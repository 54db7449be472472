"""A file that came with a Trigger, in a form that a model can take."""

from typing import BinaryIO

from config.parsing import decode
from ports.events import Attachment, Trigger
from store.database import Tx
from store.tasks import spills
from triggers.log_excerpt import cleaned, excerpt

LARGEST = 20 * 2**20
_KEPT_OF_A_LOG = 2_000_000
_LARGEST_IMAGE = 3_750_000  # 5 MB in base64, the least that the model APIs take.
_IMAGES = {b"\x89PNG\r\n\x1a\n": "image/png", b"\xff\xd8\xff": "image/jpeg", b"GIF8": "image/gif"}


def attach(tx: Tx, trigger: Trigger, name: str, content: bytes) -> Attachment:
    """The type comes from the bytes, because an API refuses an image whose declared type is wrong."""
    media_type = next((kind for magic, kind in _IMAGES.items() if content.startswith(magic)), None)
    if content[:4] == b"RIFF" and content[8:12] == b"WEBP":
        media_type = "image/webp"
    if media_type:
        if len(content) > _LARGEST_IMAGE:
            return Attachment(name, problem="the image is larger than 3.75 MB.")
        return Attachment(
            name, media_type, spills.put(tx, content, trigger.audience, media_type=media_type, trigger_id=trigger.id)
        )
    try:
        text = decode(content)
    except UnicodeDecodeError:
        text = content.decode(errors="replace")
    if text.startswith("%PDF") or text.count("\0") + text.count("\ufffd") > len(text) // 20:
        return Attachment(name, problem="it is neither text nor an image.")
    return Attachment(name, spills.TEXT, spills.put(tx, text, trigger.audience, trigger_id=trigger.id))


def read_log(log: BinaryIO) -> tuple[str, str]:
    """The excerpt around its failure, and as much of the whole as is kept. It takes a moment, so hold no transaction."""
    log.seek(0)
    shown = excerpt(log)
    log.seek(0)
    return shown, cleaned(log, _KEPT_OF_A_LOG)


def attach_log(tx: Tx, trigger: Trigger, name: str, read: tuple[str, str]) -> Attachment:
    """A prompt shows the excerpt; the rest can be recalled."""
    shown, whole = read
    return Attachment(
        name, spills.TEXT, spills.put(tx, whole, trigger.audience, trigger_id=trigger.id), excerpt=tx.redact(shown)
    )
