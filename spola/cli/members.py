"""`spola members …`"""

from __future__ import annotations

from dataclasses import asdict
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from config.errors import UsageError
from spola.cli import output
from spola.cli.options import AsJson, ConfigFile, WorkspaceName, lists_by_default, operator, transaction

if TYPE_CHECKING:
    from store.access.members import Member
    from store.database import Tx

app = typer.Typer(
    help="Give people roles, and link who they are in Slack, on GitHub and by mail.", rich_markup_mode=None
)


class Role(StrEnum):
    owner = "owner"
    admin = "admin"
    member = "member"
    viewer = "viewer"


Named = Annotated[str, typer.Argument(metavar="MEMBER", help="A name, an id or a linked identity.")]
Slack = Annotated[list[str] | None, typer.Option(help="A Slack user id.", show_default=False)]
GitHub = Annotated[list[str] | None, typer.Option(help="A GitHub login.", show_default=False)]
Email = Annotated[list[str] | None, typer.Option(help="A mail address.", show_default=False)]


def _identities(**given: list[str] | None) -> list[str]:
    from store.access import members

    return [members.checked_identity(source, handle) for source, handles in given.items() for handle in handles or ()]


def _changed(tx: Tx, action: str, member: Member) -> Member:
    from store.access import members
    from store.reports import audit

    member = members.with_id(tx, member.id) or member
    audit.record(tx, operator(), f"member.{action}", member.id, role=member.role)
    return member


def _relink(tx: Tx, action: Literal["link", "unlink"], named: str, **given: list[str] | None) -> Member:
    from store.access import members

    member, change = members.get(tx, named), members.link if action == "link" else members.unlink
    if not (identities := _identities(**given)):
        raise UsageError("give --slack, --github or --email")
    for linked in identities:
        change(tx, member, linked)
    return _changed(tx, action, member)


def _tell(member: Member, json: bool) -> None:
    if json:
        output.as_json(member)
    else:
        output.fields(asdict(member) | {"identities": ", ".join(member.identities)})


@app.command("list")
def list_members(config: ConfigFile = None, workspace: WorkspaceName = None, json: AsJson = False) -> None:
    """List the members."""
    with transaction(config, workspace) as tx:
        from store.access import members

        found = members.every(tx)
    if json:
        output.as_json(found)
    else:
        rows = (asdict(member) | {"identities": ", ".join(member.identities)} for member in found)
        output.table(
            rows,
            ("id", "name", "role", "identities"),
            "No members yet: everyone has the role that Slack or GitHub implies.",
        )


lists_by_default(app, list_members)


@app.command()
def add(
    name: Annotated[str, typer.Argument(help="What to call them.")],
    role: Annotated[Role, typer.Option(help="What they may do.", case_sensitive=False)] = Role.member,
    slack: Slack = None, github: GitHub = None, email: Email = None,
    config: ConfigFile = None, workspace: WorkspaceName = None, json: AsJson = False,
) -> None:  # fmt: skip
    """Add a member."""
    with transaction(config, workspace) as tx:
        from store.access import members

        member = members.add(tx, name, role.value)
        for linked in _identities(slack=slack, github=github, email=email):
            members.link(tx, member, linked)
        member = _changed(tx, "add", member)
    _tell(member, json)


@app.command()
def link(
    named: Named, slack: Slack = None, github: GitHub = None, email: Email = None, config: ConfigFile = None,
    workspace: WorkspaceName = None, json: AsJson = False,
) -> None:  # fmt: skip
    """Say who a member is in Slack, on GitHub or by mail."""
    with transaction(config, workspace) as tx:
        member = _relink(tx, "link", named, slack=slack, github=github, email=email)
    _tell(member, json)


@app.command()
def unlink(
    named: Named, slack: Slack = None, github: GitHub = None, email: Email = None, config: ConfigFile = None,
    workspace: WorkspaceName = None, json: AsJson = False,
) -> None:  # fmt: skip
    """Take a link back."""
    with transaction(config, workspace) as tx:
        member = _relink(tx, "unlink", named, slack=slack, github=github, email=email)
    _tell(member, json)


@app.command("role")
def set_role(
    named: Named, role: Annotated[Role, typer.Argument(help="What they may do.", case_sensitive=False)],
    config: ConfigFile = None, workspace: WorkspaceName = None, json: AsJson = False,
) -> None:  # fmt: skip
    """Change a member's role."""
    with transaction(config, workspace) as tx:
        from store.access import members

        members.set_role(tx, member := members.get(tx, named), role.value)
        member = _changed(tx, "role", member)
    _tell(member, json)


@app.command()
def remove(named: Named, config: ConfigFile = None, workspace: WorkspaceName = None, json: AsJson = False) -> None:
    """Remove a member, with their keys and sign-ins. To keep someone from commanding Spola, make them a viewer instead."""
    with transaction(config, workspace) as tx:
        from store.access import members

        members.remove(tx, member := _changed(tx, "remove", members.get(tx, named)))
    if json:
        output.as_json(member)
    else:
        output.say(f"{member.name} is removed.")
