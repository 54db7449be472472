"""Files a mail in its chain. Anyone can write References, so only those who may command Spola can join one."""

from dataclasses import replace

from integrations.mail.parsing.parse import MailData, ParsedMail, digest, in_own_thread
from integrations.mail.reply import row_named_by
from integrations.mail.settings import Mail
from integrations.mail.source import permissions_of
from ports import audience
from ports.events import Arrival, Attachment, Event, Place
from store.database import Tx
from store.intake import threads, triggers
from triggers import files

_MOST_FILES = 10


def record(tx: Tx, settings: Mail, parsed: ParsedMail) -> None:
    event, permissions = parsed.event, permissions_of(settings, parsed.event)
    if permissions.refusal is None:
        trigger_id = _join(tx, event)
    else:
        # Under a key of its own, or a forged copy that came first would pass the real mail off as a repeat.
        key = f"{event.key}:{'alert' if permissions.watched else 'refused'}"
        trigger_id = triggers.record(tx, in_own_thread(replace(event, key=key, ref=key)))
    if trigger_id and permissions.heard and parsed.files:
        _attach(tx, trigger_id, parsed)


def _join(tx: Tx, mail: Event) -> str | None:
    if triggers.versions(tx, mail.ref):
        return None
    message_id, references = mail.message.message_id, list(MailData.of(mail).references)
    # A mail that answers none starts a chain, even if its Message-ID has been used before.
    key = _known_chain(tx, mail.author, references) or f"email:chain:{digest(mail.key)}"
    trigger_id = triggers.record(tx, Arrival(mail, Place("email", key, {"to": []}, audience.outside(key))))
    if trigger_id:
        thread = threads.get(tx, triggers.get(tx, trigger_id).thread_id)
        others = [address for address in thread.address["to"] if address.lower() != mail.author.lower()]
        address = {
            "to": [*others, mail.author],
            "subject": mail.title,
            "message_id": message_id,
            "references": references,
        }
        threads.settle(tx, thread.id, key, address)
    return trigger_id


def _known_chain(tx: Tx, author: str, references: list[str]) -> str | None:
    """That of a reply of ours which it names, or else of the latest mail that it names.

    A shared ancestor links only one author's mails: two people who forward the same mail have not seen each other's.
    """
    if not references:
        return None
    replies = [row for row in map(row_named_by, references) if row]
    return threads.key_of_posts(tx, "email", replies) or threads.key_of_referenced(tx, "email", references, author)


def _attach(tx: Tx, trigger_id: str, parsed: ParsedMail) -> None:
    trigger = triggers.get(tx, trigger_id)
    attached = [
        files.attach(tx, trigger, file.name, file.content)
        if len(file.content) <= files.LARGEST
        else Attachment(file.name, problem=f"it is larger than {files.LARGEST // 2**20} MB.")
        for file in parsed.files[:_MOST_FILES]
    ]
    if more := len(parsed.files[_MOST_FILES:]):
        attached.append(Attachment(f"{more} more file(s)", problem=f"only a mail's first {_MOST_FILES} are read."))
    triggers.set_attachments(tx, trigger_id, attached)
