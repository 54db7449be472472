"""The spaces of a key, and the time at which a token was spent."""

from store.migrate import sql_revision

revision, down_revision, upgrade = sql_revision(__file__)
