"""What the people of the chaos run write, and how its scripted model (a test double) answers."""

import re
import time
from dataclasses import dataclass

from tests.doubles.model import call, dispatch
from tests.doubles.slack import MENTION

WATCHED = "C0FEEDBACK"  # Its chatter goes to the model policy.
ACKNOWLEDGEMENT = "On it."
_CHANNELS = ("C0GENERAL", WATCHED, "G0PRIVATE")
_NOT_DONE = ("Interrupted, outcome unknown", "Not run:", "Error:", "Publishing failed")
_MOST_MISHAPS = 12


@dataclass(frozen=True)
class Planned:
    text: str
    user: str
    channel: str
    task: int | None
    twice: bool  # Slack delivers it again although it was acknowledged.


def plan(random, events, requests):
    """The requests are spread evenly through the chatter, and the last event is one of them."""
    tasks = {(number + 1) * events // requests - 1: number for number in range(requests)}
    planned = []
    for index in range(events):
        task = tasks.get(index)
        text = f"small talk, line {index}" if task is None else f"{MENTION} please do task {task}."
        channel = random.choice(_CHANNELS if task is None else (*_CHANNELS, "D0MEMBER"))
        user = "U0MEMBER" if channel == "D0MEMBER" else random.choice(("U0MEMBER", "U0OTHER"))
        planned.append(Planned(text, user, channel, task, random.random() < 0.1))
    return planned


def title(task):
    return f"Task {task}"


def note(task):
    """The path and the content of the file that the task's pull request must add."""
    return f"notes/{task}.txt", f"the work of task {task}"


def success(task):
    return f"Finished task {task}."


def router(prompt):
    time.sleep(0.1)
    return dispatch(prompt) + [call("reply", trigger=t.id, text=ACKNOWLEDGEMENT) for t in prompt.batch]


def worker(prompt):
    """As a model would, it repeats a step that failed or whose outcome it does not know, and in the end gives up."""
    time.sleep(0.1)
    task = int(re.search(r"please do task (\d+)\.", prompt.text)[1])
    path, content = note(task)
    moves = [
        call("write_file", path=path, content=content),
        call("shell", command=f"sleep 0.3; cat {path}"),
        call("open_pull_request", title=title(task), body="It adds a note."),
        call("report", status="done", text=success(task)),
    ]
    mishaps = [result for result in prompt.results if result.startswith(_NOT_DONE)]
    if len(mishaps) > _MOST_MISHAPS:
        return call("report", status="failed", text=f"I gave up: {mishaps[-1]}")
    return moves[min(len(prompt.results) - len(mishaps), len(moves) - 1)]
