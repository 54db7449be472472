"""A mail's bytes as text. Its label may be missing, unknown or too narrow, and that never costs the mail."""

import codecs
import re
from email.errors import HeaderParseError
from email.header import decode_header

from store.database import clean

# Clients write the first name and mean the second, which holds more characters.
_WIDER = {
    "iso8859-1": "cp1252", "iso8859-9": "cp1254", "gb2312": "gb18030", "gbk": "gb18030", "euc_kr": "cp949",
    "shift_jis": "cp932", "big5": "cp950", "iso2022_jp": "iso2022_jp_ext", "tis-620": "cp874",
}  # fmt: skip
_NAMES = {"windows-31j": "cp932", "windows-874": "cp874", "iso-8859-8-i": "iso8859-8", "unicode-1-1-utf-7": "utf-7"}
# Python's own codecs, which are no charsets. Punycode takes quadratic time.
_NOT_CHARSETS = ("punycode", "idna", "unicode-escape", "raw-unicode-escape")
_LONGEST_HEADER = 10_000  # The library decodes words in quadratic time.
_ENCODED_WORD = r"=\?[^?\s]+\?[bq]\?[^?]*\?="
_ENCODED_WORDS = re.compile(rf"{_ENCODED_WORD}(?:\s*{_ENCODED_WORD})*", re.IGNORECASE)


def decode(content: bytes, charset: str | None = None) -> str:
    codec = _codec(charset)
    if codec in (None, "ascii", "utf-8", "cp1252"):
        # Western text is almost never valid UTF-8 by chance, so the bytes outrank these labels.
        codec = "cp1252" if _is_western(content, codec) else "utf-8"
    try:
        text = content.decode(codec, "replace")
    except (LookupError, UnicodeError):  # A codec that is no charset, such as "base64".
        return decode(content)
    return clean(text.replace("\0", "")).removeprefix("\ufeff")


def _is_western(content: bytes, codec: str | None) -> bool:
    valid = content.decode("utf-8", "ignore")
    return len(valid.encode()) < len(content) and (codec == "cp1252" or valid.isascii())


def _codec(charset: str | None) -> str | None:
    label = (charset or "").lower().partition("*")[0].removeprefix("x-")
    try:
        name = codecs.lookup(_NAMES.get(label, label)).name
    except (LookupError, ValueError):
        return None
    return None if name in _NOT_CHARSETS else _WIDER.get(name, name)


def decode_words(header: str) -> str:
    """RFC 2047. Neighbouring words are decoded together, because clients split a character between them."""
    return " ".join(_ENCODED_WORDS.sub(_run_of_words, header[:_LONGEST_HEADER]).split())


def _run_of_words(match: re.Match[str]) -> str:
    try:
        pieces = decode_header(match[0])
    except HeaderParseError:
        return match[0]
    return "".join(decode(piece, charset) if isinstance(piece, bytes) else piece for piece, charset in pieces)
