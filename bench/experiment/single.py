"""One session with a subagent tool, put together from Spola's kernel. It has no policy, no queue and no sandbox to pay for."""

import contextlib
import itertools
import queue
import re
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from bench.experiment import workload
from bench.experiment.arm import Score, Thread, play
from bench.experiment.workload import Message
from config.load import load
from kernel.context import Step
from kernel.loop import LeaseWatch, Loop
from kernel.models.base import prompt_file
from kernel.models.caller import Caller, Halted
from kernel.tools import Outcome, Parameters, Tool, ToolError
from spola.daemon.stores import open_stores
from store import agents
from store.database import Database, StoreDown, Tx
from store.tasks import entries, sessions
from store.tasks.entries import Note
from tests.world import toml
from work.budget import caller_for
from workers.tools.reports import Reply, Report
from workers.tools.shell import Shell

_DELEGATE = "Never do a task yourself: give each to a subagent at once, so that you stay free for the next message."


class Subagent(Parameters):
    """Start a subagent on one task, in the background. It has the same shell."""

    trigger: str
    task: str


class MessageSubagent(Parameters):
    """Pass an instruction to the subagent that works for this message's thread."""

    trigger: str
    text: str


class Session:
    """A role for the kernel's loop: it runs for as long as it has mail, or a call whose result it has not seen."""

    request = None

    def __init__(self, system: str, tools: list[Tool[Any]], pinned: Callable[[], str]) -> None:
        self.system, self.tools, self._pinned = system, tools, pinned
        self.mail: queue.Queue[str] = queue.Queue()
        self._taken: list[str] = []

    def serve(self, database: Database, caller: Caller, over: threading.Event) -> None:
        with contextlib.suppress(Halted, StoreDown):
            with database.tx("default") as tx:
                sessions.create(tx, name := f"rtr_{id(self)}", "router", name)
            lease = sessions.claim(database, "default", name, "bench")
            with LeaseWatch(lease, over) as watch:
                with lease.tx() as tx:
                    loop = Loop(tx, lease, caller, watch, self)
                while not over.is_set():
                    with contextlib.suppress(queue.Empty):
                        self._taken.append(self.mail.get(timeout=0.5))
                        loop.run()

    def updates(self, tx: Tx, messages: Sequence[entries.Message]) -> Note | None:
        taken, self._taken = self._taken, []
        while not self.mail.empty():
            taken.append(self.mail.get())
        return Note("\n\n".join(taken)) if taken else None

    def pinned(self, tx: Tx) -> str:
        return self._pinned()

    def goes_on(self, step: Step) -> bool:
        return any(call.name == "shell" for call in step.reply.calls) or any(result.failed for result in step.results)


class Arm:
    def __init__(self, folder: Path, database: Database, caller: Caller, delegating: bool) -> None:
        self._folder, self._database, self._caller = folder, database, caller
        self.threads: dict[str, Thread] = {}  # By the id of each message in them.
        self.over, self._ids, self._subagents = threading.Event(), itertools.count(), dict[int, Session]()
        self.running: list[threading.Thread] = []
        with database.tx("default") as tx:
            self._worker_prompt = agents.get(tx, "coder").prompt
        system = f"{prompt_file(__file__, 'single.md')} {workload.RULE}" + (f"\n\n{_DELEGATE}" if delegating else "")
        self._shell_tool = Tool("shell", Shell, self._shell)
        tools = [
            Tool("reply", Reply, self._reply),
            Tool("subagent", Subagent, self._start),
            Tool("message_subagent", MessageSubagent, self._steer),
        ]
        self._main = self._serving(Session(system, [self._shell_tool, *tools], lambda: "Go on."))

    def _serving(self, session: Session) -> Session:
        self.running.append(threading.Thread(target=session.serve, args=(self._database, self._caller, self.over)))
        self.running[-1].start()
        return session

    def send(self, message: Message) -> None:
        follows = (
            thread for thread in list(self.threads.values()) if message.word and thread.message.job == message.job
        )
        text = f"@spola {message.text}" if message.kind == "request" else message.text
        self._tell(
            next(follows, None) or Thread(message, time.time()),
            f'from="{"CI" if message.kind == "ci" else "Member"}"',
            text,
        )

    def _tell(self, thread: Thread, facts: str, text: str) -> None:
        self.threads[name := f"trg_{next(self._ids)}"] = thread
        self._main.mail.put(f'<trigger id="{name}" thread="thr_{id(thread) % 10**8}" {facts}>\n{text}\n</trigger>')

    def _thread(self, trigger: str) -> Thread:
        if trigger not in self.threads:
            raise ToolError(f"there is no message {trigger}")
        return self.threads[trigger]

    def _shell(self, call: Shell) -> Outcome:
        """There is no sandbox here, so it runs the simulated step and nothing else."""
        if not re.fullmatch(r"\./step J\d\d \d+", call.command.strip()):
            raise ToolError("the only command here is `./step JOB NUMBER`")
        done = subprocess.run(
            ["sh", *call.command.split()], cwd=self._folder, capture_output=True, text=True, check=True
        )
        return Outcome(f"{done.stdout}[exit code 0]")

    def _reply(self, call: Reply) -> Outcome:
        self._thread(call.trigger).posts.append((time.time(), call.text))
        return Outcome("Sent.")

    def _start(self, call: Subagent) -> Outcome:
        thread = self._thread(call.trigger)

        def report(given: Report) -> Outcome:
            if given.status != "progress":
                self._tell(thread, 'kind="report"', given.text)
            return Outcome("Reported.")

        session = Session(self._worker_prompt, [self._shell_tool, Tool("report", Report, report)], lambda: call.task)
        session.mail.put(call.task)
        self._subagents[id(thread)] = self._serving(session)
        return Outcome("Started.")

    def _steer(self, call: MessageSubagent) -> Outcome:
        if (session := self._subagents.get(id(self._thread(call.trigger)))) is None:
            raise ToolError("no subagent works for that thread")
        session.mail.put(call.text)
        return Outcome("Passed on.")


def run(folder: Path, models: dict[str, Any], messages: Sequence[Message], speed: float, delegating: bool) -> Score:
    (folder / "step").write_text(workload.step_script(speed))
    (folder / "spola.toml").write_text(f"models = {toml(models)}\nworkers.concurrency = {workload.SLOTS}")
    config = load(home=folder, environ={})
    with open_stores(config) as stores:
        arm = Arm(folder, stores.database, caller_for(config.worker_model, config.settings.budget), delegating)
        try:
            return play(
                messages, speed, arm.send, lambda: list({id(t): t for t in list(arm.threads.values())}.values())
            )
        finally:
            arm.over.set()
            for thread in arm.running:
                thread.join()
