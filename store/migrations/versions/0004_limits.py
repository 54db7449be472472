"""Limits and checkpoints. The SQL stands in the file of the same name."""

from store.migrate import run_sql_beside

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    run_sql_beside(__file__)
