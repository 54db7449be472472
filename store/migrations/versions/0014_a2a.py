"""A2A tasks, served and delegated. The SQL stands in the file of the same name."""

from store.migrate import run_sql_beside

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    run_sql_beside(__file__)
