"""Commands that only read and write the store, run in the test's own process, with no doubles and no daemon."""

import json
import os
import sys

import pytest

from spola.cli.app import run
from tests.world import clean_environ, toml


class Terminal:
    def __init__(self, monkeypatch, capsys):
        self._monkeypatch, self._capsys = monkeypatch, capsys

    def run(self, *arguments, code=0):
        self._monkeypatch.setattr(sys, "argv", ["spola", *map(str, arguments)])
        self._capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            run()
        output, errors = self._capsys.readouterr()
        assert ended.value.code == code, output + errors
        return output + (errors if code else "")

    def json(self, *arguments):
        return json.loads(self.run(*arguments, "--json"))


@pytest.fixture
def terminal(tmp_path, database, database_url, monkeypatch, capsys):
    """For the workspace `acme` of the `database` fixture, with no model."""
    home = tmp_path / "terminal"
    home.mkdir()
    (home / "spola.toml").write_text(
        f'store.database_url = {toml(database_url)}\nmemory.embeddings = "none"\n[workspaces.acme]\n'
    )
    for name in os.environ.keys() - clean_environ().keys():
        monkeypatch.delenv(name)
    monkeypatch.setenv("SPOLA_HOME", str(home))
    return Terminal(monkeypatch, capsys)
