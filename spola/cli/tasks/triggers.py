"""`spola triggers …`, `spola why` and `spola inspect`."""

import sys
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated

import typer

from config.errors import UsageError
from spola.cli import output, shapes
from spola.cli.options import AsJson, ConfigFile, Limit, WorkspaceName, lists_by_default, moment, transaction

app = typer.Typer(help="See what arrived, and what became of it.", rich_markup_mode=None)


@app.command("list")
def list_triggers(
    limit: Limit = 50,
    config: ConfigFile = None,
    workspace: WorkspaceName = None,
    json: AsJson = False,
) -> None:
    """List the latest Triggers with their verdicts, newest first."""
    with transaction(config, workspace) as tx:
        from store.intake import triggers

        found = [
            replace(
                item, text="\n\n".join(filter(None, [item.text, *(part.text for part in triggers.parts(tx, item))]))
            )
            for item in triggers.latest(tx, limit)
        ]
    rows = [shapes.trigger(item) for item in found]
    if json:
        output.as_json(rows)
    else:
        short = (
            row | {"text": output.one_line(row["text"], 60), "verdict": row["verdict"] or "waiting"} for row in rows
        )
        output.table(short, ("id", "source", "text", "verdict", "reason"), "No Triggers yet.")


def why(
    what: Annotated[
        str,
        typer.Argument(
            metavar="ID_OR_LINK", help="A Trigger's, thread's or Worker's id, or a link to Slack or GitHub."
        ),
    ],
    config: ConfigFile = None,
    workspace: WorkspaceName = None,
    json: AsJson = False,
) -> None:
    """Explain what became of an event, also when the answer was silence."""
    with transaction(config, workspace) as tx:
        from spola.control.why import explain

        story = explain(tx, what)
    if json:
        output.as_json(story)
        return
    output.say(f"{story.id}, from {story.author}: {output.one_line(story.text)}", "bold")
    for number, step in enumerate(story.steps, 1):
        output.say(f"{number}. {step}")


def inspect(
    file: Annotated[Path, typer.Argument(help="The saved file.")],
    event: Annotated[
        str | None, typer.Option(help="GitHub's name for the event, where it cannot be told from the file.")
    ] = None,
    start: Annotated[
        str | None, typer.Option("--from", metavar="DATE", help="For a calendar. The default is now.")
    ] = None,
    end: Annotated[
        str | None, typer.Option("--to", metavar="DATE", help="Up to but not including; 30 days on by default.")
    ] = None,
    config: ConfigFile = None,
    workspace: WorkspaceName = None,
    json: AsJson = False,
) -> None:
    """Show the Triggers in a Slack or GitHub payload, an .eml, an .ics or a CI .log. Needs no daemon and no model."""
    from spola.control.inspection import events_in

    first = moment(start, "--from") or datetime.now(UTC)
    last = moment(end, "--to") or first + timedelta(days=30)
    if last == first:
        last += timedelta(days=1)
    if last < first:
        raise UsageError("--to lies before --from")
    found = events_in(
        file, event, (first, last), lambda problem: print(f"skipped: {output.plain(problem)}", file=sys.stderr)
    )
    rows = [shapes.event(item) for item in found]
    if json:
        output.as_json(rows)
        return
    for row in rows:
        output.fields(row | {"at": row["at"].isoformat()})
        output.say()
    if not rows:
        output.say("This yields no Trigger.")


lists_by_default(app, list_triggers)
