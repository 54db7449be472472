"""One folder on an IMAP server. It is opened read-only, so no mail is ever marked, moved or deleted."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from imapclient import IMAPClient  # type: ignore[import-untyped]
from imapclient.exceptions import IMAPClientError, LoginError  # type: ignore[import-untyped]

from integrations.mail.credentials import TIMEOUT, Credentials, unreachable
from integrations.mail.settings import Mail
from ports.errors import ServiceError

_LONGEST_IDLE = 25 * 60  # A server may drop a client after 30 minutes.
_PAGE = 500


@dataclass(frozen=True)
class Entry:
    uid: int
    size: int
    received: datetime | None


class Mailbox:
    """One folder, opened read-only, so no mail is ever marked, moved or deleted. It connects whenever it needs to."""

    def __init__(self, settings: Mail, home: Path | None = None) -> None:
        self._settings, self._credentials = settings, Credentials(settings, home)
        self._client: Any = None
        self.can_idle = True

    @property
    def connected(self) -> bool:
        return self._client is not None

    def snapshot(self) -> tuple[int, int]:
        """Its UIDVALIDITY and its last UID. Whatever arrives later ends a `wait` that follows directly."""
        with self._session() as client:
            folder = client.select_folder(self._settings.folder, readonly=True)
            last_uid = folder[b"UIDNEXT"] - 1 if b"UIDNEXT" in folder else max(client.search("ALL"), default=0)
            return folder[b"UIDVALIDITY"], last_uid

    def entries(self, first: int, last: int) -> Iterator[Entry]:
        with self._session() as client:
            uids = sorted(client.search(["UID", f"{first}:{last}"]))
        for start in range(0, len(uids), _PAGE):
            with self._session() as client:
                page = client.fetch(uids[start : start + _PAGE], ["RFC822.SIZE", "INTERNALDATE"])
            for uid, facts in sorted(page.items()):
                received = facts.get(b"INTERNALDATE")  # In a zone type of the library's, which cannot be copied.
                yield Entry(uid, facts.get(b"RFC822.SIZE") or 0, received and received.astimezone(UTC))

    def read(self, uid: int, most: int) -> bytes | None:
        """The first `most` bytes. None if the message has been deleted meanwhile."""
        with self._session() as client:
            facts = client.fetch([uid], [f"BODY.PEEK[]<0.{most}>"]).get(uid, {})
        return next((value for name, value in facts.items() if name.startswith(b"BODY[]")), None)

    def wait(self, seconds: float) -> None:
        """Servers drop idle clients as a matter of course, so that only ends the wait.

        A notification that comes with the answer to IDLE stays in the library's buffer until IDLE ends. So IDLE is
        begun again now and then, soonest at the start.
        """
        left, stretch = min(seconds, _LONGEST_IDLE), 0.5
        with contextlib.suppress(ServiceError), self._session() as client:
            while left > 0:
                client.idle()
                notified = client.idle_check(min(stretch, left))
                if client.idle_done()[1] or notified:
                    return
                left, stretch = left - stretch, stretch * 3

    def close(self) -> None:
        client, self._client = self._client, None
        if client is not None:
            with contextlib.suppress(OSError):
                client.shutdown()

    @contextlib.contextmanager
    def _session(self) -> Iterator[Any]:
        try:
            if self._client is None:
                self._connect()
            yield self._client
        except (IMAPClientError, OSError) as error:
            self.close()
            if isinstance(error, LoginError):
                raise self._credentials.refused("IMAP", error) from None
            raise unreachable("IMAP", self._settings.imap.host, error) from None

    def _connect(self) -> None:
        server, login = self._settings.imap, self._settings.login
        secret, tls = self._credentials.secret(), self._credentials.tls()
        self._client = client = IMAPClient(
            server.host, server.port, ssl=server.security == "tls", ssl_context=tls, timeout=TIMEOUT
        )
        client.normalise_times = False
        if server.security == "starttls":
            client.starttls(tls)
        if self._settings.oauth2:
            client.oauth2_login(login, secret)
        elif (login + secret).isascii():
            client.login(login, secret)
        else:
            client.plain_login(login, secret)
        self.can_idle = client.has_capability("IDLE")
