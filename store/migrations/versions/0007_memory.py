"""Members, facts, initiatives, prompt versions and chores. The SQL stands in the file of the same name."""

from store.migrate import run_sql_beside

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    run_sql_beside(__file__)
