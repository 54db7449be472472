"""`spola ask`"""

from __future__ import annotations

import signal
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from config.errors import SettingsError
from spola.cli import output, shapes
from spola.cli.options import AsJson, AsMember, ConfigFile, WorkspaceName, acting, settings

if TYPE_CHECKING:
    from spola.control.tasks.asking import ThreadStatus


def ask(
    text: Annotated[str, typer.Argument(help="What you want.")],
    repo: Annotated[str | None, typer.Option(help="A space, or a local path.", show_default=False)] = None,
    member: AsMember = None,
    config: ConfigFile = None,
    workspace: WorkspaceName = None,
    json: AsJson = False,
) -> None:
    """Make a request, and follow it to its outcome. Starts the daemon for that time if none is running."""
    loaded = settings(config)
    name = loaded.workspace_named(workspace)

    from config.models import NO_MODEL
    from spola.cli.tasks.following import Follower
    from spola.control.tasks import asking
    from spola.daemon.stores import open_stores
    from spola.daemon.temporary import TemporaryDaemon
    from store.coordination import heartbeats

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with open_stores(loaded) as stores, TemporaryDaemon(loaded, stores.database) as daemon:
        with stores.database.tx(name) as tx:
            person = acting(tx, member)
            repo = asking.repo_for(tx, loaded, person, repo) if repo else None
            if not (loaded.router_model and loaded.worker_model) and not heartbeats.alive(tx):
                raise SettingsError(NO_MODEL)
            thread_id = asking.ask(tx, "cli", person, text, repo).thread_id
        follower = Follower(stores.database, name, daemon, quiet=json)
        try:
            (found,) = follower.follow([thread_id])
            while not json and _wants_an_answer(found) and (answer := input("you (Enter to leave): ").strip()):
                with stores.database.tx(name) as tx:
                    asking.ask(tx, "cli", person, answer, repo, thread_id, addressed=False)
                (found,) = follower.follow([thread_id])
        except (KeyboardInterrupt, EOFError):
            when = "the next time Spola runs" if daemon.is_ours else "in the daemon"
            print(
                f"\nNo longer following. The request goes on {when}; `spola workers stop ID` ends it.", file=sys.stderr
            )
            raise typer.Exit(130) from None
        daemon.digest(name, thread_id)
    _conclude(found, json)


def _wants_an_answer(found: ThreadStatus) -> bool:
    asked = bool(found.answers) and found.answers[-1].rstrip().endswith("?") and not found.workers
    return sys.stdin.isatty() and (asked or any(worker.state == "waiting" for worker in found.workers))


def _conclude(found: ThreadStatus, json: bool) -> None:
    if json:
        request, workers = found.requests[0], [shapes.worker(worker) for worker in found.workers]
        output.as_json(
            {"trigger": request.id, "thread": request.thread_id, "answers": found.answers, "workers": workers}
        )
    elif not found.answers:
        output.say(f"No answer: {found.requests[-1].reason}.")
    for worker in () if json else found.workers:
        if worker.held_by and not worker.ended:
            output.say(f"{worker.id} waits for a decision: spola cards approve {worker.held_by}")
        elif not worker.ended:
            output.say(f'{worker.id} is {worker.state}. To answer it: spola workers steer {worker.id} "…"')
    if any(item.state == "failed" for item in found.requests) or any(
        w.state in ("failed", "stopped") for w in found.workers
    ):
        raise typer.Exit(1)
