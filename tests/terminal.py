"""Commands that only read and write the store, run in the test's own process, which costs far less than a fork."""

import json
import os
import sys

import pytest

from spola.cli.app import run
from tests.world import clean_environ, toml

# They handle signals, set up logging or start processes that outlive the call.
_FORKED = ("up", "ask", "replay", "mcp", "demo", "init", "doctor")


class Terminal:
    def __init__(self, capsys, environ, folder):
        self._capsys, self._environ, self._folder = capsys, environ, folder

    def run(self, *arguments, code=0):
        self._capsys.readouterr()
        with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as ended:
            patch.setattr(sys, "argv", ["spola", *map(str, arguments)])
            patch.chdir(self._folder)
            for name in os.environ.keys() - self._environ.keys():
                patch.delenv(name)
            for name, value in self._environ.items() - os.environ.items():
                patch.setenv(name, value)
            run()
        output, errors = self._capsys.readouterr()
        assert ended.value.code == code, output + errors
        return output + (errors if code else "")

    def json(self, *arguments):
        return json.loads(self.run(*arguments, "--json"))


@pytest.fixture
def terminal(tmp_path, database, database_url, capsys):
    """For the workspace `acme` of the `database` fixture, with no model."""
    home = tmp_path / "terminal"
    home.mkdir()
    (home / "spola.toml").write_text(
        f'store.database_url = {toml(database_url)}\nmemory.embeddings = "none"\n[workspaces.acme]\n'
    )
    return Terminal(capsys, clean_environ(SPOLA_HOME=str(home)), tmp_path)


@pytest.fixture
def commands_in_process(world, capsys):
    """For a story with many commands: `world.run` then forks only those that need a process of their own."""
    forked = world.run

    def either(*arguments, code=0):
        if arguments[0] in _FORKED:
            return forked(*arguments, code=code)
        if not (world.daemon and world.daemon.poll() is None):
            world.save()
        return Terminal(capsys, world.env, world.folder).run(*arguments, code=code)

    world.run = either
