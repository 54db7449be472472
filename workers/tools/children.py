"""A Worker's children: it starts, instructs and stops its own, and they get no more authority than it has."""

from typing import Any

from pydantic import Field

from config.errors import UsageError
from kernel.tools import Effect, Outcome, Parameters, Tool, ToolError, in_store
from store import agents
from store.database import Tx
from store.intake import triggers
from store.reports import audit
from store.tasks import inbox, workers
from store.tasks.workers import Worker
from work.spaces import access
from work.tasks import lifecycle, tree
from work.tasks.tree import create_worker
from workers.checkout.handover import Handover
from workers.run_context import RunContext


class Spawn(Parameters):
    """Give a large, separate part of your task to a child Worker, on your budget. It gets the brief and a copy of your
    clone. Report `waiting` to sleep until your children report."""

    title: str = Field(min_length=1)
    brief: str = Field(min_length=1)
    agent: str | None = None
    repo: str | None = None
    read_only: bool = False
    priority: int | None = Field(None, ge=-100, le=100)


class MessageWorker(Parameters):
    """Instruct or answer your child."""

    worker: str
    text: str = Field(min_length=1)


class StopWorker(Parameters):
    """Stop your child."""

    worker: str


def tools(run: RunContext) -> list[Tool[Any]]:
    if run.worker.quiet or len(run.ancestors) >= run.config.settings.workers.depth or not run.allows("spawn"):
        return []
    return Children(run).tools


class Children:
    def __init__(self, run: RunContext) -> None:
        self._run, self._id, self._handover = run, run.worker.id, Handover(run)
        self.tools: list[Tool[Any]] = [
            Tool("spawn", Spawn, self._spawn, atomic=True),
            Tool("message_worker", MessageWorker, in_store(self._message), atomic=True),
            Tool("stop_worker", StopWorker, in_store(self._stop), atomic=True),
        ]

    def _spawn(self, call: Spawn) -> Effect:
        repo = _repo(self._run.worker, call.repo) or self._confining_repo()
        if not call.brief.strip():
            raise ToolError("the brief is empty, and it is all that the child is told")
        # With a commit in common, what the child changes merges cleanly.
        sha = self._handover.commit(f"Begin: {self._run.worker.title}\n") if repo else None

        def effect(tx: Tx) -> Outcome:
            parent, most = workers.get(tx, self._id), self._run.config.settings.workers.children
            if len(tree.children(tx, parent.id)) >= most:
                raise ToolError(
                    f"a Worker can have {most} children (workers.children); do this yourself, or message one that is done"
                )
            child = create_worker(
                tx, triggers.get(tx, parent.trigger_id), " ".join(call.title.split())[:120] or "Untitled task",
                call.brief, repo, parent.mandate.narrowed(repo, call.read_only),
                agent=self._agent(tx, call.agent), initiative_id=parent.initiative_id, parent=parent,
                priority=None if call.priority is None else min(call.priority, parent.priority),
            )  # fmt: skip
            if repo:
                self._handover.pass_to_child(tx, parent, child, sha)
            return Outcome(f"Started {child.id}: {child.title}")

        return effect

    def _confining_repo(self) -> str | None:
        """A fork's restrictions and a space's own sandbox depend on the repository, so a child must keep it."""
        parent = self._run.worker
        is_fork = parent.guest_of and parent.guest_of.fork
        return parent.repo if is_fork or self._run.services.settings.space(parent.repo).environment else None

    def _agent(self, tx: Tx, wanted: str | None) -> str:
        """The child's agent, which the root Worker's space must allow even if the child has no clone."""
        name, repo = (wanted or "").strip() or self._run.agent.name, workers.get(tx, self._run.worker.root).repo
        try:
            return agents.get(tx, access.agent_for(tx, self._run.services.settings, repo, name)).name
        except UsageError as error:
            raise ToolError(str(error)) from None

    def _child(self, tx: Tx, worker_id: str) -> Worker:
        mine = {child.id: child for child in tree.children(tx, self._id)}
        if worker_id.strip() not in mine:
            raise ToolError(f"{worker_id[:40]} is not a child of yours; yours are: {', '.join(mine) or 'none'}")
        return workers.lock(tx, worker_id.strip())

    def _message(self, tx: Tx, call: MessageWorker) -> str:
        child = self._child(tx, call.worker)
        if child.state == "stopped":
            raise ToolError(f"{child.id} was stopped, and only a person can resume it")
        if child.ended:
            lifecycle.reopen(tx, child)
        workers.update(tx, child.id, asking=False)
        inbox.post(tx, child.id, f"From your parent:\n{call.text}")
        return f"Passed to {child.id}."

    def _stop(self, tx: Tx, call: StopWorker) -> str:
        child = self._child(tx, call.worker)
        if not lifecycle.stop(tx, child.id, "Its parent stopped it.", by_parent=True):
            raise ToolError(f"{child.id} had already ended ({child.state})")
        audit.record(tx, self._id, "worker.stop", child.id)
        return f"Stopped {child.id}."


def _repo(parent: Worker, named: str | None) -> str | None:
    """A child works in its parent's repository or in none, because a mandate covers one repository."""
    wanted, own = (named or "").strip().lower(), (parent.repo or "").lower()
    if wanted == "none":
        return None
    if wanted not in ("", own, own.rpartition("/")[2]):
        raise ToolError(
            f'a child can work only where you may: in {parent.repo or "no repository"}, or with repo "none"'
        )
    return parent.repo
