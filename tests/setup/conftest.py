import pytest

from tests.doubles.model import ScriptedModel
from tests.repos import make_repo
from tests.setup.services import AppsGitHub, ScopedSlack, confirms


def _serving(double):
    yield double
    double.close()
    assert double.violations == []


@pytest.fixture
def slack():
    yield from _serving(ScopedSlack())


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    return make_repo(tmp_path_factory.mktemp("source") / "shop")


@pytest.fixture
def github(tmp_path, shop):
    yield from _serving(AppsGitHub(tmp_path / "apps", shop))


@pytest.fixture
def model():
    scripted = ScriptedModel()
    scripted.other = confirms
    yield from _serving(scripted)
