"""Whether a mail comes from the domain in its From header, by the word of our own server (RFC 8601).

A server puts its header above all that the sender supplied, so only the topmost is ever read.
"""

import re

from triggers.mail.headers import without_remarks

_PAIR = re.compile(r"(?<!\S)([\w.-]+)(?:/\d+)?=(\S*)")
_PLAIN_QUOTED = re.compile(r'="([\w.@+=-]+)"(?=[\s;]|$)')


def doubt(header: str | None, authserv_id: str | None, address: str) -> str | None:
    """Why the address is not proven. None if it is."""
    if header is None:
        return "it has no Authentication-Results header"
    plain = without_remarks(_PLAIN_QUOTED.sub(r"=\1", header)).lower()
    clauses = plain.split(";")
    # Microsoft 365 starts with a result, where others name themselves.
    server = "" if "=" in clauses[0] else next(iter(clauses[0].split()), "")
    if server != authserv_id:
        return f"its topmost Authentication-Results header is from {server[:100]!r}, which is not email.authserv_id"
    domain = _domain(address)
    results = [(pairs[0][0], pairs[0][1], dict(pairs[1:])) for clause in clauses if (pairs := _PAIR.findall(clause))]
    if any(method == "dmarc" and result == "fail" for method, result, _ in results):
        return "it failed DMARC"
    if any(result == "pass" and _vouches(method, facts, domain) for method, result, facts in results):
        return None
    return f"neither DMARC, DKIM nor SPF passed for {domain}"


def _vouches(method: str, facts: dict[str, str], domain: str) -> bool:
    """DKIM and SPF count for the From domain itself, or for a parent of it, which controls it."""
    if method == "dmarc":
        return _domain(facts.get("header.from", domain)) == domain
    named = {"dkim": facts.get("header.d") or facts.get("header.i"), "spf": facts.get("smtp.mailfrom")}.get(method)
    proven = _domain(named or "")
    return "." in proven and (domain == proven or domain.endswith(f".{proven}"))


def _domain(address: str) -> str:
    domain = address.rpartition("@")[2].lower()
    return ".".join(part if part.isascii() else f"xn--{part.encode('punycode').decode()}" for part in domain.split("."))
