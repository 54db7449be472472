"""Reads the shipped experiences and the team's own, and names the line of whatever is wrong with a file."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from config.errors import UsageError
from config.load import Config
from config.parsing import BadFile, complaint, normalize, read_text
from spola.web.console.experiences.definition import Experience, Illegible

DEFAULT = "work"
_FILE = "experience.yaml"
_ANY_YAML = "[!.]*.[yY]*[mM][lL]"
_LARGEST = 64 * 1024
_MOST_VALUES = 10_000  # With aliases written out.
_DEEPEST = 8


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


class BadExperience(UsageError):
    def __init__(self, file: Path, line: int | None, problem: str) -> None:
        super().__init__(f"{file}{f', line {line}' if line else ''}: {problem}")


def read(file: Path) -> Experience:
    text = _text_of(file)
    try:
        root = _composed(file, text)
        if not isinstance(root, yaml.MappingNode):
            line = root.start_mark.line + 1 if root else 1
            raise BadExperience(file, line, "it must hold keys, such as `name: Mine`")
        _check_size_and_keys(file, root)
        return Experience.model_validate(normalize(yaml.safe_load(text), Experience))
    except yaml.MarkedYAMLError as error:
        raise _malformed(file, error) from None
    except yaml.reader.ReaderError as error:
        raise BadExperience(file, text.count("\n", 0, error.position) + 1, "it holds a control character") from None
    except BadFile as error:
        raise BadExperience(file, None, str(error)) from None
    except RecursionError:
        raise BadExperience(file, None, "it is nested too deeply") from None
    except ValidationError as error:
        assert root is not None
        raise BadExperience(file, *min(_explain(root, problem) for problem in error.errors())) from None


def _text_of(file: Path) -> str:
    try:
        return read_text(file, _LARGEST).replace("\xa0", " ")  # As in text copied from a web page.
    except BadFile as error:
        raise BadExperience(file, error.line, str(error)) from None


def _composed(file: Path, text: str) -> yaml.Node | None:
    loader = yaml.SafeLoader(text)
    try:
        return loader.get_single_node()
    except (ValueError, OverflowError):  # PyYAML lets these through, as for "\UFFFFFFFF".
        raise BadExperience(file, loader.line + 1, "this is not valid YAML: a code or number is out of range") from None


def _malformed(file: Path, error: yaml.MarkedYAMLError) -> BadExperience:
    mark, began = error.problem_mark, error.context_mark
    within = f" ({error.context} from line {began.line + 1})" if began and mark and began.line != mark.line else ""
    hint = "; indent with spaces, not tabs" if "'\\t'" in str(error.problem) else ""
    line = mark.line + 1 if mark else None
    return BadExperience(file, line, f"this is not valid YAML: {error.problem}{within}{hint}")


def _check_size_and_keys(file: Path, root: yaml.Node) -> None:
    """A few aliases can expand to billions of values, and PyYAML silently drops a duplicate key."""
    waiting, seen = [(root, 0)], 0
    while waiting:
        node, depth = waiting.pop()
        if (seen := seen + 1) > _MOST_VALUES or depth > _DEEPEST:
            raise BadExperience(file, node.start_mark.line + 1, "its aliases or its nesting make it too large")
        if isinstance(node, yaml.SequenceNode):
            waiting += [(item, depth + 1) for item in node.value]
        elif isinstance(node, yaml.MappingNode):
            names = set()
            for key, value in node.value:
                if (name := _name(key)) and name in names:
                    raise BadExperience(file, key.start_mark.line + 1, f"{name} is given twice")
                names.add(name)
                waiting += [(key, depth + 1), (value, depth + 1)]
        elif node.tag != "tag:yaml.org,2002:merge":
            try:
                yaml.SafeLoader("").construct_object(node)
            except (ValueError, LookupError, AttributeError):
                raise BadExperience(file, node.start_mark.line + 1, f"put {node.value[:40]} in quotes") from None


def _name(key: yaml.Node) -> str | None:
    return str(key.value).strip().lower() if isinstance(key, yaml.ScalarNode) else None


def _explain(root: yaml.Node, problem: ErrorDetails) -> tuple[int, str]:
    cause = problem.get("ctx", {}).get("error")
    path = (*problem["loc"], *(cause.keys if isinstance(cause, Illegible) else ()))
    wording = {
        "missing": "is missing",
        "tuple_type": "must be a list, with a dash before each entry",
        "model_type": "must hold keys",
        "string_type": "must be text; put it in quotes",
    }
    message = complaint(problem, Experience, wording)
    return _line_of(root, path), f"{'.'.join(part for part in path if isinstance(part, str))}: {message}"


def _line_of(node: yaml.Node, path: Sequence[str | int]) -> int:
    """The line of the deepest key on the path that exists in the file."""
    line = node.start_mark.line
    for part in path:
        if isinstance(node, yaml.SequenceNode) and isinstance(part, int):
            key = node = node.value[part]
        elif isinstance(node, yaml.MappingNode) and (
            pairs := [p for p in node.value if _name(p[0]) == str(part).strip().lower()]
        ):
            key, node = pairs[0]
        else:
            break
        line = key.start_mark.line
    return int(line) + 1
