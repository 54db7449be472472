"""What the policy needs to know about a mail: whether its sender may command Spola, and has not done so too often."""

from collections.abc import Sequence
from dataclasses import dataclass

from integrations.mail.authentication import is_proven_internal, was_relayed, why_unproven
from integrations.mail.parsing import phrases
from integrations.mail.parsing.parse import MailData
from integrations.mail.settings import Mail, listed
from ports.events import Event, Trigger
from ports.source import Origin, Refusal, Source
from store.database import Database
from store.intake import triggers

_SPARE_FOR_STOP = 3  # Whoever has reached a limit can still stop their task.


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
    internal = data.internal and is_proven_internal(settings, header, mail.author)
    if not internal and (why := why_unproven(header, settings.authserv_id, mail.author)):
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


class MailSource(Source):
    def __init__(self, database: Database, workspace: str, settings: Mail) -> None:
        self._database, self._workspace, self._settings = database, workspace, settings

    def identify(self, trigger: Trigger) -> Origin:
        permissions = permissions_of(self._settings, trigger)
        if permissions.refusal:
            # A name is whatever its sender typed, so one who is not trusted goes by their address.
            name = "Spola" if permissions.own else trigger.author
            return Origin(
                trigger.audience, name, own=permissions.own, refusal=permissions.refusal, watched=permissions.watched
            )
        words = phrases.SIGNATURE.split(trigger.text, maxsplit=1)[0].strip()
        if not words and not trigger.message.in_thread:
            words = trigger.title
        return Origin(
            trigger.audience, trigger.author_name or trigger.author, addressed=True, words=words,
            refusal=self._over_limit(trigger, _SPARE_FOR_STOP if words.lower().strip(".!") == "stop" else 0),
        )  # fmt: skip

    def _over_limit(self, trigger: Trigger, spare: int) -> str | None:
        """Ends a loop with a responder that bears no mark of one, also if each of its mails starts a new chain."""
        with self._database.tx(self._workspace) as tx:
            in_chain, by_sender = triggers.requests_in_last_day(tx, trigger)
        if in_chain >= self._settings.chain_limit + spare:
            return f"I take at most {self._settings.chain_limit} mails a day in one chain (email.chain_limit)"
        if by_sender >= self._settings.sender_limit + spare:
            return f"I take at most {self._settings.sender_limit} mails a day from one sender (email.sender_limit)"
        return None

    def refusal(self, trigger: Trigger, why: str) -> Refusal | None:
        """Only an allowed sender who has reached a limit is told, and once a day, so that a loop ends here."""
        if permissions_of(self._settings, trigger).refusal:
            return None
        text = (
            f"I have not acted on this mail: {why}, in case a program is answering me. Please send it again tomorrow."
        )
        return Refusal(text, key=f"mail-limit:{trigger.author.lower()}:{trigger.received_at:%F}")

    def may_still_command(self, user: str, repos: Sequence[str]) -> bool:
        return listed(user, self._settings.allow)
