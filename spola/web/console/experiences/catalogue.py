"""The experiences to choose from: the shipped ones, and the team's own, which are read for each page."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from config.load import Config
from spola.web.console.experiences.definition import Experience
from spola.web.console.experiences.reading import BadExperience, read

DEFAULT = "work"
_FILE = "experience.yaml"
_ANY_YAML = "[!.]*.[yY]*[mM][lL]"


@dataclass(frozen=True)
class Catalogue:
    experiences: dict[str, Experience]  # By their folders' names.
    problems: list[str]

    def key_of(self, chosen: str | None) -> str:
        """The default takes the place of one that was removed or is invalid."""
        return chosen if chosen and chosen in self.experiences else DEFAULT


def load(config: Config) -> Catalogue:
    """A team's experience overrides a shipped one of the same name."""
    found, folder = Catalogue(dict(_shipped()), []), config.home / config.settings.console.experiences
    for file in sorted([*folder.glob(_ANY_YAML), *folder.glob(f"*/{_ANY_YAML}")]):
        if file.name.lower() != _FILE or file.parent == folder:
            found.problems.append(f"{file} is not read; it belongs in {folder / 'NAME' / _FILE}")
            continue
        try:
            found.experiences[file.parent.name] = read(file)
        except BadExperience as error:
            found.problems.append(str(error))
        except Exception as error:  # noqa: BLE001 - every page loads the catalogue, so no file may break the console
            found.problems.append(f"{file}: it cannot be read: {error!r:.200}")
    return found


@cache
def _shipped() -> dict[str, Experience]:
    folder = Path(__file__).with_name("shipped")
    return {name: read(folder / name / _FILE) for name in (DEFAULT, "quest", "journal", "space-explorer")}
