"""Code that builds an address is read as it is. A password that is written out is not."""

import pytest

from perdure.core.home import Home
from perdure.core.secrets import read_variables, redact, save_key

SPELLINGS = r"""{password} {} {0} {quote(cfg['pw'])} {os.environ["PW"]} ${PASS} ${PASS:-} ${process.env.PW} $PASS
"$DB_PASS" $password $1 $(PASS) $env:PASS %s %(p)s %v %PASS% <password> <your-password> {{x}} {{.Values.pw}} #{pw}
<%=pw%> [YOUR-PASSWORD] *** "+password+" '.$pw.' \(pw) (.*)"""


@pytest.mark.parametrize("placeholder", [*SPELLINGS.split(), "{{ x }}"])
@pytest.mark.parametrize("user", ["app", "{user}", "${USER:-app}"])
def test_a_placeholder_is_left_alone(user, placeholder):
    code = f'url = f"postgresql://{user}:{placeholder}@{{host}}"'
    assert redact(code) == code


@pytest.mark.parametrize(
    "code",
    [
        '["http://localhost:3000","me@example.com"]',
        "re.compile('://[^:]+:[^@]+@')",
        'if text.startswith("-----BEGIN PRIVATE KEY-----"):',
        r'f"-----BEGIN RSA PRIVATE KEY-----\n{body}"',
    ],
)
def test_code_that_only_looks_like_a_secret_is_left_alone(code):
    assert redact(code) == code


@pytest.mark.parametrize(
    "password", ["hunter2", "pa$$WORD", "$ecret", "$uper5ecret", "%40abc", "%sEcret", "a{b}c", "${A}x9", "<3you", "!#!"]
)
def test_a_real_password_is_blanked_out(password):
    assert redact(f"postgresql://{{user}}:{password}@host") == "postgresql://{user}:[redacted]@host"


def test_a_real_private_key_is_blanked_out():
    assert redact(r'"-----BEGIN PRIVATE KEY-----\nMIIEvQIBADAN\n-----END PRIVATE KEY-----"') == '"[redacted]"'


def test_a_key_that_was_pasted_with_an_invisible_mark_can_be_removed():
    home = Home.find()
    (home.folder(".") / ".env").write_text("KEPT=1\n\ufeffPASTED=2\n")
    save_key(home, "PASTED", None)
    assert read_variables(home.dotenv) == {"KEPT": "1"}
