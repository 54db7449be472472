"""Ids: a prefix that says what the thing is, then letters and digits."""

import secrets
from typing import Literal

Prefix = Literal["trg", "thr", "wrk", "rtr", "spl", "crd", "out", "sch", "key", "fct", "ini", "mbr", "job", "ses"]

_ALPHABET = "23456789abcdefghjkmnpqrstuvwxyz"  # Nothing that reads like something else.
_LENGTH = 12


def new_id(prefix: Prefix) -> str:
    base = len(_ALPHABET)
    number = secrets.randbelow(base**_LENGTH)  # One draw, since each is a system call.
    return f"{prefix}_{''.join(_ALPHABET[number // base**place % base] for place in range(_LENGTH))}"
