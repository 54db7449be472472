"""Actions runs and jobs, checks and statuses, as Triggers. One failure has one key, however it is reported."""

from collections.abc import Callable
from typing import Any

from integrations.github.events.fields import Json, audience_of, is_bot, time_of
from ports.events import Arrival, Build, Event, Message, Place
from store.intake import builds

FAILED = ("failure", "timed_out", "startup_failure", "error")


class Run(Build):
    job: Json | None = None  # Its id and name, where a job reported the failure.
    of_actions: bool = False


def _build(
    payload: Json, result: str | None, name: str, at: str | None, pulls: Any = (), text: str = "", **fields: Any
) -> Arrival | None:
    if result not in (*FAILED, "success"):
        return None
    repository, failed = payload["repository"], result != "success"
    repo, default = repository["full_name"], repository.get("default_branch")
    data = Run(repo=repo, default_branch=default, **fields)
    key, branch, sha = f"github:{repo.lower()}:{name}{'' if failed else ':passed'}", data.branch, data.sha
    title = f"{data.workflow} {'failed' if failed else 'passed'} on {branch or sha[:10]}"
    event = Event(
        source="github", kind="ci_failed" if failed else "ci_passed", key=key, ref=key,
        lane=builds.lane(repo, f"fork:{branch}" if data.fork else branch),
        author=str((payload.get("sender") or {}).get("login") or "github"), title=title,
        text="\n".join(filter(None, [f"{title}, at {sha[:10]}.", data.url, text])), at=time_of(at), automated=True,
        data=data,
    )  # fmt: skip
    numbers = [pull["number"] for pull in pulls or () if branch != default and _is_built(pull, branch)]
    if numbers:
        return Arrival(event, Place.on_forge("github", repo, numbers[0], audience_of(payload)))
    return Arrival(
        event,
        Place("github", f"github:{repo.lower()}:commit:{sha}", {"repo": repo, "number": None}, audience_of(payload)),
    )


def _is_built(pull: Json, branch: str) -> bool:
    """The list also names pull requests from this branch into other people's forks, by their numbers there."""
    head, base = pull.get("head") or {}, pull.get("base") or {}
    homes = {(side.get("repo") or {}).get("id") for side in (head, base)} - {None}
    return head.get("ref") == branch and len(homes) < 2


def _run(payload: Json) -> Arrival | None:
    run = payload["workflow_run"]
    repo = payload["repository"]["full_name"]
    origin = (run.get("head_repository") or {}).get("full_name") or repo
    attempt = int(run.get("run_attempt") or 1)
    return _build(
        payload, run.get("conclusion") if payload["action"] == "completed" else None, f"run:{run['id']}:{attempt}",
        run.get("updated_at"), run.get("pull_requests"), workflow=run.get("name") or "CI", branch=run.get("head_branch"),
        sha=run["head_sha"], url=run.get("html_url") or "", run=int(run["id"]), attempt=attempt,
        fork=origin.lower() != repo.lower(),
    )  # fmt: skip


def _job(payload: Json) -> Arrival | None:
    """One job's success says nothing about its run."""
    job = payload["workflow_job"]
    attempt = int(job.get("run_attempt") or 1)
    name = job.get("name") or str(job["id"])
    steps = ", ".join(str(step.get("name")) for step in job.get("steps") or [] if step.get("conclusion") in FAILED)
    return _build(
        payload, "failure" if job.get("conclusion") in FAILED else None, f"run:{job['run_id']}:{attempt}",
        job.get("completed_at"), text=f"Job {name} failed" + (f" in: {steps}" if steps else "."),
        workflow=job.get("workflow_name") or "CI", branch=job.get("head_branch"), sha=job["head_sha"],
        url=job.get("html_url") or "", run=int(job["run_id"]), attempt=attempt, job={"id": job["id"], "name": name},
    )  # fmt: skip


def _check(payload: Json) -> Arrival | None:
    """A check run and its suite report the same failure."""
    check = payload.get("check_run") or payload["check_suite"]
    suite, app, output = check.get("check_suite") or check, check.get("app") or {}, check.get("output") or {}
    result = check.get("conclusion") if payload["action"] == "completed" else None
    said = [
        check.get("name") and f"Check {check['name']} failed.",
        *(output.get(key) for key in ("title", "summary", "text")),
    ]
    return _build(
        payload, result if result in FAILED or "check_run" not in payload else None, f"suite:{suite['id']}",
        check.get("completed_at") or check.get("updated_at"), check.get("pull_requests"), "\n".join(filter(None, said))[:8000],
        workflow=app.get("name") or "A check", branch=suite.get("head_branch"), sha=check["head_sha"],
        url=check.get("html_url") or "", of_actions=app.get("slug") == "github-actions",
    )  # fmt: skip


def _status(payload: Json) -> Arrival | None:
    """A status names every branch that holds its commit. It is about one whose head that is."""
    heads = [branch["name"] for branch in payload.get("branches") or [] if branch["commit"]["sha"] == payload["sha"]]
    default = payload["repository"].get("default_branch")
    return _build(
        payload, payload["state"], f"status:{payload['id']}", payload.get("updated_at"), text=payload.get("description") or "",
        workflow=payload.get("context") or "A status", branch=default if default in heads else next(iter(heads), ""),
        sha=payload["sha"], url=payload.get("target_url") or "",
    )  # fmt: skip


def _push(payload: Json) -> Arrival | None:
    branch, repo = payload["ref"].removeprefix("refs/heads/"), payload["repository"]["full_name"]
    if payload.get("deleted") or branch == payload["ref"]:
        return None
    key = f"github:{repo.lower()}:push:{branch}:{payload['after']}"
    head, sender = payload.get("head_commit") or {}, payload.get("sender") or {"login": "ghost"}
    event = Event(
        source="github", kind="push", key=key, ref=key, lane=f"github:{repo.lower()}:pushes", author=sender["login"],
        author_name=sender["login"], title=f"A push to {branch}", text=head.get("message") or "", at=time_of(head.get("timestamp")),
        automated=is_bot(sender), data=Message(repo=repo),
    )  # fmt: skip
    return Arrival(event, Place("nowhere", f"github:{repo.lower()}:branch:{branch}", {}, audience_of(payload)))


READERS: dict[str, Callable[[Json], Arrival | None]] = {
    "workflow_run": _run,
    "workflow_job": _job,
    "check_run": _check,
    "check_suite": _check,
    "status": _status,
    "push": _push,
}
