"""Sign-in and the console's own data. The SQL stands in the file of the same name."""

from store.migrate import run_sql_beside

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    run_sql_beside(__file__)
