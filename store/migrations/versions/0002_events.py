"""Cursors, keys and subscriptions to events. The SQL stands in the file of the same name."""

from store.migrate import run_sql_beside

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    run_sql_beside(__file__)
