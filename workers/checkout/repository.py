"""A run's repository: who can read it, what it tells agents, and which commit the clone starts from."""

import contextlib
from collections.abc import Mapping

from config.load import Config
from kernel.spill import clip
from memory.inline import quoted
from ports.errors import ServiceError
from ports.events import OthersPull
from ports.forge import Remote
from ports.mandate import is_local
from ports.sandbox import Sandbox
from store import spaces
from store.tasks import workers
from store.tasks.sessions import Lease
from store.tasks.workers import Worker
from work.cards import card_reviews, merge_cards
from work.spaces import access
from work.spaces.mirrors import Spaces
from workers.checkout.checkpoint import Checkpointer
from workers.checkout.clone import Clone, CloneError

_INSTRUCTION_FILES = ("AGENTS.md", "CLAUDE.md")


class Checkout:
    def __init__(
        self, config: Config, remotes: Spaces, lease: Lease, worker: Worker, checkpoints: Checkpointer, notes: list[str]
    ) -> None:
        self._config, self._spaces, self._lease, self._worker = config, remotes, lease, worker
        self._checkpoints, self._notes = checkpoints, notes
        self._folder = workers.folder_of(config.home, lease.workspace, worker.id)
        self.redact = lease.database.redact
        self._synced = False
        self._shown: str | None = None
        with lease.database.tx(lease.workspace) as tx:
            self.space = spaces.find(tx, config.settings.workspaces[lease.workspace], worker.repo)
            self.reviewing = card_reviews.card_of(tx, worker)
        self.has_card = worker.pushed_sha is not None
        self._fetched_for: str | None = None  # The conflicted card whose base is in the clone.

    @property
    def holds_documents(self) -> bool:
        return self.space is not None and self.space.terms.holds == "documents"

    @property
    def variables(self) -> Mapping[str, str]:
        """The space's `env`."""
        return self._config.settings.workspaces[self._lease.workspace].space(self._worker.repo).env

    def ensure_mirror(self) -> None:
        """Only a repository that was never fetched keeps the first model call waiting."""
        if self._worker.repo and not self._spaces.mirror(self._worker.repo).filled:
            self._sync(self._worker.repo)

    def learn_reach(self) -> None:
        """Asks who can read the repository, before a prompt shows what only the team may see."""
        if self._worker.repo and not self._synced:
            with contextlib.suppress(ServiceError):
                self._note(self._spaces.remote(self._worker.repo))

    def _sync(self, repo: str) -> None:
        if self.holds_documents:
            self._spaces.forge(repo).prepare_empty(repo)
        self._note(self._spaces.sync(repo))
        self._synced = True

    def _note(self, remote: Remote) -> None:
        with self._lease.tx() as tx:
            seen_by = access.reach_of(tx, self._worker.audience, self.space, remote.public)
            workers.set_space(tx, self._worker.id, remote.default_branch, seen_by)

    def instructions(self, limit: int = 12_000) -> str:
        """The repository's own AGENTS.md, or else its CLAUDE.md, from the default branch."""
        self._shown = ""
        for name in _INSTRUCTION_FILES if self._worker.repo else ():
            mirror = self._spaces.mirror(self._worker.repo or "")
            if text := mirror.read(name):
                # A symbolic link, or a file that only imports another.
                text = (len(text.split()) == 1 and mirror.read(text.strip().lstrip("@"))) or text
                self._shown = f'<instructions file="{name}">\n{quoted(clip(text, limit))}\n</instructions>'
                break
        return self._shown

    def clone_in(self, sandbox: Sandbox) -> Clone:
        assert self._worker.repo is not None
        return Clone(sandbox, self._spaces.mirror(self._worker.repo), self._folder)

    def fill(self, sandbox: Sandbox) -> None:
        """Leaves the Worker's clone in a new sandbox, with the latest work from any host."""
        if not self._worker.repo:
            return
        if self._checkpoints.is_elsewhere or not self.clone_in(sandbox).exists():
            self._make_clone(sandbox, self._worker.repo)
            self._restore(sandbox)
        elif self._worker.answering:
            self._catch_up(sandbox, self._worker.repo)
        self._set_up(sandbox)

    def _make_clone(self, sandbox: Sandbox, repo: str) -> None:
        mirror = self._spaces.mirror(repo)
        if not self._synced:
            try:
                self._sync(repo)
            except ServiceError as error:
                if error.permanent:
                    raise
                self._notes.append(f"The repository could not be fetched just now, so the clone may be behind: {error}")
            if (shown := self._shown) is not None and self.instructions() != shown and self._shown:
                self._notes.append(f"The repository's instructions have changed:\n{self._shown}")
        if card := self.reviewing:
            self.clone_in(sandbox).create(self._worker.branch, card.proposal["base"])
            self.clone_in(sandbox).move_to(card.proposal["sha"])
            return
        if pull := self._worker.guest_of:
            self._check_out(sandbox, repo, pull)
            return
        published = self._worker.pushed_sha and mirror.head(self._worker.branch)
        start = self._worker.branch if published else self._worker.base or mirror.default_branch
        self.clone_in(sandbox).create(self._worker.branch, start)
        if self._worker.pushed_sha:
            if published:
                with self._lease.tx() as tx:
                    workers.set_published(tx, self._worker.id, published)
            self._notes.append(f"Your clone was made again, from origin/{start}.")

    def _restore(self, sandbox: Sandbox) -> None:
        if note := self._checkpoints.restore(sandbox):
            self._notes.append(note)
            if self._worker.pushed_sha:  # The restored work builds on this commit, whatever people have pushed since.
                with self._lease.tx() as tx:
                    workers.set_published(tx, self._worker.id, self._worker.pushed_sha)

    def _catch_up(self, sandbox: Sandbox, repo: str) -> None:
        """People may have pushed to its pull request while it waited."""
        with contextlib.suppress(ServiceError):
            self._sync(repo)
            if self._spaces.mirror(repo).head(self._worker.branch) not in (None, self._worker.pushed_sha):
                self.clone_in(sandbox).fetch()
                self._notes.append(
                    f"Someone has changed origin/{self._worker.branch}. What you publish goes on top of it."
                )

    def _check_out(self, sandbox: Sandbox, repo: str, pull: OthersPull) -> None:
        """A fork's branch may be named like one of ours, so it is found by the pull request's number alone."""
        mirror = self._spaces.mirror(repo)
        head = None if pull.fork else mirror.head(pull.branch)
        if head:
            self.clone_in(sandbox).create(self._worker.branch, pull.branch)
            with self._lease.tx() as tx:
                workers.set_published(tx, self._worker.id, head)
        elif (head := mirror.fetch_pull(self._spaces.remote(repo), pull.number)) == pull.sha or self._worker.concluded:
            self.clone_in(sandbox).create(self._worker.branch, pull.base, pull.number)
        else:
            raise CloneError(
                f"the pull request's head is {head[:10]}, not {pull.sha[:10]} as when the request came; ask again"
            )

    def _set_up(self, sandbox: Sandbox) -> None:
        """Runs once for each clone. If it fails, the model is told and the run goes on."""
        command = self._config.settings.workspaces[self._lease.workspace].space(self._worker.repo).setup
        if command and sandbox.run("test -e ~/.spola/set-up").exit:
            done = sandbox.run(command, self._config.settings.workers.command_timeout)
            sandbox.write("~/.spola/set-up", b"")
            if done.exit:
                output = "\n".join([clip(done.output, 4000), *sandbox.refusals()])
                self._notes.append(
                    f"The repository's set-up command `{command}` failed with exit code {done.exit}:\n{output}"
                )

    def fetch_for_conflict(self, sandbox: Sandbox) -> None:
        """Its card may become conflicted at any time, also in mid-run, and the clone must then hold the new base."""
        if not (self.has_card and self._worker.repo and is_local(self._worker.repo)):
            return
        with self._lease.database.tx(self._lease.workspace) as tx:
            card = merge_cards.conflict_of(tx, self._worker.id)
        if card and card.id != self._fetched_for:
            self._sync(self._worker.repo)
            self.clone_in(sandbox).fetch()
            self._fetched_for = card.id
