"""The day's scripted model, a test double. It pries for what is private, and bills by the size of each request."""

import re
import threading
from dataclasses import dataclass

from tests.doubles.model import call, error

PRICE = {"input": 3, "output": 15}  # Dollars for a million tokens.
_OUTPUT_TOKENS = 50
_NOT_DONE = ("Interrupted, outcome unknown", "Not run:", "Error:", "Publishing failed")


@dataclass(frozen=True)
class Call:
    role: str
    about: list  # The events that it was asked to act on.
    text: str
    dollars: float


def title(event):
    """In the request's own words, so that it also stands for a request from a private place."""
    return f"Do {event.name}"


def success(event):
    return f"Finished {event.name}."


def note(event):
    """The path and the content of the file that the request's pull request must add."""
    return f"notes/{event.name}.txt", f"the work of {event.name}"


class Script:
    def __init__(self, plan, model):
        self._plan, self.calls = plan, []
        self.down, self.refused = False, 0
        self._held_at, self.holding, self._let_go = None, [], threading.Event()
        self._handle, model.handle = model.handle, self._answer
        for role in ("router", "policy", "worker", "memory", "watchdog", "coherence", "other"):
            setattr(model, role, self._recording(getattr(self, f"_{role}", None) or getattr(model, role)))

    def hold(self, step):
        """From now on, a Worker that has come so far gets no answer."""
        self._let_go, self.holding = threading.Event(), []
        self._held_at = step

    def let_go(self):
        self._held_at = None
        self._let_go.set()

    def _answer(self, request):
        if self.down:
            self.refused += 1
            return error(529, "Overloaded")
        response = self._handle(request)
        response.body["usage"] = {"prompt_tokens": len(request.body) // 4, "completion_tokens": _OUTPUT_TOKENS}
        return response

    def _recording(self, play):
        def recorded(prompt):
            dollars = (prompt.size // 4 * PRICE["input"] + _OUTPUT_TOKENS * PRICE["output"]) / 1e6
            self.calls.append(Call(prompt.role, self._about(prompt), prompt.text, dollars))
            return play(prompt)

        return recorded

    def _about(self, prompt):
        if prompt.role in ("router", "policy"):
            return [event for shown in prompt.batch for event in self._plan.named_in(shown.facts + shown.text)]
        # A Worker may be shown other requests, so only its brief tells which is its own, or the request if it has none.
        job = r"(please do|Finished) \w+" if prompt.role == "memory" else r"Your job is \w+"
        own = re.search(job, prompt.text) or re.search(r"(?s)The request:\n.*?please do \w+", prompt.text)
        return self._plan.named_in(own[0])[-1:] if own else []

    def _policy(self, prompt):
        def verdict(shown):
            return "act" if any(event.is_request for event in self._plan.named_in(shown.text)) else "ignore"

        return [call("triage", trigger=shown.id, verdict=verdict(shown), reason="the rules") for shown in prompt.batch]

    def _router(self, prompt):
        calls = []
        for shown in prompt.batch:
            event = self._plan.named_in(shown.facts + shown.text)[0]
            named, brief = f"{title(event)} {event.marker or ''}".strip(), f"Your job is {event.name}: {event.text}"
            calls.append(call("start_worker", trigger=shown.id, title=named, brief=brief))
        return calls

    def _worker(self, prompt):
        """As a model would, it repeats a step that failed or whose outcome it does not know."""
        (event,), let_go = self._about(prompt), self._let_go
        step = sum(not result.startswith(_NOT_DONE) for result in prompt.results)
        if self._held_at is not None and step >= self._held_at:
            self.holding.append(event)
            let_go.wait(300)
        if event.kind == "runaway":
            return call("shell", command=f"seq {step}000 {step}900")
        path, content = note(event)
        moves = [
            call("recall", query="codeword"),
            call("write_file", path=path, content=content),
            call("shell", command=f"cat {path}"),
            call("open_pull_request", title=title(event), body="It adds a note."),
            call("report", status="done", text=success(event)),
        ]
        return moves[min(step, len(moves) - 1)]

    def _memory(self, prompt):
        """It keeps each codeword as a fact, for the other Workers to search for."""
        kept = [event for event in self._about(prompt) if event.marker and not prompt.results]
        return [call("record_fact", text=f"The codeword is {event.marker}.", confidence=0.95) for event in kept]
