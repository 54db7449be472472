"""`spola erase`."""

from collections import Counter
from typing import TYPE_CHECKING, Annotated

import typer

from config.errors import SpolaError, UsageError
from spola.cli import output
from spola.cli.options import AsJson, ConfigFile, WorkspaceName, operator, settings
from spola.progress import progress

if TYPE_CHECKING:
    from config.load import Config
    from store.database import Database


def erase(
    people: Annotated[
        list[str],
        typer.Argument(metavar="PERSON...", help="A member, a Slack user id, a GitHub login or a mail address."),
    ],
    yes: Annotated[bool, typer.Option("--yes", help="Do it. Without this, only say what would go.")] = False,
    config: ConfigFile = None,
    workspace: WorkspaceName = None,
    json: AsJson = False,
) -> None:
    """Erase a person's messages, files, tasks and schedules from the store, for good."""
    loaded = settings(config)

    from spola.daemon.stores import open_stores
    from store.reports import audit
    from work.erasure import erasure

    with open_stores(loaded) as stores, progress("Erasing" if yes else "Looking"):
        found = _identities(loaded, stores.database, workspace, people)
        counts, in_use = Counter[str](), 0
        for name, theirs in found.items():
            with stores.database.tx(name) as tx:
                each = [{kind: len(rows) for kind, rows in vars(erasure.belongings(tx, one)).items()} for one in theirs]
                for one, counted in zip(theirs, each, strict=True):
                    counts.update(counted)
                    if yes:
                        audit.record(tx, operator(), "erase", erasure.erase_person(tx, one, loaded.home), **counted)
                in_use += erasure.cut_logs(tx) if yes else 0
    ids = list(dict.fromkeys(one for theirs in found.values() for one in theirs))
    what = "{triggers} Trigger(s), {workers} task(s) and {schedules} schedule(s)".format(**counts)
    what += f" of {', '.join(ids)} in {', '.join(found)}"
    if not yes:
        raise UsageError(f"this would erase {what}, for good. To do it, add --yes")
    if json:
        output.as_json({"people": ids, **counts, "logs_in_use": in_use})
        return
    output.say(f"Erased {what}. Older backups, and what was posted or pushed, are unchanged.")
    if in_use:
        output.say(
            f"{in_use} session log(s) are in use. The daemon cuts each within a minute of its next step.", "yellow"
        )


def _identities(
    config: "Config", database: "Database", workspace: str | None, people: list[str]
) -> dict[str, list[str]]:
    """By workspace. Unless one is named, those that the settings do not name are searched too."""
    from spola.control.people import identities
    from store import workspaces

    unserved = [name for name in workspaces.stored(database) if name not in config.settings.workspaces]
    names = (
        [workspace]
        if workspace and workspace in unserved
        else [config.workspace_named(workspace), *([] if workspace else unserved)]
    )
    found: dict[str, list[str]] = {}
    for person in people:
        unknown = []
        for name in names:
            with database.tx(name) as tx:
                try:
                    found[name] = list(dict.fromkeys([*found.get(name, ()), *identities(tx, person)]))
                except UsageError:
                    raise
                except SpolaError as error:
                    unknown.append(error)
        if len(unknown) == len(names):
            raise unknown[0]
    return found
