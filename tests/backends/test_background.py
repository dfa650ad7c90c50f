import shutil

from tests.support.model import call, say, sh
from tests.support.stack import until

JOB = "until [ -e go ]; do sleep 0.05; done; echo built; exit 3"


def start(agent, model, **options):
    model.respond = lambda request: (
        sh(JOB, background=True) if len(request.messages) == 2 else say(f"seen: {request.user}")
    )
    return agent.run(**options)


def news(agent):
    return agent.sql("SELECT * FROM turns WHERE owner = %s AND source = 'background'", agent.owner)


def all_told(agent):
    return not agent.sql("SELECT 1 FROM commands WHERE owner = %s AND NOT told", agent.owner)


def test_the_agent_carries_on_when_a_command_ends_though_temporal_lost_its_data(agent, model):
    first = start(agent, model, profile={"without": ["web"], "extra": {"deliver": "telegram:1"}})
    data = agent.stack.services["temporal"]["data"]
    agent.stack.down()
    shutil.rmtree(data.rpartition("/")[0])
    (agent.workspace / "go").touch()
    agent.stack.up()
    [turn] = until(lambda: news(agent))
    reply = agent.client.wait(turn["id"]).reply
    assert "has ended" in reply and "built\n[Exit code 3.]" in reply
    assert turn["session_id"] == first.session
    assert (turn["profile"]["without"], turn["profile"]["extra"]) == (["web"], {"deliver": "telegram:1"})
    assert all_told(agent) and len(news(agent)) == 1


def test_an_end_that_the_model_has_read_starts_no_turn(agent):
    def wait(request):
        (agent.workspace / "go").touch()
        return call("process", action="wait", session_id=request.results[0].split(" id ")[1].split(".\n")[0])

    assert "built" in agent.use(sh(JOB, background=True), wait)[1]
    assert all_told(agent) and not news(agent)


def test_a_background_command_keeps_its_sandbox_awake_and_its_loss_is_reported(agent, model):
    agent.work_on("docker")
    busy, idle = start(agent, model), agent.run("other", profile={"tools": []})
    agent.tidy("1 hour")
    until(
        lambda: (
            {box["session"]: box["state"] for box in agent.sandboxes()}
            == {busy.session: "awake", idle.session: "stopped"}
        )
    )
    assert "--force" in agent.cli("sandboxes", "stop", busy.session, code=2).stderr
    agent.loop.run(agent.behind_its_back(busy.session).destroy())
    assert "outcome is unknown" in until(lambda: news(agent))[0]["text"]
