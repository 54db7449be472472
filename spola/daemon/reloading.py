"""Which of the settings a running daemon can take."""

from dataclasses import replace

from config.errors import SettingsError
from config.load import Config

_FIXED = (("store", "database_url"), ("store", "redis_url"), ("server", "host"), ("server", "port"))


def reconcile(running: Config, read: Config, most_slots: int | None) -> tuple[Config, list[str]]:
    """The new settings, but with the running value of each key that needs a restart; and those keys.

    `most_slots` is how many the embedded PostgreSQL has connections for.
    """
    if running.file and not read.file:
        raise SettingsError(f"{running.file} is gone; put it back, or restart Spola to run without settings")
    settings, kept = read.settings, []
    too_many = most_slots is not None and settings.workers.concurrency > max(
        most_slots, running.settings.workers.concurrency
    )
    for table, key in (*_FIXED, ("workers", "concurrency")) if too_many else _FIXED:
        value = getattr(getattr(running.settings, table), key)
        if getattr(getattr(settings, table), key) != value:
            settings = settings.model_copy(update={table: getattr(settings, table).model_copy(update={key: value})})
            kept.append(f"{table}.{key}")
    # A secret that has left the settings may still be good, and may still be in use.
    return replace(read, settings=settings, redactor=running.redactor | read.redactor), kept
