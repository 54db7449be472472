"""The six measurements. Each does the same to every product, and checks that the work was really done."""

import itertools
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from bench.peers.product import SLOTS, Product
from bench.peers.stub import Exchange, Step, Task, read, shell
from tests.world import is_alive

MODEL_SECONDS = 1
_TOOL_SECONDS = 20
_RESUME_SECONDS = 20
_QUIET_SECONDS = 0.3


@dataclass(frozen=True)
class Sample:
    """With a `shortfall`, the product did not do the thing, and its value is compared with no other."""

    figure: str
    value: float | None
    shortfall: str = ""


def _finish(product: Product, task: Task) -> Task:
    product.await_answer(task)
    if not task.ran:
        raise product.failure(f"a tool of {task.tag} did not run; the model saw {task.results[-500:]!r}")
    return task


def _alone(product: Product, steps: list[Step], latency: float = 0) -> Task:
    time.sleep(_QUIET_SECONDS)
    return _finish(product, product.send(product.stub.task(steps, latency)))


def _gaps(task: Task) -> list[float]:
    """For each step, the milliseconds from the model's answer to its next request."""
    pairs = itertools.pairwise(task.exchanges[: len(task.steps) + 1])
    return [(after.asked - before.answered) * 1000 for before, after in pairs]


def warm_up(product: Product, tasks: int) -> None:
    for _ in range(tasks):
        _alone(product, [read(0), shell(0)])


def request_bytes(product: Product) -> Iterator[Sample]:
    """Of the first task since the start, when nothing has been said yet."""
    task = _alone(product, [read(0), shell(0)])
    yield Sample("bytes", max(task.first.size, task.exchanges[0].size))
    if task.routed:
        yield Sample("bytes_router", task.routed.size)
        yield Sample("bytes_worker", task.exchanges[0].size)


def first_request(product: Product) -> Iterator[Sample]:
    for _ in range(5):
        task = _alone(product, [read(0)])
        yield Sample("first", (task.first.asked - task.sent) * 1000)
        yield Sample("first_worker", (task.exchanges[0].asked - task.sent) * 1000)


def tool_step(product: Product) -> Iterator[Sample]:
    """Each step differs, since a product may answer a repeated call from a cache, or refuse it."""
    gaps = _gaps(_alone(product, [*map(read, range(5)), *map(shell, range(5))]))
    yield Sample("step_opening", gaps[0])
    yield from (Sample("step_read", gap) for gap in gaps[1:5])
    yield from (Sample("step_shell", gap) for gap in gaps[6:])
    # An instant model leaves a product no time for what it does while the model thinks.
    gaps = _gaps(_alone(product, [*map(shell, range(4))], latency=0.2))
    yield from (Sample("step_shell_thinking", gap) for gap in gaps[1:])


def many_tasks(product: Product) -> Iterator[Sample]:
    """From the first message to the model's last answer. The critical path is that of the task that ends last."""
    tasks = [product.stub.task([read(0), shell(0), read(1)], MODEL_SECONDS) for _ in range(SLOTS)]
    time.sleep(_QUIET_SECONDS)
    with ThreadPoolExecutor(SLOTS) as senders:
        list(senders.map(product.send, tasks))
    began = min(task.sent for task in tasks)
    shown = max(product.await_answer(_finish(product, task)) for task in tasks)
    last = max(tasks, key=lambda task: task.exchanges[3].answered)
    path = [*_router_calls(product, last), *last.exchanges[:4]]
    model = sum(call.answered - max(call.asked, last.sent) for call in path)
    wall = last.exchanges[3].answered - began
    yield Sample("many", wall - model)
    yield Sample("many_wall", wall)
    yield Sample("many_shown", shown - began)


def _router_calls(product: Product, task: Task) -> list[Exchange]:
    """The Router takes one batch at a time, so a task waits for the calls before its own too."""
    calls = product.stub.router_calls
    return [call for call in calls if task.routed and call.answered > task.sent and call.asked <= task.routed.asked]


def question(product: Product) -> Iterator[Sample]:
    """Asked in the task's own chat, 3 s into the tool, and timed until the chat shows the answer."""
    task = product.send(
        product.stub.task([Step("shell", f"sleep {_TOOL_SECONDS}; printf slept-%s well", "slept-well")])
    )
    sleeper = product.expect(product.sleeper, "the long command", every=0.05)
    time.sleep(3)
    asked = product.send(product.stub.task([], MODEL_SECONDS), chat=task.tag)
    above = product.await_answer(asked) - asked.sent - MODEL_SECONDS
    survived = product.stub.wait(lambda: task.ran, 2) or is_alive(sleeper)
    yield Sample("question", above * 1000, "" if survived else "kills the tool")


def resumption(product: Product) -> Iterator[Sample]:
    """It is killed in a tool and started again at once. Nobody writes to it."""
    task = product.send(product.stub.task([Step("shell", "sleep 600", "")]))
    product.expect(product.sleeper, "the long command", every=0.05)
    time.sleep(1)
    product.kill()
    killed, seen = time.monotonic(), len(task.exchanges)
    product.launch()
    product.expect(lambda: task.exchanges[seen:] or product.connect(), "its restart", every=0.25)
    patience = max(_RESUME_SECONDS, (time.monotonic() - killed) * 5)  # A loaded machine gives it longer.
    if again := product.stub.wait(lambda: task.exchanges[seen:], patience):
        yield Sample("resume", again[0].asked - killed)
    else:
        yield Sample("resume", None, f"does not resume (waited {patience:.0f} s)")


WARM_ROWS: dict[str, Callable[[Product], Iterator[Sample]]] = {
    "first": first_request,
    "step": tool_step,
    "many": many_tasks,
    "question": question,  # Last, since it may leave its tool running.
}
ROWS = (*WARM_ROWS, "bytes", "resume")
