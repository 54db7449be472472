"""An outbox row as a mail that its reader's client files under the right chain."""

import re
from email.headerregistry import Address
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import format_datetime
from typing import Any

from markdown_it import MarkdownIt

from store.outbox import Row

# Left to itself, the library folds a long Message-ID into encoded words, which no client threads on.
_POLICY = SMTP.clone(refold_source="none", cte_type="7bit")
_OUR_ID = re.compile(r"<spola\.(out_\w+)@")


def row_named_by(message_id: str) -> str | None:
    """The id of the outbox row, if this is the Message-ID of a reply of ours."""
    match = _OUR_ID.match(message_id)
    return match[1] if match else None


def compose(row: Row, sender: str, recipients: list[str], parent: dict[str, Any]) -> EmailMessage:
    """Every try of a row has the same Message-ID, so that a client can tell a repeat."""
    message = EmailMessage(_POLICY)
    user, _, domain = sender.rpartition("@")
    # With "=?" left in, the library would decode the subject a second time, line breaks included.
    subject = re.sub(r"(?i)^(?:re\s*:\s*)+", "", " ".join(parent["subject"].split())).replace("=?", "= ?")
    message["From"] = Address("Spola", user, domain)
    message["To"] = ", ".join(recipients)
    message["Subject"] = f"Re: {subject}".strip()
    message["Date"] = format_datetime(row.created_at)
    message.set_raw("Message-ID", f"<spola.{row.id}@{domain.encode('idna').decode()}>")
    if parent["message_id"]:
        message.set_raw("In-Reply-To", parent["message_id"])
    if references := [*parent["references"], *filter(None, [parent["message_id"]])]:
        message.set_raw("References", "\n ".join(references))
    message["Auto-Submitted"] = "auto-replied"
    message["X-Auto-Response-Suppress"] = "All"
    text = row.payload["text"]
    # An image would be fetched by the reader's client, and its address could carry data out.
    markdown = MarkdownIt("commonmark", {"html": False, "breaks": True}).enable(["table", "strikethrough"])
    message.set_content(text)
    message.add_alternative(markdown.disable("image").render(text), subtype="html")
    return message
