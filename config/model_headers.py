"""The extra HTTP headers of a model's table."""

import re
from typing import Annotated

from pydantic import AfterValidator, SecretStr

from config.values import shaped

_SET_BY_HTTP = ("content-length", "content-encoding", "transfer-encoding")
_SECRET_NAME = re.compile(r"auth|key|token|secret|passw|cookie|credential|signature|jwt", re.IGNORECASE)
_PUBLIC_NAME = re.compile(r"referer|title|user-agent|version|beta", re.IGNORECASE)
_LIKE_A_KEY = re.compile(r"(?=.*\d)\S{12,}|\S{20,}|(Bearer|Basic|Token) \S+")


def _checked(headers: dict[str, SecretStr | str]) -> dict[str, SecretStr | str]:
    """A secret is redacted wherever it appears, so a plain word such as "production" must not become one."""
    checked: dict[str, SecretStr | str] = {}
    for name, given in headers.items():
        value = plain(given).strip()
        if name.lower() in _SET_BY_HTTP:
            raise ValueError(f"the header {name} cannot be set")
        if not (value.isascii() and value.isprintable()):
            raise ValueError(f"the header {name} may hold only printable ASCII, on one line")
        is_secret = _SECRET_NAME.search(name) or (_LIKE_A_KEY.fullmatch(value) and not _PUBLIC_NAME.search(name))
        checked[name] = SecretStr(value) if is_secret else value
    return checked


def plain(value: SecretStr | str) -> str:
    return value if isinstance(value, str) else value.get_secret_value()


_Name = Annotated[str, shaped(r"[A-Za-z0-9_.-]+", "a name of letters, digits, dots, hyphens and underscores")]
Headers = Annotated[dict[_Name, SecretStr | str], AfterValidator(_checked)]
