"""A backup's format: one gzip stream, whose checksum shows any cut or damage.

Inside stand a line with the format's version, a JSON manifest, and then for each workspace and table a JSON heading
and rows in PostgreSQL's COPY text. A last line closes it.
"""

import gzip
import os
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from pydantic import BaseModel, ValidationError

from config.errors import SpolaError

_MAGIC, _VERSION = b"spola backup ", b"1\n"
_END_OF_ROWS = b"\\.\n"  # COPY doubles every backslash in the data, so no row reads like this.
_END = b"end\n"
_LONGEST_HEADING = 2**20


class Manifest(BaseModel):
    taken_at: datetime
    revision: str
    workspaces: list[str]


class Heading(BaseModel):
    table: str
    columns: list[str]


class Writer:
    def __init__(self, stream: gzip.GzipFile, manifest: Manifest) -> None:
        self._stream = stream
        stream.write(_MAGIC + _VERSION + manifest.model_dump_json().encode() + b"\n")

    def table(self, heading: Heading, rows: Iterable[bytes]) -> None:
        self._stream.write(heading.model_dump_json().encode() + b"\n")
        self._stream.writelines(rows)
        self._stream.write(_END_OF_ROWS)


@contextmanager
def writing(file: Path, manifest: Manifest) -> Iterator[Writer]:
    """The file appears only once it is whole and on disk, and only its owner can read it."""
    try:
        descriptor, partial = tempfile.mkstemp(dir=file.parent, prefix=".spola-", suffix=".partial")
        try:
            with open(descriptor, "wb") as raw:
                with gzip.GzipFile("", "wb", 3, raw) as stream:
                    yield Writer(stream, manifest)
                    stream.write(_END)
                raw.flush()
                os.fsync(descriptor)
            os.replace(partial, file)
        finally:
            Path(partial).unlink(missing_ok=True)
    except OSError as error:
        raise SpolaError(f"cannot write {file}: {error.strerror}") from None


class Reader:
    def __init__(self, stream: gzip.GzipFile, file: Path) -> None:
        self._stream = stream
        try:
            first = stream.readline(100)
        except gzip.BadGzipFile:
            first = b""
        if not first.startswith(_MAGIC):
            raise SpolaError(f"{file} is not a Spola backup; nothing was changed")
        if first != _MAGIC + _VERSION:
            raise SpolaError(f"{file} is in the format of a newer Spola; upgrade Spola. Nothing was changed")
        self.manifest = Manifest.model_validate_json(stream.readline(_LONGEST_HEADING))

    def tables(self) -> Iterator[tuple[Heading, Iterator[bytes]]]:
        """Each table's rows must be read before the next table."""
        while (line := self._stream.readline(_LONGEST_HEADING)) != _END:
            yield Heading.model_validate_json(line), self._rows()
        if self._stream.read(1):  # Reading past the end is what checks the checksum.
            raise EOFError

    def _rows(self) -> Iterator[bytes]:
        while (row := self._stream.readline()) != _END_OF_ROWS:
            if not row:
                raise EOFError
            yield row


@contextmanager
def reading(file: Path) -> Iterator[Reader]:
    try:
        with gzip.GzipFile(file, "rb") as stream:
            yield Reader(stream, file)
    except (EOFError, gzip.BadGzipFile, zlib.error, ValidationError):
        raise SpolaError(f"{file} is cut short or damaged; nothing was changed") from None
    except OSError as error:
        raise SpolaError(f"cannot read {file}: {error.strerror}") from None
