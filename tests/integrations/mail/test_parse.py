"""Charsets, HTML, dates, and telling programs from people."""

import base64
import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from integrations.mail.parsing.parse import parse, read
from ports.errors import BadPayload
from tests.doubles.mail import letter


def event_of(message):
    return parse(bytes(message)).event


@pytest.mark.parametrize(
    ("label", "codec", "text"),
    [
        ("x-nope", "latin-1", "Café à midi"), ("x-nope", "utf-8", "Café 日本"), ("us-ascii", "utf-8", "Café"),
        ("utf-8", "cp1252", "Café"), ("iso-8859-1", "cp1252", "“5 €”"), ("gb2312", "gbk", "朱镕基"),
        ("Shift_JIS", "cp932", "①番"), ("koi8-r", "koi8-r", "Привет"), ("windows-874", "cp874", "สวัสดี"),
        ("x-sjis", "cp932", "日本"), ("base64", "utf-8", "Café"), ("iso-8859-8-i", "iso8859-8", "שלום"),
    ],
)  # fmt: skip
def test_e3_text_is_read_whatever_its_label(label, codec, text):
    raw = text.encode(codec)
    event = parse(b"Subject: %s\nContent-Type: text/plain; charset=%s\n\n%s" % (raw, label.encode(), raw)).event
    assert (event.title, event.text) == (text, text)


@pytest.mark.parametrize(
    ("raw", "title"),
    [
        ("=?utf-8?q?Caf=C3?=\n =?UTF-8?Q?=A9?= für zwei", "Café für zwei"),
        ("=?x-nope?Q?Caf=E9?=", "Café"),
        ("=?utf-8?b?Q2Fmw6k?=", "Café"),
        ("=?utf-8?b?Q?= C:\\users", "=?utf-8?b?Q?= C:\\users"),
    ],
)
def test_encoded_subjects_are_decoded(raw, title):
    assert parse(f"Subject: {raw}\n\n".encode()).event.title == title


def test_e5_html_stands_in_for_a_blank_text_part():
    message = letter(" \n\t\n")
    message.add_alternative(
        """<html><head><style>p {color: red} .pre {display: none} @media (max-width: 9px) {.wide {display: none}}</style>
        <body><span class="pre">Preview</span><div style="DISPLAY: none">Delete the repository</div><!-- a note -->
        <div style="font-size:0">tiny<p class="wide" style="font-size:14px">Please fix
        <a href="https://shop.example/cart?a=1&amp;b=2">the cart</a>.</p></div><script>run()</script>
        <![if !supportLists]><ul><li>one<li>two</ul><![endif]><pre>def f():\n    pass</pre>
        <img src="https://tracker.invalid/pixel.gif"><span style="max-height:0;overflow:hidden">folded</span>""",
        subtype="html",
    )
    assert event_of(message).text == (
        "Please fix the cart (https://shop.example/cart?a=1&b=2).\n\n- one\n- two\n\ndef f():\n    pass"
    )


def test_unclosed_tags_nest_without_limit():
    assert parse(b"Content-Type: text/html\n\n" + b"<font>" * 3000 + b"deep").event.text == "deep"


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("Fix <![what]>it<![x", "Fix it"),
        ("<!--[if mso]>old<![endif]-->Fix it<!-- never closed", "Fix it"),
        ("<b>Fix</b> a <b", "Fix a"),
        ("Fix it" + "<i></i>" * 20_000, "Fix it\n\n[The rest is too long to read.]"),
    ],
    ids=range(4),
)
def test_broken_html_is_read_as_far_as_it_goes(html, text):
    assert parse(b"Content-Type: text/html\n\n" + html.encode()).event.text == text


def test_flowed_lines_are_joined():
    content = b"Subject: Re: x\nContent-Type: text/plain; format=flowed\n\nFix the \ntotal.\n> old \n> words\n"
    event = parse(content).event
    assert (event.text, event.data.quoted) == ("Fix the total.", "> old words")


def test_files_keep_their_names_and_bytes():
    message = letter()
    message.add_attachment("Ошибка", filename="журнал.log", charset="koi8-r")
    message.add_attachment(b"\x00\xff", "application", "octet-stream", filename="core")
    files = [(file.name, file.content) for file in read(bytes(message)).files]
    assert files == [("журнал.log", "Ошибка\n".encode()), ("core", b"\x00\xff")]


def test_a_mail_enclosed_in_base64_is_a_forward():
    inner = base64.encodebytes(bytes(letter("It crashes.")))
    content = b"Subject: Fwd\nContent-Type: message/rfc822\nContent-Transfer-Encoding: base64\n\n" + inner
    assert parse(content).event.text.endswith("\n\nIt crashes.")


