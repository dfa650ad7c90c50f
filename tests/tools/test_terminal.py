import re

from tests.support.leaks import sandbox_files
from tests.support.model import call, echo_results, sh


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


def test_a_workdir_holds_for_one_call_and_its_exports_last(agent):
    (agent.workspace / "a/sub dir").mkdir(parents=True)
    for log in ("out.log", "a/out.log", "a/sub dir/out.log"):
        (agent.workspace / log).touch()
    *_, after = agent.use(sh("cd a"), sh("rm out.log; export A=1; cd /", workdir="sub dir"), sh('echo "$PWD $A"'))
    assert after == f"{agent.workspace}/a 1\n"
    assert sorted(agent.workspace.rglob("out.log")) == [agent.workspace / "a/out.log", agent.workspace / "out.log"]


def test_a_background_command_and_a_script_have_a_workdir_too(agent):
    (agent.workspace / "sub").mkdir()
    start = sh("read line; pwd", workdir="sub", background=True)
    script = call("execute_code", code="import perdure_tools as t\nprint(t.terminal('pwd', workdir='sub'), end='')")
    _, _, waited, printed = agent.use(start, process("submit"), process("wait"), script)
    assert f"{agent.workspace}/sub\n" in waited
    assert printed == f"{agent.workspace}/sub\n"


def test_nothing_runs_if_the_workdir_is_no_folder(agent):
    (agent.workspace / "file").touch()
    missing, file = agent.use(sh("rm file", workdir="missing"), sh("rm file", workdir="file"))
    assert missing == "Error: Cannot enter missing: there is no such folder"
    assert "no such folder" in file
    assert (agent.workspace / "file").exists()


def test_a_command_that_removes_its_own_workdir_is_followed_to_its_end(agent):
    (agent.workspace / "sub").mkdir()
    assert agent.tool("terminal", command="rmdir ../sub; sleep 1; echo done", workdir="sub") == "done\n"


def test_a_command_is_judged_in_its_workdir(agent):
    (agent.workspace / "link").symlink_to("/usr")
    (agent.workspace / "sub/build").mkdir(parents=True)
    agent.configure(approvals={"allow": ["rm -r no-such-*", "rm -r build"]})
    _, *outside, inside = agent.use(
        sh("cat", workdir="/usr", background=True),
        process("submit", data="rm no-such-file"),
        sh("rm no-such-file", workdir="/usr"),
        sh("sh -c 'rm no-such-file'", workdir="link"),
        sh("rm -r no-such-folder", workdir="/usr"),
        sh("rm -r build", workdir="sub"),
        profile={"risky": "deny"},
    )
    [row] = agent.sql("SELECT id, session_id FROM commands WHERE owner = %s AND background", agent.owner)
    agent.use(call("process", action="kill", session_id=row["id"]), session=row["session_id"])
    assert all("Denied" in result for result in outside), outside
    assert inside == "[No output.]"


def test_the_user_is_shown_the_workdir(agent, model):
    model.script(sh("rm no-such-file", workdir="/usr"))
    agent.submit()
    assert agent.approval()["subject"] == "cd /usr && rm no-such-file"


def test_progress_frames_and_colours_do_not_hide_a_warning(agent):
    frames = r"""for i in $(seq 3000); do
        printf '\r\033[32mDownloading\033[0m %d%% [==>  ]' $i; [ $i != 1500 ] || printf '\rWARNING: bad checksum'
    done; printf '\nline\r\n'"""
    assert agent.use(sh(frames)) == ["WARNING: bad checksum\nDownloading 3000% [==>  ]\nline\r\n"]


def test_functions_and_plain_variables_last_and_no_editor_opens(agent):
    activate = "old=$PATH; export PATH=/v/bin:$PATH; deactivate() { PATH=$old; unset -f deactivate; }"
    commit = "git -c user.name=a -c user.email=a@example.com commit -q --allow-empty"
    _, _, left, amended = agent.use(
        sh(activate),
        sh("deactivate"),
        sh("case $PATH in /v/*) echo still ;; esac; declare -F deactivate || echo gone"),
        sh(f"export EDITOR=vim; git init -q; {commit} -m first && {commit} --amend && echo amended"),
    )
    assert (left, amended) == ("gone\n", "amended\n")


def test_a_secret_that_is_named_exactly_is_passed_and_kept_out_of_everything_else(agent):
    value = "a-token-for-gh-0123456789"
    agent.configure(agent={"pass_env": ["GH_TOKEN", "OTHER_*"]})
    agent.model.script(sh('echo "${#GH_TOKEN} $GH_TOKEN ${OTHER_TOKEN-withheld}"; cd /'), echo_results)
    said = agent.cli("run", "go", env={"GH_TOKEN": value, "OTHER_TOKEN": f"other-{value}"}).stdout
    assert said.strip() == f"{len(value)} [redacted] withheld"
    assert value not in str(agent.sql("SELECT * FROM turns WHERE owner = %s", agent.owner))
    assert value not in sandbox_files(agent)


def test_a_program_gets_a_terminal_and_can_be_typed_into(agent):
    asking = """trap 'exit 9' INT; read -rsp 'Password: ' typed </dev/tty && echo "got $typed"; cat"""

    def respond(request):
        results = [message["content"] for message in request.messages if message["role"] == "tool"]
        if not results:
            return sh(asking, pty=True, background=True)
        process = {"session_id": results[0].split()[6].rstrip(".")}
        if "Password" not in "".join(results):
            return call("process", action="poll", **process)
        if not any(result.startswith("Sent") for result in results):
            return call("process", action="submit", data="sesame", **process)
        if "got sesame" not in "".join(results):
            return call("process", action="poll", **process)
        if sum(result.startswith("Sent") for result in results) == 1:
            return call("process", action="write", data="\x03", **process)
        return echo_results(request) if "Exit code" in results[-1] else call("process", action="wait", **process)

    agent.model.respond = respond
    assert agent.run().reply.endswith("[Exit code 9.]")
    assert agent.use(sh("test -t 1 && echo terminal; read unanswered; exit 3", pty=True)) == [
        "terminal\n[Exit code 3.]"
    ]
