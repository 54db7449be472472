"""Commands about the daemon as a whole."""

from contextlib import closing
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from config.errors import SpolaError, UsageError
from spola.cli import output
from spola.cli.options import AsJson, ConfigFile, WorkspaceName, opened, person, settings

if TYPE_CHECKING:
    from spola.daemon.hatch import Standing

_RELOAD_SECONDS = 180


class Role(StrEnum):
    edge = "edge"
    router = "router"
    worker = "worker"
    watchdog = "watchdog"


def up(
    role: Annotated[
        list[Role] | None, typer.Option(help="Run only this part. Repeatable.", case_sensitive=False)
    ] = None,
    while_alive: Annotated[int | None, typer.Option(hidden=True)] = None,
    config: ConfigFile = None,
) -> None:
    """Run Spola in the foreground, until Ctrl-C or SIGTERM. SIGHUP reloads the settings."""
    from spola.daemon.up import up as run

    run(lambda: settings(config), list(dict.fromkeys(item.value for item in role or Role)), while_alive)


def reload(json: AsJson = False) -> None:
    """Make the running daemon take its changed settings. No work is dropped, and wrong settings change nothing."""
    from config import paths
    from spola.daemon import hatch
    from spola.progress import progress

    with progress("Reloading the settings"):
        daemons = hatch.ask(home := paths.data_folder(), "reload", _RELOAD_SECONDS)
    if not daemons:
        raise SpolaError(f"Spola is not running for {home}; `spola up` reads the settings as it starts")
    refusals = list(dict.fromkeys(daemon.refused for daemon in daemons if daemon.refused))
    keys = list(dict.fromkeys(key for daemon in daemons for key in daemon.needs_restart))
    warnings = list(dict.fromkeys(warning for daemon in daemons for warning in daemon.warnings))
    if json:
        refused = "\n".join(refusals) or None
        output.as_json({"reloaded": not refusals, "refused": refused, "needs_restart": keys, "warnings": warnings})
    if refusals:
        kind = UsageError if any(daemon.wrong_settings for daemon in daemons) else SpolaError
        roles = ", ".join(role for daemon in daemons if daemon.refused for role in daemon.roles)
        whose = "" if all(daemon.refused for daemon in daemons) else f" for the {roles}"
        raise kind(f"the reload was refused, and the running settings stay{whose}: " + "\n".join(refusals))
    if not json:
        output.say(f"Reloaded {daemons[0].file or 'the settings'}.")
        for line in (*warnings, *([_restart_note(keys)] if keys else ())):
            output.say(line, "yellow")


def _restart_note(keys: list[str]) -> str:
    return f"Only a restart changes {', '.join(keys)}."


def demo(
    scripted: Annotated[bool, typer.Option("--scripted", help="Use the scripted model even if a key is set.")] = False,
) -> None:
    """Watch Spola fix a real bug. Needs no account and no input."""
    from spola.demo.story import run

    run(scripted)


def download(prefix: Path, packages: list[str]) -> None:
    from spola.daemon import programs

    programs.download(packages, prefix)


def status(config: ConfigFile = None, workspace: WorkspaceName = None, json: AsJson = False) -> None:
    """Show the health of each part, what is waiting, and the spend."""
    from config import paths
    from spola.daemon import hatch

    try:
        daemons = hatch.ask(paths.data_folder(), "standing", patience=5)
    except SpolaError:  # It is starting, or frozen. The store says which parts run.
        daemons = []
    keys = list(dict.fromkeys(key for daemon in daemons for key in daemon.needs_restart))
    refused = next((daemon.refused for daemon in daemons if daemon.refused), None)
    # The file may not even be readable then, so the daemon says where its store is.
    apart = refused or "store.database_url" in keys
    found, budget = _status_by_daemon(daemons[0], workspace) if apart else _status_by_file(config, workspace)
    found |= {"reload_refused": refused, "needs_restart": keys}
    if json:
        output.as_json(found)
    else:
        _print_status(found, *budget)


