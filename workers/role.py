"""A Worker as the agent loop sees it: its prompt, tools and news, and when it stops."""

import threading
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from kernel import context
from kernel.caller import Halted
from kernel.context import Step
from kernel.spill import spill
from kernel.tools import Effect, Outcome, Tool, ToolError
from memory import inline
from memory.recall import Scope, recall_tool
from ports import audience
from ports.mandate import is_local
from store.coordination import sweep
from store.database import Tx
from store.intake import subscriptions
from store.tasks import inbox, sessions, workers
from store.tasks.entries import Message, Note
from work.tasks import lifecycle, reach, tree
from workers import briefing
from workers.allowance import Allowance
from workers.checkout.handover import Handover
from workers.remarks import Remarks
from workers.remembering import Remembering
from workers.run_context import RunContext
from workers.tools import children, review, skills
from workers.tools.files import Files
from workers.tools.github import GitHubTools
from workers.tools.publish import Publisher
from workers.tools.shell import Commands
from workers.tools.subscribe import subscribe_tool
from workers.tools.talk import Report, Talk

_CHANGING = ("shell", "wait_command", "write_file", "edit_file")
_IN_THE_CLONE = (*_CHANGING, "read_file", "open_pull_request")
_CONCLUDING = ("open_pull_request", "file_artifact", "report", "reply", "review", "submit_review")


def scope_of(tx: Tx, worker_id: str) -> Scope:
    """What its reach allows, and the threads that it or an ancestor follows."""
    worker = workers.get(tx, worker_id)
    line = (worker, *tree.ancestors(tx, worker))
    threads = [thread_id for member in line for thread_id in subscriptions.threads_of(tx, member.id)]
    return Scope(worker_id, audience.visible_to(worker.reach), threads, reach.withheld(tx, worker_id))


