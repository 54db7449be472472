"""The experiences to choose from: the shipped ones, and the team's own, which are read again when they change."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from spola.web.console.experiences.definition import Experience
from spola.web.console.experiences.reading import BadExperience, read

DEFAULT = "work"
_FILE = "experience.yaml"
_ANY_YAML = "[!.]*.[yY]*[mM][lL]"
_SHIPPED = [
    Path(__file__).with_name("shipped") / name / _FILE for name in (DEFAULT, "quest", "journal", "space-explorer")
]


@dataclass(frozen=True)
class Shelf:
    experiences: dict[str, Experience]  # By their folders' names.
    problems: list[str]

    def key_of(self, chosen: str | None) -> str:
        """One that has gone, or gone bad, gives way to the default."""
        return chosen if chosen and chosen in self.experiences else DEFAULT


def shelf(folder: Path) -> Shelf:
    """One of the team's takes the place of a shipped one of its name."""
    found = Shelf({}, [])
    for file in (*_SHIPPED, *sorted([*folder.glob(_ANY_YAML), *folder.glob(f"*/{_ANY_YAML}")])):
        if file.name.lower() != _FILE or file.parent == folder:
            found.problems.append(f"{file} is not read; it belongs in {folder / 'NAME' / _FILE}")
        elif isinstance(result := _read(file, _stamp(file)), str):
            found.problems.append(result)
        else:
            found.experiences[file.parent.name] = result
    return found


def _stamp(file: Path) -> tuple[int, int] | None:
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_ctime_ns, status.st_size


@lru_cache(256)
def _read(file: Path, _stamp: tuple[int, int] | None) -> Experience | str:
    try:
        return read(file)
    except BadExperience as error:
        return str(error)
    except Exception as error:  # noqa: BLE001 - every page reads the shelf, so no file may take the console down
        return f"{file}: it cannot be read: {error!r:.200}"
