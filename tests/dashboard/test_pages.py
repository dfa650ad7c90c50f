"""Each page in Chromium, on a real stack, with hostile text wherever a user, a model or a tool can put some."""

import asyncio
import base64
import re
import threading

import pytest

from tests.support.model import Raw, call, calls, delta, refuse, say, sh
from tests.support.shop import needs_chromium

pytestmark = [needs_chromium, pytest.mark.asyncio(loop_scope="module")]  # the loop of their one browser
expect = pytest.importorskip("playwright.async_api").expect

SHOWN = """<img class=pwned src=x onerror="throw 1"><script>throw 2</script>'"{{7*7}}"""
HOSTILE = f"{SHOWN} ![a](https://evil.test/a.png) [b](javascript:throw+3) \u202egnp.exe </textarea></title>"
PIXEL = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)


async def is_text(page, within="main"):
    """The hostile text is on the page as it was written, and the page fits a phone."""
    await expect(page.locator(within).first).to_contain_text(SHOWN[:30])
    assert await page.locator(".pwned, main script, [href^=javascript]").count() == 0
    assert "\u202e" not in await page.content()
    await page.set_viewport_size({"width": 360, "height": 700})
    assert await page.evaluate("document.documentElement.scrollWidth") == 360
    await page.set_viewport_size({"width": 1280, "height": 800})


def button(place, name):
    return place.get_by_role("button", name=name, exact=True)


def goal_of(request):
    return request.user.splitlines()[-1]


async def test_empty_pages_say_what_to_do_and_the_keyboard_reaches_each(page):
    headings = {"c": "New chat", "s": "Sessions", "w": "Workflows", "l": "Learned", "j": "Jobs", "u": "Usage"}
    for key, heading in (headings | {"f": "Search", "t": "Status", "n": "Now"}).items():
        await page.keyboard.press("Escape")
        await page.keyboard.type(f"g{key}")
        await expect(page.locator("h1").first).to_contain_text(heading)
        await page.wait_for_load_state()
        await expect(page.locator(".empty p").first).not_to_be_empty()

    def background():
        return page.evaluate("getComputedStyle(document.body).backgroundColor")

    light = await background()
    await button(page, "Theme").click()
    await page.reload()
    assert await background() != light


async def test_now_decides_and_stops_with_one_click(agent, model, client, page):
    steps = [
        call("patch", path="/etc/perdure-test", old_string="a", new_string=HOSTILE),
        call("clarify", question=HOSTILE, choices=[HOSTILE, "green"]),
        sh(f"rm -rf old; exec sleep 600 # {HOSTILE}", background=True),
        say("Started."),
    ]
    model.script(*steps)
    turn = await client.submit(HOSTILE, directory=str(agent.workspace), budget=0.3)
    card = page.locator(".approval")
    await is_text(page, ".approval .diff .added")
    await button(card, "Deny").click()
    await expect(button(card, "green")).to_be_visible()
    await is_text(page, ".approval")
    await card.get_by_label("Your answer").fill("half typed")
    await asyncio.sleep(2.5)  # the page is read again meanwhile
    await card.get_by_label("Your answer").press("Enter")
    await button(card, "Approve").click()
    await button(card, "Spend more").click()
    assert (await client.wait(turn.turn, 60)).reply == "Started."
    assert model.requests[1].results[0].startswith("Error: Denied") and model.requests[2].results == ["half typed"]

    command = page.locator(f'[id="process-{turn.turn}.3.0"]')
    await is_text(page, "#running")
    await button(command, "Stop").click()
    await expect(page.get_by_text("Nothing is running")).to_be_visible()


