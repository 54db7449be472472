"""Sign-ins and direct messages for any chat."""

from store.migrate import sql_revision

revision, down_revision, upgrade = sql_revision(__file__)
