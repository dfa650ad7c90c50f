import psutil
import pytest

from perdure.infra.service import is_alive
from tests.support.model import call, echo_results, say, sh
from tests.support.stack import until


def script(code, **arguments):
    return call("execute_code", code=code, **arguments)


def cell(code, **arguments):
    return call("python_repl", code=code, **arguments)


def test_only_what_a_script_prints_enters_the_context(agent, model):
    (agent.workspace / "big").write_text("haystack\n" * 500)
    (result,) = agent.use(
        script("""
from concurrent.futures import ThreadPoolExecutor
from perdure_tools import ToolError, read_file, terminal, write_file
with ThreadPoolExecutor(3) as pool:
    list(pool.map(lambda n: write_file(path=f"f{n}", content=str(n)), range(3)))
done = terminal("cat f0 f1 f2; exit 3")
print(len(read_file("big").split()), done["output"][:3], done.exit_code)
try:
    read_file("nowhere")
except ToolError as error:
    print(error)
""")
    )
    assert result == "500 012 3\nread_file: Error: There is no file nowhere.\n"
    assert "haystack" not in str(model.requests[-1])
    assert len(agent.sql("SELECT id FROM tool_calls WHERE owner = %s AND parent_id IS NOT NULL", agent.owner)) == 6


def test_a_script_has_only_the_rights_of_its_turn(agent):
    (agent.workspace / "build").mkdir()
    results = agent.use(
        script("from perdure_tools import *\nwrite_file('f', 'x')"),
        script("import perdure_tools as t\nt.terminal('rm -rf build')"),
        script("import shutil\nshutil.rmtree('build')"),
        script("import subprocess\nsubprocess.run(['rm', '-rf', 'build'])"),
        script("import perdure_tools as t\nt.execute_code('print(1)')"),
        script("print("),
        profile={"risky": "deny", "without": ["write_file"]},
    )
    expected = ["not allowed", "Denied", "Denied", "Denied", "cannot start another", "SyntaxError"]
    assert all(part in result for part, result in zip(expected, results, strict=True)), results
    assert [path.name for path in agent.workspace.iterdir()] == ["build"]
    assert "not allowed" in agent.use(script("print(1)"), profile={"without": ["terminal"]})[0]


def test_a_script_can_wait_for_sub_agents(agent, model):
    code = "from perdure_tools import delegate_task\nprint('Paris' in delegate_task([{'goal': 'Name a capital'}]))"
    model.script(lambda request: say("Paris") if "Name a capital" in request.user else script(code), echo_results)
    assert agent.run().reply == "True\n"


def test_a_killed_worker_repeats_none_of_a_scripts_calls(agent, model):
    (agent.workspace / "build").mkdir()
    code = """
from perdure_tools import terminal
print(1, file=open("log", "a"), flush=True)
terminal("echo 2 >> log")
print(terminal("echo 3 >> log; touch waiting; until [ -e go ]; do sleep 0.05; done; echo kept"), end="")
terminal("rm -rf build; echo 4 >> log")
"""
    model.script(script(code), echo_results)
    turn = agent.submit()
    until((agent.workspace / "waiting").exists)
    agent.stack.kill("worker")
    (agent.workspace / "go").touch()
    approval = agent.approval()
    assert (agent.workspace / "build").exists()
    agent.client.approve(approval["id"])
    assert agent.wait(turn).reply == "kept\n"
    assert (agent.workspace / "log").read_text().split() == ["1", "2", "3", "4"]


@pytest.mark.parametrize("ending", ["stop", "timeout"])
def test_ending_a_script_ends_the_command_that_it_waits_for(agent, model, ending):
    code = "import os, perdure_tools as t\nt.terminal(f'echo {os.getpid()} $$ > p; mv p pids; sleep 300')"
    model.script(script(code, timeout=6 if ending == "timeout" else 300), echo_results)
    turn = agent.submit()
    until((agent.workspace / "pids").exists)
    processes = [psutil.Process(int(pid)) for pid in (agent.workspace / "pids").read_text().split()]
    if ending == "stop":
        agent.client.stop(turn.turn)
    else:
        assert "Killed at its timeout" in agent.wait(turn).reply
    until(lambda: not any(map(is_alive, processes)))
    assert not agent.sql("SELECT id FROM tool_calls WHERE turn_id = %s AND ok IS NULL", turn.turn)


def test_the_interpreter_keeps_its_variables_through_errors_and_timeouts(agent):
    results = agent.use(
        cell("import os, time\nx = 41\nprint('é')"),
        cell("1 / 0"),
        cell("time.sleep(300)", timeout=3),
        sh("echo between"),
        cell("os.system('echo child')\nx + 1"),
        cell("x", reset=True),
        cell("import os; os._exit(0)"),
        cell("2"),
        cell("", reset=True),
    )
    assert results[0] == "[A new interpreter was started, with no variables.]\né\n"
    assert "ZeroDivisionError" in results[1] and "Killed at its timeout" in results[2]
    assert results[4] == "child\n42\n" and "NameError" in results[5] and "variables are lost" in results[6]
    assert results[7].endswith("no variables.]\n2\n")


def test_a_cell_runs_once_across_a_killed_worker(agent, model):
    code = "import os, time\nruns = globals().get('runs', 0) + 1\nopen('began', 'w')\n"
    code += "while not os.path.exists('go'): time.sleep(0.05)"
    model.script(cell(code), echo_results)
    turn = agent.submit()
    until((agent.workspace / "began").exists)
    agent.stack.kill("worker")
    (agent.workspace / "go").touch()
    agent.wait(turn)
    assert agent.use(cell("runs"), cell("", reset=True), session=turn.session)[0] == "1\n"
