"""What only one platform does."""

import asyncio

import pytest

from tests.gateway.platforms import signal, telegram
from tests.gateway.platforms.base import Said, eventually
from tests.support.model import call, echo_results, say, sh


def on(name):
    return pytest.mark.parametrize("name", [name])


async def test_telegrams_leftover_webhook_is_removed_and_a_second_program_is_named(rig):
    platform = await rig.add("telegram")
    platform.conflict = telegram.WEBHOOK_IS_ACTIVE
    await platform.say("waiting")
    await rig.start()
    assert await rig.texts(platform, 1) == ["Heard waiting"]
    platform.conflict = telegram.ANOTHER_BOT
    await platform.say("ends the poll")
    await eventually(lambda: "Another program uses this bot's token" in rig.state("telegram"))


@on("telegram")
async def test_telegrams_service_messages_and_moving_locations_are_passed_over(rig, platform):
    place = await platform.say("", location=True, unheard=True)
    platform.update(edited_message=platform.message(place) | {"edit_date": 2})
    platform.update(message=platform.message(place) | {"location": None, "pinned_message": platform.message(place)})
    sticker = {"file_id": "s", "file_unique_id": "s", "type": "regular", "width": 1, "height": 1, "emoji": "🎉"}
    sticker |= {"is_animated": False, "is_video": False}
    platform.update(message=platform.message(place) | {"location": None, "sticker": sticker})
    assert await rig.texts(platform, 1) == ["Heard [A sticker: 🎉]"]


@on("telegram")
async def test_telegram_hands_over_a_picked_part_and_a_whole_card(rig, platform):
    report = Said(50, "Disk 1 is fine. Disk 3 is not.", platform.user)
    picked = {"quote": {"text": "Disk 3", "position": 16}}
    platform.update(message=platform.message(Said(51, "why?", platform.user, reply_to=report)) | picked)
    card = {
        "first_name": "Desk",
        "phone_number": "1",
        "vcard": "BEGIN:VCARD\r\nTEL;HOME:2\r\nitem1.EMAIL:d@example.com\r\n",
    }
    platform.update(message=platform.message(Said(52, "", platform.user, contact=True)) | {"contact": card})
    await rig.texts(platform, 2)
    reply, contact = [request.user for request in rig.model.requests]
    assert "Disk 1 is fine." in reply and "replied to:] Disk 3" in reply
    assert "Desk, 1, 2, d@example.com" in contact


@pytest.mark.parametrize("way", ["listed by UUID", "found by number", "seen before"])
async def test_a_signal_owner_who_hides_the_number_is_known(rig, way):
    number = signal.Signal.user
    platform = await rig.add("signal", owner=[signal.UUIDS[number] if way == "listed by UUID" else number])
    if way != "found by number":
        platform.unlisted.add(number)
    await rig.start()
    if way != "found by number":
        assert await rig.ask(platform, "with the number") == "Heard with the number"
    platform.hidden |= {number, platform.stranger}
    assert await rig.ask(platform, "without") == "Heard without"
    assert "private" in await rig.ask(platform, "me too", platform.stranger)
    assert {row["owner"] for row in rig.rows("turns")} == {rig.agent.owner}

    rig.agent.configure(gateway={"signal": {"allow": [platform.stranger]}})
    assert await rig.ask(platform, "let in since", platform.stranger) == "Heard let in since"


@on("signal")
async def test_signals_contacts_are_fetched_once_for_all_the_names_in_a_message(rig, platform):
    await rig.ask(platform, "ask", names=True, reply_to=Said(50, "earlier", platform.user))
    assert "@user2" in rig.model.requests[0].user and 'from="user1"' in rig.model.requests[0].user
    assert platform.contact_listings == 1


@on("mattermost")
async def test_the_authors_of_a_mattermost_thread_are_fetched_together(rig, platform):
    root = await platform.say("Which database?", "7001", group=True)
    await platform.say("Postgres", "7002", group=True, thread=root)
    await rig.ask(platform, "sum up", group=True, mention=True, thread=root)
    assert 'from="user7002"' in rig.model.requests[0].user
    assert not {"7001", "7002"} & set(platform.users_fetched)


