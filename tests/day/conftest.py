from tests.triggers.mail.conftest import account, dovecot, smtp, table  # noqa: F401
