"""Secrets are found in the forms that commands and protocols give them, and ordinary text is left alone."""

import base64
import json
from urllib.parse import quote, quote_plus

import pytest

from config.secrets.redact import Redactor

SECRET = 'tr0ub/4dor?~ "é">>>' + "x7Yq" * 15
RAW = SECRET.encode()


@pytest.mark.parametrize(
    "form",
    [
        *(base64.b64encode(before + RAW + b"\n").decode() for before in (b"", b"a", b"me", b"user:")),
        base64.urlsafe_b64encode(RAW).decode().rstrip("="),
        base64.encodebytes(b"TOKEN=" + RAW).decode(),
        quote(SECRET),
        quote(SECRET, safe=""),
        quote_plus(SECRET),
        json.dumps(SECRET)[1:-1],
        json.dumps(SECRET, ensure_ascii=False)[1:-1].replace("/", "\\/"),
        RAW.hex(),
        RAW.hex().upper(),
        RAW.hex("\n", -30),
    ],
    ids=range(14),
)
def test_an_encoded_secret_is_redacted(form):
    redact = Redactor([SECRET])
    left = redact.known(f"it said: {form} (end)")
    assert left.startswith("it said: ") and left.endswith(" (end)")
    assert "[redacted]" in left and len(left) < 50
    assert all(found in form for found in redact.known_in(form)) and redact.known_in(form)


def test_a_short_password_is_redacted_and_ordinary_words_are_not():
    redact = Redactor(["hunter2", "p@ss", "spola", "none", "4711"])
    assert redact("try hunter2, p@ss or p%40ss") == "try [redacted], [redacted] or [redacted]"
    assert redact("postgres://me:spola@db PGPASSWORD=spola 'password': '4711'") == (
        "postgres://me:[redacted]@db PGPASSWORD=[redacted] 'password': '[redacted]'"
    )
    ordinary = "spola has none of the 4711 files of hunter22; key = none_left; sort(key=none)"
    assert redact(ordinary) == ordinary
    assert redact.known('password = "spola"') == 'password = "spola"'


def test_long_lines_that_hold_no_secret_are_kept():
    text = base64.encodebytes(bytes(range(256))).decode()
    assert Redactor([SECRET])(text) == text
