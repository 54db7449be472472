"""The one place where a person's file turns from bytes into text."""

import codecs
from pathlib import Path

_NOT_UTF8 = "this is not UTF-8, or holds a NUL; save the file as UTF-8 text"


class NotText(ValueError):
    """A file is not the text that it should be. The message never quotes the file, which may hold secrets."""

    def __init__(self, problem: str, line: int | None = None) -> None:
        super().__init__(problem)
        self.line = line

    def about(self, file: object) -> str:
        return f"{file}{f', line {self.line}' if self.line else ''}: {self}"


def decode(content: bytes) -> str:
    """Text as editors save it: UTF-8 with or without a byte-order mark, or UTF-16 with one."""
    return content.decode("utf-16" if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")


def plain(content: bytes) -> str:
    """With plain line ends."""
    try:
        text = decode(content)
    except UnicodeDecodeError as error:
        raise NotText(_NOT_UTF8, error.object.count(b"\n", 0, error.start) + 1) from None
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if "\0" in text:
        raise NotText(_NOT_UTF8, text.count("\n", 0, text.index("\0")) + 1)
    return text


def read(file: Path, largest: int) -> str:
    try:
        if file.is_fifo():
            raise NotText("it is a pipe, not a file")
        with file.open("rb") as opened:
            content = opened.read(largest + 1)
    except OSError as error:
        raise NotText(f"it cannot be read: {error.strerror}") from None
    if len(content) > largest:
        raise NotText(f"it is larger than {largest // 1024:,} KB")
    return plain(content)
