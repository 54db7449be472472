"""`spola workers …`"""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Annotated

import typer

from spola.cli import output, shapes
from spola.cli.options import AsJson, ConfigFile, WorkspaceName, lists_by_default, opened, person, transaction

if TYPE_CHECKING:
    from store.tasks.entries import Line
    from store.tasks.workers import Worker

app = typer.Typer(help="See and steer Workers.", rich_markup_mode=None)

WorkerId = Annotated[str, typer.Argument(metavar="ID", help="A Worker's id.")]


@app.command("list")
def list_workers(config: ConfigFile = None, workspace: WorkspaceName = None, json: AsJson = False) -> None:
    """List Workers as a tree under the Router, ended ones too, oldest first."""
    with transaction(config, workspace) as tx:
        from store.tasks import workers
        from work.tasks import tree

        found = workers.every(tx)
    if json:
        output.as_json([shapes.worker(worker) for worker in found])
    else:
        outline, columns = tree.outline(found), ("id", "state", "title", "for", "result")
        rows = [
            {"id": twig + w.id, "state": w.state, "title": w.title, "for": "" if w.parent else w.requester_name,
             "result": w.pull_url or (w.pushed_sha and w.branch)}
            for twig, (_, w) in zip(_twigs([depth for depth, _ in outline]), outline, strict=True)
        ]  # fmt: skip
        output.table(rows and [dict.fromkeys(columns) | {"id": "Router"}, *rows], columns, "No Workers yet.")


def _twigs(depths: list[int]) -> list[str]:
    """The lines that join each row to its parent's. A cell loses its spaces, so a finished branch leaves a dot."""
    twigs: list[str] = []
    goes_on: set[int] = set()  # The depths at which a sibling is still to come.
    for depth in reversed(depths):
        trunk = "".join("│ " if level in goes_on else "· " for level in range(depth))
        twigs.append(trunk + ("├─ " if depth in goes_on else "└─ "))
        goes_on = {level for level in goes_on if level < depth} | {depth}
    return twigs[::-1]


@app.command()
def show(worker_id: WorkerId, config: ConfigFile = None, workspace: WorkspaceName = None, json: AsJson = False) -> None:
    """Show a Worker's task, branch, outcome and cost."""
    with opened(config, workspace) as (loaded, database, name), database.tx(name) as tx:
        from spola.control.tasks import steering
        from store import spend
        from store.tasks import workers

        worker = steering.find(tx, person(), worker_id)
        tree = workers.folder_of(loaded.home, name, worker.id) / "tree"
        usage = spend.of_session(tx, worker.id)
    data = shapes.worker(worker) | {"clone": str(tree) if tree.exists() else None, "usage": usage}
    if json:
        output.as_json(data)
        return
    cost = "an unknown price" if usage["cost"] is None else f"${usage['cost']:.4f}"
    shown = "id title state parent agent requester_name repo branch pull_url clone brief progress outcome"
    output.fields({field: data[field] for field in shown.split()} | {
        "may_publish": "yes" if worker.mandate.write else "no",
        "usage": f"{usage['calls']} calls, {usage['input_tokens']:,} tokens in, {usage['output_tokens']:,} out, at {cost}",
    })  # fmt: skip


@app.command()
def logs(
    worker_id: WorkerId,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until the Worker ends.")] = False,
    config: ConfigFile = None,
    workspace: WorkspaceName = None,
    json: AsJson = False,
) -> None:
    """Print a Worker's transcript."""
    lines: list[Line] = []
    with opened(config, workspace) as (_, database, name):
        from spola.control.tasks import steering
        from store.tasks import entries

        while True:
            with database.tx(name) as tx:
                worker = steering.find(tx, person(), worker_id)
                fresh = entries.after(tx, worker.id, lines[-1].seq if lines else 0)
            lines += fresh
            for line in () if json else fresh:
                _print_line(line)
            if worker.ended or not follow:
                break
            time.sleep(0.3)
    if json:
        output.as_json([shapes.log_line(line) for line in lines])


def _print_line(line: Line) -> None:
    entry = line.body
    output.say(f"── {line.at.astimezone():%H:%M:%S} {entry.kind}", "dim")
    if entry.kind == "compaction":
        output.say(entry.messages[0].text)
    elif entry.text:
        output.say(entry.text)
    for call in entry.calls if entry.kind == "reply" else ():
        output.say(f"{call.name} {call.arguments}", "cyan")


@app.command()
def steer(
    worker_id: WorkerId,
    text: Annotated[str, typer.Argument(help="The instruction.")],
    config: ConfigFile = None,
    workspace: WorkspaceName = None,
    json: AsJson = False,
) -> None:
    """Give a Worker an instruction, which it reads before its next step."""
    with transaction(config, workspace) as tx:
        from spola.control.tasks import steering

        worker = steering.steer(tx, person(), worker_id, text)
    _confirm(worker, "has your instruction", json)


@app.command()
def stop(worker_id: WorkerId, config: ConfigFile = None, workspace: WorkspaceName = None, json: AsJson = False) -> None:
    """End a Worker now, and all under it. Their clones are kept."""
    with transaction(config, workspace) as tx:
        from spola.control.tasks import steering

        worker = steering.stop(tx, person(), worker_id)
    _confirm(worker, "is stopped", json)


@app.command()
def suspend(
    worker_id: WorkerId, config: ConfigFile = None, workspace: WorkspaceName = None, json: AsJson = False
) -> None:
    """Halt a Worker, and all under it, until it is resumed."""
    with transaction(config, workspace) as tx:
        from spola.control.tasks import steering

        worker = steering.suspend(tx, person(), worker_id)
    _confirm(worker, "is suspended", json)


@app.command()
def resume(
    worker_id: WorkerId, config: ConfigFile = None, workspace: WorkspaceName = None, json: AsJson = False
) -> None:
    """Let a suspended, stopped or failed Worker go on, with those that were halted under it."""
    with transaction(config, workspace) as tx:
        from spola.control.tasks import steering

        worker = steering.resume(tx, person(), worker_id)
    _confirm(worker, "goes on", json)


def _confirm(worker: Worker, what: str, json: bool) -> None:
    if json:
        output.as_json(shapes.worker(worker))
    else:
        output.say(f"{worker.id} ({worker.title}) {what}.")


lists_by_default(app, list_workers)
