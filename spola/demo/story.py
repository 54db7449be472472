"""The demo's narration. The daemon, the store, the sandbox and git are the real ones."""

import signal
import time

from config.errors import SpolaError
from spola.cli import output
from spola.cli.following import Follower
from spola.control import asking
from spola.daemon.stores import open_stores
from spola.daemon.temporary import TemporaryDaemon
from spola.demo.stage import Stage, set_stage
from store import spend, triggers
from store.database import Database
from store.git import git
from store.triggers import Trigger

_WORKSPACE = "default"
_LONGEST_SECONDS = 600


def run(scripted: bool) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with set_stage(scripted) as stage:
        _introduce(stage)
        with open_stores(stage.config) as stores, TemporaryDaemon(stage.config, stores.database) as daemon:
            branch = _converse(stage, stores.database, Follower(stores.database, _WORKSPACE, daemon))
            _show_verdicts(stores.database)
        _show_fix(stage, branch)
    if stage.scripted:
        output.say(
            "\nThat was the scripted model. Set ANTHROPIC_API_KEY or OPENAI_API_KEY to watch a real one.", "yellow"
        )
    output.say('Next, on a repository of your own: spola ask --repo PATH "what you want done"')


def _heading(text: str) -> None:
    output.say(f"\n== {text}", "cyan")


def _introduce(stage: Stage) -> None:
    output.say(
        "Spola demo: the real daemon, PostgreSQL, Redis and git, in a scratch folder that is removed afterwards."
    )
    if stage.scripted:
        output.say(
            "The model is SCRIPTED: a test double that plays fixed moves over HTTP. No AI is at work here.", "yellow"
        )
    elif stage.config.router_model and stage.config.worker_model:
        output.say(
            f"Your models do the work ({stage.config.router_model.name}, {stage.config.worker_model.name}), for at most $2."
        )
    if stage.sandbox_problem:
        output.say(
            f"There is NO SANDBOX here, so the script's commands run unconfined. {stage.sandbox_problem}", "yellow"
        )
    _heading("A shop with a bug")
    output.say(next(line for line in stage.run_tests("main")[1].splitlines() if "Error" in line))


def _converse(stage: Stage, database: Database, follower: Follower) -> str:
    deadline = time.monotonic() + _LONGEST_SECONDS

    def write(text: str, thread_id: str | None = None) -> Trigger:
        output.say(f"{'  (in the first thread) ' if thread_id else ''}you: {text}", "green")
        with database.tx(_WORKSPACE) as tx:
            return asking.ask(tx, text, "you", str(stage.shop), thread_id, addressed=text.startswith("@spola"))

    _heading("Several requests at once, among chatter")
    write("anyone up for lunch at noon?")
    fix = write("@spola the checkout total is wrong when I order three mugs, fix it").thread_id
    rule = write("@spola from what amount is shipping free? Just look, change nothing").thread_id
    write("the coffee machine works again")
    follower.follow([fix, rule], until=lambda found: bool(found[0].workers) or time.monotonic() > deadline)
    question = write("@spola can I ask you things while you are busy?").thread_id
    write("and add a test that two items at 25.00 ship free", fix)
    found = follower.follow([fix, rule, question], until=lambda _: time.monotonic() > deadline)
    published = [worker.branch for worker in found[0].workers if worker.pushed_sha]
    if not published:
        raise SpolaError("the demo ended with no fix published; `spola demo --scripted` runs it without your model")
    return published[0]


def _show_verdicts(database: Database) -> None:
    _heading("What became of each message")
    with database.tx(_WORKSPACE) as tx:
        said = [item for item in reversed(triggers.latest(tx, 100)) if item.source != "worker"]
        spent = spend.total(tx, spend.periods()[0]).dollars
    for item in said:
        output.say(f"{item.verdict or 'waiting':<9}{output.one_line(item.text, 70)}")
        output.say(f"{'':<9}{item.reason}", "dim")
    if spent:
        output.say(f"It cost ${spent:.2f}.")


def _show_fix(stage: Stage, branch: str) -> None:
    _heading(f"The fix, on {branch}")
    output.say_diff(git(stage.shop, "diff", "--no-color", "--no-ext-diff", f"main...{branch}"))
    _heading("Its tests, run again on a fresh copy")
    passed, report = stage.run_tests(branch)
    output.say(report)
    if not passed:
        raise SpolaError("the tests fail on the published branch")
