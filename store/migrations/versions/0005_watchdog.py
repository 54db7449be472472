"""The Watchdog's verdicts. The SQL stands in the file of the same name."""

from store.migrate import run_sql_beside

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    run_sql_beside(__file__)
