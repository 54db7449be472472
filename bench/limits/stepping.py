"""Workers that take one step at a time, on command, so that two of them can be timed in turn."""

import queue
import re
import time

from tests.doubles.model import Prompt, call, dispatch
from tests.world import World

_PATIENCE_SECONDS = 120
_LINES = 2000


class Stepper:
    """Its first step writes a file, and each later one reads other lines of it."""

    def __init__(self) -> None:
        self._asked: queue.SimpleQueue[Prompt] = queue.SimpleQueue()
        self._go: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._answered_at = 0.0
        self.taken = 0

    def answer(self, prompt: Prompt) -> object:
        self._asked.put(prompt)
        self._go.get()
        if self.taken:
            move = call("read_file", path="lines.txt", start_line=self.taken * 3, lines=3)
        else:
            move = call("write_file", path="lines.txt", content="".join(f"{n * 7919:x}\n" for n in range(_LINES)))
        self._answered_at = time.monotonic()
        return move

    def arrive(self) -> None:
        self.prompt = self._asked.get(timeout=_PATIENCE_SECONDS)

    def step(self) -> float:
        """Milliseconds from the model's answer to the next request."""
        self._go.put(None)
        self.arrive()
        self.taken += 1
        results = self.prompt.results
        if len(results) != self.taken or results[-1].startswith("Error"):
            raise RuntimeError(
                f"step {self.taken} was not a plain one: {len(results)} results, the last {results[-1:]}"
            )
        return (self.prompt.at - self._answered_at) * 1000


def start(world: World, count: int) -> list[Stepper]:
    steppers = [Stepper() for _ in range(count)]
    world.model.router = dispatch
    world.model.worker = lambda prompt: steppers[int(re.findall(r"stepper (\d)", prompt.turns[0][1])[-1])].answer(
        prompt
    )
    for number, stepper in enumerate(steppers):
        world.mention(f"stepper {number}", channel=f"C0STEPS{number}")
        stepper.arrive()
    return steppers
