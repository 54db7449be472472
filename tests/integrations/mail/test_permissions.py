"""Who may command Spola by mail, and what the settings refuse."""

import pytest
from pydantic import ValidationError

from integrations.mail.parsing.parse import parse
from integrations.mail.settings import Mail
from integrations.mail.source import permissions_of
from tests.doubles.mail import LEAD, SERVER_ID, US, letter

SERVER = {"host": "127.0.0.1"}
TABLE = {"address": US, "imap": SERVER, "smtp": SERVER, "password": "x", "authserv_id": SERVER_ID, "allow": [LEAD]}
PASS = f"{SERVER_ID}; dmarc=pass header.from=example.com"
UNCHECKED = "dkim=none (message not signed) header.d=none;dmarc=none action=none header.from=example.com;"
INTERNAL = "X-MS-Exchange-Organization-AuthAs: Internal\n"


def permissions(*results, sender=LEAD, headers="", **changes):
    content = (
        "".join(f"Authentication-Results: {result}\n" for result in results) + f"{headers}From: {sender}\n\nShip it."
    )
    return permissions_of(Mail(**TABLE | changes), parse(content.encode()).event)


@pytest.mark.parametrize(
    "result",
    [
        PASS,
        f"{SERVER_ID.upper()} 1;\n dkim=pass (2048-bit key; secure) header.i=@example.com;\n dmarc=none",
        f'{SERVER_ID}; spf=pass (mx: ok) smtp.mailfrom="bounce+1=x@example.com"',
    ],
)
def test_our_servers_word_authenticates(result):
    assert permissions(result, sender='"Lead, The" <Lead@Example.com>').refusal is None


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
    assert reason in permissions(*results).refusal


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
    assert permissions(PASS, sender=sender).refusal


@pytest.mark.parametrize("setting", ["", "mx.microsoft.com"])
@pytest.mark.parametrize("name", ["", "mx.microsoft.com 1; "])
def test_v4_microsoft_365_names_itself_or_no_server(setting, name):
    result = (
        "spf=pass (sender IP is 192.0.2.1) smtp.mailfrom=example.com;dmarc=pass action=none header.from=example.com"
    )
    assert permissions(name + result, authserv_id=setting).refusal is None
    assert permissions(name + UNCHECKED, headers=INTERNAL, authserv_id=setting).refusal is None


def test_v4_on_microsofts_own_host_a_colleague_may_be_in_another_of_the_tenants_domains():
    hosted = {"imap": {"host": "Outlook.Office365.com"}, "authserv_id": "", "allow": ["@second.example"]}
    assert permissions(sender="a@second.example", headers=INTERNAL, **hosted).refusal is None
    assert permissions(sender="a@second.example", **hosted).refusal
    assert permissions(sender="a@second.example", headers=INTERNAL, **hosted | {"imap": SERVER}).refusal


@pytest.mark.parametrize(
    ("setting", "results", "headers"),
    [
        (SERVER_ID, [f"{SERVER_ID}; {UNCHECKED}"], INTERNAL),
        (SERVER_ID, [UNCHECKED], INTERNAL),
        (SERVER_ID, [f"mx.microsoft.com; {UNCHECKED}"], INTERNAL),
        ("", [f"{SERVER_ID}; dmarc=none", UNCHECKED], INTERNAL),
        ("", [], INTERNAL),
        ("", [UNCHECKED], INTERNAL.replace("Organization", "CrossTenant")),
        ("", [UNCHECKED], INTERNAL + INTERNAL.replace("Internal", "Anonymous")),
        ("", [UNCHECKED], INTERNAL.replace("Internal", "Anonymous") + INTERNAL),
        ("", [UNCHECKED], INTERNAL + "X-MS-Exchange-Organization-MessageDirectionality: Incoming\n"),
        ("", [UNCHECKED], INTERNAL + "X-MS-Exchange-Organization-AuthMechanism: 10\n"),
        ("", [UNCHECKED], INTERNAL + "Resent-From: <second@example.com>\n"),
        ("", [f"spf=softfail smtp.mailfrom=example.com; {UNCHECKED}"], INTERNAL),
        ("", [f"spf=pass smtp.mailfrom=other.example; {UNCHECKED}", UNCHECKED], INTERNAL),
        ("", [f"{UNCHECKED}compauth=fail reason=601"], INTERNAL),
    ],
)
def test_v4_a_stranger_cannot_pass_for_a_colleague(setting, results, headers):
    assert "not authenticated" in permissions(*results, headers=headers, authserv_id=setting).refusal


@pytest.mark.parametrize(
    ("headers", "sent_by", "commands"),
    [
        (f"To: {US}\n", "mailer.example", True),
        (f"To: a@other.example\nCc: Spola <{US}>\nDKIM-Signature: h=From : To : Cc\n", "mailer.example", True),
        ("To: a@other.example\n", "bounces.example.com", True),
        ("To: a@other.example\n", "other.example", False),
        (f"To: {US}\nTo: a@other.example\n", "other.example", False),
        (
            f"Cc: {US}\nTo: a@other.example\nDKIM-Signature: h=cc:to\nDKIM-Signature: h=from:to\n",
            "other.example",
            False,
        ),
    ],
)
def test_v4_a_signed_mail_that_its_recipient_sends_on_commands_nothing(headers, sent_by, commands):
    result = f"{PASS}; dkim=pass header.d=example.com; spf=pass smtp.mailfrom=x@{sent_by}"
    assert (permissions(result, headers=headers).refusal is None) == commands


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
    found = permissions(PASS, allow=allow, alerts=alerts)
    assert (found.refusal is None, found.watched) == (commands, watched)


def test_an_alert_must_be_authenticated_too():
    assert not permissions(alerts=[LEAD]).watched


def test_a_post_to_a_list_commands_nothing():
    event = parse(bytes(letter(List_Id="<dev.example.com>"))).event
    assert permissions_of(Mail(**TABLE), event).refusal == "it came through a mailing list"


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
