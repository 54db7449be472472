"""Real mail servers on loopback: dovecot for IMAP and aiosmtpd for SMTP. Only the OAuth2 token service is a double."""

import base64
import contextlib
import email
import email.policy
import grp
import os
import pwd
import secrets
import shutil
import socket
import ssl
import subprocess
import tempfile
from datetime import UTC, datetime
from email.message import EmailMessage
from email.utils import format_datetime, make_msgid
from pathlib import Path

import psutil
import pytest
import trustme
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult
from imapclient import IMAPClient

from tests.doubles.server import Double, Response
from tests.ports import free_port
from tests.programs import require
from tests.world import until

US, LEAD, PASSWORD = "spola@example.com", "lead@example.com", "a-mailbox-password"
SERVER_ID = "mx.example.com"

_DOVECOT = """
base_dir = {folder}/run
state_dir = {folder}/state
log_path = {folder}/log
listen = 127.0.0.1
protocols = imap
ssl_cert = <{folder}/server.pem
ssl_key = <{folder}/server.pem
auth_mechanisms = plain xoauth2
auth_failure_delay = 0
default_internal_user = {user}
default_internal_group = {group}
default_login_user = {user}
first_valid_uid = 1
mail_location = maildir:~/Maildir
mail_fsync = never
passdb {{
  driver = passwd-file
  args = {folder}/users/%u
}}
userdb {{
  driver = static
  args = uid={user} gid={group} home={folder}/homes/%u
}}
service anvil {{
  chroot =
  unix_listener anvil-auth-penalty {{
    mode = 0
  }}
}}
service imap-login {{
  chroot =
  inet_listener imap {{
    port = {plain_port}
  }}
  inet_listener imaps {{
    port = {tls_port}
  }}
}}
"""


def letter(text="Fix the total.", sender=LEAD, subject="Checkout", proof="pass", **headers):
    """A mail as our server files it. `proof` is its DMARC result, and `In_Reply_To` names a header."""
    message = EmailMessage()
    if proof:
        message["Authentication-Results"] = f"{SERVER_ID}; dmarc={proof} header.from={sender.rpartition('@')[2]}"
    usual = {"From": sender, "To": US, "Subject": subject, "Date": format_datetime(datetime.now(UTC))}
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    for name, value in (usual | {"Message-ID": make_msgid(domain="example.com")} | named).items():
        if value is not None:
            message[name] = value
    message.set_content(text)
    return message


def answer(parent, text, **more):
    chain = f"{parent['References'] or ''} {parent['Message-ID']}".strip()
    return letter(text, **{"subject": "Re: Checkout", "In_Reply_To": parent["Message-ID"], "References": chain} | more)


class Dovecot:
    def __init__(self):
        program = require("dovecot")
        if not subprocess.check_output([program, "--version"], text=True).startswith("2.3."):
            pytest.skip("the tests' settings for dovecot are written for version 2.3")
        # Not under pytest's folder: dovecot will not read mail as root, and no other user may enter that.
        self.folder = Path(tempfile.mkdtemp(prefix="dovecot"))
        self.folder.chmod(0o755)
        self._user = pwd.getpwnam("nobody") if os.getuid() == 0 else pwd.getpwuid(os.getuid())
        for name in ("users", "homes"):
            (self.folder / name).mkdir()
            os.chown(self.folder / name, self._user.pw_uid, self._user.pw_gid)
        authority, self.ca_file = trustme.CA(), self.folder / "ca.pem"
        authority.cert_pem.write_to_path(self.ca_file)
        self.certificate = authority.issue_cert("127.0.0.1")
        self.certificate.private_key_and_cert_chain_pem.write_to_path(self.folder / "server.pem")
        self.plain_port, self.tls_port = free_port(), free_port()
        names = {"user": self._user.pw_name, "group": grp.getgrgid(self._user.pw_gid).gr_name}
        (self.folder / "conf").write_text(_DOVECOT.format(**vars(self), **names))
        self._command = [program, "-F", "-c", self.folder / "conf"]
        self._process = subprocess.Popen(self._command)
        until(self._listens)

    def _listens(self):
        assert self._process.poll() is None, "dovecot did not start"
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.plain_port)):
            return True

    def drop_newest_connection(self):
        children = psutil.Process(self._process.pid).children()
        serving = [child for child in children if child.name() == "imap" and child.status() != psutil.STATUS_ZOMBIE]
        max(serving, key=lambda child: (child.create_time(), child.pid)).kill()

    def close(self):
        self._process.terminate()
        self._process.wait()
        shutil.rmtree(self.folder, ignore_errors=True)


