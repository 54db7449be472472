"""`spola triggers …` and `spola inspect`."""

from pathlib import Path
from typing import Annotated

import typer

from spola.cli import output
from spola.cli.options import AsJson, ConfigFile, WorkspaceName, transaction

app = typer.Typer(no_args_is_help=True, help="See what arrived, and what became of it.", rich_markup_mode=None)

_EVENT = ("source", "kind", "author", "title", "text", "at", "automated")


@app.command("list")
def list_triggers(
    limit: Annotated[int, typer.Option(min=1, max=10**9, help="How many.")] = 50,
    config: ConfigFile = None,
    workspace: WorkspaceName = None,
    json: AsJson = False,
) -> None:
    """List the latest Triggers with their verdicts, newest first."""
    with transaction(config, workspace) as tx:
        from store import triggers

        found = triggers.latest(tx, limit)
    names = ("id", *_EVENT, "author_name", "thread_id", "state", "verdict", "reason")
    rows = [{name: getattr(item, name) for name in names} for item in found]
    if json:
        output.as_json(rows)
    else:
        short = (
            row | {"text": output.one_line(row["text"], 60), "verdict": row["verdict"] or "waiting"} for row in rows
        )
        output.table(short, ("id", "source", "text", "verdict", "reason"), "No Triggers yet.")


def inspect(file: Path, config: ConfigFile = None, json: AsJson = False) -> None:
    """Show the Triggers in a saved Slack payload. Needs no daemon and no model."""
    from spola.control.inspection import events_in

    rows = [{name: getattr(event, name) for name in _EVENT} for event in events_in(file)]
    if json:
        output.as_json(rows)
        return
    for row in rows:
        output.fields(row | {"at": row["at"].isoformat()})
    if not rows:
        output.say("This yields no Trigger.")
