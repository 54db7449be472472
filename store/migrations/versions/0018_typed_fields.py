"""Typed fields for what code decides on."""

from store.migrate import sql_revision

revision, down_revision, upgrade = sql_revision(__file__)