class WorkerRole:
    def __init__(self, run: RunContext, publisher: Publisher, retiring: threading.Event) -> None:
        config, lease, worker, watch, working_copy = run.config, run.lease, run.worker, run.watch, run.working_copy
        model = config.model(run.agent.model)
        assert model is not None
        self._lease, self._working_copy, self._limits, self._id = lease, working_copy, run.limits, worker.id
        self._workspaces = list(config.settings.workspaces)
        self._room = min(model.context * context.BYTES_PER_TOKEN // 5, 40_000)  # Characters for a note.
        self._allowance = Allowance(worker, self._limits, config.settings.budget)
        self._commands = Commands(working_copy, watch, self._limits.command_timeout)
        self._handover = Handover(run)
        self._talk = Talk(run, publisher, self._handover)
        self._retiring = retiring
        self._began = time.monotonic()
        self._steps_to_learn_reach = 0
        self.request = worker.trigger_id
        self._memory = Remembering(run)
        self.system = self._memory.prompt
        on_github = worker.repo is not None and not is_local(worker.repo)
        tools: list[Tool[Any]] = [
            *self._commands.tools, *Files(working_copy, run.is_free("shell")).tools, *publisher.tools, *self._talk.tools,
            *(GitHubTools(lease).tools if on_github else ()), subscribe_tool(self._id),
            recall_tool(run.search, run.lease.workspace, lambda tx: scope_of(tx, self._id), min(12_000, self._room // 3)),
            *(tool for module in (children, review, skills) for tool in module.tools(run)),
            *(tool for provider in run.providers for tool in provider.tools(run)),
        ]  # fmt: skip
        self.tools = [self._in_order(tool) for tool in tools if run.allows(tool.name)]
        self._remarks = Remarks([tool.spec for tool in self.tools])

    def _in_order(self, tool: Tool[Any]) -> Tool[Any]:
        """No tool starts before the last change is checkpointed, and each that can change the tree is followed by one."""

        def run(parameters: Any) -> Outcome | Effect:
            self._working_copy.settle()
            if tool.name in _IN_THE_CLONE:
                self._handover.collect()
            outcome = tool.run(parameters)
            if tool.name in _CHANGING:
                self._working_copy.changed()
            return outcome

        return replace(tool, run=run, depends_on=lambda _call, _failed: tool.name in _CONCLUDING)

    def prepare_for(self, tool: str) -> None:
        if tool in _IN_THE_CLONE:
            _ = self._working_copy.sandbox

    def pinned(self, tx: Tx) -> str:
        task = briefing.task(tx, workers.get(tx, self._id), self._room)
        return "\n\n".join(
            filter(
                None,
                [
                    task.text,
                    self._working_copy.checkout.instructions(self._room // 3),
                    self._memory.context(tx, self._room // 10),
                ],
            )
        )

    def updates(self, tx: Tx, messages: Sequence[Message]) -> Note | None:
        warnings = self._allowance.take_step(tx, self._working_copy.checkpoints.fullest)
        notes: list[Note] = []
        mail = inbox.open_mail(tx, self._id)
        if not messages:
            worker = workers.get(tx, self._id)
            self._steps_to_learn_reach = 0 if worker.is_child else 3
            mailed = {item.trigger_id for item in mail if item.trigger_id}
            notes += [
                Note(inline.now_line()),
                Note(self._working_copy.checkout.instructions(self._room // 3)),
                Note(self._memory.context(tx, self._room // 8)),
                briefing.task(tx, worker, self._room, mailed),
            ]
        if self._steps_to_learn_reach > 0:
            around = briefing.surroundings(tx, workers.get(tx, self._id), inline.shown_in(messages), self._room)
            self._steps_to_learn_reach = self._steps_to_learn_reach - 1 if around is None else 0
            notes.insert(min(len(notes), 2), Note(around or ""))
        if mail:
            notes.append(briefing.letters(tx, self._id, mail, inline.shown_in([*messages, *notes]), self._room))
            inbox.mark(tx, mail, "read")
        texts = [spill(tx, self._lease.session, text, self._room // 5) for text in self._commands.ended()]
        while self._working_copy.notes:
            texts.append(self._working_copy.notes.pop(0))
        texts += warnings
        step = context.last_step(messages)
        if step and not step.reply.calls:
            texts.append(self._remarks.reminder(step.reply))
            texts += ["A command is still running: use wait_command."] if self._commands.background else []
        self._working_copy.prepare()
        text = "\n\n".join(filter(None, [*(note.text for note in notes), *texts]))
        return Note(text, tuple(image for note in notes for image in note.images)) if text else None

    def goes_on(self, step: Step) -> bool:
        if step.reply.ending == "refused":
            with self._lease.tx() as tx:
                sessions.mark_stale(tx, self._id)  # If it is told to go on, that turn would be refused again.
                lifecycle.report(tx, self._id, "failed", f"The model declined this task. {step.reply.refusal}".strip())
            return False
        if self._commands.background or not step.reply.calls:
            self._working_copy.settle()  # The next news, or the report, asks the sandbox.
        if step.reply.calls:
            self._remarks.clear()
            self._give_way()
            return True
        self._remarks.add(step.reply)
        return not self._remarks.are_final or self._end_without_a_report()

    def _end_without_a_report(self) -> bool:
        """Words count as a report only where they are an answer, and no work is left lying. True if it must go on."""
        answer = self._remarks.answer
        if self._commands.background:
            report = Report(status="failed", text=self._remarks.failure("A command of its was still running."))
        elif self._has_work_to_publish():
            kept = f"Its changes were not published. They are kept: `spola workers show {self._id}`"
            report = Report(status="failed", text=self._remarks.failure(kept))
        else:
            report = Report(status="done" if answer else "failed", text=answer or self._remarks.failure())
        try:
            effect = self._talk.report(report)
            with self._lease.tx() as tx:
                effect(tx)
        except ToolError:  # A message has come for it.
            self._remarks.clear()
            return True
        return False

    def _has_work_to_publish(self) -> bool:
        with self._lease.tx() as tx:
            worker = workers.get(tx, self._id)
        return worker.repo is not None and worker.mandate.write and self._working_copy.clone.has_unpublished()

    def _give_way(self) -> None:
        """A long run lets waiting Workers have its slot, and one on old settings moves to a new slot.

        Neither happens while one of its commands lives.
        """
        is_retiring = self._retiring.is_set()
        if not is_retiring and time.monotonic() - self._began < self._limits.yield_after:
            return
        self._working_copy.settle()
        sandbox = self._working_copy.running
        if self._commands.background or not (sandbox or is_retiring) or (sandbox and sandbox.busy()):
            return
        if is_retiring or any(due.kind == "worker" for due in sweep.due(self._lease.database, self._workspaces)):
            raise Halted
