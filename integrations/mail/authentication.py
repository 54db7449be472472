"""Whether a mail comes from the domain in its From header, according to our own server (RFC 8601).

A server puts its header above all that the sender supplied, so only the topmost is ever read.
"""

import re
from dataclasses import dataclass
from email.message import Message

from integrations.mail.parsing.headers import without_comments
from integrations.mail.settings import Mail

_MICROSOFT_IDS = ("", "mx.microsoft.com")  # One server writes either.
_MICROSOFT_HOSTS = ("outlook.office365.com", "outlook.office.com", "outlook.office365.us", "partner.outlook.cn")
_EXCHANGE_HEADER = "X-MS-Exchange-Organization-"
_TRUSTED_RELAY = "10"  # An AuthMechanism: whatever such a connector passes on is marked internal, whoever wrote it.
_REDIRECTED = ("Resent-From", "X-MS-Exchange-Inbox-Rules-Loop")
_PAIR = re.compile(r"(?<!\S)([\w.-]+)(?:/\d+)?=(\S*)")
_PLAIN_QUOTED = re.compile(r'="([\w.@+=-]+)"(?=[\s;]|$)')


@dataclass(frozen=True)
class Result:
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


def read(header: str) -> tuple[str, list[Result]]:
    """The name of the server that wrote it, and its results."""
    clauses = without_comments(_PLAIN_QUOTED.sub(r"=\1", header)).lower().split(";")
    # Microsoft 365 may start with a result, where others name themselves.
    server = "" if "=" in clauses[0] else next(iter(clauses[0].split()), "")
    found = filter(None, map(_PAIR.findall, clauses))
    return server, [Result(method, outcome, dict(facts)) for (method, outcome), *facts in found]


def why_unproven(header: str | None, authserv_id: str | None, address: str) -> str | None:
    """Why the address is not proven. None if it is."""
    if header is None:
        return "it has no Authentication-Results header"
    (server, results), domain = read(header), _domain_of(address)
    if server not in (_MICROSOFT_IDS if authserv_id in _MICROSOFT_IDS else (authserv_id,)):
        return f"its topmost Authentication-Results header is from {server[:100]!r}, which is not email.authserv_id"
    if any((result.method, result.outcome) == ("dmarc", "fail") for result in results):
        return "it failed DMARC"
    if any(result.vouches_for(domain) for result in results):
        return None
    return f"neither DMARC, DKIM nor SPF passed for {domain}"


def was_relayed(header: str, address: str) -> bool:
    """Whether SPF shows that a server outside the sender's domain handed it over. Its signature still holds then."""
    domain, checks = _domain_of(address), [result for result in read(header)[1] if result.method == "spf"]
    senders = [result.domain("smtp.mailfrom") for result in checks if result.outcome == "pass"]
    return bool(checks) and not any(_is_within(domain, sender) or _is_within(sender, domain) for sender in senders)


def is_marked_internal(message: Message) -> bool:
    """Whether it claims to be mail between colleagues in one Microsoft 365 tenant, which passes none of the usual checks.

    Every copy of each header must agree, since a stranger's could stand above the server's or below it.
    """

    def values(name: str) -> set[str]:
        return {value.lower() for value in message.get_all(_EXCHANGE_HEADER + name, [])}

    return (
        values("AuthAs") == {"internal"}
        and values("MessageDirectionality") <= {"originating"}
        and _TRUSTED_RELAY not in values("AuthMechanism")
        and not any(name in message for name in _REDIRECTED)
    )


def is_proven_internal(settings: Mail, header: str | None, address: str) -> bool:
    """For a mail that is marked internal. `header` is its topmost Authentication-Results.

    Exchange strips the marks from outside mail, and other servers let them through. So they count only where the
    settings say that the mailbox is at Microsoft. Where only `authserv_id` says so, the header must be there, and
    the domain must be the mailbox's own.
    """
    hosted, domain = settings.imap.host.lower() in _MICROSOFT_HOSTS, _domain_of(address)
    ours = domain in map(_domain_of, (settings.address, settings.login))
    if header is None or not (hosted or (ours and settings.authserv_id in _MICROSOFT_IDS)):
        return hosted
    server, results = read(header)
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
