"""`spola backup` and `spola restore`."""

from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from config.errors import SpolaError, UsageError
from spola.cli import output
from spola.cli.options import AsJson, ConfigFile, operator, settings
from spola.progress import progress


def backup(
    file: Annotated[
        str | None, typer.Argument(help="A file or a folder. Default: backups/ in the data folder.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file if it exists.")] = False,
    config: ConfigFile = None,
    json: AsJson = False,
) -> None:
    """Write a snapshot of the settings' workspaces, with the repositories that Spola made, to a file. The daemon may be running."""
    loaded = settings(config)
    place = Path(file or loaded.home / "backups").expanduser().resolve()
    is_folder = not file or file.endswith("/") or place.is_dir()
    target = place / f"spola-{datetime.now(UTC):%Y%m%dT%H%M%SZ}.backup" if is_folder else place
    if target.exists() and not target.is_file():
        raise UsageError(f"{target} is not an ordinary file; name a file or a folder")
    if target.exists() and target.stat().st_size and not overwrite:
        raise UsageError(f"{target} exists; choose another name, or add --overwrite")

    from spola.daemon.stores import open_stores
    from store import audit, backups

    with open_stores(loaded) as stores:
        try:
            if is_folder:
                place.mkdir(mode=0o700, exist_ok=True)
        except OSError as error:
            raise SpolaError(f"cannot make the folder {place}: {error.strerror}") from None
        with progress("Backing up") as tell:
            taken = backups.take(stores.database, list(loaded.settings.workspaces), target, loaded.home, tell)
        for name in taken.workspaces:
            with stores.database.tx(name) as tx:
                audit.record(tx, operator(), "backup", str(target))
    if json:
        output.as_json(taken)
    else:
        output.say(f"Wrote {taken.rows:,} rows of {', '.join(taken.workspaces)} to {target}")
        if loaded.file is None:
            output.say("  No settings were found, so it lacks any other workspace; name them with --config", "yellow")
        for repo in taken.repositories.included:
            output.say(f"  It holds {repo}")
        for repo in taken.repositories.elsewhere:
            output.say(f"  It lacks {repo}, which is not in this data folder; back that up where it is", "yellow")
    if failed := taken.repositories.failed:
        causes = "".join(f"\n  {repo}: {cause}" for repo, cause in failed.items())
        raise SpolaError(f"the backup is written, but lacks these repositories:{causes}")


def restore(
    file: Annotated[Path, typer.Argument(help="What `spola backup` wrote.")],
    replace: Annotated[bool, typer.Option("--replace", help="Discard all that the database holds now.")] = False,
    config: ConfigFile = None,
    json: AsJson = False,
) -> None:
    """Load a backup, with the daemon stopped. It starts paused, and resends nothing."""
    loaded = settings(config)

    from spola.daemon.stores import open_stores
    from store import backups_restore

    with open_stores(loaded) as stores, progress("Restoring") as tell:
        restored = backups_restore.restore(stores.database, file.expanduser(), operator(), replace, loaded.home, tell)
    unnamed = [item.workspace for item in restored.workspaces if item.workspace not in loaded.settings.workspaces]
    if json:
        output.as_json(asdict(restored) | {"paused": True, "not_in_settings": unnamed})
        return
    output.say(f"Restored {restored.rows:,} rows from {restored.taken_at.astimezone():%Y-%m-%d %H:%M %Z}.")
    for repo, aside in restored.repositories.items():
        output.say(f"Restored {repo}" + (f"; what stood there is now in {aside}" if aside else ""))
    for item in restored.workspaces:
        output.say(
            f"{item.workspace} is paused, and {item.cancelled_sends} unsent message(s) or push(es) are cancelled."
        )
        if item.closed_triggers:
            output.say(f"  Closed with no answer (see `spola why ID`): {', '.join(item.closed_triggers)}")
        if item.suspended_workers:
            output.say(f"  Suspended until `spola workers resume ID`: {', '.join(item.suspended_workers)}")
    if unnamed:
        output.say(f"The settings do not name {', '.join(unnamed)}; add [workspaces.{unnamed[0]}] to use it.", "yellow")
    output.say("Run `spola resume` to take new requests.")
