"""`spola spaces …`"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from config.errors import UsageError
from spola.cli import output, shapes
from spola.cli.options import AsJson, AsMember, ConfigFile, Limit, WorkspaceName, acting, lists_by_default, opened

if TYPE_CHECKING:
    from store.reports.space_history import Change

app = typer.Typer(help="Create spaces, and read their history.", rich_markup_mode=None)


def _option(flag: str, words: str) -> Any:
    return typer.Option(flag, help=words, show_default=False)


Name = Annotated[str, typer.Argument(metavar="NAME", help="A space: its repository, or the last part of that.")]
Documents = Annotated[bool | None, _option("--documents/--code", "What it holds. By default, code.")]
Owner = Annotated[str | None, _option("--owner", "A member.")]
Contributors = Annotated[
    list[str] | None, _option("--contributor", "Who may ask for work there. Repeatable; by default `anyone`.")
]
Agents = Annotated[list[str] | None, _option("--agent", "An agent allowed there. Repeatable; by default `any`.")]
Reviewer = Annotated[str | None, _option("--reviewer", "The agent that reads each card first; by default `none`.")]
Rounds = Annotated[int | None, _option("--rounds", "The most reviews before a card goes to a person; by default 3.")]
Approvers = Annotated[list[str] | None, _option("--approver", "Who may approve. Repeatable; by default `anyone`.")]
Other = Annotated[
    bool | None, _option("--other-than-requester/--requester-may-approve", "Whether it takes a second person.")
]


def _terms(
    documents: bool | None, owner: str | None, contributors: list[str] | None, agents: list[str] | None,
    reviewer: str | None, rounds: int | None, approvers: list[str] | None, other: bool | None,
) -> dict[str, Any]:  # fmt: skip
    """Only what was given. `anyone`, `any` and `none` bring back the default."""

    def given(**values: object) -> dict[str, Any]:
        unset = (["anyone"], ["any"], "none")
        return {key: None if value in unset else value for key, value in values.items() if value not in (None, [])}

    holds = None if documents is None else "documents" if documents else "code"
    approval = given(reviewer=reviewer, rounds=rounds, approvers=approvers, other_than_requester=other)
    return given(holds=holds, owner=owner, contributors=contributors, agents=agents, approval=approval)


def _print(summary: dict[str, Any], json: bool) -> None:
    if json:
        output.as_json(summary)
        return
    automations = "\n".join(
        f"{number}. on {item['on']}, {item['agent'] or 'an agent'}: {output.one_line(item['task'])}"
        for number, item in enumerate(summary["automations"], 1)
    )
    flat = {
        key: ", ".join(value) if isinstance(value, list) else value
        for key, value in (summary | {"automations": automations}).items()
    }
    flags = {key: "yes" if value else None for key, value in summary.items() if isinstance(value, bool)}
    output.fields(flat | flags | {"rounds": summary["reviewer"] and summary["rounds"]})


@app.command()
def create(
    name: Annotated[str, typer.Argument(metavar="NAME|PATH|OWNER/NAME", help="Its repository.")],
    documents: Documents = None, owner: Owner = None,
    personal: Annotated[bool, _option("--personal", "Only its owner learns that it exists.")] = False,
    contributor: Contributors = None, agent: Agents = None, reviewer: Reviewer = None, rounds: Rounds = None,
    approver: Approvers = None, other: Other = None,
    member: AsMember = None, config: ConfigFile = None, workspace: WorkspaceName = None, json: AsJson = False,
) -> None:  # fmt: skip
    """Make a space: a new repository, one on this machine, or one on GitHub."""
    wanted = _terms(documents, owner, contributor, agent, reviewer, rounds, approver, other) | {"personal": personal}
    with opened(config, workspace) as (loaded, database, team), database.tx(team) as tx:
        from spola.control import space_changes, spaces

        summary = spaces.summary(tx, space_changes.create(tx, loaded, acting(tx, member), name, wanted))
    _print(summary, json)


@app.command("set")
def set_terms(
    name: Name, documents: Documents = None, owner: Owner = None, contributor: Contributors = None,
    agent: Agents = None, reviewer: Reviewer = None, rounds: Rounds = None, approver: Approvers = None,
    other: Other = None,
    member: AsMember = None, config: ConfigFile = None, workspace: WorkspaceName = None, json: AsJson = False,
) -> None:  # fmt: skip
    """Change a space's terms. A list that is given replaces the old one."""
    wanted = _terms(documents, owner, contributor, agent, reviewer, rounds, approver, other)
    with opened(config, workspace) as (loaded, database, team), database.tx(team) as tx:
        from spola.control import space_changes, spaces

        changed = space_changes.change(tx, loaded.settings.workspaces[team], acting(tx, member), name, wanted)
        summary = spaces.summary(tx, changed)
    _print(summary, json)


