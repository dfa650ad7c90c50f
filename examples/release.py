"""Tests a release, waits for your go, pushes its tag, and waits for GitHub to say how the tag's build went.

It needs a webhook named `github` that gets the event workflow_run: see docs/events.md.

perdure workflow start examples/release.py --input '{"version": "v1.4.0", "test": "make test"}'
"""

import shlex
import time

version = inputs["version"]
tag = shlex.quote(version)


async def run(command):
    return (await tool("terminal", command=command, check=True)).strip()


async def build_of_tag():
    deadline = time.time() + 6 * 3600
    while True:
        build = (await wait_for("github", timeout=deadline - time.time())).get("workflow_run", {})
        if build.get("head_branch") == version and build.get("status") == "completed":
            return build


# The branch may move on while the question waits, so the commit that was tested is the one that is tagged.
commit = await run("git rev-parse HEAD")
await run(inputs.get("test", "make test"))
log = await run("git log --format=%s --max-count=300 $(git describe --tags --abbrev=0 2>/dev/null | sed 's/$/..HEAD/')")
notes = await agent(f"Write short release notes for {version} from these commit subjects.", log, tools=[])

if await ask(f"{notes}\n\nRelease {commit[:10]} as {version}?", ["release", "cancel"]) != "release":
    outcome = f"{version} was not released."
else:
    await run(f"git tag --annotate --message {shlex.quote(notes)} -- {tag} {commit}")
    await run(f"git push origin refs/tags/{tag}")
    try:
        build = await build_of_tag()
        outcome = f"The build of {version} ended in {build['conclusion']}: {build['html_url']}"
    except TimeoutError:
        outcome = f"{version} is tagged, but no build has reported in six hours."
    await notify(outcome)
outcome
