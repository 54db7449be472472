"""A2A tasks, served and delegated."""

from store.migrate import sql_revision

revision, down_revision, upgrade = sql_revision(__file__)
