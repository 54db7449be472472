"""Checks a file's keys against its pydantic model: accepts any letter case, and explains what is wrong."""

import difflib
import re
from collections.abc import Mapping, Sequence
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel
from pydantic_core import ErrorDetails

KeyPath = tuple[str | int, ...]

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


def normalize(value: Any, kind: Any, path: KeyPath = ()) -> Any:
    """Spells each key as the model does. Names that the user chooses, such as a variable's, stay as they are."""
    if isinstance(value, list) and get_origin(kind) is tuple:
        return [normalize(item, entry_of(kind), (*path, index)) for index, item in enumerate(value)]
    if isinstance(value, dict) and get_origin(kind) is dict:
        return {name: normalize(item, entry_of(kind), (*path, name)) for name, item in value.items()}
    if isinstance(value, dict) and (fields := fields_of(kind)):
        names = _spellings(value, fields, path)
        return {name: normalize(value[given], fields.get(name), (*path, name)) for name, given in names.items()}
    return value


def _spellings(table: dict[Any, Any], fields: dict[str, Any], path: KeyPath) -> dict[Any, Any]:
    """Maps the model's name of each key to its spelling in the file."""
    names: dict[Any, Any] = {}
    for given in table:
        folded = str(given).strip().lower()
        name = folded if folded in fields else given
        if name in names:
            raise GivenTwice(
                f"{dotted((*path, name))} is given twice, as {names[name]} and as {given}; keep only {name}"
            )
        names[name] = given
    return names


def complaint(problem: ErrorDetails, root: type[BaseModel], wording: Mapping[str, str] = _WORDING) -> str:
    """Says what is wrong with one key. It adds no value to the message, since a value may be a secret."""
    if problem["type"] == "extra_forbidden":
        kind: Any = root
        for part in problem["loc"][:-1]:
            kind = entry_of(kind) or fields_of(kind)[str(part)]
        known = list(fields_of(kind))
        given = str(problem["loc"][-1])[:200].lower()
        close = difflib.get_close_matches(given, known, n=1) or [name for name in known if given in name.split("_")]
        return "unknown key; " + (f"did you mean {close[0]}?" if close else f"known here: {', '.join(known)}")
    return wording.get(problem["type"], problem["msg"].removeprefix("Value error, ").replace("Input should", "must"))


def explain(problem: ErrorDetails, root: type[BaseModel]) -> str:
    return ": ".join(filter(None, [dotted(problem["loc"]), complaint(problem, root)]))
