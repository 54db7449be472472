"""The public sample mails. Every expected value was read from its file."""

import re
from datetime import UTC, datetime

import pytest

from integrations.mail.parsing.parse import parse

PDF = "Just attaching another PDF, here, to see what the message looks like,\nand to see if I can figure out what is going wrong here."

# Name: author, title, date (None where the file holds none), and the text, where "…" stands for any words.
# fmt: off
PEOPLE = {
    "attachment.nested-signed": ("jamis@37signals.com", "Testing attachments", "2007-02-22T11:20:31-07:00",
                                 "Here is a test of an attachment via email.\n\n- Jamis"),
    "attachment.no-body": ("rfinnie@domain.dom", "this message JUST contains an attachment", "2003-10-23T22:40:49-07:00", ""),
    "attachment.nonascii-name": ("foo@example.com", "testing", "2005-06-06T22:21:22+02:00", "This is the first part."),
    "attachment.pdf": ("xxxx@xxxx.com", "Another PDF with 🎉 Unicode chars in it 🍿", "2005-05-10T11:26:39-06:00", PDF),
    "attachment.rfc822": ("foo@example.com", "testing", "2005-06-06T22:21:22+02:00", f"This is the first part.…{PDF}"),
    "charset.euc-kr": ("jamis@37signals.com", "NOTE: 한국말로 하는 것", "2005-05-02T16:07:05-06:00", "대부분의…제 이름은 Jamis입니다."),
    "charset.iso-2022-jp": ("raasdnil@gmail.com", "まみむめも", None, "すみません。"),
    "charset.ks_c_5601": ("from@example.com", "test", "2014-05-28T17:18:19+09:00", "스티해"),
    "charset.unknown": ("xxx@xxxx.xxx", "", "2005-05-10T15:27:03-05:00", "Test test. Hi.…Envoyé par…Bell Mobilité.…---"),
    "charset.utf8-headers": ("jdöe@mächine.example", "Säying Hello", None, "body"),
    "html-only.inline-image": ("james@makita.skynet", "MIME test 1", "2012-10-13T15:33:07-07:00", "Test of HTML section"),
    "html-only.single-part": ("james@hillyerd.com", "test Sun, 14 Oct 2012 16:09:01 -0700", "2012-10-14T16:09:01-07:00",
                              "This is a test mailing"),
    "plain.bad-date": ("subventive@vodtravel.com", "Microsoft Vlsta & Office2007, Just released for 79$ Save 1599.95$ 0ff Retai|",
                       "2007-11-05T20:17:37+11:00", "hotnewsoft . com"),
    "plain.basic": ("test@lindsaar.net", "Testing 123", "2008-11-22T15:04:59+11:00", "Plain email.\n\nHope it works well!\n\nMikel"),
    "plain.not-a-bounce-01": ("shironeko@example.com", "にゃんこ", "2013-07-15T13:16:38-07:00", "にゃー…ー"),
    "reply.android": ("bob@example.com", "Re: Test", "2012-04-02T18:22:10+04:00", "Hello"),
    "reply.aol": ("xxx@aol.com", "Re: Test", "2012-04-02T09:57:58-04:00", "Hello"),
    "reply.apple_mail": ("xxx@gmail.com", "Re: Test", "2012-04-03T16:55:26+04:00", "Hello"),
    "reply.gmail": ("xxx@gmail.com", "Re: Test", "2012-04-02T20:21:52+04:00", "Hello"),
    "reply.iphone": ("xxx@gmail.com", "Re: Test", "2012-04-03T16:23:59+04:00", "Hello\n\nSent from my iPhone"),
    "reply.outlook": ("me@example.com", "Test", None, "Hello"),
    "reply.share-block": ("xxx@example.com", "Re: You've got a new booking inquiry!", "2012-04-04T22:22:42-07:00",
                          "Hi Katharine.…Joe XXX"),
    "reply.thunderbird": ("bob@xxx.mailgun.org", "Re: Test", "2012-04-02T18:27:08+04:00", "Hello"),
    "reply.with-references": ("xxxxxxxx@xxx.org", "Re: Test reply email", "2007-11-18T19:56:07+11:00", "Message body"),
    "reply.yahoo": ("xxx@yahoo.com", "Re: Test", "2012-04-02T06:45:30-07:00", "Hello"),
}
PROGRAMS = {
    "auto-reply.01": ("kijitora@example.net", "Away until May 5", "2005-04-29T23:34:45+09:00", "I am currently away…Nyaan."),
    "auto-reply.02": ("nekonyaan@example.org", "Automatic reply: Nyaan", "2013-07-17T23:34:45+00:00", "I'm out of the office…Nyaan."),
    "auto-reply.03": ("kijitora@apple.example.com", "Auto reply: Nyaan", "2019-12-17T02:53:09+00:00", "I'm only sleeping."),
    "auto-reply.05": ("foo@bar.net", "kitununulinitoquekegu", "2021-09-20T21:29:21+02:00", "zukünftig\nkarl@hanz.de"),
    "bounce.delayed": ("MAILER-DAEMON@tppppp.com.au", "Warning: could not send message for past 8 hours",
                       "2008-01-17T03:40:52+11:00", "…>>> DATA…Mailbox full…"),
    "bounce.exchange": ("mailer-daemon@example.com", "Undeliverable: Nyaan", "2011-02-22T23:34:45+09:00",
                        "Delivery has failed…RecipNotFound…"),
    "bounce.gmail": ("mailer-daemon@googlemail.com", "Delivery Status Notification (Failure)", "2014-07-18T07:31:02+00:00",
                     "Delivery to the following recipient failed…User Unknown"),
    "bounce.gsuite": ("mailer-daemon@googlemail.com", "Delivery Status Notification (Failure)", "2017-03-24T12:34:56-07:00",
                      "** Address not found **…Address rejected."),
    "bounce.office365": ("postmaster@nekonyaan.example.com", "Undeliverable: Nyaan", "2017-04-29T23:34:45+00:00",
                         "…rejected your message…550 5.1.0…"),
    "bounce.postfix": ("MAILER-DAEMON@p351355.pool.example.ne.jp", "Undelivered Mail Returned to Sender",
                       "2013-04-29T23:45:32+09:00", "This is the mail system…No such user"),
    "report.feedback-loop": ("kijitora@example.co.jp", "Email Feedback Report for IP 192.0.2.", "2009-04-29T00:00:00+00:00",
                             "This is an email abuse report…fbl_change_form.html"),
}
# fmt: on
FILES = {
    "attachment.nested-signed": ["truncated.png"],
    "attachment.no-body": ["blah.gz"],
    "attachment.nonascii-name": ["ciële.txt"],
    "attachment.pdf": ["broken.pdf"],
    "attachment.rfc822": ["broken.pdf"],
    "html-only.inline-image": ["favicon.png"],
}
NOON = datetime(2020, 1, 1, 12, tzinfo=UTC)


