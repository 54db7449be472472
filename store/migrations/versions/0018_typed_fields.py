"""Typed fields for what code decides on. The SQL stands in the file of the same name."""

from store.migrate import run_sql_beside

revision = "0018"
down_revision = "0017"


def upgrade() -> None:
    run_sql_beside(__file__)
