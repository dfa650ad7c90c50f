import pytest

from perdure.core.home import Home
from perdure.core.secrets import Secrets
from perdure.core.settings.model import ModelChoice
from perdure.llm.models import Models
from tests.support.hosted.server import KEY_OF


class Caller:
    """The model layer with a home of its own, and no stack."""

    def __init__(self, home):
        self.home = home
        self.secrets = Secrets(home)
        self.models = Models(home, self.secrets)

    def choice(self, **table):
        return ModelChoice(**table).resolved(self.secrets)


@pytest.fixture
async def caller(tmp_path, monkeypatch):
    for api, variable in KEY_OF.items():
        monkeypatch.setenv(variable, f"key-for-{api}")
    made = Caller(Home.find(tmp_path / "home"))
    yield made
    await made.models.close()
