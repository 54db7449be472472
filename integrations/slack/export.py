"""A Slack export, zipped or unpacked, read in place."""

import io
import json
import re
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from decimal import Decimal
from functools import partial
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import IO, Any, TypeVar

from config.parsing import BadFile, plain_text
from integrations.base import Exported
from integrations.slack.parse import SlackMessage, from_history
from integrations.slack.source import names_of
from ports import audience
from ports.errors import BadPayload
from ports.events import Event, Message
from ports.source import Origin
from triggers.payloads import is_deeper

T = TypeVar("T")
Json = dict[str, Any]
Files = Mapping[PurePosixPath, Callable[[], IO[bytes]]]

FILE_BYTES = 64 << 20
TOTAL_BYTES = 256 << 20
MOST_FILES = 200_000
MOST_VALUES = 5_000_000  # Once parsed, each takes far more memory than the byte or two that may spell it.
DEEPEST = 64
_MOST_PROBLEMS = 100

_USERS = ("users.json", "org_users.json")
_LISTINGS = {
    "channels.json": {"is_private": False, "is_im": False, "is_mpim": False},
    "groups.json": {"is_private": True, "is_im": False, "is_mpim": False},
    "dms.json": {"is_private": True, "is_im": True, "is_mpim": False},
    "mpims.json": {"is_private": True, "is_im": False, "is_mpim": True},
}
_DAY = re.compile(r"\d{4}-\d\d-\d\d.*\.json", re.IGNORECASE)
_TS = re.compile(r"[0-9]{1,11}(\.[0-9]{1,20})?")
# RuntimeError is how zipfile reports a password.
_UNREADABLE = (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error)


@dataclass(frozen=True)
class Export:
    users: dict[str, Json] = field(default_factory=dict)
    channels: dict[str, Json] = field(default_factory=dict)
    messages: list[tuple[str, Json]] = field(default_factory=list)  # With their channel's id, oldest first.
    problems: list[str] = field(default_factory=list)


def read(path: Path, file_bytes: int = FILE_BYTES, total_bytes: int = TOTAL_BYTES) -> Export:
    """Whatever is broken is named in `problems` and skipped. The caps count bytes as unpacked."""
    try:
        if path.is_dir():
            found = _few(path, list(islice(path.rglob("*"), MOST_FILES + 1)))
            files = {
                PurePosixPath(file.relative_to(path)): partial(io.FileIO, file) for file in found if file.is_file()
            }
            return _Reader(path, files, file_bytes, total_bytes).export()
        if path.exists() and not path.is_file():
            raise zipfile.BadZipFile("it is not an ordinary file")
        with zipfile.ZipFile(path) as archive:
            members = {
                _member_path(member): partial(_open, archive, member) for member in _few(path, archive.infolist())
            }
            return _Reader(path, members, file_bytes, total_bytes).export()
    except OSError as error:
        raise BadPayload(f"{path} cannot be read: {error.strerror or error}") from None
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise BadPayload(f"{path} is not a Slack export: it is neither a folder nor a whole zip ({error})") from None


def _few(path: Path, files: list[T]) -> list[T]:
    if len(files) > MOST_FILES:
        raise BadPayload(f"{path} holds more than {MOST_FILES:,} files; export fewer days")
    return files


