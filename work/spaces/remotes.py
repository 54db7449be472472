"""A space's remote: a repository on a forge, or one on this machine."""

from collections.abc import Callable, Mapping
from pathlib import Path

from config.settings import Workspace
from ports.channel import Delivery, Json
from ports.errors import ServiceError
from ports.forge import Forge, Remote
from ports.mandate import is_local
from store.git import GitError, GitFailure
from work.spaces.mirrors import Mirror


class Spaces:
    def __init__(self, home: Path, workspace: str, settings: Workspace, forges: Mapping[str, Forge]) -> None:
        self._home, self._workspace, self._settings, self._forges = home, workspace, settings, forges

    def mirror(self, repo: str) -> Mirror:
        return Mirror(self._home, self._workspace, repo)

    def forge(self, repo: str) -> Forge:
        if forge := self._forges.get(self._settings.forge_of(repo) or ""):
            return forge
        raise ServiceError(f"{repo} is on a forge, and this workspace's settings name none", permanent=True)

    def remote(self, repo: str) -> Remote:
        return self.forge(repo).remote(repo)

    def sync(self, repo: str) -> Remote:
        remote = self.remote(repo)
        try:
            self.mirror(repo).fetch(remote)
        except GitError as error:
            raise _translated(repo, error) from None
        return remote

    def publish(self, delivery: Delivery, payload: Json, checkpoint: Callable[[], bytes | None]) -> Json:
        """Pushes a commit, then opens or updates the branch's pull request. It is safe to repeat.

        The Worker's `checkpoint` is for a host whose mirror lacks the commit.
        """
        repo, branch, base, sha = (payload[key] for key in ("repo", "branch", "base", "sha"))
        if not delivery.saved.get("pushed"):
            try:
                if not self.mirror(repo).contains(sha, sha) and (bundle := checkpoint()):
                    self.sync(repo)
                    self.mirror(repo).receive_checkpoint(bundle, delivery.id)
                self._push(repo, sha, branch, payload["invited"])
            except GitError as error:
                why = self.forge(repo).explain_push(repo, base, str(error))
                raise ServiceError(f"{why}\n\n{error}", permanent=True) if why else _translated(repo, error) from None
            delivery.save({"pushed": sha})
        if payload["invited"]:
            return {}
        pull = self.forge(repo).open_pull(repo, branch, base, payload["title"], payload["body"])
        return {"url": pull.url, "number": pull.number, "forge": self._settings.forge_of(repo)} if pull else {}

    def _push(self, repo: str, sha: str, branch: str, invited: bool) -> None:
        """An earlier try may have landed after all, even just now, so a rejection is checked against the branch."""
        mirror = self.mirror(repo)
        try:
            mirror.push(self.remote(repo), sha, branch, invited)
        except GitError as error:
            if error.kind not in (GitFailure.REJECTED, GitFailure.REMOTE_FAULT):
                raise
            self.sync(repo)
            if not mirror.contains(f"refs/heads/{branch}", sha):
                raise


def _translated(repo: str, error: GitError) -> ServiceError:
    refused = error.kind in (GitFailure.REJECTED, GitFailure.REFUSED)
    return ServiceError(str(error), permanent=is_local(repo) or refused)
