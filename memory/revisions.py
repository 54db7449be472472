"""Tells, with no model, when one fact is plainly a newer form of another. All subtler cases are the memory model's."""

import re

_DAYS = r"(?:mon|tues|wednes|thurs|fri|satur|sun)days?"
_NUMBER = r"v?\d[\d.:,]*\w{0,2}"
_CHANGE = re.compile(r"\b(?:from now on|these days|nowadays|now|instead|actually|correction|update)\b")
_ADDITION = re.compile(r"\b(?:also|too|as well)\b")
_FILLER = {"a", "an", "the", "on", "at", "in", "every", "each", "is", "are"}


def revises(newer: str, older: str) -> bool:
    """The same words around another weekday; or around another number, where the newer says that something changed."""
    newer, older = newer.lower(), older.lower()
    ours, theirs = _words(newer), _words(older)
    if _ADDITION.search(newer) or len(ours) != len(theirs) or len(ours) < 2:
        return False
    changed = [pair for pair in zip(ours, theirs, strict=True) if pair[0].rstrip("s") != pair[1].rstrip("s")]
    forms = [_DAYS, _NUMBER] if _CHANGE.search(newer) else [_DAYS]
    return len(changed) == 1 and any(all(re.fullmatch(form, word) for word in changed[0]) for form in forms)


def _words(text: str) -> list[str]:
    return [word for word in re.findall(r"\w+(?:[.:,]\d+)*", _CHANGE.sub(" ", text)) if word not in _FILLER]
