"""`spola members …`"""

from dataclasses import asdict
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from config.errors import UsageError
from ports import vendors
from spola.cli.options import Cli, Group, with_vendor_options
from spola.control.operator import operator

if TYPE_CHECKING:
    from store.access.members import Member
    from store.database import Tx

app = Group()


class Role(StrEnum):
    owner = "owner"
    admin = "admin"
    member = "member"
    viewer = "viewer"


Named = Annotated[str, Argument(metavar="MEMBER", help="A name, an id or a linked identity.")]
NewRole = Annotated[Role, Argument(help="What they may do.", case_sensitive=False)]
_LINKS = {
    vendor.name: Annotated[list[str] | None, Option(help=f"{vendor.user_example[0].upper()}{vendor.user_example[1:]}.")]
    for vendor in vendors.every()
    if vendor.user_pattern
}


def _identities(**given: list[str] | None) -> list[str]:
    from store.access import members

    return [members.checked_identity(source, handle) for source, handles in given.items() for handle in handles or ()]


def _changed(tx: "Tx", action: str, member: "Member") -> "Member":
    from store.access import members
    from store.reports import audit

    member = members.with_id(tx, member.id) or member
    audit.record(tx, operator(), f"member.{action}", member.id, role=member.role)
    return member


def _relink(cli: Cli, action: Literal["link", "unlink"], named: str, **given: list[str] | None) -> None:
    from store.access import members

    with cli.tx() as tx:
        member, change = members.get(tx, named), members.link if action == "link" else members.unlink
        if not (identities := _identities(**given)):
            raise UsageError(f"give one of {', '.join(f'--{name}' for name in _LINKS)}")
        for linked in identities:
            change(tx, member, linked)
        member = _changed(tx, action, member)
    cli.show(member, asdict(member))


@app.add_list
def list_members(cli: Cli) -> None:
    """List the members."""
    from store.access import members

    empty = "No members yet: everyone has the role that their chat or forge implies."
    cli.show_list(cli.read(members.every), "id name role identities", empty)


@app.add()
@with_vendor_options(_LINKS)
def add(
    cli: Cli, name: Annotated[str, Argument(help="What to call them.")],
    role: Annotated[Role, Option(help="What they may do.", case_sensitive=False)] = Role.member,
    **given: list[str] | None,
) -> None:  # fmt: skip
    """Add a member."""
    from store.access import members

    with cli.tx() as tx:
        member = members.add(tx, name, role.value)
        for linked in _identities(**given):
            members.link(tx, member, linked)
        member = _changed(tx, "add", member)
    cli.show(member, asdict(member))


@app.add()
@with_vendor_options(_LINKS)
def link(cli: Cli, named: Named, **given: list[str] | None) -> None:
    """Say who a member is in a chat, on a forge or by mail."""
    _relink(cli, "link", named, **given)


@app.add()
@with_vendor_options(_LINKS)
def unlink(cli: Cli, named: Named, **given: list[str] | None) -> None:
    """Take a link back."""
    _relink(cli, "unlink", named, **given)


@app.add("role")
def set_role(cli: Cli, named: Named, role: NewRole) -> None:
    """Change a member's role."""
    from store.access import members

    with cli.tx() as tx:
        members.set_role(tx, member := members.get(tx, named), role.value)
        member = _changed(tx, "role", member)
    cli.show(member, asdict(member))


@app.add()
def remove(cli: Cli, named: Named) -> None:
    """Remove a member, with their keys and sign-ins. To keep someone from commanding Spola, make them a viewer instead."""
    from store.access import members

    with cli.tx() as tx:
        members.remove(tx, member := _changed(tx, "remove", members.get(tx, named)))
    cli.show(member, f"{member.name} is removed.")
