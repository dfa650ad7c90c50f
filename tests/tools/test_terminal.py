import re

from tests.support.model import call, sh


def process(action, **arguments):
    def step(request):
        started = next(m["content"] for m in request.messages if m["role"] == "tool")
        return call("process", action=action, session_id=re.search(r"id (\S+)\.$", started, re.M)[1], **arguments)

    return step


def test_the_directory_and_exports_persist_between_turns(agent):
    session = agent.run().session
    agent.use(sh("mkdir d; cd d; export A='x y' B=1; exit 3"), sh("unset B"), session=session)
    assert agent.use(sh('echo "$PWD|$A|$B"'), session=session) == [f"{agent.workspace}/d|x y|\n"]


def test_a_removed_directory_leads_back_to_the_workspace(agent):
    result = agent.use(sh("mkdir d; cd d; rmdir ../d"), sh("pwd"))[1]
    assert "no longer exists" in result and result.endswith(f"\n{agent.workspace}\n")


def test_a_resumed_session_keeps_its_own_directory(agent, tmp_path):
    session = agent.run().session
    assert agent.use(sh("pwd"), session=session, directory=str(tmp_path)) == [f"{agent.workspace}\n"]


def test_commands_see_the_callers_path_but_not_its_other_variables(agent):
    environment = {"PATH": f"/callers/bin:{agent.environment()['PATH']}", "PRIVATE": "p", "WANTED": "w"}
    agent.configure(agent={"pass_env": ["WANT*"]})
    assert agent.use(sh('echo "${PATH%%:*}|$PRIVATE|$WANTED"'), environment=environment) == ["/callers/bin||w\n"]


def test_a_failure_reports_its_output_and_exit_code(agent):
    assert agent.tool("terminal", command="echo out; echo err >&2; exit 7") == "out\nerr\n[Exit code 7.]"


def test_a_timeout_kills_the_command_and_keeps_its_output(agent):
    result = agent.tool("terminal", command="echo early; trap '' TERM; sleep 60", timeout=1.5)
    assert result.startswith("early\n[Killed at its timeout")


def test_a_command_that_is_killed_outright_has_an_unknown_outcome(agent):
    assert "unknown" in agent.tool("terminal", command="echo so far; kill -9 0")


def test_a_background_command_takes_input_and_can_be_waited_for(agent):
    start = sh("cd /; read line; echo got $line; exit 4", background=True)
    *_, polled, _, waited, listed, here = agent.use(
        start, process("poll"), process("submit", data="hi"), process("wait"), process("list"), sh("pwd")
    )
    assert "Still running" in polled
    assert "got hi" in waited and "Exit code 4" in waited
    assert "exited" in listed
    assert here == f"{agent.workspace}\n"


def test_a_background_command_can_be_killed(agent):
    _, killed, listed = agent.use(sh("sleep 60", background=True), process("kill"), process("list"))
    assert "No longer running" in killed and "cancelled" in listed


def test_only_a_small_model_may_leave_out_the_dot_before_a_program(agent):
    steps = sh("echo 'echo ran' > mine; chmod +x mine"), sh("mine")
    assert "not found" in agent.use(*steps)[1]
    agent.configure(model={"small": True})
    assert agent.use(*steps)[1] == "ran\n"
