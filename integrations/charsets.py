"""The bytes of a mail or a page as text, by the labels that browsers know (the WHATWG Encoding standard)."""

import codecs
import re

import webencodings  # type: ignore[import-untyped]

# Zero-width and direction marks, tag letters, and the variation selectors that no emoji needs.
INVISIBLE = re.compile("[\u200b\u2060-\u2064\ufeff\u034f\u00ad\u202a-\u202e\u2066-\u2069\U000e0000-\U000e01ef]")
# Labels that mail uses and the standard lacks, or gives a charset that is too narrow for mail.
_OF_MAIL = {
    "us-ascii": "utf-8", "ascii": "utf-8", "utf-7": "utf-7", "unicode-1-1-utf-7": "utf-7", "cp850": "cp850",
    "ibm850": "cp850", "cp932": "cp932", "cp936": "gb18030", "cp949": "cp949", "gb2312": "gb18030", "gbk": "gb18030",
    "hz-gb-2312": "hz", "iso-2022-jp": "iso2022_jp_ext", "iso-2022-kr": "iso2022_kr",
}  # fmt: skip


def decode(content: bytes, label: str | None) -> str:
    """With no known label it is UTF-8. A byte that its charset lacks is read as Windows-1252, so no text is lost."""
    label = (label or "").lower()
    known = webencodings.Encoding(label, codecs.lookup(_OF_MAIL[label])) if label in _OF_MAIL else None
    text: str = webencodings.decode(content, known or webencodings.lookup(label) or "utf-8", "as-western")[0]
    return text


def _as_western(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error("as-western", _as_western)
