"""The repository that a model means by a name."""

from pathlib import Path

from kernel.tools import ToolError
from store.mandate import Mandate


def named_repo(named: str, mandate: Mandate) -> str:
    """By its full name, or by its last part where only one has that."""
    wanted = named.strip().lower()
    exact = {repo for repo in mandate.repos if repo.lower() == wanted}
    matches = exact or {repo for repo in mandate.repos if Path(repo).name.lower() == wanted}
    if len(matches) != 1:
        known = ", ".join(mandate.repos) or "none"
        raise ToolError(f"{named} is not a repository that you may use here; those are: {known}")
    return matches.pop()
