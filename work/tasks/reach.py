"""Who will see a Worker's work, and what it is therefore not shown.

The Router's context holds every thread of its audience, and whatever the Router writes may retell any of them. So a
Worker whose space is open to more people than that is given the requester's own messages in place of the Router's words.
"""

import re

from ports import audience
from ports.events import Trigger
from ports.mandate import is_local
from store.database import Tx
from store.intake import schedules, triggers
from store.spaces import Space
from store.tasks import evidence, workers
from work.spaces import access

PASSED_ON = "The Router passes this message on to you."
_OWN_BRIEF = "There is no summary. The request and its thread are the whole task. Ask if they leave it unclear."
_TITLE_WORDS = 10


def of_work(tx: Tx, asked_in: str, space: Space | None, public: bool) -> str:
    """The audience of work in a repository, for a request from the audience `asked_in`."""
    if space and space.terms.personal and is_local(space.repo) and access.home_of(tx, asked_in) == space.audience:
        return space.audience
    if asked_in == audience.TERMINAL and space is None:
        return audience.TERMINAL  # The operator's own repository, which the team does not know.
    return audience.TEAM if audience.TEAM in audience.visible_to(asked_in) and not public else audience.PUBLIC


def is_wider(tx: Tx, reach: str, asked_in: str) -> bool:
    """A member's DM has the same one reader as their personal space."""
    return asked_in not in audience.visible_to(reach) and access.home_of(tx, asked_in) != reach


def own_words(tx: Tx, request: Trigger, title: str) -> tuple[str, str]:
    """A title and a brief that hold nothing of the Router's. Its title stays if it uses only the requester's words."""
    brief = _OWN_BRIEF
    schedule = schedules.find(tx, request.schedule_run.schedule)
    if schedule and schedule.request_id:  # The Router wrote the schedule's text.
        cause, request = request.text.removeprefix(schedule.text), triggers.get(tx, schedule.request_id)
        brief = f"This is one run of a schedule. Do once, now, what the message {request.id} asked for:\n{request.text}{cause}"
    said = f"{request.title} {request.text}"
    if set(re.findall(r"\w+", title.casefold())) <= set(re.findall(r"\w+", said.casefold())):
        return title, brief
    words = [word for word in (request.title or request.text).split() if not word.startswith("@")]
    return " ".join(words[:_TITLE_WORDS])[:120] or "Untitled task", brief


def withheld(tx: Tx, worker_id: str) -> set[str]:
    """The ids of what a Worker may not read in its own and its ancestors' threads, since it may hold the Router's words.

    Those are all of Spola's posts, the texts of schedules, and the tasks of Workers that were shown more than this one.
    """
    worker = workers.get(tx, worker_id)
    if not is_wider(tx, worker.reach, worker.audience):
        return set()
    return set(evidence.routers_words(tx, worker_id, audience.visible_to(worker.reach)))
