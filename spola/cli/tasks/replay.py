"""`spola replay`"""

import threading
from collections import Counter
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from config.errors import SettingsError, SpolaError
from config.process import logs
from config.process.progress import progress
from config.tables.models import NO_MODEL
from kernel.models.caller import Payer
from spola.cli import output
from spola.cli.options import Cli, command
from spola.control.replays import policy_replay
from spola.control.replays.export import lines_of
from spola.wording import one_line
from work.budget import caller_for

Export = Annotated[Path | None, Argument(help="A chat's export, zip or folder. Without it, the stored Triggers.")]
Rules = Annotated[list[str] | None, Option(help="A draft rule, in place of those in the settings. Repeatable.")]


@command
def replay(
    cli: Cli,
    export: Export = None,
    no_model: Annotated[bool, Option("--no-model", help="Only the code policy, which costs nothing.")] = False,
    rule: Rules = None,
    bot: Annotated[str | None, Option(help="Spola's user id in the export, if it is not named spola.")] = None,
    limit: Annotated[int, Option(min=1, max=10**6, help="How many stored Triggers.")] = 1000,
) -> None:
    """Show what a policy would have done, and what it would cost. Nothing is sent."""
    config, draft = cli.config, policy_replay.as_draft(cli.settings, rule or ())
    if not no_model and config.policy_model is None:
        raise SettingsError(f"{NO_MODEL}; or pass --no-model")
    logs.configure(config.redactor)
    if export:
        with progress("Reading the export") as tell:
            lines, problems = lines_of(export, draft, bot, tell)
    else:
        lines, problems = cli.read(policy_replay.of_store, draft, limit), []
    cost, failure = policy_replay.estimate(lines, draft, config), None
    if config.policy_model and not no_model:
        caller, payer = caller_for(config.policy_model, config.settings.budget), Payer(cli.database, cli.workspace)
        try:
            with progress("Judging") as tell:
                policy_replay.ask_the_model(lines, draft, caller, payer, threading.Event(), tell)
        except SpolaError as error:  # The verdicts that were paid for are printed all the same.
            failure = error
    rows = [
        {
            "ts": line.ts,
            "channel": line.event.data.channel_name or None,
            "text": config.redactor(line.event.text),
            "verdict": line.verdict,
        }
        | {"reason": line.reason, "context": [other.ts for other in line.context], "before": line.before}
        for line in lines
    ]
    columns = "ts channel text verdict reason" + ("" if export else " before")
    cli.show_list(rows, columns, "There are no messages.", text=lambda row: one_line(row["text"], 60))
    for problem in problems:
        output.note(f"skipped: {problem}")
    counts = ", ".join(f"{count} {verdict}" for verdict, count in Counter(line.verdict for line in lines).most_common())
    print_summary = output.note if cli.json else output.say
    print_summary(f"{counts or 'Nothing'}. Live, the model policy would cost {cost}.")
    if failure:
        raise failure
