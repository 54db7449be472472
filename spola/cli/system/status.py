"""`spola status`."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from config.errors import SpolaError
from spola.cli import output
from spola.cli.options import AsJson, ConfigFile, WorkspaceName, opened

if TYPE_CHECKING:
    from spola.daemon.control_socket import DaemonStatus


def status(config: ConfigFile = None, workspace: WorkspaceName = None, json: AsJson = False) -> None:
    """Show the health of each part, what is waiting, and the spend."""
    from config import paths
    from spola.daemon import control_socket

    try:
        daemons = control_socket.ask(paths.data_folder(), "status", timeout=5)
    except SpolaError:  # It is starting, or frozen. The store says which processes run.
        daemons = []
    keys = list(dict.fromkeys(key for daemon in daemons for key in daemon.needs_restart))
    refused = next((daemon.refused for daemon in daemons if daemon.refused), None)
    # The file may not even be readable then, so the daemon says where its store is.
    apart = refused or "store.database_url" in keys
    found, budget, missing = _status_by_daemon(daemons[0], workspace) if apart else _status_by_file(config, workspace)
    found |= {"reload_refused": refused, "needs_restart": keys}
    if json:
        output.as_json(found)
    else:
        _print_status(found, missing, *budget)


def _status_by_file(file: Path | None, workspace: str | None) -> tuple[dict[str, Any], list[float], str]:
    """Returns the status, the budgets, and what the settings lack for a start."""
    from config.models import NO_MODEL
    from memory.embeddings.last_failure import LastFailure

    with opened(file, workspace) as (loaded, database, name), database.tx(name) as tx:
        from spola.control import health

        found = health.status(tx)
    if failure := LastFailure(loaded).read():
        found["warnings"].append(f"{name}: {failure}")
    missing = "" if found["running"] or (loaded.router_model and loaded.worker_model) else NO_MODEL
    if missing:
        found["problems"].append(missing)
    return found, [loaded.settings.budget.day, loaded.settings.budget.month], missing


def _status_by_daemon(daemon: "DaemonStatus", workspace: str | None) -> tuple[dict[str, Any], list[float], str]:
    from config.load import choose_workspace
    from config.redact import Redactor
    from spola.control import health
    from store.database import Database

    name = choose_workspace(daemon.workspaces, workspace)
    with closing(Database(daemon.database_url, Redactor())) as database, database.tx(name) as tx:
        return health.status(tx), daemon.budget, ""


def _print_status(found: dict[str, Any], missing: str, day: float, month: float) -> None:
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
        "missing": missing,
        "reload": found["reload_refused"] and f"refused, so the earlier settings still run: {found['reload_refused']}",
        "settings": restart_note(found["needs_restart"]) if found["needs_restart"] else "",
        "warnings": "\n".join(found["warnings"]),
        "alarms": "\n".join(found["alarms"]),
        "remedies": "\n".join(f"{item['worker']} {item['action']}: {item['reason']}" for item in found["remedies"]),
        "triggers": f"{found['waiting_triggers']} waiting" + (f", the oldest for {oldest:.0f} s" if oldest is not None else ""),
        "queue": f"{found['queue_depth']} ready for a slot",
        "workers": ", ".join(f"{count} {state}" for state, count in found["workers"].items()) or "none in the last day",
        "outbox": f"{found['unsent']} unsent" + (f" ({found['unsent_error']})" if found["unsent_error"] else ""),
        "undelivered": found["undelivered"] or "",
        "cards": f"{found['open_cards']} to decide",
        "spend": f"${spend['day']:.2f} of ${day:g} today{unpriced}; ${spend['month']:.2f} of ${month:g} this month",
    })  # fmt: skip


def restart_note(keys: list[str]) -> str:
    return f"Only a restart changes {', '.join(keys)}."
