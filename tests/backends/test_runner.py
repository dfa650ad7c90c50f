"""The runner under each shell, with the programs that small systems lack taken away."""

import asyncio
import os
import shutil
import time
from dataclasses import astuple

import psutil
import pytest

from perdure.backends import rounds
from perdure.backends.local import run_on_host
from perdure.backends.local_runner import LocalRunner
from perdure.backends.runner import A_MOMENT, A_WHILE, CHUNK_BYTES, Runner
from perdure.backends.sandbox import Sandbox, SandboxHandle, SandboxUnavailableError
from tests.support.programs import program
from tests.support.stack import until

BASICS = "cat env find head mkdir mkfifo mv rm sleep tail tr wc"


class Bare(Sandbox):
    machine = "bare"

    def __init__(self, path):
        self.path = path

    async def start(self): ...

    async def destroy(self): ...

    def environment(self, callers):
        return {}

    async def run(self, argv, stdin=b"", timeout=60):
        # In a session of its own, so that a wrong kill cannot reach the tests.
        return await run_on_host(["setsid", "--wait", "env", f"PATH={self.path}", *argv], stdin, timeout)


@pytest.fixture(params=["dash", "dash setsid", "dash perl", "dash bash", "bash", "busybox", "local"])
def runner(request, tmp_path):
    if not shutil.which("setsid"):
        pytest.skip("needs util-linux's setsid")
    place = SandboxHandle("one", str(tmp_path), str(tmp_path / "state"))
    if request.param == "local":
        (tmp_path / "state/commands").mkdir(parents=True)
        return LocalRunner(Bare(os.defpath), place, "shell")
    shell, *more = request.param.split()
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/sh").symlink_to(program(shell))
    for name in [*BASICS.split(), *more]:
        (tmp_path / "bin" / name).symlink_to(program(name))
    return Runner(Bare(tmp_path / "bin"), place, "shell")


async def finish(runner, name, command):
    progress = await runner.start(name, command, {})
    while not progress.over:
        progress = await runner.poll(name, wait=A_MOMENT)
    return progress.exit_code, progress.output


async def test_a_command_launched_many_times_runs_once_and_leaves_its_shell(runner, tmp_path):
    command = "echo x >> starts; mkdir d; cd d; export A='it'\\''s'; exit 3"
    assert {code for code, _ in await asyncio.gather(*(finish(runner, "a", command) for _ in range(5)))} == {3}
    assert (tmp_path / "starts").read_text() == "x\n"
    assert await finish(runner, "b", 'echo "${PWD##*/} $A"') == (0, b"d it's\n")


async def test_a_cancel_kills_grandchildren_that_ignore_term(runner):
    await runner.start("a", "sh -c '(trap \"\" TERM; exec sleep 600) & echo $!; wait'", {})
    while not (output := (await runner.poll("a", wait=A_MOMENT)).output):
        pass
    child = psutil.Process(int(output))
    assert (await runner.cancel("a")).state == "cancelled"
    async with asyncio.timeout(30):
        while os.path.exists(f"/proc/{child.pid}/cwd"):
            await asyncio.sleep(0.05)


async def test_a_command_cancelled_first_never_starts(runner, tmp_path):
    await runner.cancel("a")
    assert (await runner.start("a", "echo > starts", {})).state == "cancelled"
    assert not (tmp_path / "starts").exists()


async def test_a_command_cut_short_on_its_way_does_not_run_and_can_be_sent_again(runner, tmp_path, monkeypatch):
    runner = Runner(runner.sandbox, runner.place, runner.shell)  # a local launch has no way on which to be cut
    whole, command = runner.sandbox.run, "echo 'x' >> starts"
    for missing in (2, 10, 23, 24, 25, 30, 40):
        with monkeypatch.context() as patch, pytest.raises(SandboxUnavailableError):
            patch.setattr(runner.sandbox, "run", lambda argv, stdin, cut=missing: whole(argv, stdin[:-cut]))
            await runner.start("a", command, {})
    assert await finish(runner, "a", command) == (0, b"")
    assert (tmp_path / "starts").read_text() == "x\n"