class Account:
    """A mailbox of its own, whose folder can be made anew, as a restore does."""

    folder = "Work"

    def __init__(self, dovecot, password=PASSWORD):
        self.name, self.password = f"user{secrets.token_hex(4)}", password
        self.maildir = dovecot.folder / "homes" / self.name / "Maildir" / f".{self.folder}"
        (dovecot.folder / "users" / self.name).write_text(f"{self.name}:{{PLAIN}}{password}\n")
        self.client = IMAPClient("127.0.0.1", dovecot.plain_port, ssl=False)
        self.client.plain_login(self.name, password)
        self.client.create_folder(self.folder)

    def put(self, message, received=None):
        self.client.append(self.folder, bytes(message), msg_time=received)
        return message

    def drop_files(self, contents, received=None):
        """Straight into the Maildir: quick, and with any bytes."""
        paths = [self.maildir / "new" / f"{index}.{secrets.token_hex(6)}.test" for index in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content)
            if received:
                os.utime(path, (received.timestamp(),) * 2)
        self.client.folder_status(self.folder)

    def reset(self):
        before = self.client.folder_status(self.folder)[b"UIDVALIDITY"]
        self.client.rename_folder(self.folder, f"Old{before}")
        self.client.create_folder(self.folder)
        assert self.client.folder_status(self.folder)[b"UIDVALIDITY"] != before

    def unread(self):
        return self.client.folder_status(self.folder)[b"UNSEEN"]


class Smtp:
    """Takes mail only after a sign-in. `answers` are given, one for each mail, before any is accepted."""

    def __init__(self, certificate, security="starttls", password=PASSWORD):
        self.mails, self.envelopes, self.answers, self.password = [], [], [], password
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        certificate.configure_cert(context)
        options = {
            "tls": {"ssl_context": context, "auth_require_tls": False},
            "starttls": {"tls_context": context, "require_starttls": True},
            "none": {"auth_require_tls": False},
        }[security]
        self.settings = {"host": "127.0.0.1", "port": free_port(), "security": security}
        self._controller = Controller(
            self, "127.0.0.1", self.settings["port"], authenticator=self._check, ready_timeout=30, **options
        )
        self._controller.start()

    def _check(self, server, session, envelope, mechanism, login):
        return AuthResult(success=login.password == self.password.encode(), handled=False)

    async def auth_XOAUTH2(self, server, arguments):
        proof = base64.b64decode(arguments[1]).decode()
        good = proof.startswith("user=") and proof.endswith(f"\x01auth=Bearer {self.password}\x01\x01")
        return AuthResult(success=good, handled=False)

    async def handle_DATA(self, server, session, envelope):
        if not session.authenticated:
            return "530 5.7.0 Authentication required"
        self.envelopes.append(envelope)
        if self.answers:
            return self.answers.pop(0)
        self.mails.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"

    def close(self):
        self._controller.stop()


class TokenService(Double):
    """Grants `token` for the current refresh token, and then replaces that, as Microsoft's does."""

    def __init__(self, token):
        super().__init__()
        self.token, self.refresh_token, self.lifetime = token, "the-first-refresh-token", 3600
        self.settings = {"token_url": f"{self.url}/token", "client_id": "spola", "refresh_token": self.refresh_token}

    def handle(self, request):
        wanted = {"grant_type": "refresh_token", "client_id": "spola", "refresh_token": self.refresh_token}
        if request.data != wanted:
            return Response({"error": "invalid_grant", "error_description": "Token has been revoked."}, 400)
        self.refresh_token = secrets.token_hex(8)
        return Response({"access_token": self.token, "expires_in": self.lifetime, "refresh_token": self.refresh_token})
