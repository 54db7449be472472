"""What a remote agent says, as bounded text."""

import hashlib
import json
from collections.abc import Iterable
from contextlib import suppress

from a2a import types
from google.protobuf.json_format import MessageToDict

from ports.errors import ServiceError
from work.tasks.remote_tasks import News

LONGEST_TEXT = 100_000
_LONGEST_ID = 500
_LONGEST_SUMMARY = 400
_State = types.TaskState
UNDER_WAY = (_State.TASK_STATE_SUBMITTED, _State.TASK_STATE_WORKING)
_FAILURES = {
    _State.TASK_STATE_FAILED: "It reports a failure.",
    _State.TASK_STATE_CANCELED: "The task was cancelled on its side.",
    _State.TASK_STATE_REJECTED: "It rejected the task.",
    _State.TASK_STATE_AUTH_REQUIRED: "It wants a further sign-in, which a Worker cannot give.",
}


def of_message(message: types.Message) -> News:
    return News("done", _bounded(words(message.parts)), over=True)


def of_task(task: types.Task) -> News:
    state, said = task.status.state, words(task.status.message.parts)
    if not task.id or max(len(task.id), len(task.context_id)) > _LONGEST_ID:
        raise ServiceError("its answer is not valid A2A: the task has no usable id")
    if state in UNDER_WAY:
        return News("working", " ".join(said[:2000].split()), task.id, task.context_id)
    texts = dict.fromkeys([*(words(artifact.parts) for artifact in task.artifacts), said])
    spoken = [words(message.parts) for message in task.history if message.role == types.Role.ROLE_AGENT]
    text = "\n\n".join(filter(None, texts)) or "".join(spoken[-1:])
    if state == _State.TASK_STATE_COMPLETED:
        return News("done", _bounded(text), task.id, task.context_id, over=True)
    if state == _State.TASK_STATE_INPUT_REQUIRED:
        digest = hashlib.sha256(task.status.SerializeToString(deterministic=True)).hexdigest()
        return News("question", _bounded(said or text), task.id, task.context_id, digest)
    if state not in _FAILURES:
        raise ServiceError("its answer is not valid A2A: the task has no known state")
    over = state != _State.TASK_STATE_AUTH_REQUIRED
    return News("failed", _bounded(f"{_FAILURES[state]}\n\n{text}".strip()), task.id, task.context_id, over=over)


def summary(card: types.AgentCard) -> str:
    skills = "; ".join(f"{skill.name}: {skill.description[:100]}" for skill in card.skills[:10])
    text = f"{card.name[:60]}: {card.description[:200]}" + (f" Skills: {skills}" if skills else "")
    return " ".join(text.replace('"', "'").replace("<", "‹").split())[:_LONGEST_SUMMARY]


def words(parts: Iterable[types.Part]) -> str:
    left_out = "[A part that is not text was left out: {0.filename} {0.media_type}]"
    return "\n".join(left_out.format(part) if (text := text_of(part)) is None else text for part in parts)


def text_of(part: types.Part) -> str | None:
    """None if it cannot be read as text. A link stays a link: it is never fetched."""
    name = f"File {part.filename}" if part.filename else "A file"
    with suppress(ValueError):
        match part.WhichOneof("content"):
            case "text":
                return part.text
            case "data":
                return json.dumps(MessageToDict(part.data), ensure_ascii=False, sort_keys=True)
            case "url":
                return f"{name}, which was not fetched: {part.url}"
            case "raw" if b"\0" not in part.raw:
                return f"{name}:\n{part.raw.decode()}"
    return None


def _bounded(text: str) -> str:
    extra = len(text) - LONGEST_TEXT
    return f"{text[:LONGEST_TEXT]}\n[{extra:,} more characters were left out]" if extra > 0 else text
