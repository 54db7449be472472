"""A server's names and schemas, in a form that every model API takes. One bad tool would have each request refused."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

from jsonschema import Draft202012Validator, SchemaError  # type: ignore[import-untyped]

_LONGEST_NAME = 64
_BRANCHES = ("anyOf", "oneOf", "allOf")
_ONE_SCHEMA = ("items", "additionalProperties", "not", "propertyNames", "contains", "if", "then", "else")
_NAMED_SCHEMAS = ("properties", "patternProperties", "$defs", "definitions")
_VALUES = (
    "type", "description", "enum", "const", "default", "required", "format", "pattern", "$ref", "minimum", "maximum",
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
    """None if it is no JSON Schema. What is dropped here, the server still checks."""
    try:
        plain = _standard(schema)
        Draft202012Validator.check_schema(plain)
    except (SchemaError, RecursionError):
        return None
    # The top must be a plain object, so its alternatives' properties become optional ones.
    branches = [branch for key in _BRANCHES for branch in plain.get(key, ()) if isinstance(branch, dict)]
    properties = {name: item for part in (*branches, plain) for name, item in part.get("properties", {}).items()}
    kept = {key: plain[key] for key in ("required", "additionalProperties", "$defs", "definitions") if key in plain}
    return {"type": "object", "properties": properties} | kept


def _standard(schema: Any) -> Any:
    if not isinstance(schema, dict):
        return schema
    plain: dict[str, Any] = {}
    for key, value in schema.items():
        if key in (*_BRANCHES, "prefixItems", "items") and isinstance(value, list):
            plain["prefixItems" if key == "items" else key] = [_standard(item) for item in value]
        elif key in _NAMED_SCHEMAS and isinstance(value, dict):
            plain[key] = {name: _standard(item) for name, item in value.items()}
        elif key in _ONE_SCHEMA:
            plain[key] = _standard(value)
        elif key in (*_VALUES, *_NAMED_SCHEMAS):
            plain[key] = value
    # OpenAI refuses an array that says nothing of its items.
    return plain | {"items": plain.get("items", {})} if plain.get("type") == "array" else plain
