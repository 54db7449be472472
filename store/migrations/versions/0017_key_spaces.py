"""The spaces of a key, and the time at which a token was spent. The SQL stands in the file of the same name."""

from store.migrate import run_sql_beside

revision = "0017"
down_revision = "0016"


def upgrade() -> None:
    run_sql_beside(__file__)
