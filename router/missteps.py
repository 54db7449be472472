"""What a weak model gets wrong in a turn, read from the turn's messages."""

import re
from collections.abc import Collection, Iterator, Sequence

from kernel.context import Step
from kernel.models.base import as_object
from router.garbled import trigger_id
from store.entries import Message, Note, Reply, Result

_CUT_OFF = "Your reply was cut off. Make your tool calls now, briefly."
_NOT_A_CALL = "You wrote a call as text, so nothing was done. Make it as a real tool call."
_WRITTEN_CALL = re.compile(
    r"""<tool_call>(?!\s*(?:\[\s*\]\s*)?(?:</tool_call>|$))|<function=|["']trigger["']\s*:|\w\(\s*trigger\s*[=:]"""
    r"""|["']name["']\s*:\s*["']\w+["']\s*,\s*["'](?:arguments|parameters)["']"""
)


def correction(step: Step) -> str | None:
    """For a reply that meant to act and made no call. A call in text is never run, since it may only be quoted."""
    if step.reply.calls:
        return None
    if step.reply.ending == "cut":
        return _CUT_OFF
    return _NOT_A_CALL if _WRITTEN_CALL.search(step.reply.text) else None


def problem(messages: Sequence[Message], others: Collection[str]) -> str | None:
    """Why a request got nothing, unless the model chose silence. `others` are the batch's other Triggers."""
    for index, step in enumerate(_steps_backwards(messages)):
        if step.reply.ending != "complete":
            return "the model declined it." if step.reply.ending == "refused" else "the model's answer was cut off."
        if correction(step):
            return "my model wrote its action as text, so nothing was done. Please ask again."
        if not step.reply.calls:
            continue  # An apology after a failed call mends nothing.
        ours = {
            call.id: call.name
            for call in step.reply.calls
            if trigger_id(str(as_object(call.arguments).get("trigger"))) not in others
        }
        if any(result.failed and result.call_id in ours for result in step.results):
            return "my model's actions were not valid. Please ask again."
        if not index and "recall" in ours.values():
            return "my model kept looking things up, and gave no answer. Please ask again."
        return None
    return None


def silence(messages: Sequence[Message]) -> str:
    """For the record, so that a model which cannot call tools is told from one that had nothing to say."""
    last = next(_steps_backwards(messages), None)
    wrote = last and last.reply.text.strip() and not last.reply.calls
    return "the Router stayed silent" + (" (its model wrote text, and called no tool)" if wrote else "")


def _steps_backwards(messages: Sequence[Message]) -> Iterator[Step]:
    """Back to the note that brought the batch."""
    results: list[Result] = []
    for message in reversed(messages):
        if isinstance(message, Reply):
            yield Step(message, tuple(reversed(results)))
            results = []
        elif isinstance(message, Note):
            if message.text not in (_CUT_OFF, _NOT_A_CALL):
                return
        else:
            results.append(message)
