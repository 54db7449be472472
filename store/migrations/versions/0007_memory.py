"""Members, facts, initiatives, prompt versions and chores."""

from store.migrate import sql_revision

revision, down_revision, upgrade = sql_revision(__file__)
