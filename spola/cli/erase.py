"""`spola erase`."""

from typing import Annotated

import typer

from config.errors import UsageError
from spola.cli import output
from spola.cli.options import AsJson, ConfigFile, WorkspaceName, operator, transaction
from spola.progress import progress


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
    with transaction(config, workspace) as tx, progress("Erasing" if yes else "Looking"):
        from spola.control.people import identities
        from store import audit, erasure, retention_logs

        ids = list(dict.fromkeys(found for person in people for found in identities(tx, person)))
        each = [{kind: len(rows) for kind, rows in vars(erasure.belongings(tx, found)).items()} for found in ids]
        counts = {kind: sum(theirs[kind] for theirs in each) for kind in each[0]}
        what = "{triggers} Trigger(s), {workers} task(s) and {schedules} schedule(s)".format(**counts)
        if not yes:
            raise UsageError(f"this would erase {what} of {', '.join(ids)}, for good. To do it, add --yes")
        for found, theirs in zip(ids, each, strict=True):
            audit.record(tx, operator(), "erase", erasure.erase_person(tx, found), **theirs)
        in_use = retention_logs.cut(tx)
    if json:
        output.as_json({"people": ids, **counts, "logs_in_use": in_use})
        return
    output.say(f"Erased {what} of {', '.join(ids)}. Older backups, and what was posted or pushed, are unchanged.")
    if in_use:
        output.say(
            f"{in_use} session log(s) are in use. The daemon cuts each within a minute of its next step.", "yellow"
        )
