"""A way for a statement to refuse. The SQL stands in the file of the same name."""

from store.migrate import run_sql_beside

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    run_sql_beside(__file__)
