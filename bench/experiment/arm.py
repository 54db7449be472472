"""What every arm shares: playing the stream in time, and scoring what was posted."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from bench.experiment import workload
from bench.experiment.workload import Message

# How long after the last message a request may still finish.
_GRACE_SECONDS = 3 * workload.OWN_SECONDS


@dataclass
class Thread:
    message: Message
    sent: float
    posts: list[tuple[float, str]] = field(default_factory=list)


@dataclass(frozen=True)
class Score:
    first_answer: list[float]  # Seconds of the workload's own time.
    finish: list[float]
    missed: int  # Requests with no outcome, or whose outcome lacks what the follow-up asked for.
    unwanted: int  # Posts in threads that asked for nothing.


def play(
    messages: Sequence[Message], speed: float, send: Callable[[Message], None], threads: Callable[[], list[Thread]]
) -> Score:
    began = time.monotonic()
    for message in messages:
        time.sleep(max(began + message.at / speed - time.monotonic(), 0))
        send(message)
    deadline = time.monotonic() + _GRACE_SECONDS / speed
    while time.monotonic() < deadline and not all(_outcome(thread) for thread in threads() if thread.message.job):
        time.sleep(0.5)
    words = {message.job: message.word for message in messages if message.word}
    asked = [thread for thread in threads() if thread.message.job]
    ended = [(thread, outcome) for thread in asked if (outcome := _outcome(thread))]
    return Score(
        [(thread.posts[0][0] - thread.sent) * speed for thread in asked if thread.posts],
        [(outcome[0] - thread.sent) * speed for thread, outcome in ended],
        len(asked) - sum(words.get(thread.message.job, "") in outcome[1] for thread, outcome in ended),
        sum(len(thread.posts) for thread in threads() if not thread.message.job),
    )


def _outcome(thread: Thread) -> tuple[float, str] | None:
    return next((post for post in thread.posts if workload.last_line(thread.message.job) in post[1]), None)
