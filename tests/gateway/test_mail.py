from email.message import EmailMessage

import pytest

from perdure.gateway import mail

PROOF = "Authentication-Results: mx.example.org; dkim=pass (good) header.d=example.com header.s=a\n"
PEOPLE = "From: Me <Me@example.com>\nTo: agent@example.org\n"


def read(headers, body="hello"):
    return mail.read(f"{headers}\n{body}".encode(), "1", "agent@example.org", "mx.example.org")


@pytest.mark.parametrize(
    "proof",
    [
        "",
        PROOF.replace("mx.example.org", "mx.other.example"),
        PROOF.replace("=pass", "=fail"),
        PROOF.replace("example.com", "example.com.other.example"),
        "Authentication-Results: mx.example.org; dmarc=fail header.from=example.com\n" + PROOF,
        "Authentication-Results: mx.example.org; spf=fail (x; dmarc=pass header.from=example.com ;)\n",
        'Authentication-Results: mx.example.org; spf=fail smtp.mailfrom="; dmarc=pass header.from=example.com ;"@a\n',
    ],
)
def test_from_alone_proves_nothing(proof):
    assert "does not vouch" in read(proof + PEOPLE)


@pytest.mark.parametrize(
    "header", ["Auto-Submitted: auto-replied", "Precedence: bulk", "Return-Path: <>", "List-Id: a"]
)
def test_automatic_mail_starts_no_loop(header):
    assert "automatically" in read(f"{PROOF}{PEOPLE}{header}\n")


def test_a_signed_mail_to_somebody_else_and_one_with_two_senders_are_passed_over():
    assert "not addressed" in read(PROOF + PEOPLE.replace("agent@", "friend@"))
    assert "one sender" in read(f"{PROOF}From: other@example.com\n{PEOPLE}")


def test_a_reply_is_read_without_what_it_quotes():
    message = read(
        f"{PROOF}{PEOPLE}In-Reply-To: <a@b>\nSubject: Re: x\n", "/approve\r\n\r\nOn Monday, A wrote:\r\n> rm"
    )
    assert (message.account, message.text) == ("me@example.com", "/approve")
    assert "> rm" in message.reply_to.text


@pytest.mark.parametrize(
    "quotation",
    [
        "Am 5.1.2026 um 09:00 schrieb Agent <agent@example.org>:\n\n> the report",
        "On Mon, 5 Jan 2026 at 09:00, Agent <\nagent@example.org> wrote:\n> the report",
        "-----Original Message-----\nFrom: Agent\nSent: Monday\n\nthe report",
        "________________________________\nVon: Agent\nGesendet: Montag\n\nthe report",
        "From: Agent\nSent: Monday\nTo: Me\n\nthe report",
        "-- \nMe\n\n> the report",
    ],
)
def test_each_programs_way_to_quote_is_known(quotation):
    message = read(f"{PROOF}{PEOPLE}In-Reply-To: <a@b>\nSubject: Re: Fwd: x\n", f"yes\n\n{quotation}")
    assert message.text == "yes" and "the report" in message.reply_to.text


def test_answers_between_quoted_lines_are_kept():
    body = "On Monday, A wrote:\n> Which day?\n\nFriday.\n\n> And where?\n\nAt home.\n"
    assert read(f"{PROOF}{PEOPLE}In-Reply-To: <a@b>\n", body).text == "Friday.\n\nAt home."


FORWARDED = "Pay 500.\n\nOn Monday, Me wrote:\n> How much?\n-- \nThe shop"


@pytest.mark.parametrize(
    ("subject", "opening"),
    [
        ("Fwd: Bill", "---------- Forwarded message ---------\nFrom: Shop <shop@example.net>\nDate: Monday\n"),
        ("Have a look", "Begin forwarded message:\n\nFrom: Shop <shop@example.net>\n"),
        ("FW: Bill", "-----Original Message-----\nFrom: Shop <shop@example.net>\nSent: Monday\n"),
        ("WG: Bill", "________________________________\nVon: Shop <shop@example.net>\nGesendet: Montag\n"),
    ],
)
@pytest.mark.parametrize("threading", ["", "In-Reply-To: <a@b>\n"])
def test_a_forwarded_mail_is_whole_and_anothers(subject, opening, threading):
    message = read(f"{PROOF}{PEOPLE}{threading}Subject: {subject}\n", f"Is this due?\n\n{opening}\n{FORWARDED}")
    [forward] = message.forwarded
    assert (message.text, forward.author) == ("Is this due?", "Shop <shop@example.net>")
    assert forward.text.endswith(FORWARDED)


