"""The scripted model's moves: a test double with perfect judgment, so that only the machinery is measured."""

import re
import time
from collections.abc import Callable
from typing import Any

from bench.experiment import workload
from tests.doubles.model import Prompt, ScriptedModel, call

_JOB, _WORD = re.compile(r"J\d\d"), re.compile(r"TICKET-\d+")


def scripted(speed: float) -> ScriptedModel:
    model = ScriptedModel()

    def slowly(seconds: float, move: Callable[[Prompt], Any]) -> Callable[[Prompt], Any]:
        def play(prompt: Prompt) -> Any:
            time.sleep(max(prompt.at + seconds / speed - time.monotonic(), 0))
            return move(prompt)

        return play

    for role in ("policy", "watchdog", "memory", "other"):
        setattr(model, role, slowly(workload.LIGHT_SECONDS, getattr(model, role)))
    model.router = slowly(workload.LIGHT_SECONDS, _router)
    model.worker = slowly(
        workload.STRONG_SECONDS, lambda prompt: (_single if "subagent" in prompt.tools else _worker)(prompt)
    )
    return model


def _router(prompt: Prompt) -> list[Any]:
    calls = []
    for item in prompt.batch:
        job = _JOB.findall(item.text)[0]
        if "a correction" in item.text:
            calls.append(call("message_worker", trigger=item.id, worker=prompt.worker(job), text=item.text))
        else:
            calls.append(call("start_worker", trigger=item.id, title=f"Job {job}", brief=item.text))
    return calls


def _worker(prompt: Prompt) -> Any:
    job, done = _JOB.findall(prompt.of("user")[0])[0], sum("[exit code 0]" in result for result in prompt.results)
    if done < workload.STEPS:
        return call("shell", command=f"./step {job} {done + 1}")
    words = set(_WORD.findall("\n".join(prompt.of("user"))))
    return call("report", status="done", text=" ".join([workload.last_line(job), *words]))


def _single(prompt: Prompt) -> list[Any]:
    """One session that delegates every request."""
    calls = []
    for item in prompt.batch:
        job = next(iter(_JOB.findall(item.text)), None)
        if item.is_report:
            calls.append(call("reply", trigger=item.id, text=item.text))
        elif job and "a correction" in item.text:
            calls.append(call("message_subagent", trigger=item.id, text=item.text))
        elif job:
            calls += [call("subagent", trigger=item.id, task=item.text), call("reply", trigger=item.id, text="On it.")]
    return calls
