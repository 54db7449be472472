"""`spola schedules …`"""

from __future__ import annotations

from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from config.errors import UsageError
from spola.cli import output, shapes
from spola.cli.options import AsJson, ConfigFile, Limit, WorkspaceName, opened, person, settings, transaction

if TYPE_CHECKING:
    from config.load import Config
    from kernel.caller import Payer
    from store.intake.patterns import Pattern
    from store.intake.schedules import Schedule, State

app = typer.Typer(rich_markup_mode=None)

ScheduleId = Annotated[str, typer.Argument(metavar="ID", help="A schedule's id.")]
Ended = Annotated[bool, typer.Option("--all", help="Also those that are done or removed.")]


@app.callback(invoke_without_command=True)
def main(
    context: typer.Context, ended: Ended = False, config: ConfigFile = None, workspace: WorkspaceName = None,
    json: AsJson = False,
) -> None:  # fmt: skip
    """Tasks and reminders that run later, again and again, or on an event. By itself, lists them."""
    if context.invoked_subcommand is None:
        list_schedules(ended, config, workspace, json)
    elif ended or config or workspace or json:
        raise UsageError(f"put the options after `{context.invoked_subcommand}`")


@app.command("list")
def list_schedules(
    ended: Ended = False, config: ConfigFile = None, workspace: WorkspaceName = None, json: AsJson = False
) -> None:
    """List schedules, oldest first."""
    with transaction(config, workspace) as tx:
        from spola.control.schedules import listed, summary

        found = listed(tx, person(), ended)
    if json:
        output.as_json([summary(item) for item in found])
        return
    rows = [summary(item) | {"next": next(iter(_next_runs(item)), None)} for item in found]
    output.table(rows, ("id", "state", "action", "when", "next", "text"), "No schedules yet.")


@app.command()
def show(
    schedule_id: ScheduleId, limit: Limit = 20,
    config: ConfigFile = None, workspace: WorkspaceName = None, json: AsJson = False,
) -> None:  # fmt: skip
    """Show a schedule, its next runs, and which of its latest slots ran or were skipped."""
    with transaction(config, workspace) as tx:
        from spola.control.schedules import find, summary
        from store.intake import schedules

        schedule = find(tx, person(), schedule_id)
        slots = schedules.slots(tx, schedule.id, limit)
    if json:
        output.as_json(summary(schedule) | {"slots": [shapes.slot(slot) for slot in slots]})
        return
    _print(schedule, json)
    output.say()
    rows = [shapes.slot(slot) | {"at": schedule.pattern.show(slot.at)} for slot in slots]
    output.table(rows, ("at", "outcome", "trigger", "note"), "No slot has come yet.")


@app.command()
def add(
    when: Annotated[
        str, typer.Argument(help='"0 9 * * 1-5", "every 30m", "in 2h", "on github.merged", or plain words.')
    ],
    text: Annotated[str, typer.Argument(help="The task, or the reminder.")],
    remind: Annotated[bool, typer.Option("--remind", help="Only post the text.")] = False,
    repo: Annotated[str | None, typer.Option(help="A local path, or a name from the settings.")] = None,
    agent: Annotated[str | None, typer.Option(help="The agent that does the task.")] = None,
    read_only: Annotated[bool, typer.Option("--read-only", help="Its Workers may not publish.")] = False,
    channel: Annotated[str | None, typer.Option(help="A Slack channel's id. Default: the home channel.")] = None,
    time_zone: Annotated[str | None, typer.Option(help="An IANA name. Default: this terminal's.")] = None,
    config: ConfigFile = None,
    workspace: WorkspaceName = None,
    json: AsJson = False,
) -> None:
    """Add a schedule, and show its next runs."""
    loaded = settings(config)
    name = loaded.workspace_named(workspace)
    team = loaded.settings.workspaces[name]

    from kernel.caller import Payer
    from spola.control import schedules
    from spola.daemon.stores import open_stores
    from store.intake import patterns

    zone = patterns.zone_named(time_zone or _terminal_zone() or team.time_zone)
    with open_stores(loaded) as stores:
        now = datetime.now(UTC)
        pattern = _pattern(when, zone, now, loaded, Payer(stores.database, name))
        with stores.database.tx(name) as tx:
            schedule = schedules.add(
                tx, loaded, person(), "cli", pattern, text, now, remind=remind, repo=repo, agent=agent, channel=channel,
                read_only=read_only,
            )  # fmt: skip
    _print(schedule, json)
    if not json and schedule.place.source == "nowhere":
        output.say("With no --channel and no slack.home_channel, what it says is only recorded.", "yellow")


