"""Mail between colleagues in one Microsoft 365 tenant, which passes none of the usual checks.

Exchange marks it with headers that it strips from all mail that comes from outside. Any other server lets a stranger's
copy of them through, so they count only where the settings say that the mailbox is at Microsoft.
"""

from email.message import Message

from integrations.mail import authentication
from integrations.mail.settings import Mail

_IMAP_HOSTS = ("outlook.office365.com", "outlook.office.com", "outlook.office365.us", "partner.outlook.cn")
_PREFIX = "X-MS-Exchange-Organization-"
_TRUSTED_RELAY = "10"  # An AuthMechanism: whatever such a connector passes on is marked, whoever wrote it.
_REDIRECTED = ("Resent-From", "X-MS-Exchange-Inbox-Rules-Loop")


def is_marked_internal(message: Message) -> bool:
    """Every copy of each header must agree, since a stranger's could stand above the server's or below it."""

    def values(name: str) -> set[str]:
        return {value.lower() for value in message.get_all(_PREFIX + name, [])}

    return (
        values("AuthAs") == {"internal"}
        and values("MessageDirectionality") <= {"originating"}
        and _TRUSTED_RELAY not in values("AuthMechanism")
        and not any(name in message for name in _REDIRECTED)
    )


def vouches(settings: Mail, header: str | None, address: str) -> bool:
    """For a mail that is marked internal. `header` is its topmost Authentication-Results.

    Where only `authserv_id` says whose server it is, the header must be there, and the domain the mailbox's own.
    """
    hosted, domain = settings.imap.host.lower() in _IMAP_HOSTS, authentication.domain_of(address)
    ours = domain in map(authentication.domain_of, (settings.address, settings.login))
    if header is None or not (hosted or (ours and settings.authserv_id in authentication.MICROSOFT_IDS)):
        return hosted
    server, results = authentication.read(header)
    # Mail from outside has been through SPF, which names the domain that sent it.
    return server in authentication.MICROSOFT_IDS and all(
        result.outcome in ("none", "pass")
        and {result.domain("header.from"), result.domain("smtp.mailfrom")} <= {"", domain}
        for result in results
    )