async def test_chat_streams_is_steered_and_picks_up_after_a_restart(agent, model, client, page):
    go_on = threading.Event()
    streaming = Raw([delta(content="So **far** "), lambda: go_on.wait(60), *say(HOSTILE).chunks])
    waiting = sh("echo first line; until [ -e go ]; do sleep 0.1; done; echo last line")
    model.in_order(streaming, waiting, say("All done."))
    await page.goto("/chat")
    await page.get_by_label("Folder").fill(str(agent.workspace))
    await page.get_by_label("Message").fill(HOSTILE)
    await page.keyboard.press("Enter")
    await page.wait_for_url("**/chat/*")
    await expect(page.locator("#draft strong")).to_have_text("far")
    await page.reload()  # in the middle of the reply
    await expect(page.locator("#draft strong")).to_have_text("far")
    go_on.set()
    await is_text(page, "#turn-1 .prose:not(#draft)")
    await expect(page.get_by_role("link", name="[Image at evil.test: a]")).to_be_visible()

    await expect(button(page, "Send")).to_be_visible()
    await page.get_by_label("Message").fill("Now wait")
    await page.keyboard.press("Enter")
    await expect(page.locator("#doing")).to_contain_text("terminal: echo first line")
    await page.get_by_label("Message").fill("and be brief")
    await button(page, "Steer").click()
    await expect(page.get_by_text("It waits for the running turn.")).to_be_visible()

    await page.get_by_label("Message").fill("not sent yet")
    await asyncio.to_thread(agent.stack.kill, "worker", "dashboard")
    await expect(page.locator("#offline")).to_be_visible()
    (agent.workspace / "go").touch()
    await expect(page.locator("#turn-2 .prose").last).to_have_text("All done.")
    await expect(page.locator("#offline")).to_be_hidden()
    await expect(page.locator("#turn-2 .user")).to_have_text(["Now wait", "and be brief"])
    await expect(page.get_by_label("Message")).to_have_value("not sent yet")
    assert model.requests[-1].user == "and be brief" and len(model.requests) == 3


async def test_chat_takes_images_files_and_slash_commands(agent, model, client, page):
    model.script(sh("cat uploads/*/*"), say("Seen."))
    await page.goto("/chat")
    await page.get_by_label("Folder").fill(str(agent.workspace))
    files = {"dot.png": PIXEL, f"../{SHOWN}.txt": b"a note"}
    await page.set_input_files("#picker", [{"name": n, "mimeType": "", "buffer": data} for n, data in files.items()])
    await button(page, "Send").click()
    await expect(page.locator("#turn-1 .prose").first).to_have_text("Seen.")
    assert await page.locator(".user img").evaluate("image => image.decode().then(() => image.naturalWidth)") == 1
    assert model.requests[0].messages[-1]["content"][1]["type"] == "image_url"
    assert model.requests[1].results == ["a note"]

    await page.get_by_label("Message").press_sequentially("/tit")
    await page.keyboard.press("Tab")
    await page.keyboard.insert_text(HOSTILE)
    await page.keyboard.press("Enter")
    await is_text(page, "h1")
    await page.get_by_label("Message").fill("/nonsense")
    await page.keyboard.press("Enter")
    await expect(page.locator("#toast")).to_contain_text("There is no /nonsense")
    await page.get_by_label("Message").fill("/help")
    await page.keyboard.press("Enter")
    await expect(page.locator("#said")).to_contain_text("/rewind")


