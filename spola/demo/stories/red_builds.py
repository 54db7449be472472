"""The default branch goes red twice: by a flake, then by a fault."""

from spola.demo.narrator import Narrator
from spola.demo.repository import MAIN
from spola.demo.transcript import counted

_SIMPLER = '''"""What a receipt shows."""


def price(cents):
    return str(cents / 100)
'''


def play(narrator: Narrator) -> None:
    stage = narrator.stage
    narrator.begin(
        "4. Red builds", f"{MAIN} goes red twice, and nobody asks for help. The first time is a staged flake."
    )
    pulls_before, posts_before = len(stage.github.pulls), len(stage.slack.posts())

    def push(message: str, files: dict[str, str]) -> str:
        stage.transcript.add(MAIN, "dev", f'pushes "{message}"')
        return stage.repository.push(MAIN, "dev", message, files)

    stage.actions.flaky.add(push("Add a README", {"README.md": "A small shop that sells mugs.\n"}))
    narrator.wait()
    flake = stage.actions.latest(MAIN)
    opened, said = len(stage.github.pulls) - pulls_before, len(stage.slack.posts()) - posts_before

    push("Simplify the prices on receipts", {"receipt.py": _SIMPLER})
    narrator.wait()
    fault = stage.actions.latest(MAIN)
    narrator.require(not fault.passed, f"the fault never turned {MAIN} red")
    pull = narrator.only_pull(since=pulls_before + opened)
    built = stage.actions.latest(pull.branch)
    narrator.show_fix(pull)
    narrator.conclude(
        narrator.tests_of(pull),
        (
            flake.passed and not opened and not said,
            f"The flake got {counted(flake.attempt - 1, 'rerun')} and ended {'green' if flake.passed else 'red'}, "
            f"with {counted(opened, 'pull request')} and {counted(said, 'post')}.",
        ),
        (
            built.passed,
            f"The fault got {counted(fault.attempt - 1, 'rerun')} "
            f"and {counted(len(stage.github.pulls) - pulls_before - opened, 'pull request')}, "
            f"which is {'green' if built.passed else 'red'}.",
        ),
    )
