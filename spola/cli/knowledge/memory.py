"""`spola memory …` and `spola briefing`"""

from __future__ import annotations

import contextlib
import sys
import time
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from config.errors import SpolaError
from spola.cli import output
from spola.cli.options import (
    AsJson,
    AsMember,
    ConfigFile,
    Limit,
    WorkspaceName,
    acting,
    lists_by_default,
    opened,
    person,
    settings,
    transaction,
)
from spola.progress import progress

if TYPE_CHECKING:
    from spola.control.knowledge.memory import Row

# A search by words alone would miss facts, so a person at a terminal waits for the embeddings.
_EMBEDDING_SECONDS = 600

app = typer.Typer(help="Search and change what Spola knows.", rich_markup_mode=None)

FactId = Annotated[str, typer.Argument(metavar="ID", help="A fact's id.")]


def _print(rows: list[Row], json: bool, empty: str) -> None:
    if json:
        output.as_json(rows)
    else:
        shown = (asdict(row) | {"at": f"{row.at:%Y-%m-%d}"} for row in rows)
        output.table(shown, ("id", "workspace", "audience", "at", "source", "text"), empty)


@app.command()
def search(
    query: Annotated[str, typer.Argument(help="A question, or some words.")],
    limit: Annotated[int, typer.Option(min=1, max=1000, help="The most to show.")] = 10,
    all_workspaces: Annotated[bool, typer.Option("--all-workspaces", help="With --as, those that the member owns.")] = False,
    member: AsMember = None, config: ConfigFile = None, workspace: WorkspaceName = None, json: AsJson = False,
) -> None:  # fmt: skip
    """Find facts in force, by their words and their meaning."""
    first = next(iter(settings(config).settings.workspaces)) if all_workspaces else None
    with opened(config, workspace or first) as (loaded, database, name), progress("Searching") as tell:
        from memory.search import Search
        from spola.control.knowledge import memory

        engine, names = Search(loaded, database), list(loaded.settings.workspaces) if all_workspaces else [name]
        deadline = time.monotonic() + _EMBEDDING_SECONDS
        for each in names:
            with contextlib.suppress(SpolaError):  # The answer says so.
                while engine.catch_up(each) and time.monotonic() < deadline:
                    tell("waiting for the embedding model, which is downloaded at its first use")
        if all_workspaces and member is not None:
            home, found = memory.member_in(database, [name] if workspace else names, member)
            answer = memory.search_across(database, engine, names, home, found, query, limit)
        else:
            with database.tx(name) as tx:
                reader = acting(tx, member)
            answer = memory.search(database, engine, dict.fromkeys(names, reader), query, limit)
    _print(answer.rows, json, "Nothing matches.")
    for left, role in answer.left_out.items():
        print(f"Left out: {left}, where the role is {role} and not owner.", file=sys.stderr)
    if answer.shortfall:
        print(answer.shortfall, file=sys.stderr)


@app.command("list")
def list_facts(
    limit: Limit = 50,
    member: AsMember = None,
    config: ConfigFile = None,
    workspace: WorkspaceName = None,
    json: AsJson = False,
) -> None:
    """List facts in force, the newest first."""
    with transaction(config, workspace) as tx:
        from spola.control.knowledge import memory
        from store.knowledge import facts

        rows = [memory.row(tx.workspace, fact) for fact in facts.latest(tx, acting(tx, member).audiences, limit)]
    _print(rows, json, "Spola knows nothing yet. `spola memory add` teaches it.")


@app.command()
def add(
    text: Annotated[str, typer.Argument(help="One sentence that stands by itself.")],
    initiative: Annotated[str | None, typer.Option(help="The initiative that decided it.", show_default=False)] = None,
    supersedes: Annotated[str | None, typer.Option(help="The id of the fact that it corrects.", show_default=False)] = None,
    public: Annotated[bool, typer.Option("--public", help="Workers on public repositories may know it too.")] = False,
    config: ConfigFile = None, workspace: WorkspaceName = None, json: AsJson = False,
) -> None:  # fmt: skip
    """Tell Spola a fact, for the whole team."""
    with opened(config, workspace) as (loaded, database, name), database.tx(name) as tx:
        from memory.search import Search
        from spola.control.knowledge import memory

        seen_by = "public" if public else "team"
        fact = memory.remember(
            tx, Search(loaded, database), person(), text, "terminal", seen_by, initiative, supersedes
        )
        older = memory.history(tx, person(), fact)
    if json:
        output.as_json(memory.row(name, fact))
    else:
        output.say(f"Remembered as {fact.id}." + (f" It replaces {older[0].id}: {older[0].text}" if older else ""))


@app.command()
def show(fact_id: FactId, config: ConfigFile = None, workspace: WorkspaceName = None, json: AsJson = False) -> None:
    """Show a fact, and those that it replaced."""
    with transaction(config, workspace) as tx:
        from spola.control.knowledge import memory

        fact = memory.find(tx, person(), fact_id)
        older = memory.history(tx, person(), fact)
    shown = asdict(memory.row(tx.workspace, fact)) | {
        "state": fact.state,
        "superseded_by": fact.superseded_by,
        "confidence": fact.confidence,
    }
    if json:
        output.as_json(shown | {"history": [memory.row(tx.workspace, item) for item in older]})
    else:
        output.fields(
            shown
            | {
                "replaced": "\n".join(
                    f"{old.id} ({old.created_at:%Y-%m-%d}) {old.text or '(forgotten)'}" for old in older
                )
            }
        )


@app.command()
def forget(fact_id: FactId, config: ConfigFile = None, workspace: WorkspaceName = None, json: AsJson = False) -> None:
    """Remove a fact's words, for good."""
    with transaction(config, workspace) as tx:
        from spola.control.knowledge import memory

        fact = memory.forget(tx, person(), fact_id)
    if json:
        output.as_json(memory.row(tx.workspace, fact))
    else:
        output.say(f"{fact.id} is forgotten.")


def briefing(
    refresh: Annotated[bool, typer.Option("--refresh", help="Check the memory now, with the memory model.")] = False,
    config: ConfigFile = None, workspace: WorkspaceName = None, json: AsJson = False,
) -> None:  # fmt: skip
    """Show the findings about the memory, and where each initiative stands."""
    with opened(config, workspace) as (loaded, database, name):
        from spola.control.knowledge import briefing

        with progress("Checking the memory"):
            found = briefing.read(loaded, database, name, refresh)
    if json:
        output.as_json(found)
    else:
        output.say(found.text)


lists_by_default(app, list_facts)
