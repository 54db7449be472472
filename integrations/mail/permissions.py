"""What a mail's sender may do, by the settings and by what our own server verified."""

from dataclasses import dataclass

from integrations.mail import microsoft
from integrations.mail.authentication import doubt, was_relayed
from integrations.mail.parse import MailData
from integrations.mail.settings import Mail, listed
from ports.events import Event


@dataclass(frozen=True)
class Permissions:
    refusal: str | None = None
    watched: bool = False
    own: bool = False

    @property
    def heard(self) -> bool:
        return self.refusal is None or self.watched


def permissions_of(settings: Mail, mail: Event) -> Permissions:
    data = MailData.of(mail)
    if why := data.unreadable:
        return Permissions(f"the mail could not be read: {why}")
    if mail.author.lower() == settings.address:
        return Permissions("it is Spola's own", own=True)
    if not data.sole_author:
        return Permissions("its From header does not name exactly one address")
    alerts, allowed = listed(mail.author, settings.alerts), listed(mail.author, settings.allow)
    if not (alerts or allowed):
        return Permissions(f"{mail.author} is not in email.allow")
    header = data.authentication
    internal = data.internal and microsoft.vouches(settings, header, mail.author)
    if not internal and (why := doubt(header, settings.authserv_id, mail.author)):
        return Permissions(f"{mail.author} is not authenticated: {why}")
    # Where both lists match, only a sender who is allowed by name, and not listed by name as an alert, may command.
    if alerts and (mail.author.lower() in settings.alerts or mail.author.lower() not in settings.allow):
        return Permissions("mail from email.alerts is read, and never answered", watched=True)
    if mail.automated:
        return Permissions(f"a program wrote it ({data.automated_by})")
    if data.list_post:
        return Permissions("it came through a mailing list")
    # A signature proves who wrote a mail, but anyone who has received it can send it on.
    named = data.recipients is None or not {settings.address, settings.login.lower()}.isdisjoint(data.recipients)
    if not (internal or named) and was_relayed(header or "", mail.author):
        return Permissions(
            f"another domain's server sent it on, and its author did not address it to {settings.address}"
        )
    return Permissions()