def _open(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> IO[bytes]:
    """zipfile unpacks bzip2 and LZMA with no bound, however little is asked for."""
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError("it is not packed with Deflate, as Slack packs it; unpack the zip and name the folder")
    return archive.open(member)


def _folded(name: str) -> str:
    """macOS spells an accent in a file's name as a character of its own."""
    return unicodedata.normalize("NFC", name).strip().lower()


def _member_path(member: zipfile.ZipInfo) -> PurePosixPath:
    """Slack writes names in UTF-8 without the flag that says so, and zipfile then reads them as CP437."""
    name = member.filename if member.flag_bits & 0x800 else member.filename.encode("cp437").decode(errors="replace")
    return PurePosixPath(name.replace("\\", "/"))


class _Reader:
    def __init__(self, path: Path, files: Files, file_bytes: int, total_bytes: int) -> None:
        self.path, self.file_bytes, self.total_bytes = path, file_bytes, total_bytes
        self.files = {
            name: files[name]
            for name in sorted(files)
            if "__MACOSX" not in name.parts and not name.name.startswith(".")
        }
        self.bytes_read = self.values = self.problems = 0
        self.found = Export()

    def export(self) -> Export:
        days = [name for name in self.files if _DAY.fullmatch(name.name)]
        listings = [name for name in self.files if _folded(name.name) in (*_LISTINGS, *_USERS)]
        if not days and not listings:
            raise BadPayload(
                f"{self.path} is not a Slack export: it holds no channels.json, users.json or CHANNEL/YYYY-MM-DD.json"
            )
        ids: dict[str, str] = {}
        for listing in listings:
            for entry in self._entries(listing, "id"):
                if _folded(listing.name) in _USERS:
                    self.found.users[entry["id"]] = entry
                    continue
                # A direct message has no name, and its folder goes by its id.
                name = str(entry.get("name") or entry["id"])
                implied = _LISTINGS[_folded(listing.name)]
                flags = {flag: value or bool(entry.get(flag)) for flag, value in implied.items()}
                self.found.channels[entry["id"]] = entry | flags | {"name": name}
                ids[_folded(name)] = entry["id"]
        for day in days:
            folder = day.parent.name or self.path.resolve().stem
            channel = ids.get(_folded(folder), folder)
            self.found.channels.setdefault(channel, {"id": channel, "name": folder} | _LISTINGS["channels.json"])
            self.found.messages.extend((channel, message) for message in self._messages(day))
        self.found.messages.sort(key=lambda item: Decimal(item[1]["ts"]))
        if self.problems > _MOST_PROBLEMS:
            self.found.problems.append(f"and {self.problems - _MOST_PROBLEMS:,} more")
        return self.found

    def _skip(self, problem: str) -> None:
        self.problems += 1
        if self.problems <= _MOST_PROBLEMS:
            self.found.problems.append(problem)

    def _messages(self, day: PurePosixPath) -> Iterator[Json]:
        for message in self._entries(day, "ts"):
            if _TS.fullmatch(message["ts"]):
                yield message
            else:
                self._skip(f"{day}: a message's ts is {message['ts'][:40]!r}, which is not a time")

    def _entries(self, name: PurePosixPath, key: str) -> Iterator[Json]:
        """The objects of a file's array that have a text under `key`."""
        try:
            entries = self._array(name)
        except BadFile as error:
            self._skip(error.about(name))
        except (json.JSONDecodeError, RecursionError) as error:
            self._skip(f"{name}: not valid JSON: {error}")
        except (ValueError, *_UNREADABLE) as error:
            self._skip(f"{name}: cannot be read: {error}")
        else:
            for number, entry in enumerate(entries, 1):
                if not (isinstance(entry, dict) and isinstance(entry.get(key), str) and entry[key].strip()):
                    self._skip(f'{name}: entry {number} is not an object with a string "{key}"')
                elif is_deeper(entry, DEEPEST):
                    self._skip(f"{name}: entry {number} is nested more than {DEEPEST} deep")
                else:
                    yield entry

    def _array(self, name: PurePosixPath) -> list[Any]:
        # A zip's own statement of a size may lie, so count what comes out.
        with self.files[name]() as file:
            content = file.read(self.file_bytes + 1)
        self.bytes_read += len(content)
        if self.bytes_read > self.total_bytes:
            raise BadPayload(f"{self.path} unpacks to more than {self.total_bytes:,} bytes; export fewer days")
        if len(content) > self.file_bytes:
            raise ValueError(f"it is larger than {self.file_bytes:,} bytes")
        self.values += sum(map(content.count, (b",", b"{", b"[")))
        if self.values > MOST_VALUES:
            raise BadPayload(f"{self.path} holds more than {MOST_VALUES:,} JSON values; export fewer days")
        entries = json.loads(plain_text(content))
        if not isinstance(entries, list):
            raise ValueError("it is not a JSON array")
        return entries


def messages(path: Path, bot: str | None, problems: list[str]) -> Iterator[Exported]:
    found = read(path)
    problems += found.problems
    named_so = {user_id for user_id, user in found.users.items() if "spola" in map(str.lower, names_of(user))}
    ours = {bot} if bot else named_so
    for channel_id, message in found.messages:
        channel, ts = found.channels[channel_id], message["ts"]
        user = found.users.get(message.get("user", "")) or {"profile": message.get("user_profile")}
        names = names_of(user)
        where = Message(channel=channel_id, channel_name=channel["name"], handles=tuple(names), message_id=ts)
        try:
            event = from_history("export", "export", message)
        except BadPayload as error:
            problems.append(f"{channel['name']}: {error}")
            continue
        if event is None:
            at, kind = datetime.fromtimestamp(float(ts), UTC), str(message.get("subtype"))
            notice = Event(
                source="slack", kind="notice", key="", ref="", lane="", author="", text=kind, at=at, data=where
            )
            yield Exported(notice, None, ts)
            continue
        event = replace(event, author_name=next(iter(names), event.author_name)).with_data(where)
        is_closed = any(channel.get(flag) for flag in ("is_private", "is_im", "is_mpim"))
        is_guest = user.get("is_restricted") or user.get("is_ultra_restricted")
        origin = Origin(
            audience.private(channel_id) if is_closed else audience.TEAM,
            event.author_name,
            own=event.author in ours,
            watched=True,
            addressed=bool(channel.get("is_im")) or not ours.isdisjoint(SlackMessage.of(event).mentions),
            refusal="guests may not command Spola" if is_guest else None,
        )
        yield Exported(event, origin, message.get("thread_ts") or ts)
