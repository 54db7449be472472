"""Sign-in and the console's own data."""

from store.migrate import sql_revision

revision, down_revision, upgrade = sql_revision(__file__)
