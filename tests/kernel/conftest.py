import pytest

from tests.doubles.model import ScriptedModel


@pytest.fixture
def models():
    doubles = [ScriptedModel(), ScriptedModel()]
    yield doubles
    for double in doubles:
        double.close()
        assert double.violations == []


@pytest.fixture
def model(models):
    return models[0]
