"""The `spola` command."""

import io
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from config.errors import SpolaError, UsageError
from spola.cli import init, members
from spola.cli.knowledge import agents, initiatives, memory, prompts
from spola.cli.options import ConfigFile, with_common_options
from spola.cli.system import access, backups, daemon, reports, status
from spola.cli.tasks import cards, replay, schedules, spaces, triggers, workers

app = typer.Typer(
    no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None,
    context_settings={"max_content_width": 120},
)  # fmt: skip


@app.callback(invoke_without_command=True)
def main(
    config: ConfigFile = None, version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False
) -> None:
    """An always-on agent for software teams. `spola demo` shows it at work, and `spola init` sets it up."""
    if config:
        os.environ["SPOLA_CONFIG"] = str(Path(config).expanduser().resolve())
    if version:
        from importlib.metadata import version as version_of

        print(f"spola {version_of('spola')}")
        raise typer.Exit


for command in (
    daemon.demo,
    init.init,
    status.doctor,
    daemon.up,
    daemon.reload,
    workers.ask,
    access.console,
    status.status,
    daemon.pause,
    daemon.resume,
    triggers.why,
    triggers.inspect,
    replay.replay,
    memory.briefing,
    reports.usage,
    reports.audit,
    backups.backup,
    backups.restore,
    backups.erase,
    access.mcp,
):
    app.command()(with_common_options(command))
app.command(hidden=True)(daemon.download)
app.add_typer(workers.app, name="workers")
app.add_typer(triggers.app, name="triggers")
app.add_typer(triggers.outbox_app, name="outbox")
app.add_typer(cards.app, name="cards")
app.add_typer(memory.app, name="memory")
app.add_typer(initiatives.app, name="initiatives")
app.add_typer(prompts.app, name="prompts")
app.add_typer(members.app, name="members")
app.add_typer(schedules.app, name="schedules")
app.add_typer(spaces.app, name="spaces")
app.add_typer(agents.app, name="agents")
app.add_typer(access.keys_app, name="keys")


def run() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        app(prog_name="spola")
    except SpolaError as error:
        print(f"spola: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError) else 1)
