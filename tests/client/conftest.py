from types import SimpleNamespace

import pytest
from pydantic import TypeAdapter

from perdure.client.resources import base


@pytest.fixture
def client(agent, monkeypatch):
    """A SyncClient whose every typed answer must give back the service's JSON exactly, since `--json` prints that."""

    def lossless(answer):
        adapter = TypeAdapter(answer)

        def validate(found):
            parsed = adapter.validate_python(found)
            assert adapter.dump_python(parsed, mode="json") == found
            return parsed

        return SimpleNamespace(validate_python=validate)

    monkeypatch.setattr(base, "_adapter", lossless)
    return agent.client
