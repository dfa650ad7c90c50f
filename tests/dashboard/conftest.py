import shutil
from dataclasses import dataclass, field

import pytest
import pytest_asyncio

from perdure import Client
from perdure.core.settings.dashboard import DashboardSettings
from perdure.dashboard import addresses
from perdure.dashboard.logins import Logins
from tests.support.stack import until


@pytest.fixture(scope="module")
def dashboard(stack):
    """Its address."""
    stack.up().home.request_service("dashboard", "perdure.dashboard", DashboardSettings().model_dump_json())
    yield f"http://127.0.0.1:{until(lambda: addresses.published(stack.home)).port}"
    stack.home.service_request("dashboard").unlink(missing_ok=True)
    until(lambda: "dashboard" not in stack.home.services())


@pytest.fixture
def link(agent, dashboard):
    return f"{dashboard}/login?code={Logins(agent.home).new_code(agent.owner)}"


@pytest_asyncio.fixture(loop_scope="module")
async def client(agent):
    agent.configure(model={"price": {"input": 1000.0, "output": 1000.0}})
    async with Client(agent.home.path, owner=agent.owner) as opened:
        yield opened


@dataclass
class Watch:
    """What no page may do."""

    faults: list = field(default_factory=list)

    async def attach(self, page):
        page.on("pageerror", lambda error: self.faults.append(f"{page.url}: {error}"))
        page.on("console", lambda said: "Content Security Policy" in said.text and self.faults.append(said.text))
        page.on("response", lambda answer: answer.status == 500 and self.faults.append(answer.url))
        await page.context.route(lambda url: not url.startswith("http://127.0.0.1:"), self.refuse)

    async def refuse(self, route):
        self.faults.append(route.request.url)
        await route.abort()


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser():
    from playwright.async_api import async_playwright, expect

    expect.set_options(timeout=30_000)
    async with async_playwright() as playwright:
        program = shutil.which("chromium") or shutil.which("chromium-browser")
        launched = await playwright.chromium.launch(executable_path=program)
        yield launched
        await launched.close()


@pytest_asyncio.fixture(loop_scope="module")
async def page(browser, link, dashboard):
    """One that is logged in, with cookies and storage of its own."""
    async with await browser.new_context(base_url=dashboard) as context:
        opened = await context.new_page()
        watch = Watch()
        await watch.attach(opened)
        await opened.goto(link)
        yield opened
    assert watch.faults == []
