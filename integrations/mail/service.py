"""Mail's parts, as the registry finds them, and its checks for `spola doctor`."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

from config.load import Config
from integrations.base import Context, Integration, Receivers, SavedFile
from integrations.mail.channel import MailChannel
from integrations.mail.mailbox import Mailbox
from integrations.mail.parsing.parse import parse
from integrations.mail.settings import Mail
from integrations.mail.source import MailSource
from integrations.mail.watcher import MailWatcher
from ports.events import Event
from ports.setup import Check, Finding, ok, warning

_REMEDY = "Check {}, and the password. Gmail needs an app password, and Microsoft 365 needs email.oauth2."


class MailIntegration(Integration):
    def source(self, context: Context) -> MailSource:
        return MailSource(context.database, context.workspace, context.settings.table(Mail))

    def channel(self, context: Context) -> MailChannel:
        return MailChannel(context.settings.table(Mail), context.config.home)

    def receivers(self, context: Context) -> Receivers:
        settings = context.settings.table(Mail)
        return None, {"email": MailWatcher(context.database, context.workspace, settings, context.config.home)}

    def checks(self, config: Config, workspace: str) -> Sequence[Check]:
        return checks(config.settings.workspaces[workspace].table(Mail), config.home)

    def inspect(self, saved: SavedFile) -> list[Event]:
        return [parse(saved.content).event]


def checks(settings: Mail, home: Path | None = None) -> list[Check]:
    """Both servers, by signing in. No mail is read or sent."""
    return [
        Check("imap", partial(_imap, settings, home), _REMEDY.format("email.imap, email.folder"), settings.imap.host),
        Check("smtp", partial(_smtp, settings, home), _REMEDY.format("email.smtp"), settings.smtp.host),
    ]


def _imap(settings: Mail, home: Path | None) -> Iterator[Finding]:
    with closing(Mailbox(settings, home)) as mailbox:
        mailbox.snapshot()
    yield ok("imap", f"signed in as {settings.login}, and opened {settings.folder}")
    if not (settings.allow or settings.alerts):
        remedy = "Set email.allow or email.alerts."
        yield warning("imap", "no sender may ask or alert, so every mail is dropped", remedy)


def _smtp(settings: Mail, home: Path | None) -> Iterator[Finding]:
    MailChannel(settings, home).check()
    yield ok("smtp", f"it lets {settings.login} in")


INTEGRATION = MailIntegration()
