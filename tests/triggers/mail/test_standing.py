"""Who may command Spola by mail, and what the settings refuse."""

import pytest
from pydantic import ValidationError

from config.mail import Mail
from tests.doubles.mail import LEAD, SERVER_ID, US, letter
from triggers.mail.parse import parse
from triggers.mail.standing import standing_of

SERVER = {"host": "127.0.0.1"}
TABLE = {"address": US, "imap": SERVER, "smtp": SERVER, "password": "x", "authserv_id": SERVER_ID, "allow": [LEAD]}
PASS = f"{SERVER_ID}; dmarc=pass header.from=example.com"


def standing(*results, sender=LEAD, **changes):
    content = "".join(f"Authentication-Results: {result}\n" for result in results) + f"From: {sender}\n\nShip it."
    return standing_of(Mail(**TABLE | changes), parse(content.encode()).event)


@pytest.mark.parametrize(
    "result",
    [
        PASS,
        f"{SERVER_ID.upper()} 1;\n dkim=pass (2048-bit key; secure) header.i=@example.com;\n dmarc=none",
        f'{SERVER_ID}; spf=pass (mx: ok) smtp.mailfrom="bounce+1=x@example.com"',
    ],
)
def test_our_servers_word_authenticates(result):
    assert standing(result, sender='"Lead, The" <Lead@Example.com>').refusal is None


@pytest.mark.parametrize(
    ("results", "reason"),
    [
        ([f"{SERVER_ID}; dmarc=fail header.from=example.com", PASS], "failed DMARC"),
        ([f"{SERVER_ID}; none", PASS], "neither DMARC"),
        ([], "no Authentication-Results"),
        (["other.example; dmarc=pass header.from=example.com"], "not email.authserv_id"),
        (["dmarc=pass header.from=example.com"], "not email.authserv_id"),
        ([f"{SERVER_ID}; dkim=pass header.d=other.example; spf=pass smtp.mailfrom=a@notexample.com"], "neither DMARC"),
        ([f"{SERVER_ID}; dkim=pass header.d=ample.com; dkim=pass header.d=com"], "neither DMARC"),
        ([f"{SERVER_ID}; dmarc=pass header.from=other.example"], "neither DMARC"),
        ([f'{SERVER_ID}; spf=fail (a; dmarc=pass (b)) smtp.mailfrom="x; dmarc=pass "@other.example'], "neither DMARC"),
    ],
)
def test_e4_a_failing_or_missing_result_gives_no_authority(results, reason):
    assert reason in standing(*results).refusal


@pytest.mark.parametrize(
    "sender",
    [
        f'"{LEAD}" <other@example.com>',
        f"other@example.com, {LEAD}",
        f"{LEAD}\nFrom: other@example.com",
        f"other@example.com <{LEAD}>",
        "=?utf-8?q?=3Clead=40example.com=3E?= <other@example.com>",
    ],
)
def test_e4_a_name_cannot_pass_for_an_address(sender):
    assert standing(PASS, sender=sender).refusal


def test_microsoft_365_names_no_server():
    result = (
        "spf=pass (sender IP is 192.0.2.1) smtp.mailfrom=example.com;dmarc=pass action=none header.from=example.com"
    )
    assert standing(result, authserv_id="").refusal is None


@pytest.mark.parametrize(
    ("allow", "alerts", "commands", "watched"),
    [
        ([], [], False, False),
        (["@example.com"], [], True, False),
        (["@ample.com"], [], False, False),
        (["@example.com"], [LEAD], False, True),
        ([LEAD], ["@example.com"], True, False),
    ],
)
def test_the_lists_decide_who_commands_and_who_is_only_read(allow, alerts, commands, watched):
    found = standing(PASS, allow=allow, alerts=alerts)
    assert (found.refusal is None, found.watched) == (commands, watched)


def test_an_alert_must_be_authenticated_too():
    assert not standing(alerts=[LEAD]).watched


def test_a_post_to_a_list_commands_nothing():
    event = parse(bytes(letter(List_Id="<dev.example.com>"))).event
    assert standing_of(Mail(**TABLE), event).refusal == "it came through a mailing list"


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"imap": {"host": "imap.example.com", "security": "None"}}, "loopback only"),
        ({"password": None}, "either password or oauth2"),
        ({"authserv_id": None}, "needs authserv_id"),
        ({"allow": ["example.com"]}, "neither an address"),
        ({"ca_file": __file__}, "PEM certificates"),
    ],
)
def test_wrong_settings_name_their_cause(change, words):
    with pytest.raises(ValidationError, match=words):
        Mail(**TABLE | change)
