"""The far end of a space: a repository on GitHub, or one on this machine."""

import re
from pathlib import Path

from integrations.github import pushes
from integrations.github.api import GitHubApi
from integrations.github.rest import Json
from integrations.github.sender import unpinging
from ports.errors import ServiceError
from ports.mandate import is_local
from store.git import GitError, attempt
from work.delivery.delivery import Delivery
from work.spaces.mirrors import Mirror, Remote

_REFUSED = re.compile(
    r"\[(remote )?rejected\]|not a git repository|pushes only to|bad object|dubious ownership|error: 403"
)
# GitHub words its own passing faults as a rejection too.
_THEIR_FAULT = re.compile(r"\[remote rejected\].*\((Internal Server Error|failure|failed)\)")


class Spaces:
    def __init__(self, home: Path, workspace: str, github: GitHubApi | None) -> None:
        self._home, self._workspace, self._github = home, workspace, github

    def mirror(self, repo: str) -> Mirror:
        return Mirror(self._home, self._workspace, repo)

    def _api(self, repo: str) -> GitHubApi:
        if self._github is None:
            raise ServiceError(f"{repo} is on GitHub, and this workspace has no [github] settings", lasting=True)
        return self._github

    def remote(self, repo: str) -> Remote:
        if not is_local(repo):
            return self._api(repo).remote(repo)
        branch = attempt(Path(repo), "symbolic-ref", "--short", "HEAD")
        if branch is None:
            raise ServiceError(f"{repo} is not a git repository with a branch checked out", lasting=True)
        return Remote(repo, branch, public=False)

    def sync(self, repo: str) -> Remote:
        remote = self.remote(repo)
        try:
            self.mirror(repo).fetch(remote)
        except GitError as error:
            raise _translated(repo, error) from None
        return remote

    def publish(self, delivery: Delivery) -> Json:
        """Pushes a commit that the mirror holds, then opens or updates the branch's pull request. Safe to repeat."""
        repo, branch, sha = (delivery.row.payload[key] for key in ("repo", "branch", "sha"))
        invited = delivery.row.payload["invited"]
        if not delivery.row.result.get("pushed"):
            try:
                if not self.mirror(repo).contains(sha, sha) and (bundle := delivery.commits()):
                    self.sync(repo)
                    self.mirror(repo).receive_checkpoint(bundle, delivery.row.id)
                self._push(repo, sha, branch, invited)
            except GitError as error:
                raise self._push_error(repo, delivery.row.payload["base"], error) from None
            delivery.save({"pushed": sha})
        if invited or is_local(repo):
            return {}
        base, title, body = (delivery.row.payload[key] for key in ("base", "title", "body"))
        body = unpinging(body) + pushes.merge_note(self._api(repo), repo, base)
        pull = self._api(repo).ensure_pull(repo, branch, base, unpinging(title), body)
        return {"url": pull.url, "number": pull.number}

    def _push_error(self, repo: str, base: str, error: GitError) -> ServiceError:
        if not is_local(repo) and (why := pushes.refusal(self._api(repo).settings, str(error), base)):
            self._api(repo).forget_token(repo)
            return ServiceError(f"{why}\n\n{error}", lasting=True)
        return _translated(repo, error)

    def _push(self, repo: str, sha: str, branch: str, invited: bool) -> None:
        """An earlier try may have landed after all, even just now, so a rejection is checked against the branch."""
        mirror = self.mirror(repo)
        try:
            mirror.push(self.remote(repo), sha, branch, invited)
        except GitError as error:
            if "rejected]" not in str(error):
                raise
            self.sync(repo)
            if not mirror.contains(f"refs/heads/{branch}", sha):
                raise


def _translated(repo: str, error: GitError) -> ServiceError:
    refused = bool(_REFUSED.search(str(error)) and not _THEIR_FAULT.search(str(error)))
    return ServiceError(str(error), lasting=is_local(repo) or refused)
