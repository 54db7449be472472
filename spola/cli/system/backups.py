"""`spola backup` and `spola restore`."""

import sys
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from config.errors import SpolaError, UsageError
from spola.cli import output
from spola.cli.options import AsJson, ConfigFile, operator, settings
from spola.progress import progress

if TYPE_CHECKING:
    from work.restore import Loss


def backup(
    file: Annotated[
        str | None, typer.Argument(help="A file or a folder. Default: backups/ in the data folder.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file if it exists.")] = False,
    config: ConfigFile = None,
    json: AsJson = False,
) -> None:
    """Write a snapshot of every workspace in the database, with the repositories that Spola made, to a file. The daemon may be running."""
    loaded = settings(config)
    place = Path(file or loaded.home / "backups").expanduser().resolve()
    is_folder = not file or file.endswith("/") or place.is_dir()
    target = place / f"spola-{datetime.now(UTC):%Y%m%dT%H%M%SZ}.backup" if is_folder else place
    if target.exists() and not target.is_file():
        raise UsageError(f"{target} is not an ordinary file; name a file or a folder")
    if target.exists() and target.stat().st_size and not overwrite:
        raise UsageError(f"{target} exists; choose another name, or add --overwrite")

    from spola.daemon.stores import open_stores
    from store.backup import backups
    from store.reports import audit
    from work.erasure import erasure

    with open_stores(loaded) as stores:
        try:
            if is_folder:
                place.mkdir(mode=0o700, exist_ok=True)
        except OSError as error:
            raise SpolaError(f"cannot make the folder {place}: {error.strerror}") from None
        for name in loaded.settings.workspaces:
            with stores.database.tx(name) as tx:
                erasure.cut_logs(tx)  # An erasure may have found a log in use.
        with progress("Backing up") as tell:
            taken = backups.take(stores.database, target, loaded.home, tell)
        for name in taken.workspaces:
            with stores.database.tx(name) as tx:
                audit.record(tx, operator(), "backup", str(taken.file))
    if json:
        output.as_json(taken)
    else:
        output.say(f"Wrote {taken.rows:,} rows of {', '.join(taken.workspaces)} to {taken.file}")
        for repo in taken.repositories.included:
            output.say(f"  It holds {repo}")
        for repo in taken.repositories.elsewhere:
            output.say(f"  It lacks {repo}, which Spola did not make; back that up yourself", "yellow")
    if failed := taken.repositories.failed:
        causes = "".join(f"\n  {repo}: {cause}" for repo, cause in failed.items())
        raise SpolaError(f"the backup lacks these repositories, and is kept as {taken.file}:{causes}")


def restore(
    file: Annotated[Path, typer.Argument(help="What `spola backup` wrote.")],
    replace: Annotated[
        bool, typer.Option("--replace", help="With no terminal: discard the present data of the backup's workspaces.")
    ] = False,
    yes: Annotated[
        bool, typer.Option("--yes", help="Do not ask, and also discard the workspaces that the backup lacks.")
    ] = False,
    config: ConfigFile = None,
    json: AsJson = False,
) -> None:
    """Load a backup, with the daemon stopped. It starts paused, and resends nothing."""
    loaded = settings(config)

    from spola.daemon.stores import open_stores
    from work import restore as backups_restore

    file = file.expanduser()
    with open_stores(loaded) as stores:
        lost = backups_restore.losses(stores.database, file)
        if lost and not yes:
            _require_consent(lost, replace)
        with progress("Restoring") as tell:
            names = [loss.workspace for loss in lost]
            restored = backups_restore.restore(stores.database, file, operator(), bool(lost), loaded.home, tell, names)
    unnamed = [item.workspace for item in restored.workspaces if item.workspace not in loaded.settings.workspaces]
    if json:
        output.as_json(
            asdict(restored) | {"paused": True, "not_in_settings": unnamed, "discarded": list(map(asdict, lost))}
        )
        return
    if lost:
        output.say(f"Discarded:{_listed(lost)}")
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


def _listed(lost: "list[Loss]") -> str:
    return "".join(
        f"\n  {loss.workspace}: whatever is newer than the backup, of {loss.rows:,} rows"
        if loss.in_backup
        else f"\n  {loss.workspace}: all of it, {loss.rows:,} rows, since the backup lacks it"
        for loss in lost
    )


def _require_consent(lost: "list[Loss]", replace: bool) -> None:
    warning = (
        f"the database already holds data, and this restore would destroy:{_listed(lost)}\n`spola backup` keeps a copy."
    )
    is_covered = all(loss.in_backup for loss in lost)
    if sys.stdin and sys.stdin.isatty():
        if not typer.confirm(f"Warning: {warning} Go on?", err=True):
            raise SpolaError("nothing was changed")
    elif not (replace and is_covered):
        raise SpolaError(f"{warning} Nothing was changed. To go on, add {'--replace' if is_covered else '--yes'}")
