"""Reads a repository's news from GitHub's lists. With webhooks it only catches what they missed."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import partial
from typing import Any
from urllib.parse import quote

import structlog

from config.settings import Workspace
from connectors.errors import ServiceError
from connectors.github.api import PAGE, GitHubApi
from store import cursors, workers
from store.database import Database
from triggers.errors import BadPayload
from triggers.github import receiver
from triggers.github.fields import Json, time_of
from triggers.github.parse import parse

log = structlog.get_logger()

_NEWEST_FIRST = {"sort": "updated", "direction": "desc"}
_MOST_PAGES = 10

# A webhook's name and body, less the repository.
Hook = tuple[str, Json]


class GitHubPoller:
    def __init__(self, database: Database, workspace: str, settings: Workspace, api: GitHubApi, repo: str) -> None:
        self._database, self._workspace, self._settings, self._api, self._repo = (
            database,
            workspace,
            settings,
            api,
            repo,
        )
        self.interval = api.settings.poll_interval or (300 if api.settings.webhook_secret else 15)
        self._repository: Json = {}
        self._etag: str | None = None
        self._began = datetime.now(UTC)
        self._problems: list[ServiceError] = []

    def poll(self) -> None:
        """One list that fails costs none of the others."""
        with self._database.tx(self._workspace) as tx:
            if (start := cursors.get(tx, f"github:{self._repo}")) is None:
                cursors.put(
                    tx, f"github:{self._repo}", start := {"began": datetime.now(UTC).replace(microsecond=0).isoformat()}
                )
            ours = workers.with_open_pulls(tx, self._repo)
        self._began, self._problems = time_of(start["began"]), []
        changed, self._etag = self._api.changed(self._repo, "", {}, self._etag)
        self._repository = changed or self._repository
        self._read("/issues", self._issue, query={"state": "all", **_NEWEST_FIRST})
        self._read("/issues/comments", self._comment, query=_NEWEST_FIRST)
        self._read("/pulls/comments", self._note, query=_NEWEST_FIRST)
        self._read("/pulls", self._pull, query={"state": "all", **_NEWEST_FIRST})
        self._read(
            "/actions/runs",
            lambda run, _: [("workflow_run", {"action": "completed", "workflow_run": run})],
            "workflow_runs",
        )
        for worker in ours:
            self._read_reviews(
                {"number": worker.pull_number, "title": worker.title, "pull_request": {}}, everything=True
            )
        for branch in (self._repository["default_branch"], *(worker.branch for worker in ours)):
            self._read_checks(branch, everything=branch != self._repository["default_branch"])
        if self._problems:
            raise self._problems[0]

    def _read(
        self, path: str, hooks: Callable[[Json, Callable[[str | None], bool]], list[Hook]], key: str | None = None,
        query: Json | None = None, everything: bool = False,
    ) -> None:  # fmt: skip
        """Stores the list's news, and moves its cursor in the same transaction.

        News is what changed since the last look. The first look takes only what changed since Spola first started.
        """
        name = f"github:{self._repo}:{path}"
        with self._database.tx(self._workspace) as tx:
            cursor = cursors.get(tx, name) or {}
        try:
            answer, etag = self._api.changed(self._repo, path, (query or {}) | {"per_page": PAGE}, cursor.get("etag"))
            if answer is None:
                return
            since = time_of(cursor["latest"]) if "latest" in cursor else self._began
            items = list(self._pages(path, key, query or {}, answer, since))
            floor = cursor.get("floor", max((item["id"] for item in items), default=0))
            found: list[Hook] = []
            for item in sorted(items, key=lambda item: (_changed_at(item), item["id"])):
                if everything or item["id"] > cursor.get("highest", floor) or _changed_at(item) >= since:
                    found += hooks(item, partial(self._is_recent, everything or item["id"] > floor))
        except ServiceError as error:
            if not error.lasting:
                raise
            self._problems.append(error)
            return
        latest = max([since, *map(_changed_at, items)])
        highest = max([cursor.get("highest", floor), *(item["id"] for item in items)])
        with self._database.tx(self._workspace) as tx:
            for event, payload in found:
                try:
                    if arrival := parse(event, payload | {"repository": self._repository}):
                        receiver.record(tx, self._settings, arrival)
                except BadPayload as error:
                    log.warning("an item from GitHub was skipped", repo=self._repo, error=error)
            cursors.put(tx, name, {"etag": etag, "latest": latest.isoformat(), "floor": floor, "highest": highest})

    def _is_recent(self, known_to_be: bool, at: str | None) -> bool:
        return known_to_be or time_of(at) >= self._began

    def _pages(self, path: str, key: str | None, query: Json, answer: Any, since: datetime) -> Iterator[Json]:
        for page in range(2, _MOST_PAGES + 2):
            items = answer[key] if key else answer
            # A combined status names its commit once, for all that it lists.
            yield from ({"sha": answer["sha"]} | item for item in items) if key == "statuses" else items
            if len(items) < PAGE or ((query or key) and _changed_at(items[-1]) < since):
                return
            answer = self._api.call(self._repo, "GET", path, query=query | {"per_page": PAGE, "page": page})

    def _about(self, url: str) -> Json:
        """The issue or pull request that a comment's URL names."""
        number = int(url.rpartition("/")[2])
        return dict(self._api.optional(self._repo, f"/issues/{number}") or {"number": number})

    def _issue(self, issue: Json, is_recent: Callable[[str | None], bool]) -> list[Hook]:
        return (
            [("issues", {"action": "opened", "issue": issue})]
            if "pull_request" not in issue and is_recent(issue["created_at"])
            else []
        )

    def _comment(self, comment: Json, is_recent: Callable[[str | None], bool]) -> list[Hook]:
        if not is_recent(comment["created_at"]):
            return []
        around = {"issue": self._about(comment["issue_url"]), "comment": comment}
        edited = ["edited"] if comment["updated_at"] != comment["created_at"] else []
        return [("issue_comment", around | {"action": action}) for action in ("created", *edited)]

    def _note(self, note: Json, is_recent: Callable[[str | None], bool]) -> list[Hook]:
        if not is_recent(note["created_at"]):
            return []
        pull: Json = self._about(note["pull_request_url"]) | {"pull_request": {}}
        return [("pull_request_review_comment", {"action": "created", "pull_request": pull, "comment": note})]

    def _pull(self, pull: Json, is_recent: Callable[[str | None], bool]) -> list[Hook]:
        hooks: list[Hook] = (
            [("pull_request", {"action": "opened", "pull_request": pull})] if is_recent(pull["created_at"]) else []
        )
        self._read_reviews(pull, everything=bool(hooks))
        for reviewer in pull.get("requested_reviewers") or []:
            if reviewer["login"] == self._api.login():
                asked = {"action": "review_requested", "requested_reviewer": reviewer, "sender": pull["user"]}
                hooks.append(("pull_request", asked | {"pull_request": pull}))
        if pull["state"] == "closed" and is_recent(pull.get("closed_at")):
            whole = self._api.optional(self._repo, f"/pulls/{pull['number']}") or pull
            hooks.append(
                (
                    "pull_request",
                    {
                        "action": "closed",
                        "pull_request": whole,
                        "sender": whole.get("merged_by") or {"login": "someone"},
                    },
                )
            )
        return hooks

    def _read_reviews(self, pull: Json, everything: bool) -> None:
        def hooks(review: Json, _: object) -> list[Hook]:
            submitted = review["state"].lower() not in ("pending", "dismissed")
            return (
                [("pull_request_review", {"action": "submitted", "pull_request": pull, "review": review})]
                if submitted
                else []
            )

        self._read(f"/pulls/{pull['number']}/reviews", hooks, everything=everything)

    def _read_checks(self, branch: str, everything: bool) -> None:
        def check(run: Json, _: object) -> list[Hook]:
            suite = (run.get("check_suite") or {"id": run["id"]}) | {"head_branch": branch}
            of_actions = (run.get("app") or {}).get("slug") == "github-actions"
            return (
                []
                if of_actions
                else [("check_run", {"action": "completed", "check_run": run | {"check_suite": suite}})]
            )

        def status(item: Json, _: object) -> list[Hook]:
            return [("status", item | {"branches": [{"name": branch, "commit": {"sha": item["sha"]}}]})]

        self._read(f"/commits/{quote(branch)}/check-runs", check, "check_runs", everything=everything)
        self._read(f"/commits/{quote(branch)}/status", status, "statuses", everything=everything)


def _changed_at(item: Json) -> datetime:
    return time_of(item.get("updated_at") or item.get("submitted_at") or item.get("completed_at") or "1970-01-01")
