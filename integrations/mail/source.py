"""Whether a mail's sender may command Spola: listed, authenticated, and within the daily limits.

Our own server says whether a mail comes from the domain in its From header (RFC 8601). It puts its header above all that
the sender supplied, so only the topmost is ever read.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from integrations.mail.parsing import phrases
from integrations.mail.parsing.headers import without_comments
from integrations.mail.parsing.parse import MailData
from integrations.mail.settings import Mail, listed
from ports.events import Event, Trigger
from ports.source import Origin, Refusal, Source
from store.database import Database
from store.intake import triggers

_SPARE_FOR_STOP = 3  # Whoever has reached a limit can still stop their task.
_MICROSOFT_IDS = ("", "mx.microsoft.com")  # One server writes either.
_MICROSOFT_HOSTS = ("outlook.office365.com", "outlook.office.com", "outlook.office365.us", "partner.outlook.cn")
_PAIR = re.compile(r"(?<!\S)([\w.-]+)(?:/\d+)?=(\S*)")
_PLAIN_QUOTED = re.compile(r'="([\w.@+=-]+)"(?=[\s;]|$)')


@dataclass(frozen=True)
class Permissions:
    refusal: str | None = None
    watched: bool = False
    own: bool = False


def permissions_of(settings: Mail, mail: Event) -> Permissions:
    data, author, ours = MailData.of(mail), mail.author.lower(), settings.address
    if why := data.unreadable:
        return Permissions(f"the mail could not be read: {why}")
    if author == ours:
        return Permissions("it is Spola's own", own=True)
    if not data.sole_author:
        return Permissions("its From header does not name exactly one address")
    alerts, allowed = listed(mail.author, settings.alerts), listed(mail.author, settings.allow)
    if not (alerts or allowed):
        return Permissions(f"{mail.author} is not in email.allow")
    header = data.authentication
    internal = data.internal and _is_proven_internal(settings, header, mail.author)
    if not internal and (why := why_unproven(header, settings.authserv_id, mail.author)):
        return Permissions(f"{mail.author} is not authenticated: {why}")
    # Where both lists match, only a sender who is allowed by name, and not listed by name as an alert, may command.
    if alerts and (author in settings.alerts or author not in settings.allow):
        return Permissions("mail from email.alerts is read, and never answered", watched=True)
    if mail.automated:
        return Permissions(f"a program wrote it ({data.automated_by})")
    if data.list_post:
        return Permissions("it came through a mailing list")
    # A signature proves who wrote a mail, but anyone who has received it can send it on.
    named = data.recipients is None or not {ours, settings.login.lower()}.isdisjoint(data.recipients)
    if not (internal or named) and _was_relayed(header or "", mail.author):
        return Permissions(f"another domain's server sent it on, and its author did not address it to {ours}")
    return Permissions()


class MailSource(Source):
    def __init__(self, database: Database, workspace: str, settings: Mail) -> None:
        self._database, self._workspace, self._settings = database, workspace, settings

    def identify(self, trigger: Trigger) -> Origin:
        may = permissions_of(self._settings, trigger)
        if may.refusal:
            # A name is whatever its sender typed, so one who is not trusted goes by their address.
            name = "Spola" if may.own else trigger.author
            return Origin(trigger.audience, name, own=may.own, refusal=may.refusal, watched=may.watched)
        words = phrases.SIGNATURE.split(trigger.text, maxsplit=1)[0].strip()
        if not words and not trigger.message.in_thread:
            words = trigger.title
        refusal = self._over_limit(trigger, _SPARE_FOR_STOP if words.lower().strip(".!") == "stop" else 0)
        name = trigger.author_name or trigger.author
        return Origin(trigger.audience, name, addressed=True, words=words, refusal=refusal)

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


@dataclass(frozen=True)
class _Result:
    """One clause of the header, such as `spf=pass smtp.mailfrom=example.com`."""

    method: str
    outcome: str
    facts: dict[str, str]

    def domain(self, fact: str) -> str:
        return _domain_of(self.facts.get(fact, ""))

    def vouches_for(self, domain: str) -> bool:
        """DKIM and SPF count for the From domain itself, or for a parent of it, which controls it."""
        if self.outcome != "pass":
            return False
        if self.method == "dmarc":
            return _domain_of(self.facts.get("header.from", domain)) == domain
        named = {"dkim": self.domain("header.d") or self.domain("header.i"), "spf": self.domain("smtp.mailfrom")}
        return _is_within(domain, named.get(self.method, ""))


def _results_in(header: str) -> tuple[str, list[_Result]]:
    """The name of the server that wrote it, and its results."""
    clauses = without_comments(_PLAIN_QUOTED.sub(r"=\1", header)).lower().split(";")
    # Microsoft 365 may start with a result, where others name themselves.
    server = "" if "=" in clauses[0] else next(iter(clauses[0].split()), "")
    found = filter(None, map(_PAIR.findall, clauses))
    return server, [_Result(method, outcome, dict(facts)) for (method, outcome), *facts in found]


def why_unproven(header: str | None, authserv_id: str | None, address: str) -> str | None:
    """Why the address is not proven. None if it is."""
    if header is None:
        return "it has no Authentication-Results header"
    (server, results), domain = _results_in(header), _domain_of(address)
    if server not in (_MICROSOFT_IDS if authserv_id in _MICROSOFT_IDS else (authserv_id,)):
        return f"its topmost Authentication-Results header is from {server[:100]!r}, which is not email.authserv_id"
    if any((result.method, result.outcome) == ("dmarc", "fail") for result in results):
        return "it failed DMARC"
    if any(result.vouches_for(domain) for result in results):
        return None
    return f"neither DMARC, DKIM nor SPF passed for {domain}"


def _was_relayed(header: str, address: str) -> bool:
    """Whether SPF shows that a server outside the sender's domain handed it over. Its signature still holds then."""
    domain, checks = _domain_of(address), [result for result in _results_in(header)[1] if result.method == "spf"]
    senders = [result.domain("smtp.mailfrom") for result in checks if result.outcome == "pass"]
    return bool(checks) and not any(_is_within(domain, sender) or _is_within(sender, domain) for sender in senders)


def _is_proven_internal(settings: Mail, header: str | None, address: str) -> bool:
    """For a mail that is marked internal. `header` is its topmost Authentication-Results.

    Exchange strips the marks from outside mail, and other servers let them through. So they count only where the
    settings say that the mailbox is at Microsoft. Where only `authserv_id` says so, the header must be there, and
    the domain must be the mailbox's own.
    """
    hosted, domain = settings.imap.host.lower() in _MICROSOFT_HOSTS, _domain_of(address)
    ours = domain in map(_domain_of, (settings.address, settings.login))
    if header is None or not (hosted or (ours and settings.authserv_id in _MICROSOFT_IDS)):
        return hosted
    server, results = _results_in(header)
    # Mail from outside has been through SPF, which names the domain that sent it.
    return server in _MICROSOFT_IDS and all(
        result.outcome in ("none", "pass")
        and {result.domain("header.from"), result.domain("smtp.mailfrom")} <= {"", domain}
        for result in results
    )


def _is_within(domain: str, parent: str) -> bool:
    return "." in parent and (domain == parent or domain.endswith(f".{parent}"))


def _domain_of(address: str) -> str:
    domain = address.rpartition("@")[2].lower()
    return ".".join(part if part.isascii() else f"xn--{part.encode('punycode').decode()}" for part in domain.split("."))