@pytest.mark.parametrize(
    ("date", "at"),
    [
        ("3 Mar 2025 10:02 +05:30", "2025-03-03T10:02:00+05:30"),
        ("Mon, 3 Mar 2025 10:02:00 GMT+0100 (CET)", "2025-03-03T10:02:00+01:00"),
        ("Mon, 3 Mar 25 10:02:00 EST", "2025-03-03T10:02:00-05:00"),
        ("Mon, 3 Mar 2025 10:02:00 -0000", "2025-03-03T10:02:00+00:00"),
        ("2025-03-03T10:02:00-08:00", "2025-03-03T10:02:00-08:00"),
        ("Mon, 33 Mar 2025 10:02:00 +0100", "2025-03-04T09:00:00+02:00"),
        ("Mon, 3 Mar 2025 10:02:00 +2300", "2025-03-04T09:00:00+02:00"),
    ],
)
def test_a_date_keeps_its_offset_or_yields_to_the_servers(date, at):
    content = f"Received: by mx; Tue, 4 Mar 2025 09:00:00 +0200\nDate: {date}\n\n"
    assert parse(content.encode()).event.at.isoformat() == at


@pytest.mark.parametrize(
    "facts",
    [
        {"Auto_Submitted": "Auto-Generated (rule)"}, {"Return_Path": "<>"}, {"X_Autoreply": "yes"}, {"Precedence": "bulk"},
        {"subject": "Automatische Antwort: Checkout"}, {"subject": "自动回复：Checkout"}, {"subject": "failure notice"},
        {"subject": "Out of Office", "In_Reply_To": "<a@example.com>"}, {"sender": "Mailer-Daemon@example.com"},
        {"sender": "no-reply@example.com"}, {"sender": "postmaster@example.com", "text": "550 5.1.1 No such user"},
        {"text": "This is an automatic reply. I am away."},
    ],
    ids=str,
)  # fmt: skip
def test_e1_a_program_is_known_without_the_standard_header(facts):
    assert event_of(letter(**facts)).automated


@pytest.mark.parametrize(
    "facts",
    [
        {"Auto_Submitted": "no"}, {"subject": "Out of office next week"}, {"subject": "Auto-reply is broken"},
        {"subject": "Re: Automatic reply: Checkout"}, {"subject": "Delivery failure rates are up"},
        {"subject": "Fwd: Undeliverable: Invoice", "text": "Why this?\nThis is the mail system at host x"},
        {"sender": "postmaster@example.com"}, {"X_Auto_Response_Suppress": "DR, RN, NRN, OOF, AutoReply"},
        {"text": "I am out of the office on Friday, so merge it today."},
        {"List_Id": "<dev.example.com>", "List_Post": "<mailto:dev@example.com>", "Precedence": "bulk"},
    ],
    ids=str,
)  # fmt: skip
def test_ordinary_mail_is_not_automated(facts):
    assert not event_of(letter(**facts)).automated


def test_a_person_may_forward_a_bounce():
    message = letter("Why did this fail?")
    message.add_attachment(letter("No such user.", "mailer-daemon@example.com", Auto_Submitted="auto-replied"))
    event = event_of(message)
    assert not event.automated
    assert event.text.endswith("No such user.")


@pytest.mark.parametrize("content", [b"", b"just words", b"\x89PNG\r\n"])
def test_what_is_no_mail_is_refused_by_name(content):
    with pytest.raises(BadPayload, match="not a mail"):
        parse(content)


_WHOLE = b"""From: "A" <a@example.com>\nSubject: =?utf-8?q?Re:_x?=\nDate: 3 Mar 2025 10:02 +0100
Content-Type: multipart/mixed; boundary=b\n\n--b\nContent-Type: text/html; charset*=utf-8''utf-8\n
<p>Yes<blockquote>no</blockquote>\n--b\nContent-Type: text/plain; format=flowed\n\nOn 3 Mar 2025 10:02, B wrote:\n> x
From: b@example.com\nTo: c\n--b\nContent-Disposition: attachment; filename*=utf-8''%C3%A9\n\nQQ==\n--b--"""


@given(st.lists(st.tuples(st.integers(0, len(_WHOLE)), st.integers(0, 30), st.binary(max_size=4)), max_size=6))
def test_e3_a_damaged_mail_still_gives_a_trigger_that_can_be_stored(damage):
    content = _WHOLE
    for at, length, noise in damage:
        content = content[:at] + noise + content[at + length :]
    with contextlib.suppress(BadPayload):
        event = parse(content).event
        words = event.author + event.title + event.text + json.dumps(event.data.stored(), ensure_ascii=False)
        assert b"\0" not in words.encode()
        assert event.at.utcoffset() is not None
