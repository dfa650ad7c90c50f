import pytest
from hypothesis import HealthCheck, settings

from tests.support.hosted.server import Hosted
from tests.support.model import ScriptedModel
from tests.support.stack import Agent, Stack, forget_callers_settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=100, suppress_health_check=list(HealthCheck)
)
# For fuzzing with new inputs each time: ./dev test --hypothesis-profile=thorough tests/e2e/test_parsers.py
settings.register_profile("thorough", settings.get_profile("seeded"), derandomize=False, max_examples=3000)
settings.load_profile("seeded")
forget_callers_settings()

LONGEST = (
    "gateway/test_contract",
    "e2e/test_crashes",
    "backends/test_contract",
    "chaos/",
    "compat/test_upgrade",
    "runtime/test_crash_counts",
    "research/",
    "infra/",
)


def pytest_collection_modifyitems(items):
    """Long files start first, so that a parallel run does not end with one worker busy and the others idle."""
    items.sort(key=lambda item: not item.nodeid.removeprefix("tests/").startswith(LONGEST))


@pytest.fixture(autouse=True)
def _never_the_real_home(monkeypatch, tmp_path):
    monkeypatch.setenv("PERDURE_HOME", str(tmp_path / "default-home"))


@pytest.fixture(scope="session")
def stack(tmp_path_factory):
    """One real Postgres, Temporal and worker for all the tests of a process."""
    running = Stack(tmp_path_factory.mktemp("home"))
    yield running.up()
    running.remove()


@pytest.fixture
def model():
    scripted = ScriptedModel()
    yield scripted
    scripted.close()


@pytest.fixture
def hosted():
    server = Hosted()
    yield server
    server.close()


@pytest.fixture
def agent(stack, model, tmp_path):
    """The shared stack, seen by an owner who has no history yet."""
    stack.up()
    view = Agent(stack, model, tmp_path / "workspace")
    yield view
    view.close()


@pytest.fixture
def erase_temporal(agent):
    """Of the shared stack. A new worker makes the Schedules again at once, and the old one only at its next audit."""
    yield agent.stack.erase_temporal
    agent.stack.kill("worker")
    agent.stack.up()


@pytest.fixture
def fresh(model, tmp_path):
    """A home of the test's own, not yet started, seen by the default owner. It costs seconds, so prefer `agent`."""
    own = Stack(tmp_path / "home")
    view = Agent(own, model, tmp_path / "workspace", owner="owner")
    yield view
    view.client.close()
    own.remove()
