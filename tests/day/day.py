"""Plays the plan against the installed daemon, and gathers what the audit reads."""

import json
import subprocess
from dataclasses import dataclass

import redis

from bench.chaos_faults import ask
from spola.daemon.embedded import Embedded
from tests.day.script import PRICE, Script, title
from tests.day.team import Team
from tests.repos import git
from tests.world import until

BUDGET = {"task": 0.4, "day": 5}
_SLOTS = 2  # One fewer than the requests in a fault's span, so that one of them can be made to wait in Redis.
_PATIENCE = 180
_BUSY = """select 1 from triggers where state in ('new', 'triage', 'queued')
           union all select 1 from sessions where state in ('ready', 'running')
           union all select 1 from outbox where state in ('pending', 'sending')
           union all select 1 from chores where starts_with(subject, 'wrk_')"""
# One process and one parser for many commands, since each start would cost a second.
_COMMANDS = """
import functools, json, sys, typer.main
from spola.__main__ import main
typer.main.get_command = functools.cache(typer.main.get_command)
for arguments in json.load(sys.stdin):
    sys.argv = ["spola", *arguments, "--json"]
    try:
        main()
    except SystemExit as ended:
        print("null" * bool(ended.code), end="\\0")
"""


@dataclass
class Pull:
    number: int
    title: str
    body: str
    files: dict


@dataclass
class Record:
    plan: object
    happened: dict  # By the event's name, like `stories` and `triggers`.
    posts: list
    pulls: list
    calls: list
    counted: float  # The day's dollars, by Spola's own account.
    triggers: dict
    stories: dict


class Day:
    def __init__(self, plan, world, programs, mail, account, smtp):
        self._plan, self._world, self._programs = plan, world, programs
        self._team, self._script, self._happened = Team(world, account, smtp), Script(plan, world.model), {}
        self._missed = None  # While the daemon is down: what its sources will deliver afterwards.
        world.command = programs / "spola"
        world.settings["models"]["default"] |= {"price": PRICE, "max_output": 1000}
        world.settings |= {"workers": {"concurrency": _SLOTS}, "budget": BUDGET, "memory": {"embeddings": "none"}}
        rules = ["Investigate bug reports in #feedback.", "Mend red builds of main."]
        world.workspace |= {"mode": "proactive", "rules": rules, "batch_window": "0.5s", "email": mail}

    def play(self):
        world, events = self._world, self._plan.events
        world.start()
        key, *schedules = self._commands(
            ["keys", "create", "--scope", "hooks"],
            *(
                ["schedules", "add", f"on calendar.reminder {event.name}", event.text, "--time-zone", "UTC"]
                for event in self._plan.requests
                if event.source == "calendar"
            ),
        )
        assert all(schedules)
        self._team.key = key["key"]
        # Mail that is older than the first look at the mailbox is never answered.
        self._until("select 1 from cursors where starts_with(name, 'email:')")
        for number, event in enumerate(events):
            self._before(event)
            self._happened[event.name] = self._team.do(event)
            for due in (event, *(earlier for earlier in events if earlier.again == number)):
                self._deliver(self._happened[due.name].deliver)
            self._after(event)
        for event in self._plan.requests:
            self._until_ended(event)
        for source, theirs in (("mail", "email"), ("calendar", "calendar")):  # Spola fetches these in its own time.
            count = sum(event.source == source for event in events)
            self._until("select 1 from triggers where source = :source offset :rest", source=theirs, rest=count - 1)
        until(lambda: not ask(world, _BUSY), _PATIENCE)
        return self._record()

    def _commands(self, *commands):
        """What each prints, or None if it fails."""
        command, world = [self._programs / "python", "-c", _COMMANDS], self._world
        printed = subprocess.check_output(
            command, input=json.dumps(commands), env=world.env, cwd=world.folder, text=True
        )
        return [json.loads(answer) for answer in printed.split("\0")[:-1]]

    def _deliver(self, deliver):
        deliver() if self._missed is None else self._missed.append(deliver)

    def _until(self, statement, **parameters):
        until(lambda: ask(self._world, statement, **parameters), _PATIENCE)

    def _until_ended(self, event):
        sql = """select 1 from workers w join sessions s using (workspace, id)
                 where starts_with(w.title, :title) and s.state in ('done', 'failed', 'stopped')"""
        self._until(sql, title=title(event))

    def _before(self, event):
        faults = self._plan.faults
        if event.kind == "recovery":
            self._until_ended(next(item for item in self._plan.requests if item.source == "ci"))
        elif event == faults["restart"][0]:
            self._script.hold(self._plan.last_step)
        elif event == faults["emptied Redis"][0]:
            self._script.hold(0)
        elif event == faults["outage"][0]:
            self._script.down = True

    def _after(self, event):
        """Each fault waits until it has something to hit."""
        world, script, faults = self._world, self._script, self._plan.faults
        if event == faults["restart"][1]:
            until(lambda: script.holding, _PATIENCE)
            world.kill()
            script.let_go()
            self._missed = []
        elif event == faults["restart"][2]:
            world.start()
            self._until("select 1")  # Our own connection died with PostgreSQL.
            missed, self._missed = self._missed, None
            for deliver in missed:
                deliver()
        elif event == faults["emptied Redis"][2]:
            until(lambda: len(script.holding) >= _SLOTS and world.queued(), _PATIENCE)
            with redis.Redis.from_url(Embedded(world.home).redis_url) as server:
                server.flushall()
            script.let_go()
        elif event == faults["outage"][2]:
            until(lambda: script.refused, _PATIENCE)
            # Longer than a call's own retries last, so that a session has to be put off.
            self._until("select 1 from sessions where state = 'ready' and not_before > now()")
            script.down = False

    def _record(self):
        world = self._world
        listed = world.json("triggers", "list", "--limit", "10000")
        # Spola's own posts come back as Triggers too, and name the events that they answer.
        theirs = [row for row in listed if row["source"] != "slack" or not row["automated"]]
        theirs = [row for row in theirs if row["author"] != world.github.login]
        triggers = {
            name: [row["id"] for row in theirs if row["source"] == happened.source and happened.words in row["text"]]
            for name, happened in self._happened.items()
        }
        asked = [self._happened[name].link or next(iter(ids), "nothing") for name, ids in triggers.items()]
        stories = dict(zip(triggers, self._commands(*(["why", what] for what in asked)), strict=True))
        (counted,) = ask(world, "select sum(dollars) from spend where starts_with(account, 'day:')")
        pulls = [self._pull(pull) for pull in world.github.pulls]
        return Record(
            self._plan, self._happened, self._team.posts(), pulls, list(self._script.calls), counted, triggers, stories
        )

    def _pull(self, pull):
        remote, branch = self._world.github.remote, pull["head"]
        paths = git(remote, "diff", "--name-only", f"main..{branch}").split()
        files = {path: git(remote, "show", f"{branch}:{path}") for path in paths}
        return Pull(pull["number"], pull["title"], pull["body"], files)
