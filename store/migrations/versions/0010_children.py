"""The process tree, and approvals for actions. The SQL stands in the file of the same name."""

from store.migrate import run_sql_beside

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    run_sql_beside(__file__)
