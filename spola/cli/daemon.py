"""Commands about the daemon as a whole."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from spola.cli import output
from spola.cli.options import AsJson, ConfigFile, WorkspaceName, person, settings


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
    """Run Spola in the foreground, until Ctrl-C or SIGTERM."""
    loaded = settings(config)

    from spola.daemon.up import up as run

    run(loaded, list(dict.fromkeys(item.value for item in role or Role)), while_alive)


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
    loaded = settings(config)
    name = loaded.workspace_named(workspace)

    from config.models import NO_MODEL
    from spola.control import health
    from spola.daemon.stores import open_stores

    with open_stores(loaded) as stores, stores.database.tx(name) as tx:
        found = health.status(tx)
    if not found["running"] and not (loaded.router_model and loaded.worker_model):
        found["problems"].append(NO_MODEL)
    if json:
        output.as_json(found)
    else:
        _print_status(found, loaded.settings.budget.day, loaded.settings.budget.month)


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
