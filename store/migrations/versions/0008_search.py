"""The indexes that find facts. The SQL stands in the file of the same name."""

from store.migrate import run_sql_beside

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    run_sql_beside(__file__)
