"""`spola console`"""

from pathlib import Path
from typing import Annotated

import typer

from spola.cli import output
from spola.cli.options import AsJson, AsMember, ConfigFile, WorkspaceName, operator, settings


def console(
    member: AsMember = None,
    check: Annotated[Path | None, typer.Option(help="Only check this experience.yaml.", show_default=False)] = None,
    config: ConfigFile = None,
    workspace: WorkspaceName = None,
    json: AsJson = False,
) -> None:
    """Print a one-time link that signs in to the console."""
    if check:
        _check(check, json)
        return
    loaded = settings(config)
    name = loaded.workspace_named(workspace) if member is not None or workspace else None

    from spola.control import sign_in
    from spola.daemon.stores import open_stores
    from store.coordination import heartbeats

    with open_stores(loaded) as stores:
        if name and member is not None:
            url = sign_in.link_for_member(stores.database, loaded, name, member, operator())
        else:
            url = sign_in.link_for_operator(stores.database, loaded, operator())
        with stores.database.unscoped() as tx:
            served = any(part.role == "edge" for part in heartbeats.alive(tx))
    if workspace:
        url += f"?next=/w/{name}/"
    if json:
        output.as_json({"url": url})
        return
    output.say(url)
    output.say(f"It works once, within {sign_in.LINK_MINUTES} minutes.", "dim")
    if not served:
        output.say("Spola is not running. Start it with `spola up`, then open the link.", "yellow")


def _check(file: Path, json: bool) -> None:
    from spola.web.console.experiences.reading import read

    experience = read(file)
    if json:
        output.as_json(experience.model_dump())
    else:
        output.say(f"{experience.name} is sound.")
