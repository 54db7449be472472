"""Schedules and their slots. The SQL stands in the file of the same name."""

from store.migrate import run_sql_beside

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    run_sql_beside(__file__)
