import pytest

from tests.learning.world import TALLY, World


@pytest.fixture
def world(agent):
    """An agent whose workspace has a house tool that no model knows."""
    (agent.workspace / "tally").write_text(TALLY)
    (agent.workspace / "tally").chmod(0o755)
    return World(agent)
