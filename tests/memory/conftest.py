import pytest

from config.load import load
from memory.search import Search


@pytest.fixture
def config(tmp_path):
    (tmp_path / "spola.toml").write_text('[memory]\nembeddings = "none"\n[workspaces.acme]\n[workspaces.rival]\n')
    return load(home=tmp_path, environ={})


@pytest.fixture
def search(config, database):
    return Search(config, database)