async def test_a_session_has_its_steps_request_diff_rewind_and_branch(agent, model, client, page):
    note = agent.workspace / "note"
    model.script(
        calls(("write_file", {"path": "note", "content": HOSTILE}), content=HOSTILE), sh("cat note"), say("Ok")
    )
    turn = await client.run(HOSTILE, directory=str(agent.workspace))
    model.script(refuse(400, HOSTILE))
    await client.run("again", session=turn.session)
    await page.goto("/sessions")
    await is_text(page)
    await page.locator(".rows a").first.click()
    await expect(page.locator("#turn-1 .model-call .cost")).to_have_text(["$0.11"] * 3)
    await expect(page.locator("#turn-1 .time")).to_have_text([re.compile(r"\d m?s")] * 5)
    await is_text(page, "#turn-2 .error")
    await page.locator("summary", has_text="cat note").click()
    await is_text(page, ".call[open] .details")
    session = page.url

    await page.locator("#turn-1").get_by_role("link", name="Request").last.click()
    await expect(page.locator(".good")).to_contain_text("byte for byte")
    await is_text(page)
    assert await (await page.request.get(f"{page.url}?download=true")).json() == model.requests[2]
    for path in (f"/calls/{turn.turn}.2.0", f"/turns/{turn.turn}", f"{session}/diff"):
        await page.goto(path)
        await is_text(page)

    await page.goto(session)
    await page.get_by_role("link", name="Rewind to before it").first.click()
    await is_text(page)
    assert note.exists()
    await button(page, "Rewind").click()
    await expect(page.locator("#turn-1 .status")).to_have_text("taken back")
    assert not note.exists()
    await button(page, "Undo the rewind").click()
    await expect(page.locator("#turn-1 .status")).to_have_text("completed")
    assert note.exists()
    await button(page, "Branch").click()
    await page.wait_for_url("**/chat/*")
    await is_text(page, "#thread .prose")
    assert turn.session not in page.url


async def test_a_workflow_shows_its_line_and_its_tree_of_agents(agent, model, client, page):
    def respond(request):
        if goal_of(request).startswith("parent") and not request.step:
            return call("delegate_task", goal=HOSTILE)
        return refuse(400) if goal_of(request) == "bad" else say(HOSTILE)

    model.respond = respond
    agent.configure(delegation={"max_depth": 2})
    script = f"""await agent("parent")  # {SHOWN}
try:
    await agent("bad")
except RuntimeError:
    await notify(inputs)
await wait_for("go")"""
    started = await client.workflows.start(script, HOSTILE, name=HOSTILE, directory=str(agent.workspace))
    await page.goto("/workflows")
    await is_text(page)
    await page.locator("#workflows a").click()
    await expect(page.locator(".script [aria-current]")).to_have_text('await wait_for("go")')
    await is_text(page, "#notices")

    await page.get_by_role("link", name="2 sub-agents").click()
    await page.locator("summary").click()
    await is_text(page, "details .title")
    await page.get_by_role("link", name="Failed 1").click()
    await expect(page.locator(".rows .title")).to_have_text(["bad"])

    await page.goto(f"/workflows/{started.workflow}")
    await page.get_by_label("Its value").fill("{oops")
    await button(page, "Send it").click()
    await expect(page.locator("#toast")).to_contain_text("must be JSON")
    await page.get_by_label("Its value").fill('"released"')
    await button(page, "Send it").click()
    await expect(page.locator("#result pre")).to_have_text("released")


async def test_learned_has_evidence_versions_a_plot_and_an_undo(agent, model, client, page):
    said = f"My cat is called {SHOWN}"
    model.script(call("memory", action="add", content=said, quote=said), say("Noted."))
    await client.run(said)
    await page.goto("/learned/facts")
    await is_text(page)
    await page.locator(".rows a").click()
    await is_text(page, "blockquote")
    await page.get_by_label("The fact").fill(f"No cat. {HOSTILE}")
    await button(page, "Save").click()
    await expect(page.get_by_role("heading", name="Earlier wordings")).to_be_visible()
    await page.goto("/learned")
    await is_text(page)
    await button(page, "Undo").first.click()
    await expect(page.locator(".status.undone")).to_be_visible()
    assert [fact.text for fact in await client.memory.list()] == [said]

    [change] = await client.learned.list(state="undone")
    agent.sql("UPDATE changes SET state = 'pending', held = %s WHERE id = %s", HOSTILE, change.id)
    await page.goto(f"/learned/changes/{change.id}")
    await is_text(page, ".notice")
    await button(page, "Approve").click()
    await expect(page.locator(".status.applied")).to_be_visible()

    await client.skills.write(f"---\nname: tally\ndescription: Count. {SHOWN}\n---\nCount them. {SHOWN}")
    model.script(say("Counted."))
    used = await client.run("count", profile={"extra": {"skills": ["tally"]}})
    await client.skills.report_outcome(used.turn, True)
    await page.goto("/learned/skills")
    await is_text(page)
    await page.get_by_role("link", name="tally").click()
    await expect(page.locator(".plot rect")).to_have_text(["Version 1: 1 of 1 judged uses succeeded"])
    await page.get_by_text("Edit", exact=True).click()
    await page.get_by_label("SKILL.md").fill(f"---\nname: tally\ndescription: Count.\n---\nTwice. {SHOWN}")
    await button(page, "Save as a new version").click()
    await page.locator("#version-2 summary").click()
    await expect(page.locator("#version-2 .diff")).to_contain_text("+Twice.")
    await is_text(page, "#version-2 .diff")
    await button(page, "Use this one").click()
    await expect(page.locator("#body .prose")).to_contain_text("Count them.")


