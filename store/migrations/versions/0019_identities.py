"""Sign-ins for any chat, and reports that are posted as written."""

from store.migrate import sql_revision

revision, down_revision, upgrade = sql_revision(__file__)
