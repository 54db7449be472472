"""Whether a mail comes from the domain in its From header, by the word of our own server (RFC 8601).

A server puts its header above all that the sender supplied, so only the topmost is ever read.
"""

import re
from dataclasses import dataclass

from integrations.mail.headers import without_remarks

MICROSOFT_IDS = ("", "mx.microsoft.com")  # One server writes either.
_PAIR = re.compile(r"(?<!\S)([\w.-]+)(?:/\d+)?=(\S*)")
_PLAIN_QUOTED = re.compile(r'="([\w.@+=-]+)"(?=[\s;]|$)')


@dataclass(frozen=True)
class Result:
    """One clause of the header, such as `spf=pass smtp.mailfrom=example.com`."""

    method: str
    outcome: str
    facts: dict[str, str]

    def domain(self, fact: str) -> str:
        return domain_of(self.facts.get(fact, ""))

    def vouches_for(self, domain: str) -> bool:
        """DKIM and SPF count for the From domain itself, or for a parent of it, which controls it."""
        if self.outcome != "pass":
            return False
        if self.method == "dmarc":
            return domain_of(self.facts.get("header.from", domain)) == domain
        named = {"dkim": self.domain("header.d") or self.domain("header.i"), "spf": self.domain("smtp.mailfrom")}
        return _is_within(domain, named.get(self.method, ""))


def read(header: str) -> tuple[str, list[Result]]:
    """The name of the server that wrote it, and its results."""
    clauses = without_remarks(_PLAIN_QUOTED.sub(r"=\1", header)).lower().split(";")
    # Microsoft 365 may start with a result, where others name themselves.
    server = "" if "=" in clauses[0] else next(iter(clauses[0].split()), "")
    found = filter(None, map(_PAIR.findall, clauses))
    return server, [Result(method, outcome, dict(facts)) for (method, outcome), *facts in found]


def doubt(header: str | None, authserv_id: str | None, address: str) -> str | None:
    """Why the address is not proven. None if it is."""
    if header is None:
        return "it has no Authentication-Results header"
    (server, results), domain = read(header), domain_of(address)
    if server not in (MICROSOFT_IDS if authserv_id in MICROSOFT_IDS else (authserv_id,)):
        return f"its topmost Authentication-Results header is from {server[:100]!r}, which is not email.authserv_id"
    if any((result.method, result.outcome) == ("dmarc", "fail") for result in results):
        return "it failed DMARC"
    if any(result.vouches_for(domain) for result in results):
        return None
    return f"neither DMARC, DKIM nor SPF passed for {domain}"


def was_relayed(header: str, address: str) -> bool:
    """Whether SPF shows that a server outside the sender's domain handed it over. Its signature still holds then."""
    domain, checks = domain_of(address), [result for result in read(header)[1] if result.method == "spf"]
    senders = [result.domain("smtp.mailfrom") for result in checks if result.outcome == "pass"]
    return bool(checks) and not any(_is_within(domain, sender) or _is_within(sender, domain) for sender in senders)


def _is_within(domain: str, parent: str) -> bool:
    return "." in parent and (domain == parent or domain.endswith(f".{parent}"))


def domain_of(address: str) -> str:
    domain = address.rpartition("@")[2].lower()
    return ".".join(part if part.isascii() else f"xn--{part.encode('punycode').decode()}" for part in domain.split("."))