async def test_jobs_usage_search_and_status(agent, model, client, page):
    model.script(say(f"marmalade {HOSTILE}"))
    agent.configure(model={"name": SHOWN})
    job = await client.jobs.add("@yearly", f"marmalade {HOSTILE}", name=HOSTILE)
    await page.goto("/jobs")
    await expect(page.locator("#jobs time")).to_be_visible()
    await button(page, "Run now").click()
    await is_text(page, "#runs .facts")
    await button(page, "Pause").click()
    await expect(page.locator("#jobs .status")).to_have_text("paused")
    await page.locator("#jobs a").click()
    await is_text(page, "main > pre")

    await page.goto("/usage")
    await is_text(page, "table")
    await expect(page.locator(".plot").first.locator("rect").last).to_contain_text("$0.11")

    await client.run(f"marmalade {HOSTILE}")
    await client.memory.add(f"Likes marmalade. {HOSTILE}")
    await page.goto("/search?q=marmalade")
    await expect(page.locator("section h2")).to_have_text(["Facts", "Jobs and workflows", "Messages"])
    await is_text(page)
    await page.get_by_role("searchbox").fill(HOSTILE)
    await page.keyboard.press("Enter")
    await expect(page).to_have_title(re.compile("pwned"))
    await is_text(page)
    await client.jobs.remove(job.id)

    agent.home.config.write_text(f"[agent]\nbackend = '''{SHOWN}'''")
    await page.goto("/status")
    await expect(page.locator("#services .status")).to_have_text(["running"] * 4)
    await expect(page.locator("#doctor")).to_contain_text("Postgres and Temporal are embedded")
    await is_text(page, "#doctor")


async def test_temporal_has_columns_names_text_links_and_a_cancel_that_holds(agent, model, client, page):
    def respond(request):
        if goal_of(request) == "child":
            return sh("rm -rf build")
        return [call("read_file", path="plans"), call("delegate_task", goal="child")][request.step]

    model.respond = respond
    turn = await client.submit("a private message", directory=str(agent.workspace))
    await expect(page.locator(".approval")).to_be_visible()
    [child] = (await client.processes.sub_agents(turn.turn)).agents
    await page.set_viewport_size({"width": 1700, "height": 1400})
    await page.goto(f"/temporal?subject={turn.session}")
    row = page.locator("tr", has_text=f"turn-{turn.turn}")
    for cell in ("Chat in workspace", "sub-agents", "0.22", "custom/scripted"):
        await expect(row).to_contain_text(cell)

    await page.goto(f"/temporal?subject={child.turn}")
    await page.get_by_role("tab", name="User Metadata").click()
    link = page.frame_locator("iframe").last.get_by_role("link", name=f"the turn {turn.turn}")
    await expect(link).to_have_attribute("href", re.compile(f"/workflows/turn-{turn.turn}$"))

    await page.goto(f"/temporal?subject={turn.turn}")
    await expect(page.get_by_text("a private message")).to_be_visible()
    await expect(page.get_by_text("run_tool • read_file: plans")).to_be_visible()
    await page.get_by_role("button", name="Request Cancellation").click()
    await page.get_by_role("button", name="Confirm").click()
    assert (await client.wait(turn.turn, 60)).status == (await client.wait(child.turn, 60)).status == "cancelled"
