"""The repository that a model means by a name, and who can read it."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from kernel.tools import ToolError
from ports.errors import ServiceError
from ports.mandate import Mandate, is_local
from work.spaces.remotes import Spaces

_LOOKUP_SECONDS = 3  # Everyone waits on the Router, so it does not wait for a slow forge.


def named_repo(named: str, mandate: Mandate) -> str:
    """By its full name, or by its last part where only one has that."""
    wanted = named.strip().lower()
    exact = {repo for repo in mandate.repos if repo.lower() == wanted}
    matches = exact or {repo for repo in mandate.repos if Path(repo).name.lower() == wanted}
    if len(matches) != 1:
        known = ", ".join(mandate.repos) or "none"
        raise ToolError(f"{named} is not a repository that you may use here; those are: {known}")
    return matches.pop()


def is_public(forges: Spaces, repo: str) -> bool:
    """True also where its forge does not say in time."""
    if is_local(repo):
        return False
    thread = ThreadPoolExecutor(1, "repository lookup")
    try:
        return thread.submit(forges.remote, repo).result(_LOOKUP_SECONDS).public
    except (ServiceError, TimeoutError):
        return True
    finally:
        thread.shutdown(wait=False)
