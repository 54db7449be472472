"""Seeded damage that knows a format's parts, so that most of what it makes gets past a parser's first check."""

import copy
import os
import random
import re

# A long run: FUZZ_ROUNDS=100 FUZZ_SEED=2 ./run test tests/limits/test_fuzz.py
_TIMES, _SEED = int(os.environ.get("FUZZ_ROUNDS", "1")), os.environ.get("FUZZ_SEED", "1")

VALUES = [
    None, True, 0, -1, 1.5, 10**30, float("nan"), float("inf"), "", " ", "0", "-1", "1e400", "nan", "9" * 5000, "\0",
    "\ud83d", "é" * 70, "<|>", "0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", "2030-02-30", [], {}, [None],
    [[]], [{}], ["x"], {"\0": 1}, {"type": "button", "url": 1}, {"type": "rich_text_section", "elements": [0]},
    random.Random(0).randbytes(5000).hex(),
]  # fmt: skip
_ANYWHERE = [
    "",
    "\0",
    "\r",
    "\n",
    "\n\n",
    "\n ",
    " ",
    '"',
    "\\",
    ";",
    ":",
    ",",
    "=",
    "(",
    "<",
    ">",
    "é",
    "\ufeff",
    "²",
    "-1",
    "0",
]
_TOKEN = re.compile(rb"\w+|[^\w]")


def rounds(count):
    """A generator of random numbers for each round. A failure's round can be run again from its number alone."""
    return (random.Random(f"{_SEED}:{number}") for number in range(count * _TIMES))


def of_json(chance, payload):
    """A copy with up to three values replaced, removed or moved."""
    payload = copy.deepcopy(payload)
    for _ in range(chance.randint(1, 3)):
        if slots := list(_slots(payload)):
            holder, key = chance.choice(slots)
            other, other_key = chance.choice(slots)
            match chance.randrange(6):
                case 0:
                    del holder[key]
                case 1:
                    holder[key] = copy.deepcopy(other[other_key])
                case _:
                    holder[key] = copy.deepcopy(chance.choice(VALUES))
    return payload


def _slots(node):
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        if not (str(key).endswith("_url") and key != "html_url"):  # Most of a GitHub payload, and never read.
            yield node, key
            yield from _slots(node[key])


def of_lines(chance, content, words):
    """With up to five lines or tokens dropped, doubled, or replaced by one of the format's `words`."""
    lines = content.splitlines(keepends=True)
    for _ in range(chance.randint(1, 5)):
        at, word = chance.randrange(len(lines)), chance.choice(chance.choice([words, words, _ANYWHERE])).encode()
        tokens = _TOKEN.findall(lines[at]) or [b""]
        place = chance.randrange(len(tokens))
        match chance.randrange(7):
            case 0:
                lines[at] = b""
            case 1:
                lines.insert(at, chance.choice(lines))
            case 2:
                lines.insert(at, word + b"\n")
            case 3:
                lines[at] = lines[at].rstrip() + word + b"\n"
            case 4:
                lines[at] = b"".join([*tokens[:place], chance.randbytes(2), *tokens[place:]])
            case _:
                lines[at] = b"".join([*tokens[:place], word, *tokens[place + chance.randrange(2) :]])
    return b"".join(lines)


def soup(chance, pieces, most=25):
    return "".join(chance.choices(pieces, k=chance.randint(0, most)))
