"""What a model means by the arguments of its calls. Only their form is forgiven: nothing is guessed."""

import re
from pathlib import Path

from kernel.tools import ToolError
from ports.mandate import Mandate

_TRIGGER = re.compile(r"\W*(?:trigger\W+)?(?:id\W+)?(?:trg[_ -]?)?([a-z0-9]{12})(?:['\"] \w+=.*|\W*)", re.DOTALL)


def trigger_id(given: str) -> str:
    """In any letter case, in quotes or its tag, or without its prefix."""
    found = _TRIGGER.fullmatch(given[:100].lower())
    return f"trg_{found[1]}" if found else given.strip()


def unless_blank(given: object) -> object:
    """None for the words that stand in for a parameter which should have been left out."""
    return None if isinstance(given, str) and given.strip().lower() in ("", "null", "none", "n/a") else given


def named_repo(named: str, mandate: Mandate) -> str:
    """By its full name, or by its last part where only one has that."""
    wanted = named.strip().lower()
    exact = {repo for repo in mandate.repos if repo.lower() == wanted}
    matches = exact or {repo for repo in mandate.repos if Path(repo).name.lower() == wanted}
    if len(matches) != 1:
        known = ", ".join(mandate.repos) or "none"
        raise ToolError(f"{named} is not a repository that you may use here; those are: {known}")
    return matches.pop()
