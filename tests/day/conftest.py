from tests.integrations.mail.conftest import account, dovecot, smtp, table  # noqa: F401
