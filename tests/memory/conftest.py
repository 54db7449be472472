import pytest

from memory.search import Search


@pytest.fixture
def search(config, database):
    return Search(config, database)