def test_a_mail_that_is_forwarded_as_an_attachment_is_read_with_its_files():
    inner = EmailMessage()
    inner["From"], inner["Subject"] = "shop@example.net", "Bill"
    inner.set_content("Pay 500.")
    inner.add_attachment(b"%PDF", "application", "pdf", filename="bill.pdf")
    outer = EmailMessage()
    outer["Subject"] = "Fwd: Bill"
    outer.set_content("Is this due?")
    outer.add_attachment(inner, filename="Bill.eml")
    message = mail.read(f"{PROOF}{PEOPLE}".encode() + outer.as_bytes(), "1", "agent@example.org", "mx.example.org")
    [forward] = message.forwarded
    assert (message.text, message.attachments) == ("Is this due?", [])
    assert "Pay 500." in forward.text and [each.name for each in forward.attachments] == ["bill.pdf"]


def results(*headers):
    return "".join(each if each.endswith("\n") else f"Authentication-Results: {each}\n" for each in headers)


def icloud(dmarc, dkim):
    return results(
        'bimi.icloud.com; bimi=skipped reason="insufficient dmarc"',
        "X-ARC-Info: policy=fail; arc=none\n",
        "arc.icloud.com; arc=none",
        f"dmarc.icloud.com; dmarc={dmarc} header.from=example.com",
        f"dkim-verifier.icloud.com; dkim={dkim} header.d=example.com",
        "spf.icloud.com; spf=none smtp.mailfrom=me@example.com",
    )


def fastmail(verdict):
    server = "phl-mx-01.messagingengine.com"
    checks = (
        "x-csa=none; x-ptr=pass smtp.helo=a",
        "bimi=none",
        "arc=none",
        f"dkim=none; dmarc={verdict} header.from=example.com",
    )
    return results(*(f"{server}; {each}" for each in checks))


FORGED = "mx.example.org; dkim=pass header.d=example.com; dmarc=pass header.from=example.com"


@pytest.mark.parametrize(
    ("authserv_id", "headers", "is_accepted"),
    [
        ("icloud.com", icloud("pass", "pass"), True),
        ("bimi.icloud.com", icloud("none", "pass"), True),
        ("messagingengine.com", fastmail("pass"), True),
        ("mx.example.org", results("mx.example.org; spf=pass smtp.mailfrom=me@example.com", FORGED), True),
        ("icloud.com", icloud("fail", "none") + icloud("pass", "pass"), False),
        ("icloud.com", icloud("none", "none") + icloud("pass", "pass"), False),
        ("icloud.com", icloud("pass", "pass").replace("icloud", "noticloud"), False),
        ("messagingengine.com", fastmail("none") + fastmail("pass"), False),
        ("mx.example.org", results("mx.example.org; spf=pass smtp.mailfrom=me@forger.example", FORGED), False),
        ("mx.example.org", results("mx.example.org; dmarc=none header.from=example.com", FORGED), False),
        ("mx.example.org", results("mx.example.org; none", FORGED), False),
        ("mx.example.org", results("mx.example.org; arc=none", "Received: from a\n", FORGED), False),
    ],
)
def test_a_header_for_each_check_is_read_and_a_forged_lower_one_is_not(authserv_id, headers, is_accepted):
    message = mail.read(f"{headers}{PEOPLE}\nhello".encode(), "1", "agent@example.org", authserv_id)
    assert isinstance(message, str) != is_accepted


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("<head><title>T</title><style>p {}</style></head><p>a</p><p>b<br>c</p>", "a\nb\nc"),
        ("<table><tr><td><div>a</div></td><td>b</td></tr></table>", "a\nb"),
        ("<![if !vml]>a<![endif]><![odd]><!-- b > c -->", "a"),
        ("https://example.com/?a=1&amp;b=2", "https://example.com/?a=1&b=2"),
    ],
)
def test_html_keeps_its_lines_and_loses_what_is_not_shown(html, text):
    assert read(f"{PROOF}{PEOPLE}Content-Type: text/html\n", html).text == text


@pytest.mark.parametrize(
    ("named", "actual"),
    [("iso-8859-1", "cp1252"), ("us-ascii", "utf-8"), ("utf-8", "cp1252"), ("unknown-8bit", "utf-8"), ("", "cp1252")],
)
def test_a_body_is_read_whatever_charset_it_names(named, actual):
    text = "Le café est déjà prêt."
    headers = f"{PROOF}{PEOPLE}Content-Type: text/plain; charset={named}\n\n"
    message = mail.read(headers.encode() + text.encode(actual), "1", "agent@example.org", "mx.example.org")
    assert message.text == text


def test_html_becomes_text():
    assert read(f"{PROOF}{PEOPLE}Subject: Hi\nContent-Type: text/html\n", "<p>a &amp; b</p>").text == "Hi\n\na & b"
