"""Holds a file's keys against the model that describes it: other letter case, former names, and what is wrong."""

import difflib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel
from pydantic_core import ErrorDetails

KeyPath = tuple[str | int, ...]
ANY = "*"  # In a pattern, a name that the user chooses.

_WORDING = {
    "missing": "is missing",
    "tuple_type": 'must be a list, like ["a", "b"]',
    "model_type": "must be a table",
    "dict_type": "must be a table",
    "string_type": "must be text; put it in quotes",
}


class GivenTwice(ValueError):
    pass


def dotted(path: Sequence[str | int]) -> str:
    parts = (str(part)[:200] for part in path if part != "[key]")
    return ".".join(part if re.fullmatch(r"[\w-]+", part) else f'"{part}"' for part in parts)


def bare(kind: Any) -> Any:
    """Without its constraints, and without `| None`."""
    while get_origin(kind) in (Annotated, Union, UnionType):
        kind = get_args(kind)[0]
    return kind


def fields_of(kind: Any) -> dict[str, Any]:
    """Empty for whatever is not a model."""
    is_model = isinstance(kind, type) and issubclass(kind, BaseModel)
    return {name: bare(about.annotation) for name, about in kind.model_fields.items()} if is_model else {}


def entry_of(kind: Any) -> Any:
    """What a list holds, or a table whose names the user chooses."""
    return bare(get_args(kind)[get_origin(kind) is dict]) if get_origin(kind) in (dict, tuple) else None


@dataclass
class Speller:
    """Gives each key its usual spelling. Names that the user chooses, such as a variable's, stay as they are."""

    renamed: Mapping[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def usual(self, value: Any, kind: Any, path: KeyPath = (), pattern: str = "") -> Any:
        if isinstance(value, list) and get_origin(kind) is tuple:
            return [self.usual(item, entry_of(kind), (*path, index), pattern) for index, item in enumerate(value)]
        if isinstance(value, dict) and get_origin(kind) is dict:
            inner = f"{pattern}{ANY}."
            return {name: self.usual(item, entry_of(kind), (*path, name), inner) for name, item in value.items()}
        if isinstance(value, dict) and (fields := fields_of(kind)):
            names = self._names(value, fields, path, pattern)
            return {
                name: self.usual(value[given], fields.get(name), (*path, name), f"{pattern}{name}.")
                for name, given in names.items()
            }
        return value

    def _names(self, table: dict[Any, Any], fields: dict[str, Any], path: KeyPath, pattern: str) -> dict[Any, Any]:
        """Each usual name, with the one that the file has for it."""
        names: dict[Any, Any] = {}
        for given in table:
            folded = str(given).strip().lower()
            new = self.renamed.get(pattern + folded)
            name = new or (folded if folded in fields else given)
            if name in names:
                raise GivenTwice(
                    f"{dotted((*path, name))} is given twice, as {names[name]} and as {given}; keep only {name}"
                )
            if new:
                self.warnings.append(f"{dotted((*path, given))} is now called {new}; the old name still works")
            names[name] = given
        return names


def complaint(problem: ErrorDetails, root: type[BaseModel], wording: Mapping[str, str] = _WORDING) -> str:
    """It never quotes a value of its own accord, since a value may be a secret."""
    if problem["type"] == "extra_forbidden":
        kind: Any = root
        for part in problem["loc"][:-1]:
            kind = entry_of(kind) or fields_of(kind)[str(part)]
        known = list(fields_of(kind))
        close = difflib.get_close_matches(str(problem["loc"][-1])[:200].lower(), known, n=1)
        return "unknown key; " + (f"did you mean {close[0]}?" if close else f"known here: {', '.join(known)}")
    return wording.get(problem["type"], problem["msg"].removeprefix("Value error, ").replace("Input should", "must"))


def explain(problem: ErrorDetails, root: type[BaseModel]) -> str:
    return ": ".join(filter(None, [dotted(problem["loc"]), complaint(problem, root)]))