def test_every_sample_has_expected_values(shared):
    assert {path.stem for path in (shared / "email").glob("*.eml")} == {*PEOPLE, *PROGRAMS}


@pytest.mark.parametrize("name", [*PEOPLE, *PROGRAMS])
def test_a_sample_gives_its_trigger(shared, name):
    author, title, at, text = (PEOPLE | PROGRAMS)[name]
    event = parse((shared / "email" / f"{name}.eml").read_bytes(), NOON).event

    assert (event.source, event.kind, event.author, event.title) == ("email", "message", author, title)
    assert (event.at.isoformat(), event.automated) == (at or NOON.isoformat(), name in PROGRAMS)
    assert re.fullmatch(".*".join(map(re.escape, text.split("…"))), event.text, re.DOTALL), event.text
    if name in PEOPLE:
        assert [file.name for file in event.data.files] == FILES.get(name, [])


@pytest.mark.parametrize("client", ["gmail", "ms_outlook_2003", "ms_outlook_2010", "thunderbird", "yandex_ru"])
def test_an_html_reply_is_told_from_its_history(shared, client):
    html = (shared / "email" / f"html-body.{client}.html").read_bytes()
    event = parse(b"From: alex@example.com\nContent-Type: text/html\n\n" + html).event

    assert " ".join(event.text.split()) == "Hi. I am fine. Thanks, Alex"
    assert "Hello! How are you?" in event.data.quoted
