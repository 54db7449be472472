"""Parses TOML within bounds, and names what a word processor or a web page left in it."""

import re
import tomllib
import unicodedata
from typing import Any

from config.text import NotText

DEEPEST = 16
# tomllib takes memory in the square of a dotted key's length.
_LONG_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){64}""")
_TOO_DEEP = f"it is nested more than {DEEPEST} deep"


def parse(text: str) -> dict[str, Any]:
    if found := _LONG_KEY.search(text):
        raise NotText(_TOO_DEEP, text.count("\n", 0, found.start()) + 1)
    try:
        tables = tomllib.loads(text)
    except RecursionError:
        raise NotText(_TOO_DEEP) from None
    except tomllib.TOMLDecodeError as error:
        raise _invalid(text, str(error)) from None
    except ValueError:
        raise NotText("it is not valid TOML: a number has too many digits") from None
    level: list[Any] = [tables]
    for _ in range(DEEPEST + 1):
        level = [
            item
            for value in level
            if isinstance(value, dict | list)
            for item in (value.values() if isinstance(value, dict) else value)
        ]
    if level:
        raise NotText(_TOO_DEEP)
    return tables


def _invalid(text: str, said: str) -> NotText:
    lines = text.split("\n")
    if place := re.search(r" \(at line (\d+), column (\d+)\)$", said):
        line, column, said = int(place[1]), int(place[2]), said[: place.start()]
    else:
        line, column, said = len(lines), len(lines[-1]) + 1, said.removesuffix(" (at end of document)")
    hint = _hint(said, lines[line - 1], lines[line - 1][column - 1 : column])
    return NotText(f"it is not valid TOML: {said[:200]} at column {column}{hint and f'; {hint}'}", line)


def _hint(said: str, line: str, char: str) -> str:
    if line.startswith("```"):
        return "take out the ``` lines around it"
    if char and char in "“”„‘’":
        return "use straight quotes, not curly ones"
    if not char.isascii() and unicodedata.category(char)[0] in "ZC":
        return f"an invisible character stands there, U+{ord(char):04X} {unicodedata.name(char, '')}".rstrip()
    if "\\" in line and re.search("escape|hex", said):
        return "put a value that holds a backslash in single quotes"
    if re.search(r"=\s*(True|TRUE|False|FALSE)\b", line):
        return "write true and false in lower case"
    if re.match(r"""[^=]*=[\s\[]*+[^\s"'{]""", line) and said.startswith(("Invalid value", "Expected newline", "Uncl")):
        return 'text, durations and sizes go in quotes, like "90s", and a number is written like 1000.5'
    return ""
