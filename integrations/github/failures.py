"""What GitHub can tell about a failed build: whether it still matters, whether a person has it, and its logs."""

import re
import tempfile
from datetime import timedelta
from urllib.parse import quote

from integrations.github.api import GitHubApi
from integrations.github.events.builds import FAILED, Run
from integrations.github.events.fields import Json, is_bot, time_of
from integrations.github.rest import items_of
from ports.errors import ServiceError
from ports.events import Attachment, Build, Trigger
from store.database import Database
from store.intake import triggers
from triggers import files
from triggers.patience import helpful_to

_MOST_LOGS = 3
_WAITS_FOR_A_RUN = 40  # About a quarter of an hour, at the policy's pace.
_LARGEST_LOG = 200 * 2**20
_MENDS = re.compile(r"\b(fix\w*|hotfix|revert\w*|unbreak\w*|repair\w*|mend\w*)\b", re.IGNORECASE)
_OF_BUILDS = r"ci|builds?|tests?|lint\w*|red|failing|failure|broken|pipeline"


def with_its_run(api: GitHubApi, repo: str, trigger: Trigger) -> Build:
    """A job fails before its run ends, and does not say whose branch it built. The run does."""
    run, build = None, Run.of(trigger)
    if build.job:
        with helpful_to(trigger):
            run = api.optional(repo, f"/actions/runs/{build.run}")
    if not run:
        return Build(repo=repo)
    running = run.get("status") not in (None, "completed") and run.get("run_attempt", 1) == build.attempt
    if running and trigger.attempts < _WAITS_FOR_A_RUN:
        raise ServiceError("its run has not ended yet")
    return Build(repo=repo, fork=((run.get("head_repository") or {}).get("full_name") or repo).lower() != repo.lower())


def why_not(api: GitHubApi, trigger: Trigger) -> str | None:
    build = Run.of(trigger)
    if build.of_actions:
        return "Actions reports the same failure as a run"
    if build.fork or not build.branch:
        return None
    with helpful_to(trigger):
        head = _head(api, build.repo, build.branch)
        if head and build.sha and not head.startswith(build.sha):
            return f"{build.branch} has moved on to {head[:10]}"
    if build.branch == build.default_branch:
        with helpful_to(trigger):
            pulls = api.optional(build.repo, "/pulls", state="open", sort="updated", direction="desc", per_page=50)
            for pull in items_of(pulls, None):
                if pull.get("state", "open") == "open" and _mends(pull, trigger):
                    return f"{pull['user'].get('login')} seems to be mending it in #{pull.get('number')}"
    return None


def _head(api: GitHubApi, repo: str, branch: str) -> str | None:
    ref = api.optional(repo, f"/git/ref/heads/{quote(branch)}")
    commit = ref.get("object") if isinstance(ref, dict) else api.optional(repo, f"/commits/{quote(branch)}")
    return commit.get("sha") if isinstance(commit, dict) else None


def _mends(pull: Json, failure: Trigger) -> bool:
    """It names the commit or the run; or it says that it mends the build; or it is a fix opened since the failure."""
    branch = (pull.get("head") or {}).get("ref") or ""
    if branch.startswith("spola/") or is_bot(pull.get("user") or {"type": "Bot"}):
        return False
    heading, build = f"{pull.get('title')} {branch}".replace("_", " "), failure.build
    said = f"{heading} {pull.get('body') or ''}"
    if (build.sha and build.sha[:7] in said) or (build.run and f"/runs/{build.run}" in said):
        return True
    if not _MENDS.search(heading):
        return False
    of_builds = re.search(
        rf"\b({_OF_BUILDS}|{re.escape(build.workflow)}|{re.escape(build.branch)})\b", heading, re.IGNORECASE
    )
    return time_of(pull.get("created_at")) >= failure.at or bool(
        of_builds and time_of(pull.get("updated_at")) > failure.at - timedelta(days=1)
    )


def fetch_logs(database: Database, workspace: str, api: GitHubApi, trigger: Trigger) -> None:
    build = Run.of(trigger)
    if build.run is None or trigger.attachments is not None:
        return
    repo, attached, jobs = build.repo, [], []
    with helpful_to(trigger):
        listed = api.listed(repo, f"/actions/runs/{build.run}/jobs", "jobs")
        jobs = [job for job in listed if job.get("conclusion") in FAILED]
    reported = [build.job] if build.job else []
    for job in (jobs or reported)[:_MOST_LOGS]:
        name = f"log of {job.get('name') or job['id']}"
        with tempfile.TemporaryFile() as log:
            try:
                api.save_log(repo, job["id"], log, _LARGEST_LOG)
            except ServiceError as error:
                if not error.permanent and trigger.attempts < 3:
                    raise
                attached.append(Attachment(name, problem=str(error)))
            else:
                read = files.read_log(log)
                with database.tx(workspace) as tx:
                    attached.append(files.attach_log(tx, trigger, name, read))
    with database.tx(workspace) as tx:
        triggers.set_attachments(tx, trigger.id, attached)
