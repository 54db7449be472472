"""Where one run works: its environment and clone, made ready while the model thinks about its first step."""

import contextlib
import os
import secrets
import shutil
import threading
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

import structlog

from config.errors import SpolaError
from config.load import Config
from connectors import local_repos
from connectors.errors import ServiceError
from connectors.spaces import Spaces
from kernel.caller import Halted
from kernel.spill import clip
from memory.inline import quoted
from store import audience, card_reviews, merge_cards, spaces, workers
from store.mandate import is_local
from store.mirrors import Remote
from store.sessions import Lease
from store.workers import OthersPull, Worker
from workers.checkpoint import Checkpointer
from workers.clone import Clone, CloneError
from workers.environments.environment import Environment
from workers.environments.host import Host

log = structlog.get_logger()

# The first request goes out before the clone takes the processor. In a burst, so do those of the other Workers.
_HEAD_START_SECONDS = 0.3
_INSTRUCTION_FILES = ("AGENTS.md", "CLAUDE.md")


class Site:
    def __init__(
        self,
        config: Config,
        host: Host,
        far: Spaces,
        lease: Lease,
        worker: Worker,
        halt: threading.Event,
        node: str,
        hosts: tuple[str, ...] = (),
    ) -> None:
        self.notes: list[str] = []  # For the model, with its next step.
        self._config, self._host, self._spaces, self._lease, self._worker = config, host, far, lease, worker
        self._halt, self._hosts = halt, hosts
        self.checkpoints = Checkpointer(lease, node, config.settings.workers, worker.repo is not None)
        self._saving: Future[None] | None = None
        self._folder = workers.folder_of(config.home, lease.workspace, worker.id)
        self._thread = ThreadPoolExecutor(1, "site")
        self._ready: Future[Environment] | None = None
        self._opened: Environment | None = None
        self._wanted = threading.Event()
        self._synced = False
        self._shown: str | None = None
        self._trash: list[Path] = []
        with lease.database.routine(lease.workspace) as tx:
            self.space = spaces.find(tx, config.settings.workspaces[lease.workspace], worker.repo)
            self.reviewing = card_reviews.card_of(tx, worker)
        self.has_card = worker.pushed_sha is not None
        self._fetched_for: str | None = None  # The conflicted card whose base is in the clone.

    @property
    def holds_documents(self) -> bool:
        return self.space is not None and self.space.terms.holds == "documents"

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
        if self.holds_documents and is_local(repo) and Path(repo).is_dir():
            local_repos.begin(Path(repo))
        self._note(self._spaces.sync(repo))
        self._synced = True

    def _note(self, remote: Remote) -> None:
        worker = self._worker
        shared = audience.TEAM in audience.visible_to(worker.audience) and not remote.public
        reach = audience.TEAM if shared else audience.PUBLIC
        if worker.audience == audience.TERMINAL and self.space is None:
            reach = audience.TERMINAL  # The operator's own repository, which the team does not know.
        with self._lease.tx() as tx:
            personal = self.space and self.space.terms.personal and is_local(self.space.repo)
            if self.space and personal and spaces.home_of(tx, worker.audience) == self.space.audience:
                reach = self.space.audience
            workers.set_space(tx, worker.id, remote.default_branch, reach)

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

    def prepare(self) -> Future[Environment]:
        self._ready = self._ready or self._thread.submit(self._prepare)
        return self._ready

    @property
    def environment(self) -> Environment:
        """If the sandbox has died, or never came up, it is started anew."""
        if self._ready and self._ready.done() and (self._ready.exception() or not self._ready.result().alive):
            self._ready = None
        self._wanted.set()
        self._await(ready := self.prepare())
        self.settle()
        self._fetch_for_conflict(ready.result())
        return ready.result()

    def _fetch_for_conflict(self, environment: Environment) -> None:
        """Its card may become conflicted at any time, also in mid-run, and the clone must then hold the new base."""
        if not (self.has_card and self._worker.repo and is_local(self._worker.repo)):
            return
        with self._lease.database.routine(self._lease.workspace) as tx:
            card = merge_cards.conflict_of(tx, self._worker.id)
        if card and card.id != self._fetched_for:
            self._sync(self._worker.repo)
            self._clone_in(environment).fetch()
            self._fetched_for = card.id

    def _await(self, job: Future[Any]) -> None:
        while not wait([job], 0.2).done:
            if self._halt.is_set():
                raise Halted

    def changed(self) -> None:
        """Takes a checkpoint while the model thinks. Nothing else uses the environment until `settle` has returned."""
        if environment := self.running:
            self._saving = self._thread.submit(self._save, environment)

    def _save(self, environment: Environment) -> None:
        try:
            self.checkpoints.take(environment)
        except SpolaError as error:
            log.warning("no checkpoint was taken", worker=self._worker.id, error=error)

    def settle(self) -> None:
        if self._saving:
            self._await(self._saving)

    @property
    def running(self) -> Environment | None:
        """The environment, if it is up. Never waits."""
        up = self._ready and self._ready.done() and not self._ready.exception() and self._ready.result().alive
        return self._opened if up else None

    @property
    def clone(self) -> Clone:
        return self._clone_in(self.environment)

    def _clone_in(self, environment: Environment) -> Clone:
        assert self._worker.repo is not None
        return Clone(environment, self._spaces.mirror(self._worker.repo), self._folder)

    def _prepare(self) -> Environment:
        self._wanted.wait(_HEAD_START_SECONDS)
        if self._halt.is_set():
            raise Halted
        self._shut()
        foreign = bool(self._worker.guest_of and self._worker.guest_of.fork)
        self._opened = self._host.open(
            self._folder, self._lease.workspace, self._worker.repo, self._halt, foreign, self._hosts
        )
        if self._worker.repo:
            if self.checkpoints.is_elsewhere or not self._clone_in(self._opened).exists():
                self._make_clone(self._opened, self._worker.repo)
                self._restore(self._opened)
            elif self._worker.answering:
                self._catch_up(self._opened, self._worker.repo)
            self._set_up(self._opened)
        return self._opened

    def _make_clone(self, environment: Environment, repo: str) -> None:
        mirror = self._spaces.mirror(repo)
        if not self._synced:
            try:
                self._sync(repo)
            except ServiceError as error:
                if error.lasting:
                    raise
                self.notes.append(f"The repository could not be fetched just now, so the clone may be behind: {error}")
            if (shown := self._shown) is not None and self.instructions() != shown and self._shown:
                self.notes.append(f"The repository's instructions have changed:\n{self._shown}")
        if card := self.reviewing:
            self._clone_in(environment).create(self._worker.branch, card.proposal["base"])
            self._clone_in(environment).move_to(card.proposal["sha"])
            return
        if pull := self._worker.guest_of:
            self._check_out(environment, repo, pull)
            return
        published = self._worker.pushed_sha and mirror.head(self._worker.branch)
        start = self._worker.branch if published else self._worker.base or mirror.default_branch
        self._clone_in(environment).create(self._worker.branch, start)
        if self._worker.pushed_sha:
            if published:
                with self._lease.tx() as tx:
                    workers.set_published(tx, self._worker.id, published)
            self.notes.append(f"Your clone was made anew, from origin/{start}.")

    def _restore(self, environment: Environment) -> None:
        if note := self.checkpoints.restore(environment):
            self.notes.append(note)
            if self._worker.pushed_sha:  # What came back stands on this, whatever people have pushed since.
                with self._lease.tx() as tx:
                    workers.set_published(tx, self._worker.id, self._worker.pushed_sha)

    def _catch_up(self, environment: Environment, repo: str) -> None:
        """People may have pushed to its pull request while it waited."""
        with contextlib.suppress(ServiceError):
            self._sync(repo)
            if self._spaces.mirror(repo).head(self._worker.branch) not in (None, self._worker.pushed_sha):
                self._clone_in(environment).fetch()
                self.notes.append(
                    f"Someone has changed origin/{self._worker.branch}. What you publish goes on top of it."
                )

    def _check_out(self, environment: Environment, repo: str, pull: OthersPull) -> None:
        """A fork's branch may be named like one of ours, so it is found by the pull request's number alone."""
        mirror = self._spaces.mirror(repo)
        head = None if pull.fork else mirror.head(pull.branch)
        if head:
            self._clone_in(environment).create(self._worker.branch, pull.branch)
            with self._lease.tx() as tx:
                workers.set_published(tx, self._worker.id, head)
        elif (head := mirror.fetch_pull(self._spaces.remote(repo), pull.number)) == pull.sha or self._worker.concluded:
            self._clone_in(environment).create(self._worker.branch, pull.base, pull.number)
        else:
            raise CloneError(
                f"the pull request's head is {head[:10]}, not {pull.sha[:10]} as when the request came; ask again"
            )

    def _set_up(self, environment: Environment) -> None:
        """Runs once for each clone. A failure is the model's to look into."""
        command = self._config.settings.workspaces[self._lease.workspace].space(self._worker.repo).setup
        if command and environment.run("test -e ~/.spola/set-up").exit:
            done = environment.run(command, self._config.settings.workers.command_timeout)
            environment.write("~/.spola/set-up", b"")
            if done.exit:
                output = "\n".join([clip(done.output, 4000), *environment.refusals()])
                self.notes.append(
                    f"The repository's set-up command `{command}` failed with exit code {done.exit}:\n{output}"
                )

    def _shut(self) -> None:
        if self._opened:
            self._opened.close()

    def discard(self, keep_checkpoint: bool = False) -> None:
        """Gives up the clone. It is moved aside at once, so that a later run can make a new one in its place."""
        self._wanted.set()
        self._await(self.prepare())
        if not keep_checkpoint:
            self.checkpoints.drop()
        if self._opened:
            self._opened.discard()
        self._shut()
        self._trash.append(self._folder.rename(self._folder.with_name(f"trash-{secrets.token_hex(6)}")))

    def close(self) -> None:
        self._halt.set()
        self._wanted.set()
        self._thread.submit(self._shut)
        # A fetch that is under way must not hold the slot. The thread closes the sandbox after it.
        self._thread.shutdown(wait=self._ready is None or self._ready.done())
        for folder in self._trash:
            _remove(folder)


def _remove(folder: Path) -> None:
    """Go, for one, leaves folders that their owner may not write."""
    for parent, names, _ in os.walk(folder):
        for child in (Path(parent, name) for name in names):
            if not child.is_symlink():
                with contextlib.suppress(OSError):
                    child.chmod(0o700)
    shutil.rmtree(folder, ignore_errors=True)