def _terminal_zone() -> str | None:
    import tzlocal

    try:
        return tzlocal.get_localzone_name()
    except (LookupError, ValueError, OSError):
        raise UsageError("this terminal's time zone has no IANA name; give one with --time-zone") from None


def _pattern(when: str, zone: str, now: datetime, config: Config, payer: Payer) -> Pattern:
    from spola.control.schedules_language import read
    from work.budget import caller_for

    choice = config.model("router")
    return read(when, zone, now, lambda: caller_for(choice, config.settings.budget) if choice else None, payer)


@app.command()
def edit(
    schedule_id: ScheduleId,
    when: Annotated[str | None, typer.Option(help="A new pattern, or plain words.", show_default=False)] = None,
    text: Annotated[str | None, typer.Option(help="A new task or reminder.", show_default=False)] = None,
    time_zone: Annotated[str | None, typer.Option(help="The zone of --when. Default: the schedule's.")] = None,
    config: ConfigFile = None,
    workspace: WorkspaceName = None,
    json: AsJson = False,
) -> None:
    """Change when a schedule runs, or its text."""
    if when is None and (text is None or time_zone):
        raise UsageError("--time-zone needs --when" if time_zone else "give --when, --text or both")
    with opened(config, workspace) as (loaded, database, name):
        from kernel.caller import Payer
        from spola.control import schedules

        with database.tx(name) as tx:
            zone = time_zone or schedules.find(tx, person(), schedule_id).pattern.zone
        now = datetime.now(UTC)
        pattern = None if when is None else _pattern(when, zone, now, loaded, Payer(database, name))
        with database.tx(name) as tx:
            schedule = schedules.edit(tx, person(), "cli", schedule_id, pattern, text, now)
    _print(schedule, json)


@app.command()
def pause(
    schedule_id: ScheduleId, config: ConfigFile = None, workspace: WorkspaceName = None, json: AsJson = False
) -> None:
    """Skip a schedule's slots until it is resumed. A one-off waits."""
    _set_state(schedule_id, "paused", config, workspace, json)


@app.command()
def resume(
    schedule_id: ScheduleId, config: ConfigFile = None, workspace: WorkspaceName = None, json: AsJson = False
) -> None:
    """Let a paused schedule run again."""
    _set_state(schedule_id, "active", config, workspace, json)


@app.command()
def remove(
    schedule_id: ScheduleId, config: ConfigFile = None, workspace: WorkspaceName = None, json: AsJson = False
) -> None:
    """End a schedule for good. Its record stays."""
    _set_state(schedule_id, "removed", config, workspace, json)


@app.command()
def run(
    schedule_id: ScheduleId, config: ConfigFile = None, workspace: WorkspaceName = None, json: AsJson = False
) -> None:
    """Run a schedule once now, besides its own slots."""
    with transaction(config, workspace) as tx:
        from spola.control import schedules

        trigger_id = schedules.run(tx, person(), schedule_id, datetime.now(UTC))
    if json:
        output.as_json({"trigger": trigger_id})
    else:
        output.say(f"Recorded {trigger_id} for the daemon to take up.")


def _set_state(schedule_id: str, state: State, config: Path | None, workspace: str | None, json: bool) -> None:
    with transaction(config, workspace) as tx:
        from spola.control import schedules

        schedule = schedules.set_state(tx, person(), schedule_id, state)
    if json:
        output.as_json(schedules.summary(schedule))
    else:
        output.say(f"{schedule.id} is {schedule.state}.")


def _next_runs(schedule: Schedule) -> list[str]:
    return [schedule.pattern.show(at) for at in schedule.upcoming() if schedule.state == "active"]


def _print(schedule: Schedule, json: bool) -> None:
    from spola.control.schedules import summary

    if json:
        output.as_json(summary(schedule))
    else:
        output.fields(summary(schedule) | {"next_runs": "\n".join(_next_runs(schedule))})
