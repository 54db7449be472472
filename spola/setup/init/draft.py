"""What has been typed so far, kept in the data folder until the settings are written."""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from config.errors import SpolaError


def write_whole(file: Path, content: str, mode: int) -> None:
    """The file holds the old content or the new, whenever the process ends or the power fails."""
    partial = file.with_name(f".{file.name}.partial")
    try:
        file.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        partial.unlink(missing_ok=True)
        partial.touch(mode)
        with partial.open("w", encoding="utf-8") as opened:
            opened.write(content)
            opened.flush()
            os.fsync(opened.fileno())
        partial.replace(file)
    except OSError as error:
        raise SpolaError(f"cannot write {file}: {error.strerror}") from None


class Draft:
    def __init__(self, home: Path) -> None:
        self.file = home / "init-draft.json"
        self.answers: dict[str, str] = {}
        with suppress(OSError, ValueError, AttributeError):  # One that cannot be read is as good as none.
            self.answers = {name: str(value) for name, value in json.loads(self.file.read_bytes()).items()}

    def keep(self, answers: dict[str, str]) -> None:
        self.answers.update(answers)
        write_whole(self.file, json.dumps(self.answers), 0o600)

    def forget(self, names: Iterable[str]) -> None:
        if gone := self.answers.keys() & set(names):
            self.answers = {name: value for name, value in self.answers.items() if name not in gone}
            self.keep({})

    def discard(self) -> None:
        self.answers.clear()
        with suppress(OSError):
            self.file.unlink()
