"""Outbox rows into mail, through a real SMTP server."""

import contextlib
import io
import zipfile
from dataclasses import replace

import pytest

from integrations.mail.channel import MailChannel
from integrations.mail.parsing.parse import read
from integrations.mail.settings import Mail
from integrations.mail.watcher import record as record_mail
from ports.channel import Post
from ports.errors import ServiceError
from store.intake import threads, triggers
from tests import deliveries
from tests.doubles.mail import LEAD, PASSWORD, US, Smtp, TokenService, letter


def sender(settings):
    channel = MailChannel(settings)
    return lambda delivery, text="Done.": channel.post(delivery, Post(text))


@pytest.fixture
def delivery_for(database, table):
    def make(message=None):
        with database.tx("acme") as tx:
            record_mail(tx, Mail(**table), read(bytes(message or letter())))
            (about,) = triggers.latest(tx, 1)
            return deliveries.delivery(threads.get(tx, about.thread_id), about)

    return make


def test_a_reply_is_threaded_marked_and_sent_to_its_author_alone(delivery_for, table, smtp):
    long_id = f"<{'x' * 90}@example.com>"
    parent = (
        f"Authentication-Results: mx.example.com; dmarc=pass\nFrom: {LEAD}\nReply-To: other@other.example\n"
        f"Cc: third@other.example\nSubject: RE: re: Café\nReferences: <root@example.com>\nMessage-ID: {long_id}\n\nFix it."
    )
    sender(Mail(**table))(delivery_for(parent.encode()), "**Fixé** <b> ![x](https://shop.example/x.png)")

    (mail,), (envelope,) = smtp.mails, smtp.envelopes
    assert (envelope.mail_from, envelope.rcpt_tos, mail["Subject"]) == (US, [LEAD], "Re: Café")
    assert f"In-Reply-To: {long_id}\r\nReferences: <root@example.com>\r\n {long_id}\r\n".encode() in envelope.content
    assert (mail["Auto-Submitted"], mail["X-Auto-Response-Suppress"]) == ("auto-replied", "All")
    assert mail.get_body(["plain"]).get_content().startswith("**Fixé**")
    html = mail.get_body(["html"]).get_content()
    assert "<strong>Fixé</strong> &lt;b&gt;" in html
    assert "<img" not in html


def test_a_subject_cannot_add_a_header(delivery_for, table, smtp):
    delivery = delivery_for()
    sender(Mail(**table))(replace(delivery, about=replace(delivery.about, title="=?utf-8?q?a=0ABcc:_b?=\nCc: c")))
    assert (smtp.mails[0]["Bcc"], smtp.mails[0]["Cc"]) == (None, None)


def test_mail_goes_only_to_the_allowed(delivery_for, table, smtp):
    delivery, send = delivery_for(), sender(Mail(**table))
    with pytest.raises(ServiceError, match="only to authenticated senders"):
        send(delivery_for(letter(proof="fail")))
    with pytest.raises(ServiceError, match="only to authenticated senders"):
        sender(Mail(**table | {"allow": []}))(delivery)
    assert smtp.envelopes == []


def test_a_refusal_is_temporary_or_lasting_and_a_retry_keeps_its_id(delivery_for, table, smtp):
    delivery, send = delivery_for(), sender(Mail(**table))
    smtp.answers = ["451 4.3.0 Try later", "550 5.4.5 Daily user sending limit exceeded", "554 5.7.1 Spam"]
    for words, permanent in (("Try later", False), ("it may today", False), ("Spam", True)):
        with pytest.raises(ServiceError, match=words) as raised:
            send(delivery)
        assert raised.value.permanent == permanent
    message_id = send(delivery)["message_id"]
    assert [message_id.encode() in envelope.content for envelope in smtp.envelopes] == [True] * 4


@pytest.mark.parametrize("security", ["tls", "starttls"])
def test_tls_is_verified_and_a_failed_sign_in_keeps_the_mail(delivery_for, table, dovecot, security):
    with contextlib.closing(Smtp(dovecot.certificate, security, "pässword")) as smtp:
        table, delivery = table | {"smtp": smtp.settings}, delivery_for()
        for change, words in (({"ca_file": None}, "is not trusted"), ({}, r"check email\.password")):
            with pytest.raises(ServiceError, match=words) as raised:
                sender(Mail(**table | change))(delivery)
            assert not raised.value.permanent
        sender(Mail(**table | {"password": "pässword"}))(delivery)
        assert len(smtp.mails) == 1


def test_a_server_without_starttls_is_sent_nothing(delivery_for, table, dovecot):
    with contextlib.closing(Smtp(dovecot.certificate, "none")) as smtp:
        with pytest.raises(ServiceError, match="STARTTLS"):
            sender(Mail(**table | {"smtp": smtp.settings | {"security": "starttls"}}))(delivery_for())
        assert smtp.envelopes == []


def test_a_check_signs_in_sends_nothing_and_names_the_wrong_kind_of_port(table, smtp):
    MailChannel(Mail(**table)).check()
    for change, words in (
        ({"password": "wrong"}, r"email\.password"),
        ({"smtp": smtp.settings | {"security": "tls"}}, "starttls"),
    ):
        with pytest.raises(ServiceError, match=words):
            MailChannel(Mail(**table | change)).check()
    assert smtp.envelopes == []


def test_v4_a_replacement_refresh_token_outlives_a_restart_but_not_a_new_one_in_the_settings(table, smtp, tmp_path):
    with contextlib.closing(TokenService(PASSWORD)) as tokens:
        for given in ("the-first-refresh-token", "a-new-one"):
            tokens.refresh_token = given
            settings = Mail(**table | {"password": None, "oauth2": tokens.settings | {"refresh_token": given}})
            for _ in range(3):
                MailChannel(settings, tmp_path).check()
        assert len(tokens.log) == 6
    assert {file.stat().st_mode & 0o777 for file in (tmp_path / "mail-tokens").iterdir()} == {0o600}


def test_an_access_token_is_reused_until_it_is_refused(delivery_for, table, smtp):
    with contextlib.closing(TokenService("a-revoked-token")) as tokens:
        delivery, send = delivery_for(), sender(Mail(**table | {"password": None, "oauth2": tokens.settings}))
        with pytest.raises(ServiceError, match=r"check email\.oauth2"):
            send(delivery)
        tokens.token = PASSWORD
        send(delivery)
        send(delivery)
        assert (len(smtp.mails), len(tokens.log)) == (2, 2)


def test_d15_a_long_answer_is_attached_or_else_pointed_to(delivery_for, table, smtp):
    delivery, send, long = delivery_for(), sender(Mail(**table)), "Une ligne de l'été.\n" * 10_000

    def sent(text):
        send(delivery, text)
        body = smtp.mails[-1].get_body(["plain"]).get_content()
        assert body.startswith(text[:19]) and len(body) < 3000
        return body, [part.get_payload(decode=True) for part in smtp.mails[-1].iter_attachments()]

    assert sent(long)[1] == [long.encode()]
    (packed,) = sent(long * 60)[1]
    assert zipfile.ZipFile(io.BytesIO(packed)).read("answer.md") == long.encode() * 60
    smtp.answers = ["552 5.3.4 Message too big"]
    body, files = sent(long)
    assert delivery.command in body and not files and len(smtp.mails) == 3
