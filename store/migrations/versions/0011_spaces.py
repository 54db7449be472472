"""Spaces, and the review of their cards. The SQL stands in the file of the same name."""

from store.migrate import run_sql_beside

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    run_sql_beside(__file__)
