"""Brings a database to the current schema."""

from pathlib import Path

from sqlalchemy import text

from config.errors import SpolaError
from store.database import Database

_FOLDER = Path(__file__).parent / "migrations"
_LOCK = 0x53504F4C41  # Any number that all of Spola's processes agree on.


def revisions() -> list[str]:
    """From the file names, so that a database that is up to date never costs the import of Alembic."""
    return sorted(file.name[:4] for file in (_FOLDER / "versions").glob("[0-9]*.py"))


def migrate(database: Database) -> None:
    with database.unscoped() as tx:
        exists = tx.value("select to_regclass('alembic_version')")
        current = tx.value("select version_num from alembic_version") if exists else None
        if current == revisions()[-1]:
            return
        if current is not None and current not in revisions():
            raise SpolaError(f"the database is at schema {current}, which this Spola does not know; upgrade Spola")

        from alembic import command
        from alembic.config import Config

        tx.connection.execute(text("select pg_advisory_xact_lock(:lock)"), {"lock": _LOCK})
        alembic = Config(attributes={"connection": tx.connection})
        alembic.set_main_option("script_location", str(_FOLDER).replace("%", "%%"))
        command.upgrade(alembic, "head")


def run_sql_beside(revision_file: str) -> None:
    from alembic import op

    script = Path(revision_file).with_suffix(".sql").read_text()
    op.get_bind().exec_driver_sql(script, execution_options={"no_parameters": True})
