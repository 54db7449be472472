"""The PostgreSQL server itself: what it says about itself, and setting up an embedded one."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

import psycopg

from store.database import Tx


@dataclass(frozen=True)
class Server:
    version: str
    database: str
    may_create_tables: bool
    time: datetime


def describe(tx: Tx) -> Server:
    return tx.one(
        Server,
        """select split_part(current_setting('server_version'), ' ', 1) as version, current_database() as database,
                  has_schema_privilege(current_schema(), 'create') is true as may_create_tables, clock_timestamp() as time""",
    )


def make_database(admin_url: str) -> bool:
    """Makes Spola's role and database if they are missing. False if the server takes no connections yet."""
    try:
        with psycopg.connect(admin_url, autocommit=True, connect_timeout=5) as admin:
            if not admin.execute("select from pg_database where datname = 'spola'").rowcount:
                with suppress(psycopg.errors.DuplicateObject):
                    admin.execute("create role spola login")
                admin.execute("create database spola owner spola")
        with psycopg.connect(admin_url, dbname="spola", autocommit=True, connect_timeout=5) as admin:
            admin.execute("create extension if not exists vector")  # Only a superuser may.
    except psycopg.OperationalError:
        return False
    return True
