"""Which of the settings a running daemon can take."""

from dataclasses import replace

from config.errors import SettingsError
from config.load import Config

_FIXED = (("store", "database_url"), ("store", "redis_url"), ("server", "host"), ("server", "port"))


def reconcile(running: Config, read: Config, max_concurrency: int | None) -> tuple[Config, list[str]]:
    """Returns the new settings and the changed keys that need a restart. Those keys keep their running values.

    `max_concurrency` is the number of runs that the embedded PostgreSQL has connections for.
    """
    _require_whole(running, read)
    settings, kept = read.settings, []
    wanted, current = settings.workers.concurrency, running.settings.workers.concurrency
    too_many = max_concurrency is not None and wanted > max(max_concurrency, current)
    for table, key in (*_FIXED, ("workers", "concurrency")) if too_many else _FIXED:
        value = getattr(getattr(running.settings, table), key)
        if getattr(getattr(settings, table), key) != value:
            settings = settings.model_copy(update={table: getattr(settings, table).model_copy(update={key: value})})
            kept.append(f"{table}.{key}")
    # A secret that has left the settings may still be good, and may still be in use.
    return replace(read, settings=settings, redactor=running.redactor | read.redactor), kept


def _require_whole(running: Config, read: Config) -> None:
    """A file that is half saved, or was saved to a full disk, may still parse."""
    if running.file and not read.file:
        raise SettingsError(f"{running.file} is gone; put it back, or restart Spola to run without settings")
    dropped = [name for name in running.settings.workspaces if name not in read.settings.workspaces]
    if dropped and "workspaces" in running.settings.model_fields_set - read.settings.model_fields_set:
        raise SettingsError(
            f"{read.file} lacks the running workspace(s) {', '.join(dropped)}, and names no other. "
            "If the file was cut off, put it back"
        )
    if _is_cut_off(running.written, read.written):
        raise SettingsError(
            f"{read.file} seems cut off: it is only the start of the running settings. Put the rest back, "
            "or end the file with a comment if you meant this"
        )
    had, has = ("\n".join(map("=".join, config.written_secrets.items())) for config in (running, read))
    if had and (not has or _is_cut_off(had, has)):
        raise SettingsError(
            f"{read.secrets_file} {'seems cut off' if has else 'is empty or gone'}; put it back, "
            "or restart Spola if you meant this"
        )


def _is_cut_off(before: str, after: str) -> bool:
    """It ends inside a line, or has lost a whole table. People also shorten the last line, or remove the last keys."""
    if not before.startswith(after):
        return False
    rest_of_line, *later = before[len(after) :].split("\n")
    lost = [line for line in map(str.strip, later) if line and not line.startswith("#")]
    inside_a_line = bool(rest_of_line.strip()) and not after.endswith("\n")
    return bool(inside_a_line and lost) or any(line.startswith("[") for line in (rest_of_line.strip(), *lost))
