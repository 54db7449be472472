"""Both mail servers, by signing in. No mail is read or sent."""

from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

from integrations.mail.channel import MailChannel
from integrations.mail.mailbox import Mailbox
from integrations.mail.settings import Mail
from ports.setup import Check, Finding, ok, warning

_REMEDY = "Check {}, and the password. Gmail needs an app password, and Microsoft 365 needs email.oauth2."


def checks(settings: Mail, home: Path | None = None) -> list[Check]:
    return [
        Check("imap", partial(_imap, settings, home), _REMEDY.format("email.imap, email.folder"), settings.imap.host),
        Check("smtp", partial(_smtp, settings, home), _REMEDY.format("email.smtp"), settings.smtp.host),
    ]


def _imap(settings: Mail, home: Path | None) -> Iterator[Finding]:
    with closing(Mailbox(settings, home)) as mailbox:
        mailbox.snapshot()
    yield ok("imap", f"signed in as {settings.login}, and opened {settings.folder}")
    if not (settings.allow or settings.alerts):
        yield warning(
            "imap", "no sender may ask or alert, so every mail is dropped", "Set email.allow or email.alerts."
        )


def _smtp(settings: Mail, home: Path | None) -> Iterator[Finding]:
    MailChannel(settings, home).check()
    yield ok("smtp", f"it lets {settings.login} in")
