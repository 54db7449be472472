"""GitHub as a Forge."""

from integrations.github import failures, pushes
from integrations.github.api import LONGEST_BODY, GitHubApi
from integrations.github.channel import GitHubChannel, unpinging
from ports.channel import Delivery, Json
from ports.errors import ServiceError
from ports.events import Trigger
from ports.forge import Forge, Pull, Remote, Review


class GitHubForge(Forge):
    def __init__(self, api: GitHubApi) -> None:
        self._api = api

    def remote(self, repo: str) -> Remote:
        return self._api.remote(repo)

    def spelling(self, repo: str) -> str:
        return str(self._api.call(repo, "GET", "")["full_name"])

    def open_pull(self, repo: str, branch: str, base: str, title: str, body: str) -> Pull:
        body = unpinging(body) + pushes.merge_note(self._api, repo, base)
        words = {"title": unpinging(title)[:250], "body": body[:LONGEST_BODY]}
        query = {"state": "open", "head": f"{repo.partition('/')[0]}:{branch}", "per_page": 100}
        for pull in self._api.call(repo, "GET", "/pulls", query=query):
            if pull["head"]["ref"] == branch and pull.get("state") != "closed":
                self._api.call(repo, "PATCH", f"/pulls/{pull['number']}", body=words)
                return Pull(pull["number"], pull["html_url"])
        request = words | {"head": branch, "base": base}
        try:
            made = self._api.call(repo, "POST", "/pulls", body=request | {"draft": True})
        except ServiceError as error:
            if "already exists" in str(error):
                raise ServiceError(str(error)) from None  # The list lags; the next try finds it.
            if "Draft pull requests are not supported" not in str(error):
                raise
            made = self._api.call(repo, "POST", "/pulls", body=request)
        return Pull(made["number"], made["html_url"])

    def explain_push(self, repo: str, base: str, said: str) -> str | None:
        if why := pushes.refusal(self._api.settings, said, base):
            self._api.forget_token(repo)
        return why

    def why_ignore(self, failure: Trigger) -> str | None:
        return failures.why_not(self._api, failure)

    def review(self, delivery: Delivery, review: Review) -> Json:
        return GitHubChannel(self._api).review(delivery, review)

    def rerun(self, delivery: Delivery, repo: str, run: int, attempt: int) -> None:
        now = self._api.optional(repo, f"/actions/runs/{run}") if delivery.uncertain else None
        if not (now and now.get("run_attempt", 1) > attempt):
            self._api.call(repo, "POST", f"/actions/runs/{run}/rerun-failed-jobs")