@on("signal")
async def test_signals_long_text_is_the_users_own(rig, platform):
    whole = "a" * 5000
    await rig.ask(platform, whole[:2000], file=("", "text/x-signal-plain", whole.encode()))
    assert rig.model.requests[0].user == whole


@on("whatsapp")
async def test_a_whatsapp_sender_without_a_number_is_known_again_or_offered_a_code(rig, platform):
    await rig.ask(platform, "with the number")
    platform.hidden |= {platform.user, platform.stranger}
    assert await rig.ask(platform, "without") == "Heard without"
    assert "pairing approve" in await rig.ask(platform, "hello", platform.stranger)
    assert len({row["session_id"] for row in rig.rows("turns")}) == 1


@on("whatsapp")
async def test_what_whatsapp_fails_to_deliver_is_shown_and_can_be_retried(rig, platform):
    await rig.ask(platform, "one")
    await platform.fail(131047, "More than 24 hours have passed.")
    await rig.settled()
    [failed] = (await asyncio.to_thread(rig.agent.json, "gateway", "status"))["messages"]
    assert (failed["state"], failed["text"]) == ("failed", "Heard one") and "24 hours" in failed["error"]
    await rig.client.gateway.retry(failed["id"])
    assert await rig.texts(platform, 2) == ["Heard one"] * 2


@on("whatsapp")
async def test_whatsapp_gets_a_csv_file_as_text_and_an_archive_is_explained(rig, platform):
    rig.model.script(sh(r"echo a,b > t.csv; printf 'PK\0' > t.zip"), say("t.csv and t.zip"))
    await platform.say("go")
    assert "WhatsApp takes only" in (await rig.texts(platform, 2))[1]
    assert platform.files == [b"a,b\n"]


@on("discord")
async def test_a_file_over_discords_limit_is_refused_with_that_limit(rig, platform):
    make = sh(f"head -c {(10 << 20) + 1} /dev/zero > big.zip")
    rig.model.script(make, call("send_message", file="big.zip"), echo_results)
    await platform.say("go")
    told_the_model, told_the_user = await rig.texts(platform, 2)
    assert "10,485,760" in told_the_model and "10,485,760" in told_the_user


@on("slack")
async def test_threads_can_share_the_session_and_still_bring_what_they_answer(rig, platform):
    rig.agent.configure(gateway={"thread_sessions": False})
    root = await platform.say("The report")
    await rig.texts(platform, 1)
    for text in ("Fix this", "and soon"):
        await rig.ask(platform, text, thread=root)
    assert len({row["session_id"] for row in rig.rows("turns")}) == 1
    assert ["The report" in request.user for request in rig.model.requests[1:]] == [True, False]


@on("dingtalk")
async def test_a_dingtalk_token_that_ends_early_is_renewed(rig, platform):
    await rig.ask(platform, "one")
    platform.token = "another"
    assert await rig.ask(platform, "two") == "Heard two"


@on("email")
async def test_two_mails_in_flight_are_each_answered_in_their_own_thread(rig, platform):
    rig.model.respond = lambda request: rig.release.wait(60) and say(request.user.split()[0])
    for number, subject in enumerate(["Rent", "Holiday"], 1):
        await platform.push(Said(number, "?", platform.user), Subject=subject)
    await eventually(lambda: len(rig.rows("turns")) == 2)
    rig.release.set()
    await rig.texts(platform, 2)
    threads = {
        each.get_body().get_content().strip(): (each["Subject"], each["In-Reply-To"]) for each in platform.letters
    }
    assert (threads["Rent"], threads["Holiday"]) == (
        ("Re: Rent", "<1@example.com>"),
        ("Re: Holiday", "<2@example.com>"),
    )


@pytest.mark.parametrize("name", ["dingtalk", "wecom"])
async def test_what_the_platform_has_transcribed_is_marked_as_spoken(rig, platform):
    assert (await rig.ask(platform, "yes", voice=True)).replace("\\", "") == "Heard [Voice memo] yes"
