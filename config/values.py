"""Types for values as people write them: `90s`, `Mention`, a URL."""

import ipaddress
import re
import zoneinfo
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_SPAN = r"(\d+(?:\.\d+)?)\s*(ms|s|m|h|d)\s*"


def _seconds(value: object) -> object:
    if not isinstance(value, str):
        return value
    text = value.strip().lower()
    if not re.fullmatch(f"(?:{_SPAN})+", text):
        raise ValueError(f'{value!r} is not a duration; write it like "90s" or "1h30m"')
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_SPAN, text))


def _bytes(value: object) -> object:
    if not isinstance(value, str):
        return value
    match = re.fullmatch(r"(\d+(?:\.\d+)?)\s*([kmgt]?)i?b?", value.strip().lower())
    if match is None:
        raise ValueError(f'{value!r} is not a size; write it like "500MB" or "2GB"')
    return int(float(match[1]) * 1024 ** " kmgt".index(match[2] or " "))


def _fold(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _no_bool(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("must be a number, not true or false")
    return value


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _web_address(value: str) -> str:
    parts = urlsplit(value)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("must be an address that starts with https:// or http://")
    return value


def _protected(value: str) -> str:
    parts = urlsplit(value)
    if parts.scheme == "http" and not is_loopback(parts.hostname or ""):
        raise ValueError("would send a token unencrypted; use https:// (plain http is for loopback only)")
    return value


def _filled(value: SecretStr) -> SecretStr:
    text = value.get_secret_value().strip()
    if not text:
        raise ValueError("is empty; give it a value or leave it out")
    return SecretStr(text)


def _time_zone(value: str) -> str:
    known = {name.lower(): name for name in zoneinfo.available_timezones()}
    if value.lower() not in known:
        raise ValueError(f'{value!r} is not a time zone; write it like "Europe/Rome"')
    return known[value.lower()]


TimeZone = Annotated[str, AfterValidator(_time_zone)]
Folded = BeforeValidator(_fold)
Duration = Annotated[float, BeforeValidator(_seconds), BeforeValidator(_no_bool), Field(gt=0)]
Count = Annotated[int, BeforeValidator(_no_bool), Field(ge=1)]
Size = Annotated[int, BeforeValidator(_bytes), BeforeValidator(_no_bool), Field(ge=1)]
Dollars = Annotated[float, BeforeValidator(_no_bool), Field(ge=0, allow_inf_nan=False)]
WebAddress = Annotated[str, AfterValidator(_web_address)]
ProtectedAddress = Annotated[WebAddress, AfterValidator(_protected)]
Secret = Annotated[SecretStr, AfterValidator(_filled)]
