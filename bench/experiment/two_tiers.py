"""The real daemon. Without pass-through, each follow-up mentions Spola, which by design sends it to the Router."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bench.experiment import workload
from bench.experiment.arm import Score, Thread, play
from bench.experiment.workload import Message
from tests.doubles.slack import BOT_ID
from tests.repos import git
from tests.world import SPOLA, World


def run(folder: Path, models: dict[str, Any], messages: Sequence[Message], speed: float, pass_through: bool) -> Score:
    world = World(folder)
    try:
        _set_up(world, models, speed)
        roots: dict[str, tuple[dict[str, Any], Thread]] = {}

        def send(message: Message) -> None:
            if message.kind == "follow-up":
                (world.say if pass_through else world.mention)(message.text, thread=roots[message.job][0])
                return
            sent, more = (
                time.time(),
                {"channel": "C0BUILDS", "bot_id": "B0CI", "user": "U0CI"} if message.kind == "ci" else {},
            )
            posted = (world.mention if message.job else world.say)(message.text, **more)
            roots[message.job or posted["ts"]] = posted, Thread(message, sent)

        def threads() -> list[Thread]:
            ours = [post for post in world.slack.messages if post.get("bot_id") == BOT_ID]
            for root, thread in roots.values():
                thread.posts = [
                    (float(post["ts"]), post["text"]) for post in ours if post.get("thread_ts") == root["ts"]
                ]
            return [thread for _, thread in roots.values()]

        return play(messages, speed, send, threads)
    finally:
        world.close()


def _set_up(world: World, models: dict[str, Any], speed: float) -> None:
    """Spola's defaults, with their periods shortened as the workload's are."""
    (world.source / "step").write_text(workload.step_script(speed))
    (world.source / "step").chmod(0o755)
    git(world.source, "add", "step")
    git(world.source, "commit", "-qm", "Add the simulated step")
    git(world.source, "push", "-q", world.github.remote, "HEAD:main")
    world.command = SPOLA
    world.workspace |= {"mode": "proactive", "rules": [workload.RULE], "batch_window": 3 / speed}
    world.settings |= {
        "models": models,
        "workers": {"concurrency": workload.SLOTS},
        "watchdog": {"interval": 60 / speed},
        "memory": {"quiet_after": 120 / speed, "embeddings": "none"},
    }
    world.start()
