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
