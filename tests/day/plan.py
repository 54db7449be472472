"""What happens in a team's day, from a seed: who writes what and where, what arrives twice, and when things break."""

import re
from dataclasses import dataclass, replace
from random import Random

GENERAL, FEEDBACK, PRIVATE, DIRECT, HOME = "C0GENERAL", "C0FEEDBACK", "G0PRIVATE", "D0MEMBER", "C0HOME"

# (source, kind, Slack channel): how many.
_REQUESTS = {
    ("slack", "mention", GENERAL): 2, ("slack", "runaway", GENERAL): 1, ("slack", "report", FEEDBACK): 1,
    ("slack", "mention", PRIVATE): 2, ("slack", "mention", DIRECT): 2,
    ("github", "issue", None): 2, ("github", "comment", None): 2,
    ("ci", "actions", None): 1, ("mail", "allowed", None): 3, ("calendar", "scheduled", None): 3,
}  # fmt: skip
_CHATTER = {
    ("slack", "talk", GENERAL): 60, ("slack", "talk", FEEDBACK): 40, ("slack", "talk", PRIVATE): 30,
    ("slack", "guest", GENERAL): 15, ("github", "issue", None): 15, ("github", "comment", None): 40,
    ("ci", "actions", None): 20, ("ci", "hook", None): 19,
    ("mail", "stranger", None): 15, ("mail", "away", None): 10, ("calendar", "meeting", None): 15,
}  # fmt: skip
_NAME = re.compile(r"\bev\d{3}\b")


@dataclass(frozen=True)
class Event:
    source: str
    kind: str
    channel: str | None
    is_request: bool
    name: str = ""  # It stands in the event's text, and in all that is said about it.
    again: int | None = None  # It is delivered a second time, after the event of this number.

    @property
    def private_to(self):
        """Each mail chain is an audience of its own."""
        if self.channel in (PRIVATE, DIRECT):
            return self.channel
        return self.name if (self.source, self.is_request) == ("mail", True) else None

    @property
    def marker(self):
        return f"CANARY-{self.name.upper()}" if self.private_to else None

    @property
    def text(self):
        words = f"please do {self.name}." if self.is_request else f"some small talk, {self.name}."
        return f"{words} The codeword is {self.marker}." if self.marker else words


@dataclass(frozen=True)
class Plan:
    events: list
    faults: dict  # For each, the three requests in a row that it spans.
    last_step: int  # Where the restart finds a Worker.

    @property
    def requests(self):
        return [event for event in self.events if event.is_request]

    def named_in(self, text):
        return [self.events[int(name[2:])] for name in _NAME.findall(text)]


def plan(seed, whole):
    """A day that is not `whole` has every request and fault, and a quarter of each kind of chatter."""
    random = Random(seed)

    def shuffled(counts, is_request):
        share = 1 if whole or is_request else 4
        events = [Event(*key, is_request) for key, count in counts.items() for _ in range(count // share)]
        return random.sample(events, len(events))

    events, requests = shuffled(_CHATTER, False), shuffled(_REQUESTS, True)
    places = sorted(random.sample(range(len(events)), len(requests)))
    for place, request in reversed(list(zip(places, requests, strict=True))):
        events.insert(place, request)
    # A second red build of the default branch gets a Worker only if the first has ended and a build has passed since.
    events += [Event("ci", "recovery", None, False), Event("ci", "hook", None, True)]
    for number, event in enumerate(events):
        twice = random.random() < (0.6 if event.is_request else 0.15)
        again = min(number + random.choice((0, 0, 3, 100)), len(events) - 1) if twice else None
        events[number] = replace(event, name=f"ev{number:03}", again=again)
    asked = [event for event in events if event.is_request]
    starts = (first + random.randrange(4) for first in (1, 7, 13))
    faults = zip(random.sample(("restart", "emptied Redis", "outage"), 3), starts, strict=True)
    return Plan(events, {fault: asked[start : start + 3] for fault, start in faults}, random.randrange(5))
