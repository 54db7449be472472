"""What a weak model means by a value that it wrote badly. Only the form is forgiven: nothing is guessed."""

import re

_TRIGGER = re.compile(r"\W*(?:trigger\W+)?(?:id\W+)?(?:trg[_ -]?)?([a-z0-9]{12})(?:['\"] \w+=.*|\W*)", re.DOTALL)


def trigger_id(given: str) -> str:
    """In any letter case, in quotes or its tag, or without its prefix."""
    found = _TRIGGER.fullmatch(given[:100].lower())
    return f"trg_{found[1]}" if found else given.strip()


def unless_blank(given: object) -> object:
    """None for the words that stand in for a parameter which should have been left out."""
    return None if isinstance(given, str) and given.strip().lower() in ("", "null", "none", "n/a") else given
