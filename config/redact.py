"""Removes secrets from text before it is logged, stored or posted."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Self
from urllib.parse import unquote

from pydantic import BaseModel, SecretStr

from config.settings import Settings

MARK = "[redacted]"
_SHORTEST = 8  # Shorter values, such as a placeholder key "none", are ordinary words too.
_SECRET_NAME = re.compile(r"(^|_)(TOKEN|SECRET|PASSWORD|PASSWD|KEY|APIKEY|CREDENTIALS?)$", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s@]+)@")
_SHAPES = re.compile(
    r"\b(?:xox[abeprs]-[\w-]{10,}|xapp-\d-[\w-]{10,}|gh[pousr]_[\w.-]{20,}\w|spola_key_\w{20,}|github_pat_\w{20,}"
    r"|sk-(?:ant|proj|svcacct)-[\w-]{20,}|sk-[A-Za-z0-9]{32,}|AKIA[A-Z0-9]{16}\b)"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----[A-Za-z0-9+/=\s\\]*(?:-----END [A-Z ]*PRIVATE KEY-----)?"
)


class Redactor:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._secrets = sorted({secret for secret in secrets if len(secret) >= _SHORTEST}, key=len, reverse=True)

    @classmethod
    def of(cls, settings: Settings, environ: Mapping[str, str], kept: Iterable[str] = ()) -> Self:
        """`kept` are the values of secrets.env, which are secret whatever their names."""
        variables = [*environ.items()]
        for workspace in settings.workspaces.values():
            variables += [pair for space in workspace.spaces.values() for pair in space.env.items()]
            variables += [pair for server in workspace.mcp.values() for pair in server.variables()]
        named = (value for name, value in variables if _SECRET_NAME.search(name) and not value.startswith("/"))
        whole = tuple(SecretStr(value.strip()) for value in kept)
        return cls([*_secrets_in((settings, whole)), *named, *(value.get_secret_value() for value in whole)])

    def __or__(self, other: Self) -> Self:
        return type(self)([*self._secrets, *other._secrets])

    def known(self, text: str) -> str:
        """Only the secrets that Spola holds. For a model's own words, where a made-up token may be test data."""
        for secret in self._secrets:
            text = text.replace(secret, MARK)
        return text

    def __call__(self, text: str) -> str:
        """Also anything that has the shape of a well-known credential."""
        return _SHAPES.sub(MARK, self.known(text))


def map_strings(value: Any, change: Callable[[str], str]) -> Any:
    """A copy of JSON-like data with `change` applied to every string value."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {key: map_strings(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [map_strings(item, change) for item in value]
    return value


def _secrets_in(value: object) -> Iterator[str]:
    if isinstance(value, SecretStr):
        text = value.get_secret_value()
        if "://" not in text:
            yield text
        elif password := _URL_PASSWORD.search(text):
            yield from (password[1], unquote(password[1]))
        elif text.startswith(("http", "webcal")):  # A private feed's address is its password.
            yield text
    elif isinstance(value, str) and value.startswith("http") and (password := _URL_PASSWORD.search(value)):
        yield from (password[1], unquote(password[1]))
    elif isinstance(value, BaseModel | dict | tuple):
        for item in value if isinstance(value, tuple) else dict(value).values():
            yield from _secrets_in(item)
