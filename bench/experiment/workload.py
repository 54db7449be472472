"""The stream: 300 messages in 30 minutes. Twenty are requests, and half of those get a follow-up. Times are in seconds."""

import random
from dataclasses import dataclass

MESSAGES, SPAN, REQUESTS = 300, 1800, 20
STEPS, STEP_SECONDS, STEP_BYTES = 12, 50, 2048
LIGHT_SECONDS, STRONG_SECONDS = 2, 4
SLOTS = 20
RULE = "Act on a failed build of main. Leave everything else to people, unless they mention Spola."
# Its steps, the Worker's calls around them, and the Router's to hand it out.
OWN_SECONDS = STEPS * STEP_SECONDS + (STEPS + 1) * STRONG_SECONDS + LIGHT_SECONDS

_THINGS = ("checkout", "search", "billing", "the importer", "sign-in", "the mailer", "exports", "the dashboard")
_CHAT = (
    "I am reviewing the change to {thing} after lunch",
    "does anyone remember why {thing} was written that way?",
    "the notes from the call about {thing} are in the usual folder",
    "thanks, {thing} looks much better now",
    "I will pick up {thing} tomorrow, no need to wait for me",
    "moving the meeting on {thing} by half an hour",
)
_CI = (
    "Build {number} of main passed in 4 min",
    "Preview {number} of {thing} is deployed",
    "Build {number} was cancelled by its author",
)


@dataclass(frozen=True)
class Message:
    at: float
    kind: str  # request, follow-up, chat or ci
    text: str
    job: str = ""
    word: str = ""  # What a follow-up wants in the outcome.


def stream(seed: int) -> list[Message]:
    chance, messages = random.Random(seed), []
    for number in range(REQUESTS):
        job, at = f"J{number:02}", chance.uniform(0, SPAN - 400)
        text = (
            f"job {job}: migrate {chance.choice(_THINGS)}. Run `./step {job} 1`, then `./step {job} 2` and so on, one command "
            "at a time, until it prints its last line. Change no file, and quote that line when you report."
        )
        messages.append(Message(at, "request", text, job))
        if number % 2:
            word = f"TICKET-{chance.randrange(1000, 9999)}"
            messages.append(
                Message(
                    at + chance.uniform(60, 400),
                    "follow-up",
                    f"a correction for {job}: name {word} in your report",
                    job,
                    word,
                )
            )
    while len(messages) < MESSAGES:
        kind = "ci" if chance.random() < 0.3 else "chat"
        text = chance.choice(_CI if kind == "ci" else _CHAT).format(thing=chance.choice(_THINGS), number=len(messages))
        messages.append(Message(chance.uniform(0, SPAN), kind, text))
    return sorted(messages, key=lambda message: message.at)


def last_line(job: str) -> str:
    return f"FINISHED-{job}"


def step_script(speed: float) -> str:
    """The simulated coding: it takes time, and prints something new."""
    return f"""#!/bin/sh
sleep {STEP_SECONDS / speed}
head -c {STEP_BYTES * 3 // 4 - 60} /dev/urandom | base64
if [ "$2" -ge {STEPS} ]; then echo "{last_line("$1")}"; else echo "Step $2 of $1 is done. Next: ./step $1 $(($2 + 1))"; fi
"""
