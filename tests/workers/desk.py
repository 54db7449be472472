"""One Worker's real tools, sandbox, clone and mirror on a local repository, with no daemon and no model."""

import contextlib
import json
import threading

import pytest

from config.load import load
from config.process import programs
from kernel.tools import Outcome, ToolError
from ports.mandate import Mandate
from spola.daemon.wiring import connect
from store.tasks import sessions, workers
from tests.repos import git, make_repo
from tests.world import toml
from work.delivery import Dispatcher
from work.tasks.tree import create_worker
from workers.checkout.working_copy import WorkingCopy
from workers.sandbox.host import Host
from workers.tools.files import Files
from workers.tools.publish import Publisher


class Desk:
    def __init__(self, folder, database, make_trigger, closing, files, space, runs_commands):
        self.source, self.database = make_repo(folder / "shop"), database
        for name, content in files.items():
            (self.source / name).parent.mkdir(parents=True, exist_ok=True)
            (self.source / name).write_bytes(content)
            git(self.source, "add", "--force", name)
        git(self.source, "commit", "-qm", "Stock the shop", "--allow-empty")
        repo = str(self.source)
        (folder / "spola.toml").write_text(f"workspaces = {toml({'acme': {'spaces': {repo: space}}})}")
        config = load(home=folder, environ={})
        with database.tx("acme") as tx:
            self.worker = create_worker(tx, make_trigger(tx), "Fix it", "It is wrong.", repo, Mandate(repos=(repo,)))
        self._lease, services = (
            sessions.claim(database, "acme", self.worker.id, "here/1"),
            connect(config, database, "acme"),
        )
        host, self.spaces = Host(config, programs.bubblewrap()), services.spaces
        self.working_copy = WorkingCopy(
            config, host, services.spaces, self._lease, self.worker, threading.Event(), "here"
        )
        closing.callback(self.working_copy.close)
        publisher = Publisher(
            self._lease, self.working_copy, services.spaces, Dispatcher(database, "acme", services, "here/1")
        )
        self._tools = {tool.name: tool for tool in (*Files(self.working_copy, runs_commands).tools, *publisher.tools)}
        self.tree = workers.folder_of(folder, "acme", self.worker.id) / "tree"
        self.sh("true")

    def sh(self, script):
        done = self.working_copy.sandbox.run(f"set -e\n{script}")
        assert done.exit == 0, done.output
        return done.output.strip()

    def call(self, tool, **arguments):
        """What the model is told."""
        try:
            outcome = self._tools[tool].call(json.dumps(arguments))
        except ToolError as error:
            return f"Error: {error}"
        if not isinstance(outcome, Outcome):
            with self._lease.tx() as tx:
                outcome = outcome(tx)
        return f"Error: {outcome.text}" if outcome.failed else outcome.text

    def publish(self, title="Fix it", body="It was wrong."):
        return self.call("open_pull_request", title=title, body=body)

    def history(self):
        """Every published commit, with its message and its change. Empty if there is no branch."""
        return git(self.source, "log", "--patch", "--text", "--branches=spola/*", "--not", "main")

    def published(self):
        return git(self.source, "diff", "--name-only", "--no-renames", f"main...{self.worker.branch}").split("\n")


@pytest.fixture
def desk(tmp_path, database, make_trigger):
    with contextlib.ExitStack() as closing:
        yield lambda files=None, space=None, runs_commands=True: Desk(
            tmp_path, database, make_trigger, closing, files or {}, space or {}, runs_commands
        )
