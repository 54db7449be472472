"""An outbox row as a mail that its reader's client files under the right chain."""

import io
import re
import zipfile
from email.headerregistry import Address
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import format_datetime
from typing import Any

from markdown_it import MarkdownIt

from integrations.long_posts import FILE_NAME
from ports.channel import Delivery

# Left to itself, the library folds a long Message-ID into encoded words, which no client threads on.
_POLICY = SMTP.clone(refold_source="none", cte_type="7bit")
_OUR_ID = re.compile(r"<spola\.(out_\w+)@")
LARGEST_ATTACHMENT = 10 * 2**20  # Encoded, it stays under the 20 MB that most servers take.


def row_named_by(message_id: str) -> str | None:
    """The id of the outbox row, if this is the Message-ID of a reply of ours."""
    match = _OUR_ID.match(message_id)
    return match[1] if match else None


def compose(delivery: Delivery, sender: str, recipients: list[str], parent: dict[str, Any], text: str) -> EmailMessage:
    """Every try of a row has the same Message-ID, so that a client can tell a repeat."""
    message = EmailMessage(_POLICY)
    user, _, domain = sender.rpartition("@")
    # With "=?" left in, the library would decode the subject a second time, line breaks included.
    subject = re.sub(r"(?i)^(?:re\s*:\s*)+", "", " ".join(parent["subject"].split())).replace("=?", "= ?")
    message["From"] = Address("Spola", user, domain)
    message["To"] = ", ".join(recipients)
    message["Subject"] = f"Re: {subject}".strip()
    message["Date"] = format_datetime(delivery.created_at)
    message.set_raw("Message-ID", f"<spola.{delivery.id}@{domain.encode('idna').decode()}>")
    if parent["message_id"]:
        message.set_raw("In-Reply-To", parent["message_id"])
    if references := [*parent["references"], *filter(None, [parent["message_id"]])]:
        message.set_raw("References", "\n ".join(references))
    message["Auto-Submitted"] = "auto-replied"
    message["X-Auto-Response-Suppress"] = "All"
    # An image would be fetched by the reader's client, and its address could carry data out.
    markdown = MarkdownIt("commonmark", {"html": False, "breaks": True}).enable(["table", "strikethrough"])
    message.set_content(text)
    message.add_alternative(markdown.disable("image").render(text), subtype="html")
    return message


def attach(message: EmailMessage, text: str) -> bool:
    """Adds the text as a file, zipped if it is large. False if even that is too large."""
    content, packed = text.encode(errors="replace"), io.BytesIO()
    if len(content) <= LARGEST_ATTACHMENT:
        message.add_attachment(
            content, maintype="text", subtype="markdown", filename=FILE_NAME, params={"charset": "utf-8"}
        )
        return True
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(FILE_NAME, content)
    if fits := packed.tell() <= LARGEST_ATTACHMENT:
        message.add_attachment(packed.getvalue(), maintype="application", subtype="zip", filename=f"{FILE_NAME}.zip")
    return fits
