"""Our own latency at ten times the stored past, and late in a session. Each pair is timed in turn, to share any noise."""

import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial

import openai

from bench.limits import stage, stepping
from bench.limits.figures import Figure
from kernel.models.endpoint import client_for
from tests.doubles.model import Prompt, echo
from tests.doubles.server import Response
from tests.world import World

_TRIGGERS, _SESSIONS, _WORKSPACES = 5000, 500, 3
_EARLY, _LATE = 50, 500
_ROUNDS, _WARM_UP = 40, 5
_TARGET = ("at most", 1.2)


def measure() -> list[Figure]:
    with (
        stage.daemon(_WORKSPACES, iterations=10 * _LATE) as small,
        stage.daemon(10 * _WORKSPACES, iterations=10 * _LATE) as large,
    ):
        for world, times in ((small, 1), (large, 10)):
            stage.seed(world, times * _TRIGGERS, times * _SESSIONS, "done")
            for workspace in set(world.settings["workspaces"]) - {stage.WORKSPACE}:
                stage.seed(world, 100, 10, "done", workspace)
            stage.tidy(world)
            world.model.router = echo
        router = _in_turn([partial(stage.to_router, world) for world in (small, large)])
        step = _in_turn([stepping.start(world, 1)[0].step for world in (small, large)])
    sizes = f"{10 * _TRIGGERS:,} Triggers, {10 * _SESSIONS:,} sessions, {10 * _WORKSPACES} workspaces"
    return [
        _ratio(f"Ten times the past ({sizes}): webhook to the Router's request", *router),
        _ratio("Ten times the past: a tool step", *step),
        _long_session(),
    ]


def _in_turn(takes: Sequence[Callable[[], float]]) -> list[float]:
    """The median of each."""
    rounds = [[take() for take in takes] for _ in range(_WARM_UP + _ROUNDS)]
    return [statistics.median(theirs) for theirs in zip(*rounds[_WARM_UP:], strict=True)]


def _ratio(name: str, small: float, large: float) -> Figure:
    return Figure(name, large / small, "x", _TARGET, f"{large:.1f} ms beside {small:.1f} ms")


def _long_session() -> Figure:
    with stage.daemon(iterations=10 * _LATE) as world:
        young, old = stepping.start(world, 2)
        for stepper, middle in ((young, _EARLY), (old, _LATE)):
            while stepper.taken < middle - _WARM_UP - _ROUNDS // 2:
                stepper.step()
                world.model.prompts.clear()  # Or this process would pause to collect garbage among them.
        early, late = _in_turn([young.step, old.step])
        prompts = [next(p for p in world.model.asked("worker") if len(p.results) == n) for n in (_EARLY, _LATE)]
        world.model.before = lambda _request: Response({})
        short, long = _in_turn([partial(_send, world, prompt) for prompt in prompts])
    extra = long - short
    detail = (
        f"{late:.1f} ms beside {early:.1f} ms, less the {extra:.1f} ms more that the SDK takes to send "
        f"{prompts[1].size:,} bytes than {prompts[0].size:,}"
    )
    return Figure(f"Step {_LATE} of a session beside step {_EARLY}", (late - extra) / early, "x", _TARGET, detail)


def _send(world: World, prompt: Prompt) -> float:
    """Milliseconds from calling the SDK, as the adapter does, to the arrival of this same request."""
    choice = stage.config_of(world).model("worker")
    completions = client_for(openai, choice).chat.completions
    began = time.monotonic()
    completions.with_raw_response.create(**prompt.body)
    return (world.model.log[-1].at - began) * 1000
