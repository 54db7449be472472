"""`spola replay`"""

import sys
import threading
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from config.errors import SettingsError, SpolaError
from spola.cli import output
from spola.cli.options import AsJson, ConfigFile, WorkspaceName, settings
from spola.progress import progress


def replay(
    export: Annotated[
        Path | None, typer.Argument(help="A Slack export, zip or folder. Without it, the stored Triggers.")
    ] = None,
    no_model: Annotated[bool, typer.Option("--no-model", help="Only the code policy, which costs nothing.")] = False,
    rule: Annotated[
        list[str] | None, typer.Option(help="A draft rule, in place of those in the settings. Repeatable.")
    ] = None,
    bot: Annotated[str | None, typer.Option(help="Spola's user id in the export, if it is not named spola.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=10**6, help="How many stored Triggers.")] = 1000,
    config: ConfigFile = None,
    workspace: WorkspaceName = None,
    json: AsJson = False,
) -> None:
    """Show what a policy would have done, and what it would cost. Nothing is sent."""
    loaded = settings(config)
    name = loaded.workspace_named(workspace)

    from config import logs
    from config.models import NO_MODEL
    from kernel.caller import Payer
    from spola.control import replay_export
    from spola.control.replays import policy_replay as replaying
    from spola.daemon.stores import open_stores
    from work.budget import caller_for

    if not no_model and loaded.policy_model is None:
        raise SettingsError(f"{NO_MODEL}; or pass --no-model")
    logs.configure(loaded.redactor)
    draft = replaying.as_draft(loaded.settings.workspaces[name], rule or ())
    with progress("Reading the export") as tell:
        lines, problems = replay_export.lines_of(export, draft, bot, tell) if export else ([], [])
    failure = None
    with ExitStack() as stack:
        database = None if export and no_model else stack.enter_context(open_stores(loaded)).database
        if database and not export:
            with database.tx(name) as tx:
                lines = replaying.of_store(tx, draft, limit)
        cost = replaying.estimate(lines, draft, loaded)
        if database and loaded.policy_model and not no_model:
            caller, tell = (
                caller_for(loaded.policy_model, loaded.settings.budget),
                stack.enter_context(progress("Judging")),
            )
            try:
                replaying.ask_the_model(lines, draft, caller, Payer(database, name), threading.Event(), tell)
            except SpolaError as error:  # The verdicts that were paid for are printed all the same.
                failure = error
    rows = [
        {
            "ts": line.ts,
            "channel": line.event.detail.get("channel_name"),
            "text": loaded.redactor(line.event.text),
            "verdict": line.verdict,
        }
        | {"reason": line.reason, "context": [other.ts for other in line.context], "before": line.before}
        for line in lines
    ]
    if json:
        output.as_json(rows)
    else:
        shown = (row | {"text": output.one_line(row["text"], 60)} for row in rows)
        output.table(
            shown,
            ("ts", "channel", "text", "verdict", "reason", *(() if export else ("before",))),
            "There are no messages.",
        )
    counts = ", ".join(f"{count} {verdict}" for verdict, count in Counter(line.verdict for line in lines).most_common())
    price = "" if cost.dollars is None else f", about ${cost.dollars:.4f}"
    summary = f"{counts or 'Nothing'}. Live, the model policy would cost {cost.policy_calls} calls, about {cost.tokens:,} tokens{price}."
    for problem in problems:
        print(f"skipped: {output.plain(problem)}", file=sys.stderr)
    print(summary, file=sys.stderr if json else sys.stdout)
    if failure:
        raise failure
