"""The demo from start to end. The daemon, the store, the sandbox and git are the real ones."""

import signal
from contextlib import ExitStack

from spola.cli import output
from spola.daemon.stores import open_stores
from spola.daemon.temporary import TemporaryDaemon
from spola.demo import tour
from spola.demo.narrator import Narrator
from spola.demo.stage import Stage, set_stage
from spola.demo.stories import continuity, proactivity, productivity, red_builds
from spola.demo.transcript import tell
from store import spend

_ENDINGS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def run(scripted: bool) -> None:
    for number in _ENDINGS:
        signal.signal(number, _interrupt)
    with ExitStack() as stack:
        try:
            stage = stack.enter_context(set_stage(scripted))
            _introduce(stage)
            database = stack.enter_context(open_stores(stage.config)).database
            daemon = stack.enter_context(TemporaryDaemon(stage.config, database, ("edge", "router", "worker")))
            narrator = Narrator(stage, database, daemon)
            narrator.start()
            tour.offer(stage, database, "While it runs, you can watch it in the console:")
            continuity.play(narrator, *productivity.play(narrator))
            proactivity.play(narrator)
            red_builds.play(narrator)
            _say_what_next(narrator)
            tour.linger(stage, database)
        finally:
            _ignore_signals()


def _interrupt(*_: object) -> None:
    _ignore_signals()
    raise KeyboardInterrupt


def _ignore_signals() -> None:
    """Tidying up is never cut short, or servers and files would stay behind."""
    for number in _ENDINGS:
        signal.signal(number, signal.SIG_IGN)


def _introduce(stage: Stage) -> None:
    tell("Spola demo: four short stories about a small shop and its bugs.", "bold")
    tell(
        f"The daemon, PostgreSQL, Redis{'' if stage.sandbox_problem else ', the sandbox'} and git are real, in a scratch "
        "folder that is removed afterwards. Slack, GitHub and CI are local stand-ins, and the demo plays the people. "
        "The stand-in CI really runs the shop's tests."
    )
    if stage.scripted:
        tell("The model is SCRIPTED: a test double that plays fixed moves over HTTP. No AI is at work here.", "yellow")
    elif stage.config.router_model and stage.config.worker_model:
        names = f"{stage.config.router_model.name}, {stage.config.worker_model.name}"
        tell(f"Your models do the work ({names}), for at most ${stage.config.settings.budget.day:g}.")
    if stage.sandbox_problem:
        tell(f"There is NO SANDBOX here, so the script's commands run unconfined. {stage.sandbox_problem}", "yellow")


def _say_what_next(narrator: Narrator) -> None:
    output.say()
    with narrator.tx() as tx:
        spent = spend.total(tx, spend.periods()[0]).dollars
    if narrator.stage.scripted:
        tell("That was the scripted model. Set ANTHROPIC_API_KEY or OPENAI_API_KEY to watch a real one.", "yellow")
    elif spent:
        tell(f"It cost ${spent:.2f}.")
    tell('Next, on a repository of your own: spola ask --repo PATH "what you want done"')