def _status_by_file(file: Path | None, workspace: str | None) -> tuple[dict[str, Any], list[float]]:
    from config.models import NO_MODEL

    with opened(file, workspace) as (loaded, database, name), database.tx(name) as tx:
        from spola.control import health

        found = health.status(tx)
    if not found["running"] and not (loaded.router_model and loaded.worker_model):
        found["problems"].append(NO_MODEL)
    return found, [loaded.settings.budget.day, loaded.settings.budget.month]


def _status_by_daemon(daemon: "Standing", workspace: str | None) -> tuple[dict[str, Any], list[float]]:
    from config.load import choose_workspace
    from config.redact import Redactor
    from spola.control import health
    from store.database import Database

    name = choose_workspace(daemon.workspaces, workspace)
    with closing(Database(daemon.database_url, Redactor())) as database, database.tx(name) as tx:
        return health.status(tx), daemon.budget


def _print_status(found: dict[str, Any], day: float, month: float) -> None:
    parts = {
        role: "; ".join(part["problem"] or "running" for part in parts) or "not running"
        for role, parts in found["parts"].items()
    }
    oldest, spend = found["oldest_waiting_seconds"], found["spend"]
    unpriced = (
        f", and {spend['unpriced_tokens_today']:,} tokens of unknown price" if spend["unpriced_tokens_today"] else ""
    )
    output.fields({
        "workspace": found["workspace"] + (" (paused; `spola resume` goes on)" if found["paused"] else ""),
        **(parts if found["running"] else {"daemon": "not running; `spola up` starts it"}),
        "missing": "" if found["running"] else "; ".join(p for p in found["problems"] if not p.endswith("not running")),
        "reload": found["reload_refused"] and f"refused, so the earlier settings still run: {found['reload_refused']}",
        "settings": _restart_note(found["needs_restart"]) if found["needs_restart"] else "",
        "warnings": "\n".join(found["warnings"]),
        "alarms": "\n".join(found["alarms"]),
        "remedies": "\n".join(f"{item['worker']} {item['action']}: {item['reason']}" for item in found["remedies"]),
        "triggers": f"{found['waiting_triggers']} waiting" + (f", the oldest for {oldest:.0f} s" if oldest is not None else ""),
        "queue": f"{found['queue_depth']} ready for a slot",
        "workers": ", ".join(f"{count} {state}" for state, count in found["workers"].items()) or "none yet",
        "outbox": f"{found['unsent']} unsent" + (f" ({found['unsent_error']})" if found["unsent_error"] else ""),
        "undelivered": found["undelivered"] or "",
        "cards": f"{found['open_cards']} to decide",
        "spend": f"${spend['day']:.2f} of ${day:g} today{unpriced}; ${spend['month']:.2f} of ${month:g} this month",
    })  # fmt: skip


def pause(config: ConfigFile = None, workspace: WorkspaceName = None, json: AsJson = False) -> None:
    """Halt all work and all posts, and keep what arrives. It lasts across restarts."""
    _set_paused(True, config, workspace, json)


def resume(config: ConfigFile = None, workspace: WorkspaceName = None, json: AsJson = False) -> None:
    """Go on after a pause."""
    _set_paused(False, config, workspace, json)


def _set_paused(paused: bool, config: Path | None, workspace: str | None, json: bool) -> None:
    loaded = settings(config)
    names = [loaded.workspace_named(workspace)] if workspace else list(loaded.settings.workspaces)

    from spola.control import steering
    from spola.daemon.stores import open_stores

    affected = []
    with open_stores(loaded) as stores:
        for name in names:
            with stores.database.tx(name) as tx:
                affected += steering.set_paused(tx, person(), paused)
    if json:
        output.as_json({"paused": paused, "workspaces": names, "workers": [worker.id for worker in affected]})
        return
    output.say(f"{'Paused' if paused else 'Resumed'}: {', '.join(names)}")
    for worker in affected:
        output.say(f"  {worker.id}  {worker.title}")
