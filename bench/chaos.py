"""The chaos run: events and requests through faults, against the real daemon and a scripted model (a test double).

The seed fixes the events, and the order and spacing of the faults. What each fault hits is up to the scheduler.
"""

import argparse
import contextlib
import json
import os
import shutil
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random

import httpx
import psutil

from bench import chaos_script as script
from bench.chaos_audit import audit_requests, audit_store
from bench.chaos_faults import Faults, adopt_orphans, ask, descendants
from tests.doubles.slack import signed
from tests.world import SPOLA, World

_MOST_OPEN = 12  # Requests under way at once, so that a slow machine meets its faults in mid-work too.
_PATIENCE = 180
_BUSY = """select 'Trigger ' || id from triggers where state in ('new', 'triage', 'queued')
           union all select 'session ' || id from sessions where state in ('ready', 'running')
           union all select kind || ' ' || id from outbox where state in ('pending', 'sending')"""


class Run:
    def __init__(self, world, options):
        self._world, self._options, self._random = world, options, Random(options.seed)
        self._faults = Faults(world)
        self._senders, self._deliveries = ThreadPoolExecutor(8), []
        self._messages, self._threads = [], {}
        self._gave_up = False
        world.command = SPOLA
        world.settings |= {"workers": {"concurrency": 5}, "watchdog": {"interval": "10s"}}
        world.workspace["channels"] = {script.WATCHED: {"mode": "proactive", "rules": ["Investigate bug reports."]}}
        world.model.router, world.model.worker = script.router, script.worker

    def __call__(self):
        """Returns the violations."""
        began = time.monotonic()
        self._world.start()
        try:
            self._storm()
            resent = sum(delivery.result() for delivery in self._deliveries)
            stuck = _outlasting(lambda: ask(self._world, _BUSY), _PATIENCE)
        finally:
            self._gave_up = True
            self._faults.finish()
        stuck = stuck or _outlasting(lambda: ask(self._world, _BUSY), _PATIENCE)
        audit = audit_requests(self._world, self._threads)
        audit_store(audit, self._world, self._messages, self._options.requests)
        audit.expect(not stuck, f"work never ended: {stuck}")
        self._world.stop()
        left = _outlasting(descendants, 20)
        audit.expect(not left, f"processes were left behind: {left}")
        audit.expect("Traceback" not in self._world.log, "the daemon's log has a traceback")
        audit.violations += [violation for double in self._world.doubles for violation in double.violations]
        struck = self._faults.struck
        audit.expect(struck.total() >= self._options.faults, f"only {struck.total()} faults struck")
        for kind in self._faults.kinds:
            print(f"{struck[kind]:5}  {kind}")
            audit.expect(struck[kind], f"this fault never struck: {kind}")
        print(f"{len(self._messages)} events, {resent} deliveries repeated for want of a 2xx, {struck.total()} faults")
        print(f"{len(self._threads)} requests: {audit.successes} successes, {len(audit.failures)} failures")
        print(*audit.failures, sep="\n", end="\n" if audit.failures else "")
        print(f"{len(self._world.github.pulls)} pull requests, {len(left)} processes left behind")
        print(f"{time.monotonic() - began:.0f} s, load {os.getloadavg()[1]:.1f} over the last five minutes")
        return audit.violations

    def _storm(self):
        """Every kind of fault comes equally often. The last requests follow them all, and spring what is still armed."""
        options, kinds = self._options, self._faults.kinds
        events = script.plan(self._random, options.events, options.requests)
        rounds = -(-options.faults // len(kinds))
        faults = [kind for _ in range(rounds) for kind in self._random.sample(kinds, len(kinds))]
        during = len(events) - max(2, rounds) * len(events) // options.requests
        for index, kind in enumerate(faults):
            for event in events[index * during // len(faults) : (index + 1) * during // len(faults)]:
                self._send(event)
            time.sleep(self._random.uniform(0, 2 * options.pace))
            self._faults.inject(kind, self._random)
        for event in events[during:]:
            self._send(event)

    def _send(self, event):
        if event.task is not None:
            ended = "select id from sessions where role = 'worker' and state in ('done', 'failed', 'stopped')"
            _outlasting(lambda: len(self._threads) - len(ask(self._world, ended)) >= _MOST_OPEN, 30)
        message = self._world.slack.write(event.text, event.user, event.channel)
        self._messages.append(message)
        if event.task is not None:
            self._threads[event.task] = message
        body = json.dumps(self._world.slack.envelope(message)).encode()
        self._deliveries += [self._senders.submit(self._deliver, body) for _ in range(1 + event.twice)]

    def _deliver(self, body):
        """As Slack does, it waits three seconds for a 2xx and else sends again, but sooner. Returns how often."""
        for tries in range(_PATIENCE):
            headers = signed(body) | ({"X-Slack-Retry-Num": str(tries)} if tries else {})
            with contextlib.suppress(httpx.TransportError):
                if self._world.http.post("/hooks/acme/slack", content=body, headers=headers, timeout=3).is_success:
                    return tries
            if self._gave_up:
                break
            time.sleep(1)
        raise AssertionError("the edge never took an event")


def _outlasting(find, seconds):
    """What `find` still finds after so long, if it has not come up empty before."""
    deadline = time.monotonic() + seconds
    while (found := find()) and time.monotonic() < deadline:
        time.sleep(0.25)
    return found


def _positive(text):
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def main():
    parser = argparse.ArgumentParser(prog="python -m bench.chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--events", type=_positive, default=1000, help="the requests included")
    parser.add_argument("--requests", type=_positive, default=100)
    parser.add_argument("--faults", type=_positive, default=100, help="the fewest that must strike")
    parser.add_argument("--pace", type=float, default=1.4, help="mean seconds between two faults")
    options = parser.parse_args()
    if not 3 <= options.requests <= options.events or options.pace < 0:
        parser.error("--requests must be from 3 to --events, and --pace not negative")
    print(f"seed {options.seed}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}; the model is scripted")
    adopt_orphans()
    folder = Path(tempfile.mkdtemp(prefix="spola-chaos-"))
    world, violations = World(folder), ["the run itself failed"]
    try:
        violations = Run(world, options)()
    finally:
        world.close()
        for process in descendants():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        for violation in violations:
            print(f"VIOLATION: {violation}")
        print(f"The data folder and the log are kept in {folder}" if violations else "No violation.")
    if violations:
        sys.exit(1)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