async def test_a_shell_lasts_through_commands_that_change_nothing(runner):
    for number, command in enumerate(["export A=1 B=2", "true", "true", "unset A", "true", "export B=3"]):
        await finish(runner, str(number), command)
    assert await finish(runner, "last", 'echo "${A-none} $B"') == (0, b"none 3\n")


async def test_commands_on_one_machine_are_followed_by_one_poll(runner, monkeypatch):
    outputs = {"quiet": b"", "text": b"exited 0 5\nmore", "long": b"x" * 50}
    for name, output in outputs.items():
        await runner.start(name, f"printf '{output.decode()}'; sleep 600", {})
    await finish(runner, "ended", "echo bye; exit 2")
    for name, output in outputs.items():
        while astuple(await runner.poll(name)) != ("running", None, len(output), output):
            await asyncio.sleep(0.05)
    polls = []
    run = runner.sandbox.run
    monkeypatch.setattr(runner.sandbox, "run", lambda *given: polls.append(given) or run(*given))

    looks = [runner.look(name, 2, 20) for name in (*outputs, "ended", "unknown")]
    found = await asyncio.gather(*(rounds.poll(runner, look, A_WHILE) for look in looks))
    assert len(polls) == 1
    for name in outputs:
        await runner.cancel(name)
    assert [astuple(each) for each in found] == [
        *(("running", None, len(output), output[2:22]) for output in outputs.values()),
        ("exited", 2, 4, b"e\n"),
        ("absent", None, 0, b""),
    ]


async def test_a_sandbox_that_stands_still_is_away_and_has_not_failed(runner, monkeypatch):
    monkeypatch.setattr(runner.sandbox, "run", lambda *_: run_on_host(["sleep", "5"], timeout=0.01))
    with pytest.raises(SandboxUnavailableError):
        await runner.poll("a")


async def test_tidying_cuts_large_output_and_removes_old_claims_but_not_those_still_needed(runner, tmp_path):
    for name in ("large", "forgotten", "old", "needed"):
        await finish(runner, name, "head -c 2000000 /dev/zero | tr '\\0' x; echo end")
    claims = tmp_path / "state/commands"
    for name, days in {"forgotten": 2, "old": 32, "needed": 32}.items():
        for path in (claims / name, claims / name / "output"):
            os.utime(path, (time.time() - days * 86400,) * 2)

    await runner.tidy(["large"], ["needed"])
    sizes = {each.parent.name: each.stat().st_size // 1000 for each in claims.glob("*/output")}
    assert sizes == {"large": 1000, "forgotten": 1000, "needed": 2000}
    cut = await runner.start("large", "echo again", {})
    assert cut.output.startswith(b"[The start of this output was removed") and cut.output.endswith(b"xend\n")


async def test_a_command_is_no_child_of_the_worker(runner):
    await runner.start("a", "echo $$; sleep 600", {})
    while not (output := (await runner.poll("a", wait=A_MOMENT)).output):
        pass
    children = {child.pid for child in psutil.Process().children(recursive=True)}
    await runner.cancel("a")
    assert int(output) not in children


async def test_output_arrives_byte_for_byte_whatever_its_size(runner):
    assert await finish(runner, "a", r"printf 'a\000\377'") == (0, b"a\0\xff")
    await finish(runner, "b", f"head -c {CHUNK_BYTES + 5} /dev/zero")
    assert (await runner.start("b", "", {})).size == CHUNK_BYTES + 5


async def test_a_command_whose_claim_is_lost_at_once_is_not_launched_again(runner, tmp_path):
    progress = await runner.start("a", "echo x >> starts; rm -r state/commands/a", {})
    until((tmp_path / "starts").exists)
    assert progress.state != "exited"
    assert (tmp_path / "starts").read_text() == "x\n"


@pytest.mark.parametrize("runner", ["busybox"], indirect=True)
async def test_a_signal_to_the_runner_loses_no_output(runner):
    # The staged command's name ends in the runner's pid.
    pester = "for staged in state/commands/a.*; do (while kill -CHLD ${staged##*.}; do :; done) >&- 2>&- & done"
    code, output = await finish(runner, "a", f"head -c 1000000 /dev/zero; {pester}")
    assert (code, len(output)) == (0, 1_000_000)
