"""The browser's tools on a real stack, against this file's own site."""

import json
import re
from contextlib import closing, suppress

import psutil
import pytest

from perdure.core.ids import GUEST_MARK
from perdure.tools.browser.files import BrowserFiles
from tests.support.model import call, echo_results, say
from tests.support.shop import RECEIPT, Shop, needs_chromium, ref
from tests.support.stack import until

pytestmark = needs_chromium


@pytest.fixture
def shop(agent):
    with closing(Shop()) as site:
        agent.configure(tools={"web": {"allow": [site.place]}, "browser": {"sandbox": False}})
        yield site
    for process in processes(agent):
        with suppress(psutil.Error):
            process.kill()


def processes(agent):
    """The owner's browser process and its Chromium."""
    name = BrowserFiles.of(agent.home, agent.owner).name
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            command = " ".join(process.cmdline())
            if name in command and str(agent.home.path) in command:
                found.append(process)
    return found


def server(agent):
    return psutil.Process(int(BrowserFiles.of(agent.home, agent.owner).lock.read_text()))


def on(element, make_call):
    """A call on an element, by the ref that the model last saw for it."""

    def step(request):
        seen = [message["content"] for message in request.messages if message["role"] == "tool"]
        latest = next(text for text in reversed(seen) if element in text)
        return make_call(ref(latest, element))

    return step


def click(element, **more):
    return on(element, lambda found: call("browser_click", ref=found, **more))


def type_in(element, text):
    return on(element, lambda found: call("browser_type", ref=f"@{found}", text=text))


def log_in(shop):
    return (
        call("browser_navigate", url=shop.url),
        type_in('textbox "User"', "ada"),
        type_in('textbox "Password"', "lovelace"),
        call("browser_press", key="Enter"),
    )


def test_a_login_a_form_and_a_download_which_are_the_owners_alone(agent, model, shop):
    found, *_, logged_in, _, _, _, _, offered, saved, _, back = agent.use(
        call("find_tools", query="browser"),
        *log_in(shop),
        on('combobox "Item"', lambda found: call("browser_select", ref=found, options=["Tea"])),
        type_in('textbox "Count"', "3"),
        click('checkbox "Gift"'),
        click('button "Order"'),
        click('link "Receipt"'),
        call("browser_download", path="papers/receipt.csv"),
        call("browser_navigate", url=f"{shop.url}/help"),
        call("browser_back"),
    )
    assert "browser_navigate" in found and "browser_" not in json.dumps(model.requests[0]["tools"])
    assert "Hello, Ada" in logged_in and "42 in stock" in logged_in
    assert 'downloading "receipt.csv"' in offered and saved == f"Wrote {len(RECEIPT)} bytes to papers/receipt.csv."
    assert (agent.workspace / "papers/receipt.csv").read_bytes() == RECEIPT
    assert shop.orders == [{"item": "t", "count": "3", "gift": "on"}] and "not sent again" in back
    calls = agent.sql("SELECT details FROM tool_calls WHERE owner = %s AND name ~ '^browser'", agent.owner)
    assert all(each["details"]["untrusted"] for each in calls)
    assert not [name for name in server(agent).environ() if name.startswith("PERDURE")]

    nothing, refused, *others = agent.use(
        call("browser_snapshot"),
        call("browser_navigate", url="file:///no/such/file"),
        call("browser_navigate", url="chrome://version"),
        call("browser_navigate", url="view-source:file:///no/such/file"),
    )
    assert "No page is open" in nothing and all("only http:// and https://" in each for each in (refused, *others))

    visits = shop.connections
    guest = agent.for_owner(f"{agent.owner}{GUEST_MARK}telegram.1")
    guest.configure(tools={"browser": {"idle_seconds": 1}})
    with closing(guest.client):
        steps = (call("browser_navigate", url=shop.url), call("browser_download", path="receipt.csv"))
        refused, unsaved = guest.use(*steps, profile={"tools": ["browser"]})
    assert "Only public sites" in refused and "tools.web.allow" not in refused and "not allowed" in unsaved
    assert shop.connections == visits
    until(lambda: not processes(guest))
    kept = [BrowserFiles.of(agent.home, each.owner).cookies.read_text() for each in (agent, guest)]
    assert ["ada" in cookies for cookies in kept] == [True, False]


def test_dialogs_tabs_stale_refs_and_long_pages_are_told(agent, model, shop):
    def read_on(request):
        return call("browser_snapshot", offset=int(re.search(r"offset=(\d+)", request.results[-1])[1]), full=True)

    page, kept, emptied, named, _, gone, tab, other_tab, returned, _, huge, first, rest, scrolled = agent.use(
        call("browser_navigate", url=f"{shop.url}/extras"),
        click('button "Empty"'),
        click('button "Empty"', confirm=True),
        click('button "Rename"', answer="Pantry"),
        click('button "Vanish"'),
        click('button "Vanish"'),
        click('link "Help"'),
        click('link "Help"'),
        call("browser_back"),
        call("browser_navigate", url=f"{shop.url}/endless"),
        call("browser_download", path="endless.zip"),
        call("browser_navigate", url=f"{shop.url}/long"),
        read_on,
        call("browser_scroll", direction="down"),
    )
    assert "Text with [ref=e1] in it" in page
    assert '"Sure?" and got Cancel' in kept and ": kept" in kept and ": emptied" in emptied
    assert "named Pantry" in named and 'An alert said "Saved"' in named
    assert "has no element" in gone and "has no element" in other_tab
    assert "A new tab opened" in tab and "Ask us" in tab
    assert "The tab closed" in returned and "Title: Extras" in returned
    assert "larger than 20,000,000 bytes" in huge and "all of /endless" not in shop.paths
    assert re.findall(r"Line (\d+) of", first + rest) == [str(number) for number in range(600)]
    assert "Title: Scrolled" in scrolled
    model.in_order(call("browser_navigate", url=shop.url), call("browser_screenshot"), say("A login."))
    agent.run()
    assert "data:image/jpeg;base64,/9j/" in json.dumps(model.requests[-1].messages)


def test_no_crash_repeats_an_order_or_loses_the_login_and_the_browser_ends_with_its_stack(agent, model, shop):
    def order_and(interrupt, *steps):
        orders = len(shop.orders)
        shop.may_answer.clear()
        model.script(*steps, click('button "Order"'), echo_results)
        turn = agent.submit()
        until(lambda: len(shop.orders) > orders)
        interrupt()
        shop.may_answer.set()
        return agent.wait(turn)

    interrupted = order_and(lambda: agent.stack.kill("worker"), *log_in(shop))
    assert "It was not repeated" in interrupted.reply
    assert "Title: Thanks" in agent.use(call("browser_snapshot"), session=interrupted.session)[0]

    home_page = call("browser_navigate", url=shop.url)
    assert "process crashed or was killed" in order_and(lambda: server(agent).kill(), home_page).reply
    chromium = BrowserFiles.of(agent.home, agent.owner)
    assert "Chromium crashed or was killed" in order_and(chromium.kill_chromium, home_page).reply
    assert "Hello, Ada" in agent.use(home_page)[0]
    assert len(shop.orders) == 3

    assert processes(agent)
    agent.stack.down()
    until(lambda: not processes(agent))
