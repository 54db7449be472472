"""Reads a mailbox from where it was left. Its cursor moves in the transaction that stores each mail."""

from collections import Counter
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import structlog

from integrations.mail import chains
from integrations.mail.mailbox import Entry, Mailbox
from integrations.mail.parsing.parse import ParsedMail, read, truncated, unreadable
from integrations.mail.settings import Mail
from ports.errors import ServiceError
from store.database import Database, StoreDown
from store.intake import cursors

log = structlog.get_logger()

_LARGEST = 50 * 2**20
_HEAD = 2**16
_TRIES = 3
_SERVER_CLOCK = timedelta(minutes=5)  # How far behind ours each may be.
_SENDER_CLOCK = timedelta(days=1)


@dataclass(frozen=True)
class _Cursor:
    validity: int
    uid: int
    first_start: float
    was_reset: bool = False

    def predates(self, moment: datetime | None, slack: timedelta) -> bool:
        return moment is not None and moment.timestamp() < self.first_start - slack.total_seconds()


class MailWatcher:
    def __init__(self, database: Database, workspace: str, settings: Mail, home: Path | None = None) -> None:
        self._database, self._workspace, self._settings = database, workspace, settings
        self._mailbox = Mailbox(settings, home)
        self._name = f"email:{settings.address}:{settings.folder}"
        self._failures: Counter[tuple[int, int]] = Counter()

    @property
    def interval(self) -> float:
        """With IDLE, the waiting is done inside a poll."""
        return 0.5 if self._mailbox.can_idle else self._settings.poll_interval

    def poll(self) -> None:
        """A poll that had to connect does not wait, so that a recovery shows at once."""
        was_connected = self._mailbox.connected
        if not self._catch_up() and was_connected and self._mailbox.can_idle:
            self._mailbox.wait(self._settings.poll_interval)
            self._catch_up()

    def close(self) -> None:
        self._mailbox.close()

    def _catch_up(self) -> bool:
        """False if there was nothing new."""
        now = self._mailbox.snapshot()
        with self._database.tx(self._workspace) as tx:
            position = cursors.get(tx, self._name)
        if position is None:
            self._move(_Cursor(now.validity, now.last_uid, datetime.now(UTC).timestamp()))
            return True
        cursor = _Cursor(**position)
        if cursor.validity != now.validity:
            log.warning("the mailbox was reset, and is read again", workspace=self._workspace)
            cursor = replace(cursor, validity=now.validity, uid=0, was_reset=True)
            self._move(cursor)
        if now.last_uid <= cursor.uid:
            return False
        for entry in self._mailbox.entries(cursor.uid + 1, now.last_uid):
            if not cursor.predates(entry.received, _SERVER_CLOCK):
                self._take(entry, replace(cursor, uid=entry.uid))
        self._move(replace(cursor, uid=now.last_uid))
        return True

    def _take(self, entry: Entry, cursor: _Cursor) -> None:
        try:
            parsed = self._read(entry)
            # A restored mailbox may date its old mail anew.
            old = parsed and cursor.was_reset and cursor.predates(parsed.event.at, _SENDER_CLOCK)
            self._move(cursor, None if old else parsed)
        except StoreDown:
            raise
        except Exception as error:  # One mail, whatever is wrong with it, must not hold up those behind it.
            self._failures[cursor.validity, entry.uid] += 1
            if isinstance(error, ServiceError) and self._failures[cursor.validity, entry.uid] < _TRIES:
                raise
            log.warning("a mail could not be read", workspace=self._workspace, uid=entry.uid, error=error)
            name, why = f"{self._name}:{cursor.validity}:{entry.uid}", f"UID {entry.uid}: {error}"
            self._move(cursor, unreadable(name, why, entry.received))
            if not self._mailbox.connected:
                self._mailbox.snapshot()
        self._failures.pop((cursor.validity, entry.uid), None)

    def _read(self, entry: Entry) -> ParsedMail | None:
        too_large = entry.size > _LARGEST
        content = self._mailbox.read(entry.uid, _HEAD if too_large else _LARGEST)
        if content is None:
            return None
        parsed = read(content, entry.received)
        return truncated(parsed, f"is larger than {_LARGEST // 2**20} MB") if too_large else parsed

    def _move(self, cursor: _Cursor, parsed: ParsedMail | None = None) -> None:
        with self._database.tx(self._workspace) as tx:
            if parsed:
                chains.record(tx, self._settings, parsed)
            cursors.put(tx, self._name, asdict(cursor))
