"""What has been typed so far, kept in the data folder until the settings are written."""

import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from config.process.paths import write_whole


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
