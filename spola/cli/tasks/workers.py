"""`spola ask` and `spola workers …`"""

import signal
import time
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from spola.cli import output, shapes
from spola.cli.options import Cli, Group, MemberCli

if TYPE_CHECKING:
    from store.tasks.entries import Line
    from store.tasks.workers import Worker

app = Group("See and steer Workers.")

WorkerId = Annotated[str, Argument(metavar="ID", help="A Worker's id.")]
Repo = Annotated[str | None, Option(help="A space, or a local path.")]
Follow = Annotated[bool, Option("--follow", "-f", help="Go on until the Worker ends.")]


def ask(cli: MemberCli, text: Annotated[str, Argument(help="What you want.")], repo: Repo = None) -> None:
    """Make a request, and follow it to its outcome. Starts the daemon for that time if none is running."""
    from spola.cli.tasks.conversation import converse

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    converse(cli, text, repo)


@app.add_list
def list_workers(cli: Cli) -> None:
    """List Workers as a tree under the Router, ended ones too, oldest first."""
    from store.tasks import workers
    from work.tasks import tree

    found = cli.read(workers.every)
    if cli.json:
        output.as_json([shapes.worker(worker) for worker in found])
        return
    outline, columns = tree.outline(found), "id state title for result"
    rows: list[shapes.Json] = [dict.fromkeys(columns.split()) | {"id": "Router"}] if found else []
    for prefix, (_, worker) in zip(_tree_prefixes([depth for depth, _ in outline]), outline, strict=True):
        result = worker.pull_url or (worker.pushed_sha and worker.branch)
        requester = None if worker.parent else worker.requester_name
        rows.append(shapes.worker(worker) | {"id": prefix + worker.id, "for": requester, "result": result})
    output.table(rows, columns, "No Workers yet.")


def _tree_prefixes(depths: list[int]) -> list[str]:
    """The lines that join each row to its parent's. A cell loses its spaces, so a finished branch leaves a dot."""
    prefixes: list[str] = []
    continuing: set[int] = set()  # The depths at which a sibling is still to come.
    for depth in reversed(depths):
        trunk = "".join("│ " if level in continuing else "· " for level in range(depth))
        prefixes.append(trunk + ("├─ " if depth in continuing else "└─ "))
        continuing = {level for level in continuing if level < depth} | {depth}
    return prefixes[::-1]


@app.add()
def show(cli: Cli, worker_id: WorkerId) -> None:
    """Show a Worker's task, branch, outcome and cost."""
    from spola.control.tasks import steering
    from store import spend
    from store.tasks import workers

    worker = cli.run(steering.find, worker_id)
    tree = workers.folder_of(cli.config.home, cli.workspace, worker.id) / "tree"
    usage = cli.read(spend.of_session, worker.id)
    data = shapes.worker(worker) | {"clone": str(tree) if tree.exists() else None, "usage": usage}
    names = "id title state parent agent requester_name repo branch pull_url clone brief progress outcome"
    cost = "an unknown price" if usage["cost"] is None else f"${usage['cost']:.4f}"
    used = f"{usage['calls']} calls, {usage['input_tokens']:,} tokens in, {usage['output_tokens']:,} out, at {cost}"
    fields = {name: data[name] for name in names.split()}
    cli.show(data, fields | {"may_publish": "yes" if worker.mandate.write else "no", "usage": used})


@app.add()
def logs(cli: Cli, worker_id: WorkerId, follow: Follow = False) -> None:
    """Print a Worker's transcript."""
    from spola.control.tasks import steering
    from store.tasks import entries

    lines: list[Line] = []
    while True:
        worker = cli.run(steering.find, worker_id)
        for line in cli.read(entries.after, worker.id, lines[-1].seq if lines else 0):
            lines.append(line)
            _print_line(cli, line)
        if worker.ended or not follow:
            break
        time.sleep(0.3)
    if cli.json:
        output.as_json([shapes.log_line(line) for line in lines])


def _print_line(cli: Cli, line: "Line") -> None:
    cli.say(f"── {line.at.astimezone():%H:%M:%S} {line.body.kind}", "dim")
    shown = shapes.log_line(line)
    if shown["text"]:
        cli.say(shown["text"])
    for call in shown.get("calls", ()):
        cli.say(f"{call['name']} {call['arguments']}", "cyan")


@app.add()
def steer(cli: Cli, worker_id: WorkerId, text: Annotated[str, Argument(help="The instruction.")]) -> None:
    """Give a Worker an instruction, which it reads before its next step."""
    from spola.control.tasks import steering

    _confirm(cli, cli.run(steering.steer, worker_id, text), "has your instruction")


@app.add()
def stop(cli: Cli, worker_id: WorkerId) -> None:
    """End a Worker now, and all under it. Their clones are kept."""
    from spola.control.tasks import steering

    _confirm(cli, cli.run(steering.stop, worker_id), "is stopped")


@app.add()
def suspend(cli: Cli, worker_id: WorkerId) -> None:
    """Halt a Worker, and all under it, until it is resumed."""
    from spola.control.tasks import steering

    _confirm(cli, cli.run(steering.suspend, worker_id), "is suspended")


@app.add()
def resume(cli: Cli, worker_id: WorkerId) -> None:
    """Let a suspended, stopped or failed Worker go on, with those that were halted under it."""
    from spola.control.tasks import steering

    _confirm(cli, cli.run(steering.resume, worker_id), "goes on")


def _confirm(cli: Cli, worker: "Worker", what: str) -> None:
    cli.show(shapes.worker(worker), f"{worker.id} ({worker.title}) {what}.")
