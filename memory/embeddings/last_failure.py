"""The latest failure to embed. It is kept in a file, so that `status` and `doctor` can show it."""

import contextlib
import hashlib

from config.load import Config
from config.settings import Embeddings


class LastFailure:
    def __init__(self, config: Config) -> None:
        """The file is named after the settings, so a change of model starts with no failure."""
        keys = config.settings.memory.model_dump_json(include=set(Embeddings.model_fields))
        self._file = config.home / "embeddings" / f"{hashlib.sha256(keys.encode()).hexdigest()[:12]}.problem"
        self._redact = config.redactor

    def read(self) -> str | None:
        with contextlib.suppress(OSError):
            return f"facts are found by their words alone: {self._file.read_text(errors='replace')}"
        return None

    def write(self, why: Exception) -> None:
        with contextlib.suppress(OSError):  # The caller is told the cause in any case.
            self._file.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            self._file.write_text(self._redact(str(why)), errors="replace")

    def clear(self) -> None:
        with contextlib.suppress(OSError):
            self._file.unlink()
