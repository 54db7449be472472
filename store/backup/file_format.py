"""A backup's format: one gzip stream, whose checksum shows any cut or damage.

It holds a line with the format's version, a JSON manifest, and then for each workspace and table a JSON heading
and rows in PostgreSQL's COPY text. Then, for each repository, a line that says so, a JSON heading and a git bundle.
A last line closes it.
"""

import gzip
import os
import shutil
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import IO

from pydantic import BaseModel, Field, ValidationError

from config.errors import SpolaError

_MAGIC, _VERSION = b"spola backup ", b"1\n"
_END_OF_ROWS = b"\\.\n"  # COPY doubles every backslash in the data, so no row reads like this.
_REPOSITORY, _END = b"repository\n", b"end\n"
_CHUNK = 2**20
_LONGEST_HEADING = 2**20


class Manifest(BaseModel):
    taken_at: datetime
    revision: str
    workspaces: list[str]
    spaces_folder: str | None = None  # Rows name a repository by its path, which a restore may have to change.


class Heading(BaseModel):
    table: str
    columns: list[str]


class Repository(BaseModel):
    path: str = Field(pattern=r"^[^/.\x00][^/\x00]*(/[^/.\x00][^/\x00]*){2}$")  # Inside the spaces' folder.
    head: str = Field(pattern=r"^(refs/\S+|[0-9a-f]+)$")
    size: int = Field(ge=0)  # Of its bundle.


class Writer:
    def __init__(self, stream: gzip.GzipFile, manifest: Manifest, file: Path) -> None:
        self._stream = stream
        self.file = file  # The name that it gets once it is written.
        stream.write(_MAGIC + _VERSION + manifest.model_dump_json().encode() + b"\n")

    def table(self, heading: Heading, rows: Iterable[bytes]) -> None:
        self._stream.write(heading.model_dump_json().encode() + b"\n")
        self._stream.writelines(rows)
        self._stream.write(_END_OF_ROWS)

    def repository(self, heading: Repository, bundle: IO[bytes]) -> None:
        self._stream.write(_REPOSITORY + heading.model_dump_json().encode() + b"\n")
        shutil.copyfileobj(bundle, self._stream, _CHUNK)


@contextmanager
def writing(file: Path, manifest: Manifest) -> Iterator[Writer]:
    """The file appears only once it is whole and on disk, and only its owner can read it."""
    try:
        descriptor, partial = tempfile.mkstemp(dir=file.parent, prefix=".spola-", suffix=".partial")
        try:
            with open(descriptor, "wb") as raw:
                with gzip.GzipFile("", "wb", 3, raw) as stream:
                    yield (writer := Writer(stream, manifest, file))
                    stream.write(_END)
                raw.flush()
                os.fsync(descriptor)
            os.replace(partial, writer.file)
        finally:
            Path(partial).unlink(missing_ok=True)
    except OSError as error:
        raise SpolaError(f"cannot write {file}: {error.strerror}") from None


class Reader:
    def __init__(self, stream: gzip.GzipFile, file: Path) -> None:
        self._stream, self._line = stream, b""
        try:
            first = stream.readline(100)
        except gzip.BadGzipFile:
            first = b""
        if not first.startswith(_MAGIC):
            raise SpolaError(f"{file} is not a Spola backup; nothing was changed")
        if first != _MAGIC + _VERSION:
            raise SpolaError(f"{file} is in the format of a newer Spola; upgrade Spola. Nothing was changed")
        self.manifest = Manifest.model_validate_json(stream.readline(_LONGEST_HEADING))

    def share_read(self) -> float:
        descriptor = self._stream.fileno()
        return os.lseek(descriptor, 0, os.SEEK_CUR) / max(os.fstat(descriptor).st_size, 1)

    def tables(self) -> Iterator[tuple[Heading, Iterator[bytes]]]:
        """Each table's rows must be read before the next table."""
        while self._next_line() not in (_REPOSITORY, _END):
            yield Heading.model_validate_json(self._line), self._rows()

    def repositories(self) -> Iterator[tuple[Repository, Iterator[bytes]]]:
        """Must be read to the end after the tables, even if there are none: only that shows that the file is complete."""
        while self._line == _REPOSITORY:
            heading = Repository.model_validate_json(self._next_line())
            yield heading, self._chunks(heading.size)
            self._next_line()
        if self._line != _END or self._stream.read(1):  # Reading past the end is what checks the checksum.
            raise EOFError

    def _next_line(self) -> bytes:
        self._line = self._stream.readline(_LONGEST_HEADING)
        return self._line

    def _chunks(self, size: int) -> Iterator[bytes]:
        while size:
            if not (chunk := self._stream.read(min(size, _CHUNK))):
                raise EOFError
            size -= len(chunk)
            yield chunk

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
    except OSError as error:  # From reading the file, or from writing what it holds.
        raise SpolaError(f"cannot restore {file}, and nothing was changed: {error}") from None
