"""A server's names and schemas, in a form that every model API takes. One bad tool would have each request refused."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

from jsonschema import Draft202012Validator, SchemaError  # type: ignore[import-untyped]

_LONGEST_NAME = 64
_PARAMETER = re.compile(r"[A-Za-z0-9_.-]{1,64}")  # Anthropic takes no other.
_DEFINED = re.compile(r"#/(?:\$defs|definitions)/([^/]+)")
_BRANCHES = ("anyOf", "oneOf", "allOf")
_ONE_SCHEMA = ("items", "additionalProperties", "not", "propertyNames", "contains", "if", "then", "else")
_NAMED_SCHEMAS = ("properties", "patternProperties", "$defs")
_VALUES = (
    "type", "description", "enum", "const", "default", "required", "format", "pattern", "minimum", "maximum",
    "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength", "minItems", "maxItems", "uniqueItems",
)  # fmt: skip


def names_for(server: str, tools: Iterable[str]) -> dict[str, str]:
    """`SERVER__TOOL` for each tool. A name that is too long, or that reads like another, ends in a digest."""
    plain = {tool: f"{server}__{re.sub(r'[^A-Za-z0-9_-]', '_', tool)}" for tool in tools}
    uses = Counter(plain.values())

    def unique(tool: str, name: str) -> str:
        if len(name) <= _LONGEST_NAME and (uses[name] == 1 or name == f"{server}__{tool}"):
            return name
        return f"{name[: _LONGEST_NAME - 9]}_{hashlib.sha256(tool.encode(errors='replace')).hexdigest()[:8]}"

    return {tool: unique(tool, name) for tool, name in plain.items()}


def portable(schema: dict[str, Any]) -> dict[str, Any] | None:
    """None if it is no JSON Schema, or needs a parameter that cannot be named. What is dropped, the server checks."""
    try:
        plain = _standard(schema, schema)
        Draft202012Validator.check_schema(plain, format_checker=None)  # A pattern need not be one of Python's.
    except (SchemaError, RecursionError):
        return None
    defined = plain.get("$defs", {})

    def followed(part: Any) -> dict[str, Any]:
        if not isinstance(part, dict):
            return {}
        target = defined.get(part.get("$ref", "").rpartition("/")[2])
        return target | part if isinstance(target, dict) else part

    # The top must be a plain object, so its alternatives' properties become optional ones.
    top = followed(plain)
    parts = [*(followed(branch) for key in _BRANCHES for branch in top.get(key, ())), top]
    properties = {name: item for part in parts for name, item in part.get("properties", {}).items()}
    unnamed = {name for name in properties if not _PARAMETER.fullmatch(name)}
    if not unnamed.isdisjoint(top.get("required", ())):
        return None
    kept = {key: top[key] for key in ("required", "additionalProperties", "$defs") if key in top}
    named = {name: item for name, item in properties.items() if name not in unnamed}
    return {"type": "object", "properties": named} | kept


def _standard(schema: Any, root: dict[str, Any]) -> Any:
    """In the words of draft 2020-12. Servers also write those of drafts 4 to 7."""
    if not isinstance(schema, dict):
        return schema
    plain: dict[str, Any] = {}
    for key, value in schema.items():
        key = "$defs" if key == "definitions" else key
        if key in (*_BRANCHES, "prefixItems", "items") and isinstance(value, list):
            plain["prefixItems" if key == "items" else key] = [_standard(item, root) for item in value]
        elif key in _NAMED_SCHEMAS and isinstance(value, dict):
            plain[key] = plain.get(key, {}) | {name: _standard(item, root) for name, item in value.items()}
        elif key in _ONE_SCHEMA:
            plain[key] = _standard(value, root)
        elif key == "$ref":
            plain |= _reference(str(value), root)
        elif key in ("required", "exclusiveMinimum", "exclusiveMaximum") and isinstance(value, bool):
            continue
        elif key in (*_VALUES, *_NAMED_SCHEMAS):
            plain[key] = value
    # OpenAI refuses an array that says nothing of its items.
    is_array = "array" in (kinds if isinstance(kinds := plain.get("type"), list) else [kinds])
    return plain | {"items": plain.get("items", {})} if is_array else plain


def _reference(target: str, root: dict[str, Any]) -> dict[str, str]:
    """Only one to a definition at the top survives here. Any other would lead nowhere, or to the network."""
    found = _DEFINED.fullmatch(target)
    tables = (table for key in ("$defs", "definitions") if isinstance(table := root.get(key), dict))
    return {"$ref": f"#/$defs/{found[1]}"} if found and any(found[1] in table for table in tables) else {}
