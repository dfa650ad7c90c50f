"""A chat's files, in sandboxes that are not this machine's folders."""

import pytest

from tests.gateway.rig import Rig
from tests.support.model import say, sh

GUEST = "2002"


@pytest.fixture
async def rig(agent, monkeypatch):
    made = Rig(agent, monkeypatch)
    yield made
    await made.stop()
    for sandbox in made.rows("sandboxes"):  # a guest's too
        await made.client.acting_for(sandbox["owner"]).sandboxes.remove(sandbox["id"], force=True)
    await made.close()


@pytest.mark.parametrize(("kind", "account"), [("ssh", None), ("modal", None), ("docker", GUEST)])
async def test_a_file_goes_from_the_chat_into_the_sandbox_and_another_comes_back(agent, rig, kind, account):
    platform = await rig.add("telegram", allow=[GUEST])
    if account:
        agent.configure(backends={kind: agent.settings_for(kind)}, gateway={"guest_backend": kind})
    else:
        agent.work_on(kind)
    await rig.start()
    rig.model.script(sh("cat received/*/1-list.txt | tr a-z A-Z > loud.txt"), say("See loud.txt"))
    await platform.say("shout it", account, file=("list.txt", "text/plain", b"milk"))
    await rig.texts(platform, 1, account)
    await rig.settled()
    assert platform.files == [b"MILK"]
    assert not list((agent.home.path / "workspaces").glob(f"{agent.owner}*/received"))
