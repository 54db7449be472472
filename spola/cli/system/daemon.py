"""Commands about the daemon as a whole."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

from config.errors import SpolaError, UsageError
from config.progress import progress
from spola.cli import output
from spola.cli.options import Cli, ConfigFile, GlobalCli
from spola.cli.system.status import restart_note

_RELOAD_SECONDS = 180

Scripted = Annotated[bool, Option("--scripted", help="Use the scripted model even if a key is set.")]


class Role(StrEnum):
    edge = "edge"
    router = "router"
    worker = "worker"
    watchdog = "watchdog"


def up(
    role: Annotated[list[Role] | None, Option(help="Run only this part. Repeatable.", case_sensitive=False)] = None,
    while_alive: Annotated[int | None, Option(hidden=True)] = None,
    config: ConfigFile = None,
) -> None:
    """Run Spola in the foreground, until Ctrl-C or SIGTERM. SIGHUP reloads the settings."""
    from config.load import load
    from spola.daemon.up import up as run

    run(lambda: load(config), list(dict.fromkeys(item.value for item in role or Role)), while_alive)


def reload(cli: GlobalCli) -> None:
    """Make the running daemon take its changed settings. No work is dropped, and wrong settings change nothing."""
    from config import paths
    from spola.daemon import control_socket

    home = paths.data_folder()
    with progress("Reloading the settings"):
        for daemon in control_socket.ask(home, "status", _RELOAD_SECONDS):
            if cli.config_file and daemon.file != str(cli.config_file.expanduser().resolve()):
                raise UsageError(f"Spola runs on {daemon.file or 'no settings file'}; only a restart changes the file")
        daemons = control_socket.ask(home, "reload", _RELOAD_SECONDS)
    if not daemons:
        raise SpolaError(f"Spola is not running for {home}; `spola up` reads the settings as it starts")
    refusals = list(dict.fromkeys(daemon.refused for daemon in daemons if daemon.refused))
    keys = list(dict.fromkeys(key for daemon in daemons for key in daemon.needs_restart))
    warnings = list(dict.fromkeys(warning for daemon in daemons for warning in daemon.warnings))
    if cli.json:
        refused = "\n".join(refusals) or None
        output.as_json({"reloaded": not refusals, "refused": refused, "needs_restart": keys, "warnings": warnings})
    if refusals:
        kind = UsageError if any(daemon.wrong_settings for daemon in daemons) else SpolaError
        roles = ", ".join(role for daemon in daemons if daemon.refused for role in daemon.roles)
        whose = "" if all(daemon.refused for daemon in daemons) else f" for the {roles}"
        raise kind(f"the reload was refused, and the running settings stay{whose}: " + "\n".join(refusals))
    cli.say(f"Reloaded {daemons[0].file or 'the settings'}.")
    for line in filter(None, [*warnings, restart_note(keys)]):
        cli.say(line, "yellow")


def demo(scripted: Scripted = False) -> None:
    """Watch Spola fix a real bug. Needs no account and no input."""
    from spola.demo.story import run

    run(scripted)


def download(prefix: Path, packages: list[str]) -> None:
    from config import programs

    programs.download(packages, prefix)


def pause(cli: Cli) -> None:
    """Halt all work and all posts, and keep what arrives. It lasts across restarts."""
    _set_paused(cli, True)


def resume(cli: Cli) -> None:
    """Go on after a pause."""
    _set_paused(cli, False)


def _set_paused(cli: Cli, paused: bool) -> None:
    from spola.control.tasks import steering

    names = [cli.workspace] if cli.workspace_name else list(cli.config.settings.workspaces)
    affected = []
    for name in names:
        with cli.database.tx(name) as tx:
            affected += steering.set_paused(tx, cli.person, paused)
    data = {"paused": paused, "workspaces": names, "workers": [worker.id for worker in affected]}
    cli.show(data, f"{'Paused' if paused else 'Resumed'}: {', '.join(names)}")
    for worker in affected:
        cli.say(f"  {worker.id}  {worker.title}")
