"""Skills in the Agent Skills form: skills/NAME/SKILL.md, with YAML front matter, and any files beside it."""

import re
from dataclasses import dataclass

from config.agent_files import SKILL, SKILLS, BadFolder, Files, text_of

MOST_SKILLS = 30
_LONGEST_FILE = 100_000
_LONGEST_HEAD = 8000
_LONGEST_DESCRIPTION = 1024
_LONGEST_NAME = 64
_DEEPEST = 10
_FRONT_MATTER = re.compile(r"(\s*)---[^\S\n]*(\n.*?)^(?:---|\.\.\.)[^\S\n]*$(.*)", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True)
class Skill:
    name: str
    description: str


def every(files: Files) -> tuple[Skill, ...]:
    if any(path.lower() == f"{SKILLS}/{SKILL}".lower() for path in files):
        raise BadFolder(f"{SKILLS}/{SKILL} needs a folder of its own: {SKILLS}/NAME/{SKILL}")
    names = sorted({path.split("/")[1] for path in files if path.startswith(f"{SKILLS}/") and path.count("/") > 1})
    if len(names) > MOST_SKILLS:
        raise BadFolder(f"{SKILLS}/ holds {len(names)} skills, and may hold {MOST_SKILLS}")
    return tuple(_skill(files, name) for name in names)


def files_of(files: Files, name: str) -> dict[str, bytes]:
    """By path inside the skill's own folder."""
    folder = f"{SKILLS}/{name}/"
    return {path.removeprefix(folder): content for path, content in files.items() if path.startswith(folder)}


def body(files: Files, name: str) -> str:
    return _split(files, f"{SKILLS}/{name}/{SKILL}")[1]


def _split(files: Files, path: str) -> tuple[str, str]:
    """The front matter keeps its place, so that YAML's line numbers are the file's."""
    found = _FRONT_MATTER.fullmatch(text_of(files, path, _LONGEST_FILE))
    if found is None:
        raise BadFolder(f"{path}, line 1: it must begin with `name:` and `description:` between two lines of ---")
    if len(found[2]) > _LONGEST_HEAD:
        raise BadFolder(f"{path}: the front matter may have {_LONGEST_HEAD:,} characters")
    head = found[2].replace("\xa0", " ")  # As in text copied from a web page.
    return "\n" * found[1].count("\n") + head, found[3].strip()


def _skill(files: Files, folder: str) -> Skill:
    path = f"{SKILLS}/{folder}/{SKILL}"
    if len(folder) > _LONGEST_NAME or not re.fullmatch(r"[^\W_]+(?:-[^\W_]+)*", folder):
        raise BadFolder(
            f"{SKILLS}/{folder}: a skill's name is up to {_LONGEST_NAME} letters, digits and single hyphens"
        )
    head, instructions = _split(files, path)
    keys = _keys(head, path)
    name, description = (_line(keys, key, path) for key in ("name", "description"))
    if name.lower() != folder:
        raise BadFolder(f"{path}: name is {name[:80]!r}, and must be that of its folder, {folder}")
    if len(description) > _LONGEST_DESCRIPTION:
        raise BadFolder(
            f"{path}: description has {len(description):,} characters, and may have {_LONGEST_DESCRIPTION:,}"
        )
    if not instructions:
        raise BadFolder(f"{path}: there are no instructions below the front matter")
    return Skill(folder, description)


def _line(keys: dict[str, object], key: str, path: str) -> str:
    value = keys.get(key, "")
    if not isinstance(value, str):
        raise BadFolder(f"{path}: {key} must be text; put it in quotes")
    if not value.strip():
        raise BadFolder(f"{path}: {key} is missing")
    return " ".join(value.split())


def _keys(head: str, path: str) -> dict[str, object]:
    """Read as nodes: nothing is constructed, no alias is expanded, and `name: 2030` stays text."""
    import yaml

    try:
        depth = 0
        for event in yaml.parse(head, yaml.BaseLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > _DEEPEST:
                raise BadFolder(f"{path}: the front matter is nested more than {_DEEPEST} deep")
        root = yaml.compose(head, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise BadFolder(
            f"{path}, line {line}: this is not valid YAML ({error.problem}); a value with `: ` in it needs quotes"
        ) from None
    except (ValueError, OverflowError):  # PyYAML lets these through, as for "\UFFFFFFFF".
        raise BadFolder(f"{path}: the front matter is not valid YAML: a code or number is out of range") from None
    except yaml.reader.ReaderError as error:
        line = head.count("\n", 0, error.position) + 1
        raise BadFolder(f"{path}, line {line}: YAML does not allow the character U+{error.character:04X}") from None
    keys: dict[str, object] = {}
    for key, value in root.value if isinstance(root, yaml.MappingNode) else ():
        if isinstance(key, yaml.ScalarNode):
            if (name := key.value.strip().lower()) in keys:
                raise BadFolder(f"{path}, line {key.start_mark.line + 1}: {name} is given twice")
            keys[name] = value.value
    return keys
