"""Ids: a prefix that says what the thing is, then letters and digits."""

import secrets
from typing import Literal

Prefix = Literal["trg", "thr", "wrk", "rtr", "spl", "crd", "out", "sch", "key", "fct", "ini", "mbr", "job", "ses"]

_ALPHABET = "23456789abcdefghjkmnpqrstuvwxyz"  # Nothing that reads like something else.
_LENGTH = 12


def new_id(prefix: Prefix) -> str:
    return f"{prefix}_{''.join(secrets.choice(_ALPHABET) for _ in range(_LENGTH))}"
