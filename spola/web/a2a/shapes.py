"""Between the SDK's types and ours."""

from a2a import types
from a2a.utils import errors
from google.protobuf.json_format import MessageToDict

from integrations.a2a.updates import text_of
from spola.control.tasks.a2a import Incoming, Line, View
from work.tasks import remote_tasks

_LONGEST_ID = 200


def incoming(request: types.SendMessageRequest) -> Incoming:
    message = request.message
    if request.configuration.HasField("task_push_notification_config"):
        raise errors.PushNotificationNotSupportedError("push notifications are not offered; stream, or poll the task")
    if max(map(len, (message.message_id, message.task_id, message.context_id))) > _LONGEST_ID:
        raise errors.InvalidParamsError(f"an id may have at most {_LONGEST_ID} characters")
    texts = [text_of(part) for part in message.parts]
    if None in texts:
        raise errors.ContentTypeNotSupportedError(
            f"part {texts.index(None) + 1} is not text; send text, JSON data, or a UTF-8 file's bytes"
        )
    text = "\n\n".join(filter(None, texts))
    return Incoming(message.message_id, text, message.task_id, message.context_id, _chain(message))


def _chain(message: types.Message) -> tuple[str, ...]:
    try:
        chain = MessageToDict(message.metadata).get(remote_tasks.CHAIN_KEY, [])
    except ValueError as error:
        raise errors.InvalidParamsError(f"the metadata is not valid JSON: {error}") from None
    if not isinstance(chain, list) or not all(isinstance(link, str) and len(link) <= _LONGEST_ID for link in chain):
        raise errors.InvalidParamsError(f"the metadata's {remote_tasks.CHAIN_KEY} must be a list of short strings")
    return tuple(chain)


def state_named(state: int) -> str | None:
    if state not in types.TaskState.values():
        raise errors.InvalidParamsError(f"{state} is not a task's state")
    return types.TaskState.Name(state).removeprefix("TASK_STATE_").lower() if state else None


def task(view: View, with_artifacts: bool = True) -> types.Task:
    return types.Task(
        id=view.task.id,
        context_id=view.task.context_id,
        status=status(view),
        artifacts=artifacts(view) if with_artifacts else [],
        history=[_message(view, line) for line in view.history],
    )


def status(view: View) -> types.TaskStatus:
    under_way = view.task.state == "working" and view.updates
    line = view.updates[-1] if under_way else view.answer
    message = _message(view, line) if line else None
    return types.TaskStatus(
        state=f"TASK_STATE_{view.task.state.upper()}", message=message, timestamp=view.task.updated_at
    )


def progress(view: View, line: Line) -> types.TaskStatusUpdateEvent:
    working = types.TaskStatus(
        state=types.TaskState.TASK_STATE_WORKING, message=_message(view, line), timestamp=line.at
    )
    return status_event(view, working)


def status_event(view: View, shown: types.TaskStatus) -> types.TaskStatusUpdateEvent:
    return types.TaskStatusUpdateEvent(task_id=view.task.id, context_id=view.task.context_id, status=shown)


def artifacts(view: View) -> list[types.Artifact]:
    if view.task.state != "completed" or view.answer is None:
        return []
    return [types.Artifact(artifact_id=view.answer.id, name="outcome", parts=[types.Part(text=view.answer.text)])]


def artifact_event(view: View, artifact: types.Artifact) -> types.TaskArtifactUpdateEvent:
    return types.TaskArtifactUpdateEvent(
        task_id=view.task.id, context_id=view.task.context_id, artifact=artifact, last_chunk=True
    )


def _message(view: View, line: Line) -> types.Message:
    return types.Message(
        message_id=line.id, task_id=view.task.id, context_id=view.task.context_id, parts=[types.Part(text=line.text)],
        role=types.Role.ROLE_USER if line.theirs else types.Role.ROLE_AGENT,
    )  # fmt: skip
