import re
import signal
import subprocess
import sys

from perdure.cli.markdown import SafeMarkdown
from perdure.cli.output import console
from tests.support.model import echo_results, say, sh
from tests.support.stack import until


def test_run_prints_the_reply_on_stdout_and_progress_on_stderr(agent, model):
    model.script(sh("echo from the tool"), say("**done** \x1b[2J[red]"))
    done = agent.cli("run", "hi")
    assert done.stdout == "**done** [red]\n"
    assert "terminal: echo from the tool" in done.stderr and "/workflows/turn-" in done.stderr


def test_a_reply_is_printed_in_a_locale_that_lacks_its_characters(agent, model):
    model.script(say("café"))
    assert agent.cli("run", "hi", env={"PYTHONIOENCODING": "ascii"}).stdout == "caf\\xe9\n"


def test_detach_wait_and_sessions_agree(agent, model):
    model.script(sh("pwd"), echo_results)
    queued = agent.json("run", "-", "--detach", input="where am I?")
    result = agent.json("wait", queued["turn"])
    assert {"session", "turn", "status", "reply", "usage"} <= set(result)
    assert (queued["status"], result["reply"]) == ("queued", f"{agent.workspace}\n")
    assert [(s["id"], s["title"]) for s in agent.json("sessions", "list")] == [(queued["session"], "where am I?")]
    assert "> where am I?" in agent.cli("sessions", "show", queued["session"]).stdout


def test_ctrl_c_stops_the_turn_with_exit_code_130(agent, model):
    model.script(sh("touch begun; sleep 60"))
    command = [sys.executable, "-m", "perdure", "run", "hi", "--json"]
    with subprocess.Popen(
        command,
        cwd=agent.workspace,
        env=agent.environment(),
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        until((agent.workspace / "begun").exists)
        process.send_signal(signal.SIGINT)
        assert b'"cancelled"' in process.stdout.read()
    assert process.returncode == 130


def test_bad_usage_and_bad_settings_exit_with_2(agent):
    assert "No turn" in agent.json("wait", "nope", code=2)["error"]["message"]
    assert "--nope" in agent.cli("run", "hi", "--nope", code=2).stderr
    assert "'the build'. Put a text" in agent.cli("run", "fix", "the", "build", code=2).stderr
    agent.home.config.write_text("[model]\nnme = 'x'\n")
    assert "did you mean 'name'" in agent.cli("run", "hi", code=2).stderr


def test_with_no_model_a_script_gets_the_command_to_run(agent):
    agent.home.config.unlink()
    assert "perdure model local" in agent.cli("run", "hi", code=2).stderr


def test_switching_model_applies_to_the_next_turn(agent, model):
    assert agent.json("model", "other-model")["current"]["name"] == "other-model"
    agent.run()
    assert model.requests[0]["model"] == "other-model"
    current = agent.json("model", "openrouter/a/b", env={"OPENROUTER_API_KEY": "x"})["current"]
    assert (current["name"], current["base_url"]) == ("a/b", "https://openrouter.ai/api/v1")


def test_the_client_imports_neither_temporal_nor_psycopg():
    code = (
        "import sys, perdure.cli.main, perdure.cli.turns; print({'temporalio', 'psycopg', 'openai'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_run_answers_without_importing_pydantic_or_fastapi(agent, model):
    model.script(sh("echo hi"), say("done"))
    done = agent.cli("run", "hi", env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = set(re.findall(r"^import time:.*\| +(\w+)", done.stderr, re.M))
    assert done.stdout == "done\n" and "httpx2" in imported
    assert not imported & {"pydantic", "pydantic_core", "fastapi", "starlette"}


def test_a_rendered_reply_keeps_its_html_and_cannot_reorder_the_terminal():
    with (screen := console()).capture() as shown:
        screen.print(SafeMarkdown("Use <div> &#x202e;here"))
    assert shown.get().strip() == "Use <div> here"
