"""`spola audit` and `spola usage`."""

import json as json_text
from dataclasses import asdict
from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated, Any

import typer

from config.errors import UsageError
from spola.cli import output
from spola.cli.options import AsJson, ConfigFile, Limit, WorkspaceName, moment, transaction

Start = Annotated[str | None, typer.Option("--from", metavar="DATE", help="A date or a time; UTC unless it says.")]
End = Annotated[str | None, typer.Option("--to", metavar="DATE", help="Up to but not including.")]

_LONGEST_TABLE = 20


class Grouping(StrEnum):
    task = "task"
    person = "person"
    model = "model"
    role = "role"
    day = "day"


def _period(start: str | None, end: str | None) -> tuple[datetime | None, datetime | None]:
    first, last = moment(start, "--from"), moment(end, "--to")
    if first and last and last <= first:
        raise UsageError("--to must lie after --from; for one whole day, give the next day as --to")
    return first, last


def audit(
    start: Start = None, end: End = None,
    person: Annotated[str | None, typer.Option(help="An id or a name: what they did, and what was done for them.")] = None,
    limit: Limit = 1000,
    config: ConfigFile = None, workspace: WorkspaceName = None, json: AsJson = False,
) -> None:  # fmt: skip
    """Show who did what, and what Spola did in the world, oldest first."""
    first, last = _period(start, end)
    with transaction(config, workspace) as tx:
        from store.reports.audit import trail

        deeds = trail(tx, first, last, person and person.strip().removeprefix("@"), limit + 1)
    if len(deeds) > limit:
        typer.echo(f"These are the latest {limit:,}; --limit shows more.", err=True)
    if json:
        output.as_json(deeds[-limit:])
        return
    rows = (
        asdict(deed) | {
            "at": f"{deed.at.astimezone(UTC):%Y-%m-%d %H:%M:%S}Z",
            "person": deed.person_name or deed.person,
            "detail": " ".join(f"{key}={_compact(value)}" for key, value in deed.detail.items()),
        }
        for deed in deeds[-limit:]
    )  # fmt: skip
    output.table(rows, ("at", "actor", "action", "person", "target", "trigger", "detail"), "Nothing is on record.")


def _compact(value: object) -> str:
    return value if isinstance(value, str) else json_text.dumps(value, separators=(",", ":"), ensure_ascii=False)


def usage(
    by: Annotated[Grouping | None, typer.Option(help="Only this list, in full.", case_sensitive=False)] = None,
    start: Start = None, end: End = None,
    config: ConfigFile = None, workspace: WorkspaceName = None, json: AsJson = False,
) -> None:  # fmt: skip
    """Show what model calls cost, by task, person and model. With no dates, this month."""
    first, last = _period(start, end)
    this_month = datetime.now(UTC).replace(day=1, hour=0, minute=0, second=0, microsecond=0)
    first = first or (datetime.fromtimestamp(0, UTC) if last else this_month)
    with transaction(config, workspace) as tx:
        from store.reports.usage import shares, total

        whole = asdict(total(tx, first, last))
        lists = {
            item.value: [_labelled(item.value, asdict(share)) for share in shares(tx, item.value, first, last)]
            for item in ([by] if by else [Grouping.task, Grouping.person, Grouping.model])
        }
    if json:
        summary = {"from": first, "to": last, "total": _labelled(None, whole)}
        output.as_json(lists[by.value] if by else summary | {f"by_{name}": rows for name, rows in lists.items()})
        return
    until = f" to {last:%Y-%m-%d}" if last else ""
    output.say(f"From {first:%Y-%m-%d}{until}: {whole['calls']:,} model calls, {_cost(whole)}", "bold")
    for name, rows in lists.items() if whole["calls"] else ():
        _print_list(name, rows, len(rows) if by else _LONGEST_TABLE)


def _labelled(grouping: str | None, share: dict[str, Any]) -> dict[str, Any]:
    numbers = {key: value for key, value in share.items() if key not in ("key", "name")}
    name = {"name": share["name"]} if grouping in ("task", "person") else {}
    return ({grouping: share["key"]} if grouping else {}) | name | numbers


def _print_list(grouping: str, rows: list[dict[str, Any]], most: int) -> None:
    cells = (
        row | {
            grouping: row[grouping] or f"(no one {grouping})", "in": f"{row['input_tokens']:,}",
            "cached": f"{row['cached_tokens']:,}", "out": f"{row['output_tokens']:,}", "cost": _cost(row),
        }
        for row in rows[:most]
    )  # fmt: skip
    output.say()
    output.table(cells, (grouping, *({"name"} & rows[0].keys()), "calls", "in", "cached", "out", "cost"), "")
    if len(rows) > most:
        output.say(f"{len(rows) - most} more: spola usage --by {grouping}", "dim")


def _cost(row: dict[str, Any]) -> str:
    unpriced = f" and {row['unpriced_tokens']:,} tokens of unknown price" if row["unpriced_tokens"] else ""
    return f"${row['cost']:.4f}{unpriced}"
