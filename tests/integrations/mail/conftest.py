import pytest

from integrations.mail.settings import Mail
from integrations.mail.watcher import MailWatcher
from store.intake import triggers
from tests.doubles.mail import LEAD, PASSWORD, SERVER_ID, US, Account, Dovecot, Smtp


@pytest.fixture(scope="session")
def dovecot():
    server = Dovecot()
    yield server
    server.close()


@pytest.fixture
def account(dovecot):
    opened = Account(dovecot)
    yield opened
    opened.client.shutdown()


@pytest.fixture
def smtp(dovecot):
    server = Smtp(dovecot.certificate)
    yield server
    server.close()


@pytest.fixture
def table(dovecot, account, smtp):
    """The `email` table of the settings."""
    return {
        "address": US, "username": account.name, "password": PASSWORD, "folder": account.folder,
        "imap": {"host": "127.0.0.1", "port": dovecot.tls_port}, "smtp": smtp.settings, "ca_file": str(dovecot.ca_file),
        "authserv_id": SERVER_ID, "allow": [LEAD, "second@example.com"], "alerts": ["@monitor.example"],
    }  # fmt: skip


@pytest.fixture
def watch(database, table):
    """Starts a watcher, as a start of the daemon does, and lets it catch up."""
    started = []

    def start(**changes):
        started.append(MailWatcher(database, "acme", Mail(**table | {"poll_interval": "100ms"} | changes)))
        started[-1].poll()
        return started[-1]

    yield start
    for watcher in started:
        watcher.close()


@pytest.fixture
def stored(database):
    def all_triggers():
        with database.tx("acme") as tx:
            return triggers.latest(tx, 100)[::-1]

    return all_triggers
