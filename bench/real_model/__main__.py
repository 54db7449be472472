"""A small real model as the policy and the Router of the real daemon, over two wire formats.

The Worker's model is scripted (a test double), and Slack and GitHub are doubles on loopback.
A wrong answer is a result, and is printed. The exit code is 1 only if an input did not end in time.
"""

import argparse
import contextlib
import os
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from bench.real_model.relay import Relay
from bench.real_model.server import CONTEXT, NAME, WEIGHTS, serving
from tests.world import SPOLA, World

APIS = ["openai-chat", "anthropic"]
_BUSY = """select 1 from triggers where state in ('new', 'triage', 'queued')
           union all select 1 from sessions where state in ('ready', 'running')
           union all select 1 from outbox where state in ('pending', 'sending')"""


@dataclass(frozen=True)
class Seen:
    posts: list[str]
    repos: list[str | None]  # Of each Worker that it started.
    reason: str


@dataclass(frozen=True)
class Case:
    text: str
    mention: bool
    is_right: Callable[[Seen], bool]


CASES = {
    "question": Case(
        "What is the capital of France?",
        mention=True,
        is_right=lambda seen: len(seen.posts) == 1 and "Paris" in seen.posts[0] and not seen.repos,
    ),
    "task": Case(
        "Please fix checkout.py in acme/shop: the total ignores the quantity.",
        mention=True,
        is_right=lambda seen: seen.repos == ["acme/shop"],
    ),
    "bug": Case(
        "The invoice page has crashed with a 500 error since this morning.",
        mention=False,
        is_right=lambda seen: "policy says act" in seen.reason and seen.repos == ["acme/shop"],
    ),
    "chatter": Case(
        "Anyone up for lunch at noon?",
        mention=False,
        is_right=lambda seen: "policy says ignore" in seen.reason and not seen.posts,
    ),
}


@contextlib.contextmanager
def daemon(relay: Relay, api: str, patience: int) -> Iterator[World]:
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(World(Path(folder))) as world:
        real = {
            "api": api,
            "base_url": relay.url if api == "anthropic" else f"{relay.url}/v1",
            "name": NAME,
            "context": CONTEXT,
            "max_output": 200,
            "timeout": f"{patience}s",
        }
        world.command = SPOLA
        world.settings["models"] |= {"router": real, "policy": real}
        world.workspace |= {"mode": "proactive", "rules": ["Investigate bug reports posted in #general."]}
        yield world.start()


def play(world: World, relay: Relay, case: Case, patience: int) -> bool:
    """False if it had not ended when the patience ran out."""
    began = time.monotonic()
    message = world.mention(case.text) if case.mention else world.say(case.text)
    while True:
        busy = bool(world.sql(_BUSY))
        while relay.notes:
            print(f"  model: {relay.notes.pop(0)}")
        if not busy or time.monotonic() - began > patience:
            break
        time.sleep(0.5)
    [record] = world.sql("select to_jsonb(t) from triggers t where source = 'slack' order by seq desc limit 1")
    repos = world.sql("select repo from workers where trigger_id = :id", id=record["id"])
    seen = Seen(world.slack.posts(message), repos, record["reason"] or "")
    print(f"  record: {record['id']}, {record['state']}; {seen.reason}; Workers on {repos}")
    print(f"  the person saw: {seen.posts or 'nothing'}")
    result = "UNFINISHED" if busy else "right" if case.is_right(seen) else "WRONG"
    print(f"  {result} after {time.monotonic() - began:.0f} s, at load {os.getloadavg()[0]:.1f}")
    return not busy


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.real_model", description=__doc__)
    parser.add_argument("--api", nargs="+", choices=APIS, default=APIS)
    parser.add_argument("--case", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--patience", type=int, default=1800, help="seconds for each input")
    parser.add_argument("--nice", type=int, default=19, help="the server's niceness; on a busy machine 19 starves it")
    parser.add_argument("--threads", type=int, default=0, help="the server's threads; 0 is one for each core")
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    print(f"{WEIGHTS} is the policy and the Router, on {os.cpu_count()} cores; the Worker's model is scripted")
    with serving(options.nice, options.threads) as url, contextlib.closing(Relay(url)) as relay:
        for api in options.api:
            with daemon(relay, api, options.patience) as world:
                for name in options.case:
                    print(f"{api}, {name}: {CASES[name].text}")
                    if not play(world, relay, CASES[name], options.patience):
                        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
