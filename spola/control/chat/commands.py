"""Carries out the commands that people type in a chat. No model is involved."""

from collections.abc import Sequence

from config.errors import SpolaError
from config.load import Config
from memory.search import Search
from ports import audience, vendors
from ports.events import Marks, Trigger
from ports.source import Origin
from router.commands import Command
from spola.control import why
from spola.control.access import sign_in
from spola.control.chat import chat_cards, memory_commands
from spola.control.tasks import steering
from store import outbox, workspaces
from store.access.members import Person
from store.database import Tx
from store.intake import threads, triggers
from store.reports import audit
from store.tasks import inbox, sessions, workers
from store.tasks.workers import Worker
from work import people
from work.tasks import lifecycle, tree


def obey(config: Config, search: Search, tx: Tx, trigger: Trigger, origin: Origin, command: Command) -> bool:
    """Returns False if the message is not a command after all, and should go to the Router."""
    try:
        with tx.savepoint():
            obeyed = _obey(config, search, tx, trigger, origin, command)
    except SpolaError as error:
        outbox.say(tx, trigger, f"Nothing was changed: {str(error).rstrip('.')}.", urgent=True)
        obeyed = True
    if obeyed:
        triggers.mark(tx, trigger.id, Marks(obeyed=True))
    return obeyed


def _obey(config: Config, search: Search, tx: Tx, trigger: Trigger, origin: Origin, command: Command) -> bool:
    person, argument = people.of_trigger(tx, trigger, origin.admin), command.argument
    answer: str | None
    match command.name:
        case "remember":
            answer = memory_commands.remember(tx, search, person, trigger, argument or "")
        case "know":
            answer = memory_commands.look_up(tx, search, person, argument or "")
        case "forget":
            answer = memory_commands.forget(tx, search, person, trigger, argument)
        case "approve" | "reject":
            action = (command.name == "approve" and command.action) or command.name
            chat_cards.decide(tx, config, person, trigger, argument or "", action)
            return True
        case "cards":
            if chat_cards.show_next(tx, person, trigger):
                return True
            answer = "No card waits for you here."
        case "console":
            link = sign_in.link_for_chat(tx, config, person)
            text = f"{link}\nIt works once, within {sign_in.LINK_MINUTES} minutes."
            outbox.add(tx, "say", f"say:{trigger.id}", trigger, {"text": text, "secret": True}, urgent=True)
            return True
        case "status":
            answer = _status(tx, trigger)
        case "stop":
            answer = _stop(tx, person, trigger, argument)
        case "why":
            answer = why.in_chat(tx, trigger, argument)
        case "mute" | "unmute":
            threads.set_muted(tx, trigger.thread_id, command.name == "mute")
            audit.record(tx, trigger, command.name, trigger.thread_id)
            answer = "Muted: here I now act only when I am mentioned." if command.name == "mute" else "Unmuted."
        case _:  # `pause` or `resume`.
            answer = _set_paused(tx, person, command)
    if answer:
        outbox.say(tx, trigger, answer, urgent=True)
    return answer is not None


def _set_paused(tx: Tx, person: Person, command: Command) -> str:
    if not person.has("admin"):
        return f"Only an admin can {command.name} everything. `stop` stops your own tasks."
    if command.argument not in (None, "all"):
        return (
            f"From chat, `{command.name}` acts on everything. For one Worker, use `spola workers suspend` or `resume`."
        )
    steering.set_paused(tx, person, command.name == "pause")
    return "Paused. I keep what arrives, and do nothing until `resume`." if command.name == "pause" else "Resumed."


def _listed(trigger: Trigger, found: Sequence[Worker], with_state: bool) -> list[str]:
    """Tasks that this thread's audience may not see are left out."""
    lines = []
    for depth, worker in tree.outline(found):
        if worker.audience in audience.visible_to(trigger.audience):
            state = f": {worker.state}" + (f". {worker.progress}" if worker.progress else "") if with_state else ""
            lines.append("    " * depth + f"- {worker.title} (`{worker.id}`){state}")
    return lines


def _status(tx: Tx, trigger: Trigger) -> str:
    roots = workers.following(tx, trigger.thread_id)
    here = [worker for root in roots for worker in workers.in_tree(tx, root.root) if worker == root or not worker.ended]
    lines = _listed(trigger, here or workers.live(tx), with_state=True)
    return "\n".join([*(["I am paused."] if workspaces.is_paused(tx) else []), *(lines or ["No tasks are under way."])])


def _stop(tx: Tx, person: Person, trigger: Trigger, argument: str | None) -> str:
    """In a thread: its tasks. Outside one: your own, or everything if you are an admin and say so in a channel."""
    sessions.lock_routers(tx)
    in_thread = argument is None and trigger.message.in_thread
    in_dm = vendors.with_direct_message(trigger.audience)
    everything = person.has("admin") and (argument == "all" or (argument is None and not in_thread and not in_dm))
    unread = triggers.queued_requests(tx)
    if argument and argument != "all":
        visible = audience.visible_to(trigger.audience)
        chosen = [w for w in workers.live(tx) if w.id == argument and (w.audience in visible or person.has("admin"))]
        unread = []
    elif in_thread:
        chosen = workers.following(tx, trigger.thread_id)
        unread = [item for item in unread if item.thread_id == trigger.thread_id]
    else:
        chosen = [worker for worker in workers.live(tx) if everything or worker.requester == trigger.author]
        unread = [item for item in unread if everything or item.author == trigger.author]
    why = f"{trigger.author_name} asked for that."
    stopped = [
        worker for worker in chosen if lifecycle.stop(tx, worker.id, why, tell=worker.thread_id != trigger.thread_id)
    ]
    for worker in stopped:
        audit.record(tx, trigger, "worker.stop", worker.id)
    for request in unread:
        audit.record(tx, trigger, "request.stop", request.id)
        inbox.withdraw(tx, request.id, even_if_taken=True)
        triggers.close(tx, request.id, f"stopped by {trigger.id}")
        if request.thread_id != trigger.thread_id and not workers.started_by(tx, [request.id]):
            outbox.say(tx, request, f"Stopped before I began. {why}", urgent=True)
    listed = _listed(trigger, stopped, with_state=False)
    lines = ["Stopped:", *listed] if stopped or unread else ["There was nothing to stop."]
    if others := len(stopped) - len(listed):
        lines.append(f"- {others} task(s) from other conversations")
    if unread:
        lines.append(f"- {len(unread)} request(s) that I had not begun")
    if everything:
        steering.set_paused(tx, person, True)
        lines.append("\nI am paused until an admin says `resume`.")
    return "\n".join(lines)
