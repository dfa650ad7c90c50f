"""Rules of a chat that need no stack."""

import re
from contextlib import suppress
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perdure.agent import named_files
from perdure.core import quoting
from perdure.core.errors import NotFoundError
from perdure.core.media import opus_seconds
from perdure.gateway import decisions, mail_quotes, markup, turn_text
from perdure.schemas.gateway import AskedInChat, Contact, Incoming, Quote
from perdure.tools.media import speech
from tests.gateway.media import opus

seeded = settings(derandomize=True, max_examples=150, deadline=None)
PIECES = [
    "</quoted>",
    "< /QUOTED >",
    "\n<quoted ",
    "<context>",
    '"',
    ">",
    "\n",
    "\r",
    " ",
    "x",
    "[The file a came with this message",
]
hostile = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=12).map("".join)


@seeded
@given(hostile, hostile)
async def test_nothing_that_is_quoted_passes_for_the_users_words(author, text):
    quote = Quote(author=author, text=f"{text}.")
    brought = {"reply_to": quote, "forwarded": [quote], "thread": [quote], "contacts": [Contact(name=text)]}
    message = Incoming(chat="a", id="a", account="a", text="mine", **brought)
    written = await turn_text.write(message, SimpleNamespace(require_few=lambda _: None))
    assert quoting.own_words(written) == "mine"
    assert re.findall(r"<\s*(/?)\s*(?:quoted|context)\b", written, re.I) == ["", "/"] * 4


LINES = ["", "> a", "On 5 May, A wrote:", "From: A", "To: B", "-----Original Message-----", "Begin forwarded message:"]


@seeded
@given(
    st.lists(st.sampled_from(LINES) | st.integers().map("word{}".format)),
    st.sampled_from(["", "Fwd: a"]),
    st.booleans(),
)
def test_no_line_of_a_mail_is_lost_or_doubled(lines, subject, is_reply):
    body = mail_quotes.split("\n".join(lines), subject, is_reply)
    assert sorted(f"{body.own} {body.quoted}".split()) == sorted(" ".join(lines).split())


@pytest.mark.parametrize(
    ("text", "verb"),
    [
        *(
            (text, "approve")
            for text in ["yes", "Yes.", "OK", "yes please", "Yes, go ahead!", "👍", "👍🏽", "Ja", "好的"]
        ),
        *(
            (text, "deny")
            for text in ["no", "No!", "no thanks", "No, use the other one", "No don't delete that", "don’t", "Nein."]
        ),
        *(
            (text, None)
            for text in ["yes?", "yesterday", "yes but only the logs", "no idea", "ok, what does it do", "not now"]
        ),
    ],
)
async def test_only_a_plain_yes_approves(text, verb):
    asked = [AskedInChat(id=name, kind="approval", choices=[], session="s") for name in "ab"]
    outcome = await decisions.in_plain_words(SimpleNamespace(home_owner=True, session="another"), text, asked)
    assert (outcome and re.search(r"/(\w+) a", outcome.reply)[1]) == verb


def test_a_reply_names_files_by_link_or_by_a_name_that_people_open():
    reply = (
        "![a](out/a%20b.png) [b](sandbox:/tmp/b.py) [c](https://example.com/c.pdf) https://example.com/d.pdf\n"
        "MEDIA:/tmp/e.png, `my f.csv` and main.py.\n\n```\ng.pdf\n```"
    )
    found = named_files.mentions(reply)
    assert [each.readings for each in found if each.is_link] == [("out/a b.png",), ("/tmp/b.py",)]
    assert [each.readings for each in found if not each.is_link] == [
        ("MEDIA:/tmp/e.png", "/tmp/e.png"),
        ("my f.csv", "f.csv"),
    ]


def test_places_in_a_text_are_counted_as_platforms_count_them():
    assert markup.spliced("😀 \ufffc and \ufffc", [(3, 1, "@a"), (9, 1, "@b")]) == "😀 @a and @b"


def test_a_long_reply_is_spoken_up_to_a_sentence():
    spoken = speech.for_the_ear("This is a sentence. " * 500)
    assert len(spoken) <= speech.MAX_CHARACTERS and spoken.endswith("sentence.\nThe rest is in the text.")


def test_a_voice_notes_length_is_read():
    assert opus_seconds(opus(3)) == pytest.approx(3, abs=0.05)
    assert opus_seconds(b"OggS and then Vorbis") is None


@pytest.mark.parametrize(
    ("argument", "denial"),
    [
        ("keep it", ("shown234", "keep it")),
        ("whatever you do, keep it", ("shown234", "whatever you do, keep it")),
        ("another2 keep it", ("another2", "keep it")),
        ("another3 keep it", None),
    ],
)
async def test_deny_takes_a_reason_with_or_without_an_id_and_a_mistyped_id_denies_nothing(argument, denial):
    denials = []

    async def deny(approval, reason):
        if approval not in ("shown234", "another2"):
            raise NotFoundError("No approval.")
        denials.append((approval, reason))
        return SimpleNamespace(id=approval, kind="approval", subject="rm", state="denied")

    chat = SimpleNamespace(home_owner=True, client=SimpleNamespace(approvals=SimpleNamespace(deny=deny)))
    asked = [AskedInChat(id="shown234", kind="approval", choices=[], session="s")]
    with suppress(NotFoundError):
        await decisions.decide_by_command(chat, False, argument, asked)
    assert denials == ([denial] if denial else [])
