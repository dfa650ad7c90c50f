"""Types the manual's examples into a real stack, page by page, with a scripted model."""

import re
import subprocess
import sys
from contextlib import ExitStack

import pytest

from perdure.infra.temporal import free_port
from tests.manual.pages import PAGES, blocks, shell_lines
from tests.manual.reader import Reader
from tests.support.model import call
from tests.support.programs import is_listening
from tests.support.stack import Stack, until

# tests/manual/test_pages.py still checks the commands and options in these.
NOT_TYPED = {
    "installs something": r"^(pip|sudo|git pull|\./dev|PERDURE_TEST_LIVE)|service (un)?install",
    "belongs to another program": r'^(docker|tailscale|run-api|curl https|OLLAMA|OPENAI|\$EDITOR|echo "POSTGRES)',
    "asks a person": r"setup$|setup discord|config edit|workflow wait leaks",
    "runs until it is interrupted": r"^perdure (gateway$|worker|serve)|^(eval|curl -H) ",
    "needs a provider or a download": r"^export |model local|--model openai/|OWNER/MODEL|--provider|my-model$",
    "needs a server of the user's": r"mcp (login|test|prompt)|set PERDURE_(DATABASE|TEMPORAL)",
    "takes minutes, and has tests of its own": r"eval learning|skills evolve",
}


def typed_lines(page):
    return [line for line in shell_lines(page) if not any(re.search(each, line) for each in NOT_TYPED.values())]


@pytest.fixture(scope="module")
def readers_stack(tmp_path_factory):
    running = Stack(tmp_path_factory.mktemp("reader") / ".perdure")
    yield running.up()
    running.remove()
    Stack(running.home.path.with_name("new-home")).remove()


@pytest.fixture
def reader(readers_stack, model, tmp_path):
    with ExitStack() as undo:
        view = Reader(readers_stack.up(), model, tmp_path, undo)
        yield view
        for name in view.home.requested_services():
            view.home.service_request(name).unlink()
        for job in view.client.jobs.list():
            view.client.jobs.remove(job.id)
        view.close()


def test_each_reason_not_to_type_an_example_still_applies():
    every = "\n".join(line for page in PAGES for line in shell_lines(page))
    assert [reason for reason, pattern in NOT_TYPED.items() if not re.search(pattern, every, re.M)] == []


@pytest.mark.parametrize("page", [page for page in PAGES if typed_lines(page) and "first-hour" not in page])
def test_a_pages_commands_work_in_their_order(reader, page):
    for line in typed_lines(page):
        reader.type(line)


def test_the_first_hour_ends_with_a_remote_job_that_reaches_the_phone(reader, tmp_path):
    for line in typed_lines("docs/first-hour.md"):
        reader.type(line)
    assert (tmp_path / "ssh/home/work/notes").read_text() == "line\n" * 2  # the task, and the job's trial
    assert "over SSH on 127.0.0.1" in [each for each in reader.model.requests if each.tools][-1].system
    reader.type("perdure cron run morning")
    until(lambda: any("Done." in each.text for each in reader.telegram.shown))


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_python_clients_examples_run(reader, page):
    for program in blocks(page, "python"):
        done = reader.run_program(sys.executable, "-c", program)
        assert done.returncode == 0 and done.stdout.strip(), done.stderr


def test_the_http_examples_run(reader):
    port = free_port()
    serve, *others = (text.replace("8642", str(port)) for text in blocks("docs/api.md", "sh")[:2])
    [program] = blocks("docs/api.md", "python")
    (reader.workspace / "ask.py").write_text(program.replace("8642", str(port)))
    with subprocess.Popen(["bash", "-c", f"exec {serve}"], env=reader.environment(**reader.variables)) as server:
        try:
            until(lambda: is_listening(port))
            printed = reader.type(f"set -a; {others[0]} python ask.py")
        finally:
            server.terminate()
    assert '"perdure"' in printed and printed.endswith("Done.\n")


def test_the_example_of_a_tool_and_that_of_a_script_run(reader):
    (reader.home.folder("tools") / "words.py").write_text(blocks("docs/own-tools.md", "python")[0])
    (reader.workspace / "Makefile").write_text("test:\n\t@true\n")
    counted, printed = reader.use(
        call("word_count", text="one two three"), call("execute_code", code=blocks("docs/tools.md", "python")[0])
    )
    assert counted == "3" and re.fullmatch(r"\S*docs/plan.md\s+\d+\s*", printed)


def test_the_example_of_a_workflow_runs_to_its_question_and_on(reader):
    reader.type(typed_lines("docs/workflows.md")[0])
    reader.client.answer(reader.approval()["id"], "no")
    assert reader.type("perdure workflow wait leaks").strip() == "2"
