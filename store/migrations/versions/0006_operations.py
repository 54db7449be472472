"""The audit trail, retention and restores. The SQL stands in the file of the same name."""

from store.migrate import run_sql_beside

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    run_sql_beside(__file__)
