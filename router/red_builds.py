"""Who mends a red build, and when Spola stops trying. The source has already checked that it is the branch's head."""

from config.settings import Workspace
from router.route import Route
from router.watching import unaddressed
from store.database import Tx
from store.intake import builds
from store.intake.triggers import Origin, Trigger
from store.tasks import workers
from store.tasks.workers import Worker

ATTEMPTS = 3


def route_failure(tx: Tx, trigger: Trigger, origin: Origin, settings: Workspace) -> Route:
    detail = trigger.detail | origin.facts
    repo, branch = detail["repo"], detail["branch"]
    if detail.get("fork"):
        return Route("nowhere", "it is a fork's build")
    if why := trigger.marks.handed_back:  # Passing it on again would wake a Worker that cannot run, for ever.
        return Route("nowhere", f"handed back: {why}")
    if builds.has_recovered(tx, trigger):
        return Route("nowhere", "a later build of it has passed")
    ours = [w for w in workers.on_branch(tx, repo, branch) if w.tends_a_pull or (not w.ended and w.pushed_sha)]
    if ours:
        return _own_branch(tx, trigger, ours[-1], detail.get("default_branch", ""))
    if branch != detail.get("default_branch"):
        return Route("nowhere", "it is neither the default branch nor one of Spola's")
    watched = unaddressed(trigger, origin, settings)
    if watched.to == "nowhere":
        return watched
    if fixer := builds.fixer_of(tx, trigger):
        if not fixer.ended and detail.get("attempt", 1) > 1 and detail["sha"] in fixer.red_commits:
            return Route("workers", "it failed again when it was rerun", (fixer.id,))
        return Route("nowhere", f"{fixer.id} has that build in hand")
    green = builds.last_green(tx, trigger)
    tried = [worker.id for worker in workers.fixing(tx, repo, branch) if green is None or worker.created_at > green]
    return _hand_over(tried[0]) if len(tried) >= ATTEMPTS else watched


def _own_branch(tx: Tx, trigger: Trigger, worker: Worker, default_branch: str) -> Route:
    if builds.is_superseded(tx, worker, trigger.detail["sha"]):
        return Route("nowhere", f"{worker.branch} has moved on")
    if trigger.detail["sha"] not in worker.red_commits and len(worker.red_commits) >= ATTEMPTS:
        return _hand_over(worker.id)
    inherited = not worker.fixes and builds.is_red(tx, worker.repo or "", default_branch, trigger.detail["workflow"])
    remark = (
        f"The same workflow is red on {default_branch}. If it fails there in the same way, say so and change nothing."
    )
    return Route("workers", "it is a build of a Worker's branch", (worker.id,), remark=remark if inherited else "")


def _hand_over(worker_id: str) -> Route:
    return Route("hand-over", f"{ATTEMPTS} attempts have not mended it, so it is left to a person", (worker_id,))
