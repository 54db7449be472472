"""Repositories on this machine, as a Forge without pull requests. Their branches wait on cards."""

from pathlib import Path

from config.settings import Workspace
from integrations.base import Integration
from integrations.localgit import repos
from ports.errors import ServiceError
from ports.forge import Forge, Remote
from store.git import attempt


class LocalForge(Forge):
    def remote(self, repo: str) -> Remote:
        branch = attempt(Path(repo), "symbolic-ref", "--short", "HEAD")
        if branch is None:
            raise ServiceError(f"{repo} is not a git repository with a branch checked out", permanent=True)
        return Remote(repo, branch, public=False)

    def open_pull(self, repo: str, branch: str, base: str, title: str, body: str) -> None:
        return None

    def prepare_empty(self, repo: str) -> None:
        if Path(repo).is_dir():
            repos.begin(Path(repo))


class LocalGit(Integration):
    def forge(self, settings: Workspace) -> LocalForge:
        return LocalForge()


INTEGRATION = LocalGit()