@app.command()
def automate(
    name: Name, task: Annotated[str | None, typer.Argument(help="What to do.", show_default=False)] = None,
    on: Annotated[str | None, _option("--on", "The event, such as system.card_merged.")] = None,
    agent: Annotated[str | None, _option("--agent", "The agent that does the task.")] = None,
    read_only: Annotated[bool, _option("--read-only", "It may publish nothing.")] = False,
    drop: Annotated[int | None, _option("--remove", "The number of one to remove, as `show` gives it.")] = None,
    member: AsMember = None, config: ConfigFile = None, workspace: WorkspaceName = None, json: AsJson = False,
) -> None:  # fmt: skip
    """Add an automation to a space (on this event, run that agent), or remove one."""
    if not (on and task if drop is None else not (on or task)):
        raise UsageError("give a task and --on EVENT, or else --remove NUMBER")
    with opened(config, workspace) as (loaded, database, team), database.tx(team) as tx:
        from spola.control import space_changes, spaces

        settings, person = loaded.settings.workspaces[team], acting(tx, member)
        items = [item.model_dump() for item in spaces.find(tx, settings, person, name).terms.automations]
        if drop is None:
            items.append({"on": on, "task": task, "agent": agent, "read_only": read_only})
        elif 0 < drop <= len(items):
            del items[drop - 1]
        else:
            raise UsageError(f"{name} has no automation {drop}; it has {len(items)}")
        summary = spaces.summary(tx, space_changes.change(tx, settings, person, name, {"automations": items}))
    _print(summary, json)


@app.command()
def remove(
    name: Name,
    member: AsMember = None, config: ConfigFile = None, workspace: WorkspaceName = None, json: AsJson = False,
) -> None:  # fmt: skip
    """Stop working in a space. Its repository stays."""
    with opened(config, workspace) as (loaded, database, team), database.tx(team) as tx:
        from spola.control import space_changes, spaces

        space = space_changes.remove(tx, loaded.settings.workspaces[team], acting(tx, member), name)
        summary = spaces.summary(tx, space)
    if json:
        output.as_json(summary)
    else:
        output.say(f"{space.name} is no longer a space. Its repository is still at {space.repo}.")


@app.command("list")
def list_spaces(
    config: ConfigFile = None, workspace: WorkspaceName = None, json: AsJson = False, member: AsMember = None
) -> None:
    """List spaces: those that the settings name, then those that were created."""
    with opened(config, workspace) as (loaded, database, team), database.tx(team) as tx:
        from spola.control import spaces

        found = spaces.visible(tx, loaded.settings.workspaces[team], acting(tx, member))
        rows = [spaces.summary(tx, space) for space in found]
    if json:
        output.as_json(rows)
    else:
        rows = [row | {"for": "its owner" if row["personal"] else "the team"} for row in rows]
        output.table(rows, ("name", "holds", "for", "owner", "repo"), "No spaces yet; `spola spaces create` makes one.")


@app.command()
def show(
    name: Name, path: Annotated[Path | None, typer.Argument(help="A document to print.", show_default=False)] = None,
    member: AsMember = None, config: ConfigFile = None, workspace: WorkspaceName = None, json: AsJson = False,
) -> None:  # fmt: skip
    """Show a space's terms, or one of its documents."""
    with opened(config, workspace) as (loaded, database, team), database.tx(team) as tx:
        from spola.control import spaces

        person = acting(tx, member)
        summary = spaces.summary(tx, spaces.find(tx, loaded.settings.workspaces[team], person, name))
        text = spaces.read(tx, loaded, person, name, str(path)) if path else None
    if text is None:
        _print(summary, json)
    elif json:
        output.as_json({"path": str(path), "text": text})
    else:
        output.say(text)


@app.command()
def history(
    name: Name, limit: Limit = 50,
    member: AsMember = None, config: ConfigFile = None, workspace: WorkspaceName = None, json: AsJson = False,
) -> None:  # fmt: skip
    """Show a space's commits and cards, the latest first: who proposed, reviewed and approved."""
    with opened(config, workspace) as (loaded, database, team), database.tx(team) as tx:
        from spola.control import spaces

        changes = spaces.history(tx, loaded, acting(tx, member), name, limit)
    if json:
        output.as_json([shapes.change(change) for change in changes])
        return
    for change in changes:
        _print_change(change)


def _print_change(change: Change) -> None:
    label = change.commit[:10] if change.commit else change.state
    output.say(f"{change.at:%Y-%m-%d %H:%M}  {label}  {output.one_line(change.title)}", "bold")
    people = {
        "requested": change.requested_by, "proposed": change.proposed_by, "reviewed": change.reviewed_by,
        "approved": change.approved_by, "committed": None if change.card else change.author,
    }  # fmt: skip
    output.say("  " + ", ".join(f"{what} by {who}" for what, who in people.items() if who))
    for step in change.steps:
        line = f"    {step.card_id}  {step.state:<10}  {step.actor}  {output.one_line(step.note, 120)}"
        output.say(line.rstrip(), "dim")


lists_by_default(app, list_spaces)
