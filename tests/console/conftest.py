import pytest

from tests.console import scenery
from tests.console.visiting import Site
from tests.repos import make_repo


@pytest.fixture
def site(tmp_path, database):
    (tmp_path / "home").mkdir()
    return Site(tmp_path / "home", database, make_repo(tmp_path / "shop"))


@pytest.fixture
def seen(site):
    with site.tx() as tx:
        return scenery.fill(tx, site.config, site.repo)
